"""Adds a snapshot's answers and pins. A question that the store knows keeps its answer, but for a pin."""

from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import accumulate
from math import inf
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.cache.pins import NEAR_A_PIN
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Answer
from cag_serve.core.vectors import unpack
from cag_serve.entries.entry import NEVER, hashed
from cag_serve.entries.rows import wording_of
from cag_serve.snapshot.lines import ROWS_AT_ONCE
from cag_serve.snapshot.orders import Removals
from cag_serve.store.database import insert_new
from cag_serve.store.schema import answers, chunks, wordings

_IS_A_PIN = (wordings.c.deadline == NEVER) & (wordings.c.status == "live")


class Versions:
    """Carries an answer's freshness from one store's change log to another's.

    An answer is checked against the chunks that are newer than its version.

    So in the store it must be older than every chunk that it has not yet been checked against.
    """

    def __init__(self, snapshot: Connection, target: Connection, position: int) -> None:
        """`target` has the snapshot's chunks already, at `position`."""
        query = select(chunks.c.id, chunks.c.version)
        theirs = {row.id: row.version for row in snapshot.execute(query)}
        pairs = sorted((theirs.get(row.id, inf), row.version) for row in target.execute(query))
        self._in_snapshot = [version for version, _ in pairs]
        just_before = (version - 1 for _, version in reversed(pairs))
        self._in_target = list(accumulate(just_before, min, initial=position))[::-1]
        self.newest = position

    def of(self, version: int) -> int:
        return int(self._in_target[bisect_right(self._in_snapshot, version)])


class Entries:
    def __init__(
        self, snapshot: Connection, target: Connection, orders: Removals, versions: Versions
    ) -> None:
        self._snapshot = snapshot
        self._target = target
        self._orders = orders
        self._versions = versions
        c = wordings.c
        held = target.execute(select(c.id, c.entry, c.scope, c.question)).all()
        self._ids = {row.id for row in held}
        self._entry_of = {(row.scope, row.question): row.entry for row in held}
        self._scope_of = {row.entry: row.scope for row in held}
        their_pins = snapshot.execute(select(c.id, c.entry).where(_IS_A_PIN)).all()
        new_pins = [pin for pin in their_pins if pin.id not in self._ids]
        self._newly_pinned = {pin.entry for pin in new_pins}
        pins = target.execute(select(wordings).where(_IS_A_PIN)).all()
        self._pinned = {pin.entry for pin in pins}
        self._own_pins: defaultdict[str, list[Row[Any]]] = defaultdict(list)
        in_both = {pin.id for pin in their_pins}
        for pin in pins:
            if pin.vector and pin.id not in in_both:
                self._own_pins[pin.tenant].append(pin)
        self._renamed: defaultdict[int, int] = defaultdict(new_id)

    def add(self, counts: Counter[str]) -> list[int]:
        """Returns the new wordings' ids."""
        joined = wordings.outerjoin(answers, wordings.c.id == answers.c.id)
        query = select(wordings, answers.c.answer, answers.c.request).select_from(joined)
        added = []
        for batch in self._snapshot.execute(query).partitions(ROWS_AT_ONCE):
            new_wordings = []
            new_answers = []
            for row in batch:
                if why_not := self._why_not(row):
                    counts[why_not] += row.status == "live"
                    continue
                wording, answer = self._rebased(row)
                new_wordings.append(wording)
                new_answers += [answer] if answer else []
                if row.status == "live":
                    kind = "pins" if row.deadline == NEVER else "answers"
                    counts[kind if wording["status"] == "live" else "invalidated"] += 1
            insert_new(self._target, wordings, new_wordings)
            insert_new(self._target, answers, new_answers)
            added += [wording["id"] for wording in new_wordings]
        return added

    def _why_not(self, row: Row[Any]) -> str | None:
        orders = self._orders
        if row.id in orders.erased_rows or orders.erase(row.tenant, row.user, row.created):
            return "erased"
        if row.id in self._ids or row.entry in self._pinned:
            return "present"
        twin = self._entry_of.get((row.scope, row.question))
        if twin is None:
            twin = self._entry_of.get((row.scope, hashed(row.question)))
        is_a_pin = row.deadline == NEVER and row.status == "live"
        if twin is not None and (twin in self._pinned or not is_a_pin):
            return "present"
        if row.entry not in self._newly_pinned and self._was_cleared_by_a_pin(row):
            return "present"
        return None

    def _was_cleared_by_a_pin(self, row: Row[Any]) -> bool:
        """A new pin deletes the answers around it, which would otherwise go first."""
        later = (pin for pin in self._own_pins[row.tenant] if pin.created > row.created)
        vectors = [pin.vector for pin in later if pin.embedder == row.embedder]
        if not vectors or not row.vector:
            return False
        return bool((unpack(vectors) @ unpack([row.vector])[0]).max() >= NEAR_A_PIN)

    def _rebased(self, row: Row[Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
        wording_of(row._mapping)  # raises if no server could load it
        wording = row._asdict() | {"evidence": None}  # it counts in the other store's versions
        stored = {"id": row.id, "answer": wording.pop("answer"), "request": wording.pop("request")}
        if row.entry in self._scope_of:
            has_moved = self._scope_of[row.entry] != row.scope
            if has_moved or row.entry in self._newly_pinned:
                wording["entry"] = self._renamed[row.entry]
        if not row.answer:
            return wording, None
        answer = Answer.from_json(row.answer)
        grounding = answer.grounding
        if row.status in ("live", "stale") and self._orders.invalidate(row, grounding):
            wording["status"] = "retired"
        versions = self._versions
        grounding.written = 0
        grounding.version = (
            versions.of(grounding.version) if grounding.searches else versions.newest
        )
        return wording, stored | {"answer": answer}
