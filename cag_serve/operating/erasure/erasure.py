"""Erases a tenant, an end user or one request. A pin outlives the user whose question it answers."""

import logging
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from cag_serve.cache.archive.archive import Archive
from cag_serve.core.errors import NotFound, Unavailable
from cag_serve.core.ids import is_erased, new_id, parse_completion_id, pseudonym, show_id
from cag_serve.entries.entry import Wording, hashed, is_personal
from cag_serve.entries.review import HASHED_COPY
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.revisions import Revision
from cag_serve.matching.labels import Labels
from cag_serve.operating.erasure import traces
from cag_serve.operating.erasure.learned import LearnedFrom
from cag_serve.operating.erasure.log import ErasureLog, Order
from cag_serve.operating.excerpts import clipped
from cag_serve.settings import Settings
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import erasures, plans, requests
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

CHECKPOINT_TRIES = 5  # each waits for readers as long as a write would


@dataclass(eq=False)
class Erasure:
    settings: Settings
    table: EntryTable
    archive: Archive
    knowledge: KnowledgeBase
    labels: Labels
    store: Store
    changes: ChangeLog
    tenants: Callable[[], Collection[str]]  # those with a key or an entry
    on_verifier_deleted: Callable[[], None]
    clock: Callable[[], float]

    def __post_init__(self) -> None:
        folder = self.settings.erasure_log or self.settings.data_dir / "erasures"
        self._log = ErasureLog(folder, self.store)
        self.knowledge.invalidations.listeners.append(self._erase_from_memory)

    async def erase(self, tenant: str, user_id: str | None) -> dict[str, Any]:
        user = pseudonym(user_id) if user_id else None
        await self.changes.catch_up()
        if not await self._is_known(tenant):
            raise NotFound(f"No tenant is called {tenant}, so nothing was erased.", param="tenant")
        was_found = await self._has_data(tenant, user)
        order = Order(new_id(), tenant, user, self.clock())
        await self._carry_out(order)
        unsigned = await self.store.run(lambda db: traces.with_unsigned_comments(db, tenant))
        not_reached = self._not_reached(order) + [
            f"review item {show_id(id)} has a comment whose writer is not known; read or dismiss it"
            for id in unsigned
        ]
        return {"erased": True, "found": was_found, "not_reached": not_reached}

    async def erase_request(self, request: Row[Any]) -> dict[str, Any]:
        """Its record, the answer that was stored for it, and whatever quotes its question."""
        await self.changes.catch_up()
        wording_id, _ = parse_completion_id(request.details.get("completion_id", ""))
        await self.archive.recall_named(wording_id)
        left = await self.store.run(lambda db: traces.left_by(db, request))
        rows = [request.id, *(wording.id for wording in self._wordings_from(request))]
        rows += [id for ids in left.values() for id in ids]
        later = await self.store.run(lambda db: traces.later_turns(db, request))
        rows += [*later, *(wording.id for wording in self._written_in(later.values()))]
        order = Order(new_id(), request.tenant, request.user, self.clock(), rows)
        await self._carry_out(order)
        return {"deleted": True, "not_reached": self._not_reached(order)}

    async def repeat_the_forgotten(self) -> None:
        """At a start: the database may be a backup from before them."""
        for order in await self._log.outstanding():
            if await self._is_owed(order):
                log.warning("Repeating an erasure in the tenant %s", order.tenant)
                await self._carry_out(order)
            else:
                await self._log.enter(order)
                await self._log.close(order)
        await self.review_the_verifier()

    async def review_the_verifier(self) -> None:
        """Also from time to time, since a training may have been under way at an erasure."""
        folder = self.settings.trained_verifier
        if not folder.is_dir():
            return
        learned = LearnedFrom.read(folder)
        if learned.any_of(await self._log.orders(erasures.c.created >= learned.began)):
            log.warning("The trained verifier is deleted, since it learned from erased questions")
            shutil.rmtree(folder, ignore_errors=True)
            self.on_verifier_deleted()

    async def _carry_out(self, order: Order) -> None:
        await self._log.enter(order)
        if order.rows:
            await self._delete_request(order.rows[0])
        else:
            await self._delete_all_of(order.tenant, order.user)
        await self.review_the_verifier()
        await self.archive.purge()
        await self.store.run(traces.rewrite_the_file)
        await self._log.close(order)
        for _ in range(CHECKPOINT_TRIES):
            if await self.store.run(traces.empty_the_journal):
                return
        raise Unavailable("It is erased, but a reader holds the database's journal. Erase again.")

    async def _delete_all_of(self, tenant: str, user: str | None) -> None:
        questions = {wording.question for wording in self._wordings_of(tenant, user)}
        await self.knowledge.invalidations.issue(Invalidation.erasing(tenant, user))
        await self.store.run(lambda db: traces.delete_all_of(db, tenant, user))
        if user:
            await self.store.run(lambda db: traces.unquote_user(db, tenant, user, questions))
        else:
            await self.knowledge.revise([Revision(id, "api") for id in self._documents_of(tenant)])

    async def _delete_request(self, id: int) -> None:
        if not (request := await self.store.row(requests, id)):
            return
        later = await self.store.run(lambda db: traces.later_turns(db, request))
        await self._delete_wordings(self._wordings_from(request) + self._written_in(later.values()))
        left = await self.store.run(lambda db: traces.left_by(db, request))
        await self.store.run(lambda db: traces.unquote_request(db, request))
        for table, ids in (left | {requests: [*later, id]}).items():
            for each in ids:
                self.store.delete(table, each)
        await self.changes.reread(plans.name, left[plans])
        await self.changes.everywhere()

    async def _is_known(self, tenant: str) -> bool:
        if tenant in self.tenants() or await self._has_data(tenant, None):
            return True
        return bool(await self._log.orders(erasures.c.tenant == tenant))

    async def _has_data(self, tenant: str, user: str | None) -> bool:
        if user is None and self._documents_of(tenant):
            return True
        return bool(await self.store.run(lambda db: traces.times_of(db, tenant, user)))

    async def _is_owed(self, order: Order) -> bool:
        """It may be an erasure of another database, and must not destroy what it never meant."""
        if order.rows:
            return bool(await self.store.row(requests, order.rows[0]))
        if await self._log.orders(erasures.c.id == order.id):
            return True  # it was cut short
        times = await self.store.run(lambda db: traces.times_of(db, order.tenant, order.user))
        if order.user:
            return any(time <= order.created for time in times)
        if any(time > order.created for time in times):
            log.warning(
                "This database lacks an erasure of the tenant %s, but has used that tenant since,"
                " so it is not repeated. Erase the tenant again if you mean to.",
                order.tenant,
            )
            return False
        return await self._has_data(order.tenant, None)

    def _not_reached(self, order: Order) -> list[str]:
        """What only the operator can delete."""
        named = self.settings.cache.verifier
        if named and Path(named).is_dir() and LearnedFrom.read(Path(named)).any_of([order]):
            return [f"cache.verifier ({named}) may have learned from it; train that again"]
        return []

    def _documents_of(self, tenant: str) -> list[str]:
        documents = list(self.knowledge.corpus.documents.values())
        return [document.id for document in documents if document.tenants == (tenant,)]

    def _wordings_of(self, tenant: str, user: str | None) -> list[Wording]:
        wordings = [w for entry in self.table.of_tenant.get(tenant, ()) for w in entry.wordings]
        wordings += [pin for pin in self.table.suspended if pin.entry.tenant == tenant]
        return [wording for wording in wordings if is_erased(wording.user, user)]

    def _wordings_from(self, request: Row[Any]) -> list[Wording]:
        """A question that was pinned before it came is the operator's."""
        return [
            wording
            for wording in self._wordings_of(request.tenant, None)
            if wording.user == request.user
            and clipped(wording.question) == request.question
            and not (wording.is_pinned and wording.created < request.created)
        ]

    def _written_in(self, scopes: Iterable[str]) -> list[Wording]:
        return [wording for scope in set(scopes) for wording in self.table.in_scope(scope)]

    async def _beginning_with(self, wordings: list[Wording]) -> list[Wording]:
        """Other askers' answers that hold one of these, from a partial hit."""
        ids = {wording.id for wording in wordings}
        tenants = {wording.entry.tenant for wording in wordings}
        others = (w for tenant in tenants for w in self._wordings_of(tenant, None))
        found = []
        for wording in [w for w in others if w.digest and None in (w.verdicts or {}).values()]:
            answer = await self.table.answers.get(wording)
            if answer and not ids.isdisjoint(answer.grounding.openings):
                found.append(wording)
        return found

    async def _erase_from_memory(self, order: Invalidation) -> None:
        tenant, user = order.erased
        if tenant is None:
            return
        if user:
            await self._delete_wordings(self._wordings_of(tenant, user))
        else:
            self.labels.tenants.pop(tenant, None)
        self.table.delete(self._wordings_of(tenant, user))
        self._log.copy(await self._log.orders(erasures.c.tenant == tenant, ~erasures.c.done))
        await self.review_the_verifier()

    async def _delete_wordings(self, wordings: list[Wording]) -> None:
        for wording in wordings:
            is_a_pin = wording.is_pinned and wording.status == "live"
            if is_a_pin and not is_personal(wording.entry.scope):
                await self._keep_under_a_hash(wording)
        self.table.delete(wordings)
        self.table.delete(await self._beginning_with(wordings))

    async def _keep_under_a_hash(self, pin: Wording) -> None:
        """The pin still answers that very question, and the wordings that it covers."""
        answer = await self.table.answers.get(pin)
        if answer is None:
            return
        copy = replace(pin, id=pin.id ^ HASHED_COPY, question=hashed(pin.question), user=None)
        if pin in self.table.suspended:
            self.table.insert_suspended(copy, answer)
        else:
            self.table.insert(copy, None, answer)
        for wording in self.table.in_scope(pin.entry.scope):
            if wording.verdict_on(pin):
                self.table.add_verdicts(wording, {copy.id: True})
