"""Deletes what is too old, or too much. Pins and withdrawn pins stay."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, func, select

from cag_serve.entries.entry import NEVER
from cag_serve.entries.review import IS_OPEN
from cag_serve.entries.table import EntryTable
from cag_serve.operating.undoing import UNDONE_WITHIN
from cag_serve.settings.cache import CacheSettings
from cag_serve.store import schema
from cag_serve.store.store import Store

AT_A_TIME = 50_000  # wordings
BYTES_A_ROW = 4000  # of cache.max_bytes; a row takes about a tenth of that
BYTES_A_REQUEST = 100_000  # likewise; a request takes a few thousand, and at most a quarter
FEWEST_ROWS = 1000
MOST_ROWS = 200_000
MOST_EDITS = 1000


@dataclass(eq=False)
class Retention:
    settings: CacheSettings
    table: EntryTable
    store: Store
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
        """Hits and labels grow with the traffic, however small the cache is."""
        kept = min(max(self.settings.max_bytes // BYTES_A_ROW, FEWEST_ROWS), MOST_ROWS)
        for log in (schema.hits, schema.labels):
            await self._keep_newest(log, kept)
        await self._trim_requests()
        await self._trim_edits()

    async def _trim_requests(self) -> None:
        """The busiest tenants lose theirs first, so that none pushes out another's."""
        requests = schema.requests
        affordable = max(self.settings.max_bytes // BYTES_A_REQUEST, FEWEST_ROWS)
        room = min(self.settings.recent_requests, affordable)
        if not room:
            await self.store.execute(requests.delete())
            return
        counts = select(requests.c.tenant, func.count().label("kept")).group_by(requests.c.tenant)
        tenants = await self.store.rows(counts.order_by("kept"))
        for place, row in enumerate(tenants):
            share = max(room // (len(tenants) - place), 1)
            if row.kept > share:
                await self._keep_newest(requests, share, requests.c.tenant == row.tenant)
            room -= min(row.kept, share)

    async def _trim_edits(self) -> None:
        edits = schema.edits
        limit = self.clock() - min(UNDONE_WITHIN, self.settings.retention)
        await self._keep_newest(edits, MOST_EDITS)
        await self.store.execute(
            edits.delete().where(edits.c.created < limit),
            schema.reviews.delete().where(
                ~IS_OPEN, schema.reviews.c.edit.not_in(select(edits.c.id))
            ),
            schema.replaced.delete().where(schema.replaced.c.edit.not_in(select(edits.c.id))),
        )

    async def _keep_newest(self, log: Table, kept: int, *among: ColumnElement[bool]) -> None:
        newest = select(log.c.created).where(*among).order_by(log.c.created.desc())
        oldest_kept = newest.offset(kept - 1).limit(1).scalar_subquery()
        await self.store.execute(log.delete().where(*among, log.c.created < oldest_kept))
