"""A thumb up or down, and what its giver wrote, on their way to the review queue."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.core.errors import NotFound
from cag_serve.core.ids import serial_of
from cag_serve.entries.review import item_id
from cag_serve.operating.feedback import Feedback, Served
from cag_serve.store.schema import requests, reviews
from cag_serve.store.store import Store

LONGEST = 10_000  # characters of all the comments on one item; the oldest go first
WAITS_FOR_A_RECORD = (0, 0.5, 1)  # seconds; each replica saves its requests in batches


@dataclass(frozen=True, slots=True)
class Thumb:
    completion_id: str
    correct: bool
    comment: str
    tenant: str | None  # None: an admin's
    is_a_strangers: bool  # then it changes nothing in the cache


@dataclass(eq=False)
class Comments:
    feedback: Feedback
    store: Store
    clock: Callable[[], float]

    async def record(self, thumb: Thumb) -> None:
        served = await self.feedback.served(thumb.completion_id)
        record = await self._record_of(thumb, WAITS_FOR_A_RECORD[: 1 if served else None])
        tenant = served.wording.entry.tenant if served else record and record.tenant
        if not tenant or thumb.tenant not in (None, tenant):
            raise NotFound("No answer has that completion id.", param="completion_id")
        if served and not thumb.is_a_strangers:
            await self.feedback.record(thumb.completion_id, thumb.correct, thumb.tenant)
        if thumb.correct and not thumb.comment:
            return
        id = await self._queue_stored(served) if served else self._queue_unstored(record)
        await self.store.run(partial(_add_to_item, id, thumb, record and record.user))

    async def _record_of(self, thumb: Thumb, waits: tuple[float, ...]) -> Any:
        query = select(requests).where(requests.c.id == serial_of(thumb.completion_id))
        for wait in waits:
            await asyncio.sleep(wait)
            if rows := await self.store.rows(query):
                return rows[0]
        return None

    async def _queue_stored(self, served: Served) -> int:
        """Unless it is queued already."""
        wording, hit = served
        given = wording.entry.pinned or wording
        answer = await self.feedback.table.answers.get(given)
        id = hit.id if hit else item_id(wording, "feedback")
        asked = (wording.shown_question, wording.entry.scope, wording.user)
        if hit:
            asked = (hit.details["question"], hit.details["scope"], hit.user)
        self.feedback.review.add(id, "comment", *asked, given, answer=answer and answer.text)
        return int(id)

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


def _add_to_item(id: int, thumb: Thumb, user: str | None, connection: Connection) -> None:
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
        users += (user or "").split()
    changed = {"details": details, "user": " ".join(dict.fromkeys(users)) or None}
    if thumb.comment:
        changed["edit"] = None  # open again, if a correction had settled it
    connection.execute(reviews.update().where(reviews.c.id == id).values(changed))
