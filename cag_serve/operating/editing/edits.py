"""One change by an operator, with a record of what it took away, so that it can be undone."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cag_serve.core.ids import new_id
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.core.vectors import Vectors, pack, unpack
from cag_serve.entries.answers import request_from
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.rows import row_of, wording_of
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.store import schema
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.store import Store, rows_with

Action = Literal["pin", "correction", "drop"]


class Former(NamedTuple):
    """A wording as it was before an edit."""

    wording: Wording
    vector: Vectors | None
    answer: Answer | None
    request: Request | None

    @classmethod
    def from_row(cls, row: Mapping[Any, Any], tenant: str) -> "Former":
        details = row["details"]
        return cls(
            wording_of(details["wording"]),
            unpack([row["vector"]])[0] if row["vector"] else None,
            Answer.from_json(details["answer"]) if "answer" in details else None,
            request_from(details.get("request"), tenant),
        )


@dataclass(eq=False)
class Edit:
    table: EntryTable
    store: Store
    version: int  # of the knowledge, when it began
    id: int = field(default_factory=new_id)
    added: set[Wording] = field(default_factory=set)
    kept: dict[Wording, dict[str, Any]] = field(default_factory=dict)  # as rows of `replaced`
    settled: int | None = None  # a review item

    def unkept(self, wordings: Iterable[Wording]) -> list[Wording]:
        return [w for w in wordings if w not in self.kept and self.is_present(w)]

    async def keep(self, wordings: list[Wording]) -> None:
        """Call before these are taken away."""
        ids = [wording.id for wording in wordings if wording.digest]
        rows = await self.store.run(lambda db: rows_with(db, schema.answers.c.id, ids))
        answers = {row.id: {"answer": row.answer, "request": row.request} for row in rows}
        for wording in filter(self.is_present, wordings):
            vector = self.table.suspended.get(wording, self.table.vector_of(wording))
            self.kept[wording] = {
                "user": wording.user,
                "vector": None if vector is None else pack(vector),
                "details": {"wording": row_of(wording)} | answers.get(wording.id, {}),
            }

    def insert(
        self, wording: Wording, vector: Vectors | None, answer: Answer | None = None
    ) -> None:
        self.table.insert(wording, vector, answer)
        self.added.add(wording)

    def is_present(self, wording: Wording) -> bool:
        return wording in self.table or wording in self.table.suspended


@dataclass(eq=False)
class Edits:
    table: EntryTable
    knowledge: KnowledgeBase
    store: Store
    changes: ChangeLog
    clock: Callable[[], float]
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def editing(self) -> AsyncIterator[Edit]:
        """An edit that fails, as on a full disk, is taken back."""
        async with self._one_at_a_time:
            await self.changes.catch_up()  # another replica may have made its entry a moment ago
            edit = Edit(self.table, self.store, self.knowledge.version)
            try:
                yield edit
                await self.changes.everywhere()
            except Exception:
                self._take_back(edit)
                raise

    def record(self, edit: Edit, action: Action, entry: Entry) -> None:
        origin = {"tenant": entry.tenant, "created": self.clock()}
        added = list(filter(edit.is_present, edit.added))
        details = {
            "action": action,
            "entry": entry.id,
            "version": edit.version,
            "setup": self.table.setup.with_documents,
            "embedder": self.table.embedder,
            "pins": [wording.id for wording in added if wording.is_pinned],
            "added": [wording.id for wording in added],
        }
        self.store.insert(schema.edits, id=edit.id, user=None, details=details, **origin)
        if edit.settled:
            self.store.update(schema.reviews, edit.settled, edit=edit.id)
        first_id = new_id() >> 1  # so that they keep their order, and the first names the edit
        for id, wording in enumerate(self._taken_away(edit), first_id):
            self.store.insert(schema.replaced, id=id, edit=edit.id, **origin, **edit.kept[wording])

    def _taken_away(self, edit: Edit) -> list[Wording]:
        """But for those of a user who has been erased meanwhile."""
        gone = (wording for wording in edit.kept if not edit.is_present(wording))
        has_erased = self.knowledge.invalidations.has_erased
        return [w for w in gone if not has_erased(w.entry.tenant, w.user, edit.version)]

    def _take_back(self, edit: Edit) -> None:
        """Its writes still wait for the database, so their opposites join the queue."""
        table = self.table
        table.delete({w for added in edit.added for w in (added, *added.entry.wordings)})
        self.store.delete(schema.edits, edit.id)
        if edit.settled:
            self.store.update(schema.reviews, edit.settled, edit=None)
        for gone in self._taken_away(edit):
            wording, vector, answer, request = Former.from_row(edit.kept[gone], gone.entry.tenant)
            if answer and wording.status == "live" and not table.pin_holds(wording):
                table.insert_suspended(wording, answer, vector)
            else:
                table.insert(wording, vector, answer, request)
