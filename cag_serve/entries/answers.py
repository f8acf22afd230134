"""Answers' texts: a hot tier in memory over the database."""

import logging
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import orjson
from cachetools import LRUCache
from sqlalchemy import Connection, select

from cag_serve.core.budgets import Budget
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.entries.entry import Wording
from cag_serve.store.schema import answers, wordings
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 32_000  # a larger request is not kept, so its answer is not refreshed
_KEPT = "messages model raw options collections namespace variables marked_question without_tools".split()
PRELOADED = 50_000
READ_AT_ONCE = 5000
OVERHEAD = 600  # bytes of Python objects around an answer


def kept_of(request: Request | None) -> dict[str, Any] | None:
    asked = {name: getattr(request, name) for name in _KEPT} if request else None
    if asked and request and request.budget:
        asked["budget"] = asdict(request.budget)
    return asked if len(orjson.dumps(asked)) <= MAX_REQUEST_BYTES else None


def request_from(asked: dict[str, Any] | None, tenant: str) -> Request | None:
    if not asked:
        return None
    collections: Any = None if asked["collections"] is None else tuple(asked["collections"])
    budget: Any = Budget(**asked["budget"]) if "budget" in asked else None
    return Request(tenant=tenant, **asked | {"collections": collections, "budget": budget})


class Answers:
    def __init__(self, store: Store, hot_bytes: int) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._hot: LRUCache[int, tuple[Answer, int]] = LRUCache(hot_bytes, lambda pair: pair[1])

    def preload(self, known: dict[int, Wording]) -> None:
        """Fills the hot tier at start-up, with the answers used last."""
        recent = select(wordings.c.id).where(wordings.c.status == "live")
        recent = recent.order_by(wordings.c.used.desc()).limit(PRELOADED)
        query = select(answers.c.id, answers.c.answer).where(answers.c.id.in_(recent))
        for rows in self._store.scan(query, READ_AT_ONCE):
            for row in rows:
                if row.id in known and self._hot.currsize < self._hot.maxsize / 2:
                    self._restore(known[row.id], row.answer)

    def put(self, wording: Wording, answer: Answer, request: Request | None) -> None:
        self._keep(wording, answer)
        self._store.insert(answers, id=wording.id, answer=answer, request=kept_of(request))

    def save(self, wording: Wording, answer: Answer) -> None:
        """After a change to what is known of the answer; its text never changes."""
        self._keep(wording, answer)
        self._store.update(answers, wording.id, answer=answer)

    def drop(self, wording: Wording) -> None:
        with self._lock:
            self._hot.pop(wording.id, None)

    async def get(self, wording: Wording) -> Answer | None:
        return self._in_memory(wording) or await self._store.run(self._reader(wording))

    def get_from_thread(self, wording: Wording) -> Answer | None:
        return self._in_memory(wording) or self._store.run_from_thread(self._reader(wording))

    async def request_of(self, wording: Wording) -> Request | None:
        """The request that generated a wording's answer."""
        rows = await self._store.rows(select(answers.c.request).where(answers.c.id == wording.id))
        return request_from(rows[0].request, wording.entry.tenant) if rows else None

    def _in_memory(self, wording: Wording) -> Answer | None:
        with self._lock:
            return self._hot.get(wording.id, (None,))[0]

    def _reader(self, wording: Wording) -> Callable[[Connection], Answer | None]:
        query = select(answers.c.answer).where(answers.c.id == wording.id)
        return lambda connection: self._restore(wording, connection.scalar(query))

    def _restore(self, wording: Wording, stored: dict[str, Any] | None) -> Answer | None:
        if stored is None:
            return None
        try:
            answer = Answer.from_json(stored)
            is_whole = answer.digest == wording.digest
        except (LookupError, TypeError, AttributeError):
            is_whole = False
        if not is_whole:
            log.error("Row %d of answers is damaged, and is not served", wording.id)
            return None
        self._keep(wording, answer)
        return answer

    def _keep(self, wording: Wording, answer: Answer) -> None:
        with self._lock:
            if wording.size + OVERHEAD <= self._hot.maxsize:
                self._hot[wording.id] = answer, wording.size + OVERHEAD
