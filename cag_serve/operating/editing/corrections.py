"""What an operator changes by hand: answers that are pinned, and entries that are dropped."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Row

from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.lookup import Lookup
from cag_serve.core.errors import NotFound
from cag_serve.core.ids import parse_id
from cag_serve.entries.entry import ERASED, Entry, Wording
from cag_serve.entries.review import ReviewQueue, item_id
from cag_serve.entries.table import EntryTable
from cag_serve.operating.editing.edits import Edits
from cag_serve.operating.editing.homes import Homes, Origin, Width
from cag_serve.operating.editing.pinning import Asked, Pinning, PinPlan
from cag_serve.operating.editing.reach import Reach, questions_of


class Edited(NamedTuple):
    entry: Entry
    edit_id: int  # with which it can be undone
    cleared: list[str]  # questions near a pin, whose stored answers it dropped


@dataclass(eq=False)
class Corrections:
    table: EntryTable
    archive: Archive
    homes: Homes
    pinning: Pinning
    edits: Edits
    reach: Reach
    review: ReviewQueue

    async def entry(self, id: int) -> Entry:
        """By its own id, or by that of a review item about one of its hits."""
        await self.edits.changes.catch_up()  # another replica may have made it a moment ago
        await self.archive.recall_named(id)
        entry = self.table.entry(id)
        if entry is None and (item := await self._item(id)):
            entry = self._served_for(item)
        if entry is None:
            raise NotFound("No entry has that id.")
        return entry

    async def pin(self, lookup: Lookup, text: str, width: Width) -> Edited:
        """Pins an answer for a question and its rewordings."""
        async with self.edits.editing() as edit:
            plan = await self._plan_for_request(lookup, width)
            pin = await self.pinning.carry_out(edit, plan, text)
            self.edits.record(edit, "pin", pin.entry)
        return Edited(pin.entry, edit.id, questions_of(plan.cleared))

    async def correct(self, id: int, text: str, all_wordings: bool, width: Width) -> Edited:
        """A review item's id corrects its question, unless `all_wordings`; an entry's, all of it."""
        async with self.edits.editing() as edit:
            item = await self._item(id)
            plans = await self._plans(id, item, all_wordings, width)
            for plan in plans:
                pin = await self.pinning.carry_out(edit, plan, text)
            edit.settled = _if_open(item)
            self.edits.record(edit, "correction", pin.entry)
        return Edited(pin.entry, edit.id, questions_of([w for p in plans for w in p.cleared]))

    async def drop(self, id: int) -> Edited:
        changes = self.edits.changes
        async with self.edits.editing() as edit:
            withdrawn = self._withdrawn(id)
            entry = withdrawn.entry if withdrawn else await self.entry(id)
            item = await self.review.item(item_id(withdrawn, "unpinned") if withdrawn else id)
            edit.settled = _if_open(item)
            began = self.edits.clock()
            await edit.keep([withdrawn] if withdrawn else [entry.newest, *entry.wordings])
            dropped = [withdrawn] if withdrawn else list(entry.wordings)
            self.table.delete(dropped)
            self.edits.record(edit, "drop", entry)
            if not withdrawn:
                await changes.everywhere()
                await changes.catch_up()  # brings any twin that another replica had yet to write
                twins = (self.table.exact(entry.scope, wording.question) for wording in dropped)
                self.table.delete(twin for twin in twins if twin and twin.created < began)
        return Edited(entry, edit.id, [])

    async def preview_pin(self, lookup: Lookup, width: Width) -> dict[str, Any]:
        await self.edits.changes.catch_up()
        return await self.reach.of_a_pin(await self._plan_for_request(lookup, width))

    async def preview_correction(self, id: int, all_wordings: bool, width: Width) -> dict[str, Any]:
        await self.edits.changes.catch_up()
        plan, *others = await self._plans(id, await self._item(id), all_wordings, width)
        plan.cleared += [wording for other in others for wording in other.cleared]
        return await self.reach.of_a_pin(plan)

    async def preview_drop(self, id: int) -> dict[str, Any]:
        await self.edits.changes.catch_up()
        withdrawn = self._withdrawn(id)
        entry = withdrawn.entry if withdrawn else await self.entry(id)
        return await self.reach.of_a_drop(entry, withdrawn)

    async def _plan_for_request(self, lookup: Lookup, width: Width) -> PinPlan:
        home = Origin.of(lookup.place).home(width)
        return await self.pinning.complete(
            PinPlan(lookup.tenant, lookup.question, lookup.user, home)
        )

    async def _plans(
        self, id: int, item: Row[Any] | None, all_wordings: bool, width: Width
    ) -> list[PinPlan]:
        """Two, where a whole entry is corrected for a question that was asked outside its reach."""
        if item and not all_wordings:
            return [await self.pinning.complete(await self._plan_for_item(item, width))]
        entry = await self.entry(id)
        old = entry.newest
        home = (await self.homes.origin_of(entry.tenant, entry.scope)).home(width)
        plans = [PinPlan(entry.tenant, old.question, old.user, home, entry.id, entry, None, old)]
        if item:
            flagged = await self._plan_for_item(item, width)
            if flagged.home.scope == home.scope:
                plans[0].also = Asked(item.details["scope"], flagged.question, flagged.user)
            else:
                plans.append(flagged)
        return [await self.pinning.complete(plan) for plan in plans]

    async def _plan_for_item(self, item: Row[Any], width: Width) -> PinPlan:
        scope = item.details["scope"]
        withdrawn = self._withdrawn(item.id)
        question = withdrawn.question if withdrawn else self._question_of(item)
        known = self.table.exact(scope, question)
        served = self._served_for(item)
        like = known if known and known.digest else (served.newest if served else None)
        return PinPlan(
            item.tenant,
            question,
            withdrawn.user if withdrawn else item.user,
            (await self.homes.origin_of(item.tenant, scope)).home(width),
            entry_id=item.id,
            spared=served,
            written_over=withdrawn or like,
        )

    async def _item(self, id: int) -> Row[Any] | None:
        item = await self.review.item(id)
        if not item or "scope" not in item.details:
            return None
        await self.archive.recall_named(parse_id(item.details["served_entry_id"]))
        return item

    def _served_for(self, item: Row[Any]) -> Entry | None:
        return self.table.entry(parse_id(item.details["served_entry_id"]))

    def _withdrawn(self, id: int) -> Wording | None:
        """A suspended pin, by its own id or by its review item's."""
        pins = self.table.suspended
        return next((pin for pin in pins if id in (pin.id, item_id(pin, "unpinned"))), None)

    def _question_of(self, item: Row[Any]) -> str:
        question: str = item.details["question"]
        if question != ERASED:
            return question
        served = self._served_for(item)
        if served and served.newest.shown_question == ERASED:
            return served.newest.question  # its hash
        raise NotFound("That item's question has been erased.")


def _if_open(item: Row[Any] | None) -> int | None:
    return item.id if item and item.edit is None else None
