"""Keeps every tenant's labels, in memory and in the database, and refits to them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.core.ids import new_id
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry
from cag_serve.entries.table import EntryTable
from cag_serve.matching.calibration import Calibration
from cag_serve.matching.errors import Label
from cag_serve.matching.fit import Fit
from cag_serve.matching.novelty import common_words
from cag_serve.matching.space import Whitening
from cag_serve.store.database import upsert
from cag_serve.store.schema import cutoffs, labels
from cag_serve.store.store import Store, rows_with

LOADED = 200_000
MOST_ENTRIES_READ = 5000
WHITENED_FROM = 100  # wordings, of the entries used last
WHITENED_ON = 4000
WHITENED_ON_OF_AN_ENTRY = 100
WHITENED_EVERY = 500  # labels, or sooner while they grow by this factor:
WHITENING_GROWTH = 1.25


class Labels:
    def __init__(
        self,
        table: EntryTable,
        store: Store,
        budget: float,
        models_of: Callable[[str], str],
        pool: Pool,
        clock: Callable[[], float],
    ) -> None:
        """`models_of` names the models for which a label of some kind holds."""
        self.tenants: dict[str, Calibration] = {}
        self._table = table
        self._store = store
        self._budget = budget
        self._models_of = models_of
        self._pool = pool
        self._clock = clock
        self._fitting = asyncio.Lock()

    def calibration(self, tenant: str) -> Calibration:
        if tenant not in self.tenants:
            self.tenants[tenant] = Calibration(self._budget)
        return self.tenants[tenant]

    def fit_of(self, tenant: str) -> Fit:
        """Adds no tenant, as `calibration` would."""
        return (self.tenants.get(tenant) or Calibration(self._budget)).fit

    def add(self, tenant: str, label: Label, question: str | None, user: str | None) -> None:
        self.calibration(tenant).add(label)
        self._store.insert(
            labels,
            id=new_id(),
            tenant=tenant,
            user=user,
            created=self._clock(),
            models=self._models_of(label.kind),
            question=question,
            **asdict(label) | {"features": [round(float(x), 4) for x in label.features]},
        )

    def forget(self, kind: str) -> None:
        for calibration in self.tenants.values():
            calibration.forget(kind)
            calibration.fitted_at = -calibration.count  # what is left is fitted at once

    async def load(self) -> None:
        columns = (column for column in labels.c if column.name != "question")
        newest = select(*columns).order_by(labels.c.created.desc()).limit(LOADED)
        self._take_in(list(reversed(await self._store.rows(newest))))
        for row in await self._store.rows(select(cutoffs).where(cutoffs.c.budget == self._budget)):
            if calibration := self.tenants.get(row.id):
                calibration.fit = replace(calibration.fit, cutoff=row.cutoff)
        await self.refit()

    async def follow(self, ids: list[int], position: int) -> None:
        self._take_in(await self._store.run(lambda db: rows_with(db, labels.c.id, ids)))

    async def refit(self) -> None:
        async with self._fitting:
            for tenant, calibration in list(self.tenants.items()):
                if calibration.is_due:
                    await self._refit(tenant, calibration)

    async def save_cutoffs(self) -> None:
        states = {
            tenant: {"budget": self._budget, "cutoff": calibration.fit.cutoff}
            for tenant, calibration in self.tenants.items()
            if calibration.count
        }

        def save(connection: Connection) -> None:
            for tenant, state in states.items():
                row = upsert(connection, cutoffs).values(id=tenant, **state)
                connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=state))

        await self._store.run(save)

    async def _refit(self, tenant: str, calibration: Calibration) -> None:
        calibration.fitted_at = calibration.count
        given = {kind: list(kept) for kind, kept in calibration.labels.items()}
        recent = list(calibration.recent)
        fit = calibration.fit
        last = calibration.whitened_at
        if calibration.count >= min(WHITENING_GROWTH * last, last + WHITENED_EVERY):
            calibration.whitened_at = calibration.count
            entries = list(self._table.of_tenant[tenant])
            whitening = await self._pool.run(self._whitening_of, entries)
            common = await self._pool.run(common_words, entries[-MOST_ENTRIES_READ:])
            fit = replace(fit, whitening=whitening or fit.whitening, common_words=common)
        refitted = await self._pool.run(fit.refitted, given, recent)
        if calibration.fitted_at:  # else it has forgotten those labels meanwhile
            calibration.fit = refitted

    def _whitening_of(self, entries: list[Entry]) -> Whitening | None:
        groups: list[Vectors] = []
        size = 0
        for entry in sorted(entries, key=lambda entry: -entry.used):
            if len(entry.wordings) > 1 and (index := self._table.indexes.get(entry.scope)):
                _, vectors = index.vectors(entry.wordings[-WHITENED_ON_OF_AN_ENTRY:])
                if len(vectors) > 1:
                    groups.append(vectors)
                    size += len(vectors)
                if size >= WHITENED_ON:
                    break
        return Whitening.fit(groups) if size >= WHITENED_FROM else None

    def _take_in(self, rows: Sequence[Row[Any]]) -> None:
        names = [field.name for field in fields(Label)]
        for row in rows:
            if row.models == self._models_of(row.kind):
                self.calibration(row.tenant).add(Label(*(getattr(row, name) for name in names)))
