"""Deletes what is too old, or too much. Pins and withdrawn pins stay."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, func, select

from cag_serve.core.workers import Pool
from cag_serve.entries.entry import NEVER
from cag_serve.entries.review import IS_OPEN
from cag_serve.entries.table import EntryTable
from cag_serve.operating.editing.undoing import UNDONE_WITHIN
from cag_serve.settings.cache import CacheSettings
from cag_serve.store import schema
from cag_serve.store.sizes import bytes_in
from cag_serve.store.store import VALUES_A_QUERY, Store

AT_A_TIME = 50_000  # wordings
# Shares of cache.max_bytes. Entries have the rest.
OF_REQUESTS = 0.1
OF_REVIEWS = 0.04
OF_HITS = 0.05
OF_LABELS = 0.05
OF_EDITS = 0.01
MOST_ROWS = 200_000
MOST_REVIEWS = 10_000
MOST_EDITS = 1000


class Room(NamedTuple):
    rows: float
    bytes: float

    def left_out(self, newest_first: Iterator[Any]) -> list[int]:
        """Of rows with an id and a size, those that do not fit."""
        surplus = []
        rows, size = self
        for id, its_size in newest_first:
            if rows >= 1 and its_size <= size:
                rows -= 1
                size -= its_size
            else:
                surplus.append(id)
        return surplus


@dataclass(eq=False)
class Retention:
    settings: CacheSettings
    table: EntryTable
    store: Store
    pool: Pool
    clock: Callable[[], float]

    async def delete_the_old(self) -> None:
        limit = self.clock() - self.settings.retention
        wordings = schema.wordings.c
        unused = (wordings.created < limit, wordings.used < limit, wordings.deadline < NEVER)
        rows = await self.store.rows(select(wordings.id).where(*unused).limit(AT_A_TIME))
        found = (self.table.wordings.get(row.id) for row in rows)
        self.table.delete(wording for wording in found if wording and wording.used < limit)
        logs = (schema.labels, schema.hits, schema.plans, schema.requests)
        await self.store.execute(*(log.delete().where(log.c.created < limit) for log in logs))
        reviews = schema.reviews
        for item in await self.store.rows(select(reviews).where(reviews.c.created < limit)):
            if item.details["kind"] != "unpinned":
                self.store.delete(reviews, item.id)
        await self.store.execute()

    async def trim_logs(self) -> None:
        """They grow with the traffic, however small the cache is."""
        await self._trim(schema.requests, OF_REQUESTS, self.settings.recent_requests)
        await self._trim(schema.hits, OF_HITS, MOST_ROWS)
        await self._trim(schema.labels, OF_LABELS, MOST_ROWS)
        await self._trim(schema.reviews, OF_REVIEWS, MOST_REVIEWS)
        await self._trim_edits()

    async def _trim(self, log: Table, share: float, most_rows: int) -> None:
        room = Room(most_rows, share * self.settings.max_bytes)
        ids = await self._surplus(log, room)
        for start in range(0, len(ids), VALUES_A_QUERY):
            batch = ids[start : start + VALUES_A_QUERY]
            if log is schema.reviews:
                items = await self.store.rows(select(log).where(log.c.id.in_(batch)))
                batch = [item.id for item in items if item.details["kind"] != "unpinned"]
            await self.store.execute(log.delete().where(log.c.id.in_(batch)))

    async def _surplus(self, log: Table, room: Room) -> list[int]:
        """The oldest rows of the busiest tenants, so that none pushes out another's."""
        sizes = select(log.c.tenant, func.count(), func.sum(bytes_in(log))).group_by(log.c.tenant)
        summed: list[Any] = await self.store.sift(sizes, list, self.pool)
        used = {tenant: Room(rows, size) for tenant, rows, size in summed}
        most_rows = _fair_share([each.rows for each in used.values()], room.rows)
        most_bytes = _fair_share([each.bytes for each in used.values()], room.bytes)
        surplus = []
        for tenant, theirs in used.items():
            if theirs.rows > most_rows or theirs.bytes > most_bytes:
                rows = select(log.c.id, bytes_in(log)).where(log.c.tenant == tenant)
                surplus += await self._beyond(Room(most_rows, most_bytes), log, rows)
        return surplus

    async def _beyond(self, room: Room, log: Table, sizes: Select[Any, Any]) -> list[int]:
        newest_first = sizes.order_by(log.c.created.desc())
        return await self.store.sift(newest_first, room.left_out, self.pool)

    async def _trim_edits(self) -> None:
        edits = schema.edits
        replaced = schema.replaced
        size = select(func.sum(bytes_in(replaced))).where(replaced.c.edit == edits.c.id)
        sizes = select(edits.c.id, func.coalesce(size.scalar_subquery(), 0))
        room = Room(MOST_EDITS, OF_EDITS * self.settings.max_bytes)
        for id in await self._beyond(room, edits, sizes):
            self.store.delete(edits, id)
        limit = self.clock() - min(UNDONE_WITHIN, self.settings.retention)
        kept = select(edits.c.id)
        await self.store.execute(
            edits.delete().where(edits.c.created < limit),
            schema.reviews.delete().where(~IS_OPEN, schema.reviews.c.edit.not_in(kept)),
            replaced.delete().where(replaced.c.edit.not_in(kept)),
        )


def _fair_share(used: list[float], room: float) -> float:
    """The most that one may keep, if those who use less than that keep all of theirs."""
    for place, amount in enumerate(sorted(used)):
        share = room / (len(used) - place)
        if amount > share:
            return share
        room -= amount
    return math.inf
