"""People's verdicts on answers."""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import select

from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.hits import Hits
from cag_serve.core.errors import NotFound
from cag_serve.core.ids import parse_completion_id, serial_of
from cag_serve.entries.entry import Wording
from cag_serve.entries.review import ReviewQueue, item_id
from cag_serve.entries.table import EntryTable
from cag_serve.matching.errors import SPOT_CHECK, Label
from cag_serve.matching.labels import Labels
from cag_serve.operating.excerpts import clipped
from cag_serve.store import schema
from cag_serve.store.changelog import POLL, ChangeLog
from cag_serve.store.store import Store


class HitRecord(NamedTuple):
    id: int
    user: str | None
    details: dict[str, Any]  # with its question and scope


class Served(NamedTuple):
    wording: Wording
    hit: HitRecord | None  # only a semantic hit has one


@dataclass(eq=False)
class Feedback:
    table: EntryTable
    archive: Archive
    hits: Hits
    labels: Labels
    review: ReviewQueue
    store: Store
    changes: ChangeLog

    async def record(self, completion_id: str, correct: bool, tenant: str | None) -> None:
        """`tenant` is None for an admin."""
        served = await self.served(completion_id)
        if not served or tenant not in (None, served.wording.entry.tenant):
            raise NotFound("No stored answer has that completion id.", param="completion_id")
        await self.rate(served, correct, "feedback")
        await self.changes.everywhere()

    async def served(self, completion_id: str) -> Served | None:
        wording_id, hit_id = parse_completion_id(completion_id)
        for wait in (0, POLL):  # another replica may have served it a moment ago
            await asyncio.sleep(wait)
            await self.changes.catch_up()
            rows = await self.store.rows(select(schema.hits).where(schema.hits.c.id == hit_id))
            await self.archive.recall_named(wording_id)
            hit = HitRecord(hit_id, rows[0].user, rows[0].details) if rows else None
            wording = self.table.wordings.get(wording_id) or await self._heir(completion_id, hit)
            if wording and (hit or not hit_id):
                return Served(wording, hit)
        return None

    async def _heir(self, completion_id: str, hit: HitRecord | None) -> Wording | None:
        """Where the answer has been generated again since, and reads as it did."""
        record = select(schema.requests).where(schema.requests.c.id == serial_of(completion_id))
        rows = await self.store.rows(record)
        served = rows[0].served if rows else None
        if not served:
            return None
        question = served.get("written_for") or rows[0].question
        entry = self.table.entries.get(rows[0].entry)
        heirs = [w for w in entry.answering if clipped(w.question) == question] if entry else []
        if hit and (same := self.table.exact(hit.details["scope"], question)):
            heirs.append(same)
        for heir in heirs:
            answer = await self.table.answers.get(heir)
            if answer and clipped(answer.text) == served["answer"]:
                return heir
        return None

    async def rate(self, found: Served, agreed: bool | None, kind: str) -> None:
        """`agreed` is None for an answer that is right but incomplete."""
        wording, hit = found
        served = wording.entry.pinned or wording
        answer = await self.table.answers.get(served)
        question = hit.details["question"] if hit else wording.question
        shown = question if hit else wording.shown_question
        scope = hit.details["scope"] if hit else wording.entry.scope
        user = hit.user if hit else wording.user

        # A spot check always counts: the hits that users choose to rate are not like the rest.
        if kind == SPOT_CHECK or not (hit and hit.details.get("rated")):
            label = Label(kind, agreed, [1] if hit else [], candidate=served.id)
            self.labels.add(served.entry.tenant, label, shown, user)
        if hit:
            self.store.update(schema.hits, hit.id, details=hit.details | {"rated": True})
        if agreed is False:
            id = hit.id if hit else item_id(wording, "feedback")
            self.review.add(id, kind, shown, scope, user, served, answer=answer and answer.text)
            self.hits.stop(question, scope, user, served)
