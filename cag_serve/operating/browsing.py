"""Entries as an operator sees them."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import orjson
from sqlalchemy import Row, select

from cag_serve.cache.outline import names_in
from cag_serve.cache.pins import tenant_pins
from cag_serve.cache.scope import Scopes
from cag_serve.core.ids import parse_completion_id, parse_id, show_id
from cag_serve.core.reply import NO_PLACE
from cag_serve.core.request import text_of
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording, is_personal
from cag_serve.entries.table import EntryTable
from cag_serve.operating.editing.reach import Reach
from cag_serve.operating.excerpts import clipped, holds_all, readings
from cag_serve.store import schema
from cag_serve.store.store import Store

LISTED_WORDINGS = 20
_MESSAGES = ("system prompt", "history", "tool results")


@dataclass(eq=False)
class Browser:
    table: EntryTable
    scopes: Scopes
    reach: Reach
    store: Store
    pool: Pool
    clock: Callable[[], float]

    async def entries(
        self, text: str, tenant: str | None, unanswered: bool, limit: int, offset: int
    ) -> dict[str, Any]:
        """The most used first. `text` is words of a question or an answer, or an id."""
        text = text.strip()
        for words in readings(text):
            best, total = await self._best(text, words, tenant, unanswered, offset + limit)
            if total:
                break
        data = [await self._describe(e, LISTED_WORDINGS) for e in best[offset:] if e.wordings]
        return {"object": "list", "data": data, "total": total}

    async def _best(
        self, text: str, words: list[str], tenant: str | None, unanswered: bool, most: int
    ) -> tuple[list[Entry], int]:
        named = self.table.entry(parse_id(text) or parse_completion_id(text)[0])
        by_answer = await self._with_answers_holding(words, tenant) if text else set()
        by_source = {wording.entry for wording in self.table.of_source.get(text, ())}
        found_already = by_answer | by_source | {named}

        def is_wanted(entry: Entry) -> bool:
            wordings = entry.wordings  # none, if it has gone meanwhile
            if not wordings or tenant not in (None, entry.tenant):
                return False
            if unanswered and wordings[-1].answered:
                return False
            if not text or entry in found_already:
                return True
            return any(holds_all(wording.shown_question, words) for wording in wordings)

        def search(among: list[Entry]) -> tuple[list[Entry], int]:
            found = list(filter(is_wanted, among))
            return heapq.nlargest(most, found, key=attrgetter("hits", "used")), len(found)

        # In a thread, since hits must not wait for a scan of a million wordings.
        return await self.pool.run(search, list(self.table.entries.values()))

    async def describe(self, entry: Entry) -> dict[str, Any]:
        described = await self._describe(entry)
        return described | {"scope": await self._scope_of(entry)}

    def wordings(self, entry: Entry, limit: int, offset: int) -> dict[str, Any]:
        by_use = sorted(entry.wordings, key=lambda wording: (-wording.hits, wording.created))
        data = [
            {
                "question": wording.shown_question,
                "status": "pinned" if entry.pinned else self._own_status(wording),
                "hits": wording.hits,
                "created": wording.created,
            }
            for wording in by_use[offset : offset + limit]
        ]
        return {"object": "list", "data": data, "total": len(by_use)}

    async def served(self, entry: Entry, limit: int, offset: int) -> dict[str, Any]:
        served = list((await self.reach.served_by_meaning(entry)).values())
        return {"object": "list", "data": served[offset : offset + limit], "total": len(served)}

    async def _describe(self, entry: Entry, most: int | None = None) -> dict[str, Any]:
        newest = entry.newest
        status = self._own_status(newest)
        oldest_first = sorted(entry.wordings, key=attrgetter("created"))
        described = {
            "id": show_id(entry.id),
            "tenant": entry.tenant,
            "question": newest.shown_question,
            "status": "retired" if status == "linked" else status,
            "pinned": bool(entry.pinned),
            "scoped_by": names_in(entry.outline or ""),
            "hits": entry.hits,
            "created": newest.created,
            "expires": None if newest.is_pinned else newest.expires,
            "wording_count": len(entry.wordings),
            "wordings": [wording.shown_question for wording in oldest_first[:most]],
        }
        answer = await self.table.answers.get(newest)
        grounding = answer and answer.grounding
        return described | {
            "answer": answer and answer.text,
            "sources": [NO_PLACE | source for source in grounding.sources] if grounding else [],
            "plan": grounding and grounding.plan,
            "trace": grounding and grounding.trace,
        }

    async def _scope_of(self, entry: Entry) -> dict[str, Any]:
        """A part is null where its text is not kept: an end user's id, or a very large request."""
        wording = next((w for w in reversed(entry.answering) if w.digest and not w.is_pinned), None)
        request = wording and await self.table.answers.request_of(wording)
        parts: dict[str, str | None] = dict.fromkeys(names_in(entry.outline or ""))
        if request:
            given = dict(self.scopes.place_of(request).parts)
            given |= given.pop("options", {})
            parts.pop("options", None)
            parts |= {name: clipped(_in_words(name, part)) for name, part in given.items()}
        if is_personal(entry.scope):
            parts["end user"] = None
        is_wide = entry.scope == tenant_pins(entry.tenant)
        return {"id": entry.scope, "tenant_wide": is_wide, "parts": parts}

    async def _with_answers_holding(self, words: list[str], tenant: str | None) -> set[Entry]:
        """From the database, since only the answers that are in use are in memory."""
        texts = select(schema.answers.c.id, schema.answers.c.answer)
        if tenant:
            theirs = select(schema.wordings.c.id).where(schema.wordings.c.tenant == tenant)
            texts = texts.where(schema.answers.c.id.in_(theirs))

        def holding(rows: Iterator[Row[Any]]) -> list[int]:
            return [row.id for row in rows if holds_all("".join(row.answer["choices"]), words)]

        wordings = map(self.table.wordings.get, await self.store.sift(texts, holding, self.pool))
        return {wording.entry for wording in wordings if wording}

    def _own_status(self, wording: Wording) -> str:
        is_expired = wording.status == "live" and not wording.is_live(self.clock())
        return "expired" if is_expired else wording.status


def _in_words(name: str, part: Any) -> str:
    if name == "system prompt":
        return "\n\n".join(map(text_of, part))
    if name in _MESSAGES:
        return "\n".join(f"{message['role']}: {text_of(message)}" for message in part)
    return part if isinstance(part, str) else orjson.dumps(part).decode()
