"""Erases a tenant or an end user. An operator's pin outlives the user whose question it answers."""

import json
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, Table, Update, select

from cag_serve.cache.archive.archive import Archive
from cag_serve.core.errors import Unavailable
from cag_serve.core.ids import is_erased, pseudonym
from cag_serve.entries.entry import ERASED, Wording, hashed, is_personal
from cag_serve.entries.review import HASHED_COPY
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.revisions import Revision
from cag_serve.matching.labels import Labels
from cag_serve.store import schema
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.store import Store

CHECKPOINT_TRIES = 5  # each waits for readers as long as a write would
PERSONAL = (
    schema.labels,
    schema.hits,
    schema.reviews,
    schema.plans,
    schema.requests,
    schema.edits,
    schema.replaced,
)


class Erasure:
    def __init__(
        self,
        table: EntryTable,
        archive: Archive,
        knowledge: KnowledgeBase,
        labels: Labels,
        store: Store,
        changes: ChangeLog,
    ) -> None:
        self._table = table
        self._archive = archive
        self._knowledge = knowledge
        self._labels = labels
        self._store = store
        self._changes = changes
        knowledge.on_invalidation.append(self._erase_from_memory)

    async def erase(self, tenant: str, user: str | None) -> None:
        user = pseudonym(user) if user else None
        await self._changes.catch_up()
        questions = {wording.question for wording in self._wordings_of(tenant, user)}
        await self._knowledge.invalidate(Invalidation.erasing(tenant, user))

        def theirs(table: Table) -> list[ColumnElement[bool]]:
            return [table.c.tenant == tenant, *([table.c.user.contains(user)] if user else [])]

        ids = select(schema.wordings.c.id).where(*theirs(schema.wordings))
        await self._store.execute(
            schema.answers.delete().where(schema.answers.c.id.in_(ids)),
            *(table.delete().where(*theirs(table)) for table in (schema.wordings, *PERSONAL)),
        )
        if user:
            await self._store.run(lambda db: _scrub_reviews(db, tenant, user, questions))
            await self._store.execute(_scrubbing_requests(tenant, user))
        else:
            documents = list(self._knowledge.corpus.documents.values())
            own = (document for document in documents if document.tenants == (tenant,))
            await self._knowledge.revise([Revision(document.id, "api") for document in own])
            await self._store.execute(schema.cutoffs.delete().where(schema.cutoffs.c.id == tenant))
        await self._archive.purge()
        for _ in range(CHECKPOINT_TRIES):
            if await self._store.run(_leave_no_copy):
                return
        raise Unavailable("It is erased, but a reader holds the database's journal. Erase again.")

    def _wordings_of(self, tenant: str, user: str | None) -> list[Wording]:
        wordings = [w for entry in self._table.of_tenant[tenant] for w in entry.wordings]
        wordings += [pin for pin in self._table.suspended if pin.entry.tenant == tenant]
        return [wording for wording in wordings if is_erased(wording.user, user)]

    async def _erase_from_memory(self, order: Invalidation) -> None:
        if order.kind != "erase":
            return
        tenant, user = json.loads(order.value)
        if user is None:
            self._labels.tenants.pop(tenant, None)
        else:
            for wording in self._wordings_of(tenant, user):
                is_a_pin = wording.is_pinned and wording.status == "live"
                if is_a_pin and not is_personal(wording.entry.scope):
                    await self._keep_under_a_hash(wording)
        self._table.delete(self._wordings_of(tenant, user))

    async def _keep_under_a_hash(self, pin: Wording) -> None:
        """The pin still answers that very question, and the wordings that it covers."""
        answer = await self._table.answers.get(pin)
        if answer is None:
            return
        copy = replace(pin, id=pin.id ^ HASHED_COPY, question=hashed(pin.question), user=None)
        if pin in self._table.suspended:
            self._table.insert_suspended(copy, answer)
        else:
            self._table.insert(copy, None, answer)
        for wording in self._table.in_scope(pin.entry.scope):
            if wording.verdict_on(pin):
                self._table.add_verdicts(wording, {copy.id: True})


def _scrub_reviews(connection: Connection, tenant: str, user: str, questions: set[str]) -> None:
    """Other people's items quote the question that an answer was written for, and that answer."""
    reviews = schema.reviews
    for item in connection.execute(select(reviews).where(reviews.c.tenant == tenant)).all():
        details = item.details
        quoted = details.get("cached_question", details["question"])
        if "written_for_user" in details:
            is_theirs = is_erased(details["written_for_user"], user)
        else:  # an item of schema 0002
            is_theirs = quoted in questions
        if not is_theirs:
            continue
        details |= {"cached_question": ERASED, "written_for_user": None}
        if details["question"] == quoted and item.user is None:
            details["question"] = ERASED
        if details["kind"] != "unpinned" or is_personal(details.get("scope", "")):
            details |= {"answer": None, "diff": None}
        connection.execute(reviews.update().where(reviews.c.id == item.id).values(details=details))


def _scrubbing_requests(tenant: str, user: str) -> Update:
    """Other people's hits quote the user's question, and the answer that was written for it."""
    requests = schema.requests
    quoting = requests.c.tenant == tenant, requests.c.written_for_user.contains(user)
    return requests.update().where(*quoting).values(served=None, written_for_user=None)


def _leave_no_copy(connection: Connection) -> bool:
    """False while a reader, such as an operator's search, still needs the journal."""
    if connection.dialect.name != "sqlite":
        return True
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
