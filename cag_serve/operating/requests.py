"""Recent requests as an operator looks them up."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Row, Select, select

from cag_serve.core.errors import NotFound
from cag_serve.core.ids import parse_completion_id, parse_id, serial_of, show_id
from cag_serve.core.request import without
from cag_serve.core.workers import Pool
from cag_serve.entries.table import EntryTable
from cag_serve.operating import accounts
from cag_serve.operating.excerpts import clipped, holds_all, readings
from cag_serve.store.schema import requests
from cag_serve.store.store import Store

LISTED_TEXT = 300  # characters
NEWEST_FIRST = requests.c.created.desc(), requests.c.id
WITHHELD = "withheld"  # stored for a miss that shadow mode kept from being a semantic hit
_INTERNAL = ("pins", "outline", "withheld")
_LISTED = ("completion_id", "reason", "why", "error", "checked", "seconds")


@dataclass(eq=False)
class RecentRequests:
    store: Store
    table: EntryTable
    pool: Pool
    save_waiting: Callable[[], Awaitable[None]]

    async def search(
        self, text: str, tenant: str | None, cache: str | None, limit: int, offset: int
    ) -> dict[str, Any]:
        """`text` is words of a question and its answer, or a completion's or request's id."""
        await self.save_waiting()
        text = text.strip()
        wanted = [requests.c.tenant == tenant] if tenant else []
        if cache:
            wanted.append(requests.c.cache.in_([cache, WITHHELD] if cache == "miss" else [cache]))
        if id := serial_of(text) or parse_id(text):
            wanted.append(requests.c.id == id)
        newest = select(requests).where(*wanted).order_by(*NEWEST_FIRST)
        if text and not id:
            rows, total = await self._containing(text, newest, limit, offset)
        else:
            rows, total = await self.store.page(newest, limit, offset)
        found = {"object": "list", "data": list(map(_listed, rows)), "total": total}
        # A completion's id names its answer, even where its request has no record.
        wording = self.table.wordings.get(parse_completion_id(text)[0])
        if wording and tenant in (None, wording.entry.tenant):
            found["entry_id"] = show_id(wording.entry.id)
        return found

    async def row(self, id: int) -> Row[Any]:
        await self.save_waiting()
        if row := await self.store.row(requests, id):
            return row
        raise NotFound("No recent request has that id.")

    async def latest_in(self, tenant: str, scope: str) -> Row[Any] | None:
        await self.save_waiting()
        theirs = select(requests).where(requests.c.tenant == tenant, requests.c.scope == scope)
        rows = await self.store.rows(theirs.order_by(*NEWEST_FIRST).limit(1))
        return rows[0] if rows else None

    def describe(self, row: Row[Any]) -> dict[str, Any]:
        details = row.details
        served = row.served or {}
        return {
            **_listed(row),
            **without(details, *_INTERNAL),
            "question": row.question,
            "answer": served.get("answer"),
            "would_send": served.get("would_send"),
            "written_for": served.get("written_for"),
            "advice": accounts.advice_for(row.cache, details["reason"]),
            "considered": accounts.with_questions(details["considered"], self.table),
            "request": details["request"]["body"],
            "request_is_whole": details["request"]["whole"],
        }

    async def _containing(
        self, text: str, newest: Select[Any], limit: int, offset: int
    ) -> tuple[Sequence[Row[Any]], int]:
        """Compared here, since SQLite knows the letter case of English alone."""
        texts = newest.with_only_columns(requests.c.id, requests.c.question, requests.c.served)
        for words in readings(text):
            if ids := await self.store.sift(texts, partial(_holding, words), self.pool):
                break
        page = requests.c.id.in_(ids[offset : offset + limit])
        return await self.store.rows(newest.where(page)), len(ids)


def _holding(words: list[str], rows: Iterator[Row[Any]]) -> list[int]:
    texts = ((row.id, row.question, (row.served or {}).get("answer") or "") for row in rows)
    return [id for id, question, answer in texts if holds_all(f"{question} {answer}", words)]


def _listed(row: Row[Any]) -> dict[str, Any]:
    answer = (row.served or {}).get("answer")
    return {
        "id": show_id(row.id),
        "tenant": row.tenant,
        "created": row.created,
        "cache": "miss" if row.cache == WITHHELD else row.cache,
        "would_hit": row.cache == WITHHELD,
        "entry_id": row.entry and show_id(row.entry),
        "question": clipped(row.question, LISTED_TEXT),
        "answer": answer and clipped(answer, LISTED_TEXT),
        "verdict": row.verdict,
    } | {name: row.details.get(name) for name in _LISTED}
