"""Changes to entries, made in memory and written behind; and other replicas' changes, read in."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlalchemy import Row, func, select

from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.core.vectors import Vectors, pack, unpack
from cag_serve.encoders.embedder import Embedder
from cag_serve.entries.answers import Answers
from cag_serve.entries.catalog import Catalog
from cag_serve.entries.entry import Setup, Status, Verdicts, Wording, hashed
from cag_serve.entries.rows import row_of, verdicts_as_json, verdicts_of, wording_of
from cag_serve.store import schema
from cag_serve.store.store import Store, rows_with
from cag_serve.store.vectors import BATCH, VectorIndex

log = logging.getLogger(__name__)

MAX_WORDINGS = 1000  # of one entry
MAX_VERDICTS = 12  # of one wording

Embed = Callable[[str, str], Vectors | None]  # a question and its tenant


@dataclass(slots=True)
class Repairs:
    """What a read of the database found that should be written back."""

    vectors: list[tuple[Wording, Vectors]] = field(default_factory=list)
    twins: list[Wording] = field(default_factory=list)  # each lost to another for its question


class EntryTable(Catalog):
    def __init__(
        self,
        store: Store,
        hot_bytes: int,
        embedder: Embedder,
        setup: Setup,
        pin_holds: Callable[[Wording], bool],
    ) -> None:
        super().__init__()
        self.answers = Answers(store, hot_bytes)
        # Pins whose passages are gone, with their vectors. Each replica works this out itself.
        self.suspended: dict[Wording, Vectors | None] = {}
        self.pin_holds = pin_holds
        self.on_placed: list[Callable[[Wording], None]] = []
        self._store = store
        self.embedder = embedder.identity
        self._vector_bytes = len(pack(np.zeros(embedder.width, np.float32)))
        self.setup = setup
        self._touched: set[Wording] = set()

    def load(self, embed: Embed) -> Repairs:
        """Reads every wording, in a thread, before anything else uses the table."""
        table = schema.wordings
        repairs = Repairs()
        sizes = select(table.c.scope, func.count().label("size")).where(table.c.vector.is_not(None))
        for rows in self._store.scan(sizes.group_by(table.c.scope), BATCH):
            self.indexes |= {row.scope: VectorIndex(row.size) for row in rows}
        for rows in self._store.scan(select(table), BATCH):
            self._take_in(rows, embed, repairs)
        if repairs.vectors:
            log.info("Embedded %d wordings again", len(repairs.vectors))
        self.answers.preload(self.wordings)
        return repairs

    def save(self, repairs: Repairs) -> None:
        for wording, vector in repairs.vectors:
            self._update(wording, embedder=self.embedder, vector=pack(vector))
        self.delete(repairs.twins)

    async def follow(self, ids: Sequence[int], position: int) -> None:
        rows = await self._store.run(lambda db: rows_with(db, schema.wordings.c.id, set(ids)))
        suspended = {pin.id: pin for pin in self.suspended}
        present = {row.id: row for row in rows}
        for id in set(ids):
            row = present.get(id)
            if id in self.wordings and not row:
                self._drop(self.wordings[id])
            elif id in suspended and (not row or row.status != "live"):
                self._drop(suspended[id])
        new = []
        for row in rows:
            if row.id in self.wordings:
                self._take_changes(self.wordings[row.id], row)
            elif row.id not in suspended:
                new.append(row)
        repairs = Repairs()
        self._take_in(new, lambda question, tenant: None, repairs)
        self.save(repairs)

    def insert(
        self,
        wording: Wording,
        vector: Vectors | None,
        answer: Answer | None = None,
        request: Request | None = None,
    ) -> None:
        """Takes the place of the question's former wording, and keeps what that had learned."""
        if former := self.exact(wording.entry.scope, wording.question):
            wording.hits = max(wording.hits, former.hits)
            wording.verdicts = _joined(former.verdicts, wording.verdicts)
            self.delete([former])
        self._place(wording, vector)
        if answer:
            self.answers.put(wording, answer, request)
        self._write(wording, vector)
        self._trim(wording)

    def insert_suspended(self, pin: Wording, answer: Answer, vector: Vectors | None = None) -> None:
        self.suspended[pin] = vector
        self.answers.put(pin, answer, None)
        self._write(pin, vector)

    def delete(self, wordings: Iterable[Wording]) -> None:
        for wording in list(wordings):
            self._drop(wording)
            self._store.delete(schema.wordings, wording.id)
            self._store.delete(schema.answers, wording.id)

    def set_aside(self, wordings: Iterable[Wording]) -> None:
        """Out of memory. Their rows can still be read, until `delete`."""
        for wording in wordings:
            self._drop(wording)

    def regroup(self, wordings: Iterable[Wording], entry_id: int) -> None:
        moved = [w for w in wordings if w in self and w.entry.id != entry_id]
        for wording in moved:
            self.move(wording, entry_id)
            self._update(wording, entry=entry_id)
        if moved:
            self._trim(moved[-1])

    def retire(self, wordings: Iterable[Wording], status: Status = "retired") -> None:
        """Their answers are served no more; what was learned from them stays."""
        for wording in list(wordings):
            if wording in self.suspended:
                del self.suspended[wording]
                self._update(wording, status=status)
            elif wording.status not in (status, "retired", "linked"):
                self._set_status(wording, status)
                self._update(wording, status=status)

    def add_verdicts(self, wording: Wording, verdicts: Verdicts) -> None:
        wording.verdicts = _joined(wording.verdicts, verdicts)
        self._update(wording, verdicts=verdicts_as_json(wording))

    def mark_passed(self, wording: Wording) -> None:
        if wording in self and not wording.is_passed:
            wording.passed = True
            self._update(wording, passed=True)

    def suspend(self, pin: Wording) -> None:
        """Sets a pin aside in memory alone, so that its question can be answered meanwhile."""
        vector = self.vector_of(pin)
        self.remove(pin)
        self.suspended[pin] = vector

    def restore(self, pin: Wording) -> None:
        vector = self.suspended.pop(pin)
        others = self.in_scope(pin.entry.scope)
        self.delete(w for w in others if pin.question in (w.question, hashed(w.question)))
        self._place(pin, vector)

    def vector_of(self, wording: Wording) -> Vectors | None:
        index = self.indexes.get(wording.entry.scope)
        if index is None or wording not in index:
            return None
        vector: Vectors = index.vectors([wording])[1][0]
        return vector

    def touch(self, wording: Wording, now: float, extension: float) -> None:
        for used in (wording, wording.entry):
            used.hits += 1
            used.used = now
        wording.expires = min(wording.expires + extension, wording.deadline)
        self._touched.add(wording)

    async def save_touches(self) -> None:
        for wording in self._touched:
            self._update(wording, hits=wording.hits, used=wording.used, expires=wording.expires)
        self._touched.clear()

    def _take_in(self, rows: Sequence[Row[Any]], embed: Embed, repairs: Repairs) -> None:
        by_scope: defaultdict[str, dict[Wording, bytes]] = defaultdict(dict)
        for row in rows:
            try:
                wording = wording_of(row._mapping, self.entries.get(row.entry))
            except (ValueError, TypeError, AttributeError):
                log.error("Row %d of wordings is damaged, and is left out", row.id)
                continue
            is_usable = (
                row.embedder == self.embedder and len(row.vector or b"") == self._vector_bytes
            )
            packed = row.vector if is_usable else None
            if row.vector and not packed:
                if (vector := embed(wording.question, row.tenant)) is not None:
                    repairs.vectors.append((wording, vector))
                    packed = pack(vector)
            if wording.passages and wording.status == "live" and not self.pin_holds(wording):
                self.suspended[wording] = unpack([packed])[0] if packed else None
            elif self._outranks_its_twin(wording, repairs):
                if wording.status != "linked" and row.maker not in (
                    None,
                    self.setup.maker_of(wording),
                ):
                    wording.status = "retired"
                self._place(wording, None)
                if packed:
                    by_scope[row.scope][wording] = packed
        for scope, vectors in by_scope.items():
            if kept := [wording for wording in vectors if wording in self]:
                self._index(scope).add(kept, unpack([vectors[wording] for wording in kept]))

    def _outranks_its_twin(self, wording: Wording, repairs: Repairs) -> bool:
        """Two replicas may answer one question at once. Both then keep the same answer."""
        twin = self.exact(wording.entry.scope, wording.question)
        if twin is None:
            return True
        loser = min(twin, wording, key=lambda w: (_is_live_pin(w), w.created, w.id))
        repairs.twins.append(loser)
        self._drop(loser)
        return loser is twin

    def _take_changes(self, wording: Wording, row: Row[Any]) -> None:
        self.move(wording, row.entry)
        if row.status != "live" and wording.status != "retired":
            self._set_status(wording, row.status)
        wording.verdicts = _joined(wording.verdicts, verdicts_of(row._mapping))
        wording.passed = row.passed or wording.passed
        wording.entry.hits += max(row.hits - wording.hits, 0)
        wording.entry.used = max(wording.entry.used, row.used)
        wording.hits = max(wording.hits, row.hits)
        wording.used = max(wording.used, row.used)
        wording.expires = max(wording.expires, row.expires)

    def _place(self, wording: Wording, vector: Vectors | None) -> None:
        self.add(wording)
        for listener in self.on_placed:
            listener(wording)
        if wording.status == "stale":
            self.stale.add(wording.entry)
        if _is_live_pin(wording):
            wording.entry.pinned = wording
        if vector is not None:
            self._index(wording.entry.scope).add([wording], vector[None])

    def _write(self, wording: Wording, vector: Vectors | None) -> None:
        self._store.insert(
            schema.wordings,
            **row_of(wording),
            maker=self.setup.maker_of(wording),
            embedder=self.embedder,
            vector=None if vector is None else pack(vector),
        )

    def _trim(self, newcomer: Wording) -> None:
        entry = newcomer.entry
        if (surplus := len(entry.wordings) - MAX_WORDINGS) > 0:
            others = (w for w in entry.wordings if w is not entry.pinned and w is not newcomer)
            self.delete(sorted(others, key=lambda w: (w.status == "live", w.used))[:surplus])

    def _set_status(self, wording: Wording, status: Status) -> None:
        wording.status = status
        if status == "stale":
            self.stale.add(wording.entry)
        if wording.entry.pinned is wording:
            wording.entry.pinned = None

    def _drop(self, wording: Wording) -> None:
        if wording in self:
            self.remove(wording)
        self.suspended.pop(wording, None)
        self.answers.drop(wording)
        self._touched.discard(wording)
        wording.status = "retired"  # a lookup under way may still hold it

    def _index(self, scope: str) -> VectorIndex[Wording]:
        if scope not in self.indexes:
            self.indexes[scope] = VectorIndex()
        return self.indexes[scope]

    def _update(self, wording: Wording, **columns: Any) -> None:
        self._store.update(schema.wordings, wording.id, **columns)


def _is_live_pin(wording: Wording) -> bool:
    return wording.is_pinned and wording.status == "live"


def _joined(old: Verdicts | None, new: Verdicts | None) -> Verdicts | None:
    """A new dict, since a matching thread may be reading the old one."""
    both = (old or {}) | (new or {})
    return dict(list(both.items())[-MAX_VERDICTS:]) or None
