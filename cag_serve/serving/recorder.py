"""Keeps a record of each request. A request only joins a list; its row is made later, in a batch."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from cag_serve.cache.lookup import Lookup
from cag_serve.cache.outline import outline_of
from cag_serve.core.deltas import Delta, assemble
from cag_serve.core.errors import Failure, Outdated
from cag_serve.core.ids import completion_ending, new_serial, show_id
from cag_serve.core.reply import Reply, text_with_calls
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.operating import accounts
from cag_serve.operating.excerpts import clipped, excerpt_of
from cag_serve.operating.requests import WITHHELD
from cag_serve.serving.flights import NotShared
from cag_serve.store import schema
from cag_serve.store.store import Store

SAVE_EVERY = 0.5  # seconds
# Of one tenant. An exact hit costs so little that a row for each would slow a flood of them.
EXACT_HITS_A_BATCH = 50
WAIT_FOR_A_CHECK = 10.0  # seconds
MOST_WAITING = 5000
ROWS_AT_A_TIME = 20  # between which other work may run


@dataclass(slots=True)
class Note:
    lookup: Lookup
    reply: Reply | None
    created: float
    seconds: float
    written: list[Delta] | None = None
    error: str | None = None


@dataclass(eq=False)
class Recorder:
    is_on: bool
    is_shadow: bool
    store: Store
    knowledge: KnowledgeBase
    clock: Callable[[], float]
    _waiting: deque[Note] = field(default_factory=lambda: deque(maxlen=MOST_WAITING))
    _exact_hits: Counter[str] = field(default_factory=Counter)

    def hit(self, lookup: Lookup, reply: Reply, began: float) -> None:
        if reply.outcome.cache == "exact":
            if self._exact_hits[lookup.tenant] >= EXACT_HITS_A_BATCH:
                return
            self._exact_hits[lookup.tenant] += 1
        self._note(lookup, reply, began)

    def failed(self, lookup: Lookup, error: Exception, began: float) -> None:
        if not lookup.request.controls.past_expiry:  # else the model's failure has been noted
            self._note(lookup, None, began, error=_told(error))

    async def generated(
        self, deltas: AsyncGenerator[Delta, None], lookup: Lookup, reply: Reply, began: float
    ) -> AsyncGenerator[Delta, None]:
        """Passes the deltas on, and notes how they ended."""
        written: list[Delta] = []
        try:
            async with aclosing(deltas):
                async for delta in deltas:
                    written.append(delta)
                    yield delta
        except Exception as error:
            has_begun = bool(written) and lookup.request.stream
            if has_begun or not isinstance(error, (Outdated, NotShared)):  # which are tried again
                self._note(lookup, reply, began, error=_told(error))
            raise
        except (asyncio.CancelledError, GeneratorExit):
            self._note(lookup, reply, began, error="The client left before the answer ended.")
            raise
        self._note(lookup, reply, began, written)

    async def save(self) -> None:
        self._exact_hits.clear()
        for done in range(1, len(self._waiting) + 1):
            if self._waiting and self._awaits_its_check(self._waiting[0]):
                self._waiting.rotate(-1)
            elif self._waiting:
                self._save(self._waiting.popleft())
            if done % ROWS_AT_A_TIME == 0:
                await asyncio.sleep(0)

    def _awaits_its_check(self, note: Note) -> bool:
        """In shadow mode that comes after the reply, and tells whether it would have hit."""
        is_open = self.is_shadow and note.lookup.is_open and not note.error
        return is_open and 0 <= self.clock() - note.created < WAIT_FOR_A_CHECK

    def _note(
        self,
        lookup: Lookup,
        reply: Reply | None,
        began: float,
        written: list[Delta] | None = None,
        error: str | None = None,
    ) -> None:
        if self.is_on and lookup.request.controls.write:
            seconds = time.monotonic() - began
            self._waiting.append(Note(lookup, reply, self.clock(), seconds, written, error))

    def _save(self, note: Note) -> None:
        """Nothing may be awaited here: an erasure is either seen now, or finds the row."""
        lookup = note.lookup
        # Without the database, this replica may not have heard of an erasure.
        if not (
            self.knowledge.changes.is_current
            and self.knowledge.invalidations.may_record(lookup.request, lookup.version)
        ):
            return
        cache: str = note.reply.outcome.cache if note.reply and not note.error else "failed"
        served = _served(note)
        details = _details(note)
        quoted = lookup.hit or lookup.partial
        held = lookup.withheld
        if self.is_shadow and held and held.candidate.tier == "semantic" and cache == "miss":
            cache = WITHHELD
            quoted = held
            served = (
                {"answer": None} | (served or {}) | {"would_send": clipped(held.answer.whole_text)}
            )
            details |= {"withheld": show_id(held.wording.id), "reason": lookup.reason}
        if quoted and served:
            served["written_for"] = clipped(quoted.wording.shown_question)
        author = quoted and quoted.wording.user
        is_erased = author and self.knowledge.invalidations.has_erased(
            lookup.tenant, author, lookup.version
        )
        self.store.insert(
            schema.requests,
            id=note.reply.serial if note.reply else new_serial(),
            tenant=lookup.tenant,
            user=lookup.user,
            created=note.created,
            cache=cache,
            scope=lookup.scope,
            entry=note.reply and note.reply.outcome.entry_id,
            question=clipped(lookup.question),
            served=None if is_erased else served,
            written_for_user=None if is_erased else author,
            details=details,
        )


def _served(note: Note) -> dict[str, Any] | None:
    if hit := note.lookup.hit:
        return {"answer": clipped(hit.answer.whole_text)}
    if not (note.reply and note.written):
        return None
    outcome = note.reply.outcome
    choices, _ = assemble(note.written)
    if choices and outcome.stored:  # any other may be private, or meant to be seen once
        text = text_with_calls(choices[0].text, list(choices[0].tool_calls.values()))
        return {"answer": clipped(text)}
    return None


def _details(note: Note) -> dict[str, Any]:
    lookup = note.lookup
    details = {
        "seconds": round(note.seconds, 5),
        "reason": lookup.full_reason,
        "why": accounts.why_it_hit(lookup),
        "error": note.error,
        "scope": list(lookup.place.parts),
        "pins": lookup.place.pins,  # with the outline, where a correction would belong
        "outline": outline_of(lookup.place.parts),
        "considered": accounts.considered(lookup),
        "request": excerpt_of(lookup.request),
    }
    if note.reply is None:
        return details
    outcome = note.reply.outcome
    reason = outcome.reason
    if reason and lookup.told_reason and lookup.full_reason:  # the operator may know all of it
        reason = reason.replace(lookup.told_reason, lookup.full_reason, 1)
    return details | {
        "completion_id": completion_ending(outcome.wording_id, outcome.hit_id, note.reply.serial),
        "reason": "it joined a generation under way" if note.reply.collapsed else reason,
        "confidence": outcome.confidence and round(float(outcome.confidence), 4),
        "checked": outcome.checked,
        "answered": outcome.grounding.answered,
        "sources": [source["id"] for source in outcome.grounding.sources],
    }


def _told(error: Exception) -> str:
    if isinstance(error, Failure):
        return clipped(str(error))
    return f"The server failed ({type(error).__name__}); its log has the details."
