"""Takes back an operator's change, but for what has been erased or outdated since."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from sqlalchemy import Row, select

from cag_serve.cache.coherency import Coherency
from cag_serve.core.errors import Conflict, NotFound
from cag_serve.core.ids import parse_id, show_id
from cag_serve.entries.entry import Wording
from cag_serve.entries.review import HASHED_COPY, ReviewQueue
from cag_serve.entries.rows import wording_of
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.operating.editing.edits import Former
from cag_serve.operating.editing.homes import Homes
from cag_serve.operating.editing.pinning import Pinning, PinPlan
from cag_serve.settings.base import DAY
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import edits, replaced, reviews
from cag_serve.store.store import Store

UNDONE_WITHIN = DAY  # invalidations and erasures are remembered for longer
_GONE = "No edit with that id can be undone. It has been undone already, or is too old."


Fate = Enum("Fate", "RESTORED OUTDATED GONE")  # gone: erased, or pinned since


@dataclass(eq=False)
class Undoing:
    table: EntryTable
    knowledge: KnowledgeBase
    coherency: Coherency
    homes: Homes
    pinning: Pinning
    review: ReviewQueue
    store: Store
    changes: ChangeLog
    clock: Callable[[], float]

    async def listed(self, tenant: str | None, limit: int, offset: int) -> dict[str, Any]:
        wanted = [edits.c.created > self.clock() - UNDONE_WITHIN]
        wanted += [edits.c.tenant == tenant] if tenant else []
        newest = select(edits).where(*wanted).order_by(edits.c.created.desc(), edits.c.id)
        rows, total = await self.store.page(newest, limit, offset)
        return {"object": "list", "data": [await self._shown(row) for row in rows], "total": total}

    async def undo(self, id: int) -> dict[str, Any]:
        await self.changes.catch_up()
        recent = edits.c.id == id, edits.c.created > self.clock() - UNDONE_WITHIN
        found = await self.store.rows(select(edits).where(*recent))
        if not found:
            raise NotFound(_GONE)
        [edit] = found
        rows = await self.store.rows(select(replaced).where(replaced.c.edit == id))
        formers = [await self._former(row, edit) for row in rows]
        self._require_no_later_change(edit)
        if not await self.store.run(lambda db: db.execute(edits.delete().where(*recent)).rowcount):
            raise NotFound(_GONE)

        self._remove_what_it_added(edit)
        is_invalidated = self._is_invalidated(edit, formers)
        fates = [self._restore(former, edit, is_invalidated) for former in formers]
        for pin in [f.wording for f in formers if f.wording is f.wording.entry.pinned]:
            await self._make_way_for(pin, edit.created)
        await self.store.execute(
            replaced.delete().where(replaced.c.edit == id),
            reviews.update().where(reviews.c.edit == id).values(edit=None),
        )
        await self.changes.everywhere()
        return {
            "id": show_id(id),
            "undone": True,
            "restored": fates.count(Fate.RESTORED),
            "outdated": fates.count(Fate.OUTDATED),
        }

    async def _shown(self, edit: Row[Any]) -> dict[str, Any]:
        """Its question is looked up, so that the edit itself holds nobody's text."""
        details = edit.details
        named = self._present(details["pins"])
        if not named:
            kept = select(replaced.c.details).where(replaced.c.edit == edit.id)
            first = kept.order_by(replaced.c.id).limit(1)
            named = [wording_of(row.details["wording"]) for row in await self.store.rows(first)]
        return {
            "id": show_id(edit.id),
            "tenant": edit.tenant,
            "created": edit.created,
            "action": details["action"],
            "entry_id": show_id(details["entry"]),
            "question": named[0].shown_question if named else None,
        }

    async def _former(self, row: Row[Any], edit: Row[Any]) -> Former:
        """Without its answer, if that would be served and is outdated."""
        former = Former.from_row(row._mapping, edit.tenant)
        if edit.details["embedder"] != self.table.embedder:
            former = former._replace(vector=None)
        wording, _, answer, _ = former
        if answer is None or wording.status == "retired":
            return former
        is_by_this_setup = (
            wording.is_pinned or edit.details["setup"] == self.table.setup.with_documents
        )
        if is_by_this_setup and wording.status == "live":
            if not await self.coherency.why_outdated(answer.grounding, edit.tenant):
                return former
        return former._replace(answer=None)

    def _present(self, ids: list[int]) -> list[Wording]:
        """An erasure may have left a hashed copy in a pin's place."""
        suspended = {pin.id: pin for pin in self.table.suspended}
        either = (each for id in ids for each in (id, id ^ HASHED_COPY))
        found = (self.table.wordings.get(id) or suspended.get(id) for id in either)
        return list(filter(None, found))

    def _require_no_later_change(self, edit: Row[Any]) -> None:
        if not all(self._present([id]) for id in edit.details["pins"]):
            raise Conflict("Its entry has been changed again since. Undo the later edit first.")

    def _remove_what_it_added(self, edit: Row[Any]) -> None:
        """With the questions that have since been linked to its pins."""
        added = self._present(edit.details["added"])
        pins = [wording for wording in added if wording.is_pinned]
        linked = [w for pin in pins for w in pin.entry.wordings if w.status == "linked"]
        self.table.delete(dict.fromkeys(added + linked))
        for pin in pins:
            self.review.pin_is_back(pin)

    def _is_invalidated(self, edit: Row[Any], formers: list[Former]) -> bool:
        """By its entry's id, which no grounding knows."""
        entries = {edit.details["entry"], *(former.wording.entry.id for former in formers)}
        return any(
            order.kind == "entry_id" and parse_id(order.value) in entries
            for order in self.knowledge.invalidations
            if order.version > edit.details["version"]
        )

    def _restore(self, former: Former, edit: Row[Any], is_invalidated: bool) -> Fate:
        """Nothing may be awaited here, or an erasure could slip by."""
        table = self.table
        wording, vector, answer, request = former
        began = edit.details["version"]
        if self.knowledge.invalidations.has_erased(edit.tenant, wording.user, began):
            return Fate.GONE
        twin = table.exact(wording.entry.scope, wording.question)
        if twin and twin.entry.pinned:
            return Fate.GONE
        holder = table.entries.get(wording.entry.id)
        if holder and (
            holder.scope != wording.entry.scope or (holder.pinned and wording.is_pinned)
        ):
            return Fate.GONE
        if not wording.digest:
            if twin is None or wording.status == "retired":
                table.insert(wording, vector)
            return Fate.RESTORED
        if answer is None or is_invalidated:
            if twin is None:
                table.insert(self._bare(wording), vector)
            return Fate.OUTDATED
        if wording.status == "retired":  # as after a complaint; the operator still sees its answer
            if twin is None:
                table.insert(wording, vector, answer, request)
        elif not table.pin_holds(wording):
            table.insert_suspended(wording, answer, vector)
            self.review.unpinned(wording, answer.text, "a source changed")
            return Fate.OUTDATED
        else:
            table.insert(wording, vector, answer, request)
        return Fate.RESTORED

    async def _make_way_for(self, pin: Wording, since: float) -> None:
        """What was stored near it while it was away would go before it."""
        home = (await self.homes.origin_of(pin.entry.tenant, pin.entry.scope)).home("as asked")
        plan = await self.pinning.complete(PinPlan(pin.entry.tenant, pin.question, None, home))
        self.table.delete(wording for wording in plan.cleared if wording.created > since)

    def _bare(self, wording: Wording) -> Wording:
        """The question and what was learned of it, without its answer."""
        bare = Wording.without_answer(
            wording.id, wording.question, wording.entry, "retired", wording.user, self.clock()
        )
        bare.hits = wording.hits
        bare.verdicts = wording.verdicts
        return bare
