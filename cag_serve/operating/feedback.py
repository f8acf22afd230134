"""People's thumbs and comments on answers, which go to the labels and to the review queue."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.hits import Hits
from cag_serve.core.errors import NotFound
from cag_serve.core.ids import parse_completion_id, serial_of
from cag_serve.entries.entry import Wording
from cag_serve.entries.review import UNSIGNED, ReviewQueue, item_id
from cag_serve.entries.table import EntryTable
from cag_serve.matching.errors import FEEDBACK, SPOT_CHECK, Label
from cag_serve.matching.labels import Labels
from cag_serve.operating.excerpts import clipped
from cag_serve.store import schema
from cag_serve.store.changelog import POLL, ChangeLog
from cag_serve.store.schema import requests, reviews
from cag_serve.store.store import Store

LONGEST = 10_000  # characters of all the comments on one item; the oldest go first
WAITS_FOR_A_RECORD = (0, 0.5, 1)  # seconds; each replica saves its requests in batches


class HitRecord(NamedTuple):
    id: int
    user: str | None
    details: dict[str, Any]  # with its question and scope


@dataclass(frozen=True, slots=True)
class Thumb:
    completion_id: str
    correct: bool
    comment: str
    tenant: str | None  # None: an admin's
    is_a_strangers: bool  # then it changes nothing in the cache


class Served(NamedTuple):
    wording: Wording
    hit: HitRecord | None  # only a semantic hit has one

    @property
    def given(self) -> Wording:
        """Whose answer it was."""
        return self.wording.entry.pinned or self.wording

    @property
    def asked(self) -> tuple[str, str, str | None]:
        """The question as it is shown, its scope and its user."""
        if hit := self.hit:
            return hit.details["question"], hit.details["scope"], hit.user
        return self.wording.shown_question, self.wording.entry.scope, self.wording.user


@dataclass(eq=False)
class Feedback:
    table: EntryTable
    archive: Archive
    hits: Hits
    labels: Labels
    review: ReviewQueue
    store: Store
    changes: ChangeLog
    clock: Callable[[], float]

    async def record(self, thumb: Thumb) -> None:
        served = await self.served(thumb.completion_id)
        needs_its_record = thumb.comment or not served  # a comment is erased by the user there
        record = await self._record_of(thumb, WAITS_FOR_A_RECORD[: None if needs_its_record else 1])
        tenant = served.wording.entry.tenant if served else record and record.tenant
        if not tenant or thumb.tenant not in (None, tenant):
            raise NotFound("No answer has that completion id.", param="completion_id")
        if served and not thumb.is_a_strangers:
            await self.rate(served, thumb.correct, FEEDBACK)
            await self.changes.everywhere()
        if thumb.correct and not thumb.comment:
            return
        id = await self._queue(served, "comment") if served else self._queue_unstored(record)
        await self.store.run(partial(_add_to_item, id, thumb, record))

    async def served(self, completion_id: str) -> Served | None:
        wording_id, hit_id = parse_completion_id(completion_id)
        for wait in (0, POLL):  # another replica may have served it a moment ago
            await asyncio.sleep(wait)
            await self.changes.catch_up()
            row = await self.store.row(schema.hits, hit_id)
            await self.archive.recall_named(wording_id)
            hit = HitRecord(hit_id, row.user, row.details) if row else None
            wording = self.table.wordings.get(wording_id) or await self._heir(completion_id, hit)
            if wording and (hit or not hit_id):
                return Served(wording, hit)
        return None

    async def _heir(self, completion_id: str, hit: HitRecord | None) -> Wording | None:
        """Where the answer has been generated again since, and reads as it did."""
        record = await self.store.row(requests, serial_of(completion_id))
        if not record or not (served := record.served):
            return None
        question = served.get("written_for") or record.question
        entry = self.table.entries.get(record.entry)
        heirs = [w for w in entry.answering if clipped(w.question) == question] if entry else []
        if hit and (same := self.table.exact(hit.details["scope"], question)):
            heirs.append(same)
        for heir in heirs:
            answer = await self.table.answers.get(heir)
            if answer and clipped(answer.text) == served["answer"]:
                return heir
        return None

    async def rate(self, served: Served, agreed: bool | None, kind: str) -> None:
        """`agreed` is None for an answer that is right but incomplete."""
        wording, hit = served
        given = served.given
        shown, scope, user = served.asked
        # A spot check always counts: the hits that users choose to rate are not like the rest.
        if kind == SPOT_CHECK or not (hit and hit.details.get("rated")):
            label = Label(kind, agreed, [1] if hit else [], candidate=given.id)
            self.labels.add(given.entry.tenant, label, shown, user)
        if hit:
            self.store.update(schema.hits, hit.id, details=hit.details | {"rated": True})
        if agreed is False:
            await self._queue(served, kind)
            self.hits.stop(shown if hit else wording.question, scope, user, given)

    async def _queue(self, served: Served, kind: str) -> int:
        """Unless it is queued already."""
        given = served.given
        answer = await self.table.answers.get(given)
        id = served.hit.id if served.hit else item_id(served.wording, "feedback")
        self.review.add(id, kind, *served.asked, given, answer=answer and answer.text)
        return id

    async def _record_of(self, thumb: Thumb, waits: tuple[float, ...]) -> Any:
        for wait in waits:
            await asyncio.sleep(wait)
            if record := await self.store.row(requests, serial_of(thumb.completion_id)):
                return record
        return None

    def _queue_unstored(self, record: Row[Any]) -> int:
        details = {
            "kind": "comment",
            "question": record.question,
            "answer": (record.served or {}).get("answer"),
            "entry_id": None,
            "written_for_user": record.written_for_user,
        }
        origin = {"tenant": record.tenant, "user": record.user, "created": self.clock()}
        self.store.insert(reviews, id=record.id, details=details, **origin)
        return int(record.id)


def _add_to_item(id: int, thumb: Thumb, request: Row[Any] | None, connection: Connection) -> None:
    """The item also takes its commenter's pseudonyms, so that erasing them finds it."""
    item = connection.execute(select(reviews).where(reviews.c.id == id).with_for_update()).first()
    if item is None:
        return
    details = dict(item.details)
    if details["kind"] == "comment" and not thumb.correct:
        details["kind"] = "feedback"
    users = (item.user or "").split()
    if thumb.comment:
        comments = filter(None, [details.get("comment"), thumb.comment])
        details["comment"] = "\n\n".join(comments)[-LONGEST:]
        if request:
            users += (request.user or "").split()
        else:
            details[UNSIGNED] = True
    changed = {"details": details, "user": " ".join(dict.fromkeys(users)) or None}
    if thumb.comment:
        changed["edit"] = None  # open again, if a correction had settled it
    connection.execute(reviews.update().where(reviews.c.id == id).values(changed))
