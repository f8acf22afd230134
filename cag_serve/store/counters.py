"""Running totals by hour, summed over replicas and restarts by the database."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

from sqlalchemy import Connection, select

from cag_serve.store.database import upsert
from cag_serve.store.schema import counters
from cag_serve.store.store import Store

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
ALL_TIME = 0  # the "hour" that holds the totals
HOURS_KEPT = 24 * 31

Name = tuple[str, ...]


class Counters:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._clock = store, clock
        self._unsaved: defaultdict[Name, float] = defaultdict(float)

    def add(self, *name: str, amount: float = 1) -> None:
        self._unsaved[name] += amount

    def time(self, stage: str, seconds: float) -> None:
        self.add("seconds", stage, amount=seconds)
        self.add("bucket", stage, str(bisect_left(BUCKETS, seconds)))

    async def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, defaultdict(float)
        rows = [
            {"hour": hour, "name": "|".join(name), "value": value}
            for hour in (ALL_TIME, self._hour())
            for name, value in sorted(unsaved.items())  # one order, so replicas cannot deadlock
        ]

        def add_up(connection: Connection) -> None:
            insert = upsert(connection, counters)
            total = {"value": counters.c.value + insert.excluded.value}
            summing = insert.on_conflict_do_update(index_elements=["hour", "name"], set_=total)
            connection.execute(summing, rows)

        if rows:
            await self._store.run(add_up)

    async def totals(self) -> dict[Name, float]:
        await self.save()
        rows = await self._store.rows(select(counters).where(counters.c.hour == ALL_TIME))
        return {tuple(row.name.split("|")): row.value for row in rows}

    async def requests_by_hour(self, hours: int) -> dict[int, dict[str, float]]:
        query = select(counters).where(
            counters.c.hour > self._hour() - hours, counters.c.name.startswith("requests|")
        )
        found: dict[int, dict[str, float]] = {}
        for row in await self._store.rows(query.order_by(counters.c.hour)):
            tiers, tier = found.setdefault(row.hour * 3600, {}), row.name.split("|")[1]
            tiers[tier] = tiers.get(tier, 0) + row.value
        return found

    async def prune(self) -> None:
        old = counters.c.hour.between(ALL_TIME + 1, self._hour() - HOURS_KEPT)
        await self._store.execute(counters.delete().where(old))

    def _hour(self) -> int:
        return max(int(self._clock() // 3600), ALL_TIME + 1)
