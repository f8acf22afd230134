"""Running totals by hour and by tenant, summed over replicas and restarts by the database."""

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from sqlalchemy import ColumnElement, Connection, Row, func, select

from cag_serve.core import tracing
from cag_serve.core.ids import digest_of
from cag_serve.store.database import add_up
from cag_serve.store.schema import counters
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
HOUR = 3600
ALL_TIME = 0  # the "hour" that holds the totals
FIRST_HOUR = 1
HOURS_A_DAY = 24
HOURS_KEPT = 31 * HOURS_A_DAY
HOURS_KEPT_APART = 48  # older ones are folded into the first hour of their day, in UTC
OF_A_TENANT = "tenant"  # opens the name of one tenant's share of a counter
IN_SHADOW = "in shadow"  # opens, after any tenant, the share that was counted in shadow mode
LONGEST_KEY = 500  # well within what PostgreSQL can index

Name = tuple[str, ...]


class Counters:
    """A counter's name is its family and then its labels, which may hold any text."""

    def __init__(self, store: Store, clock: Callable[[], float], is_shadow: bool = False) -> None:
        self._is_shadow = is_shadow
        self._store = store
        self._clock = clock
        self._unsaved: defaultdict[Name, float] = defaultdict(float)

    def add(self, *name: str, amount: float = 1, tenant: str | None = None) -> None:
        if not math.isfinite(amount):
            log.warning("The counter %s was given %s, which is skipped", name[0], amount)
            return
        self._unsaved[name] += amount
        if tenant:
            self._unsaved[OF_A_TENANT, tenant, *name] += amount

    def time(self, stage: str, seconds: float, tenant: str | None = None) -> None:
        self.add("seconds", stage, amount=seconds, tenant=tenant)
        self.add("bucket", stage, str(bisect_left(BUCKETS, seconds)), tenant=tenant)
        tracing.stage_ended(stage, seconds)

    async def save(self) -> None:
        saving = self._unsaved
        if not saving:
            return
        totals = {name: value for name, value in saving.items() if name[0] != OF_A_TENANT}
        shadowed = {_in_shadow(name): saving[name] for name in saving if self._is_shadow}
        rows = [
            {"hour": hour, "value": value, **_columns(name)}
            for hour, values in ((ALL_TIME, totals), (self.hour(), saving | shadowed))
            for name, value in sorted(values.items())  # one order, so replicas cannot deadlock
        ]
        self._unsaved = defaultdict(float)
        try:
            await self._store.run(lambda connection: add_up(connection, counters.c.value, rows))
        except Exception:
            for name, value in saving.items():
                self._unsaved[name] += value
            raise

    async def totals(self) -> dict[Name, float]:
        await self.save()
        totals: dict[Name, float] = {}
        for row in await self._store.rows(select(counters).where(counters.c.hour == ALL_TIME)):
            name = _name(row)
            totals[name] = totals.get(name, 0) + row.value
        return totals

    async def by_hour(self, since: int, tenant: str | None) -> dict[int, dict[Name, float]]:
        """One tenant's counters from that hour on, or those of the whole server."""
        await self.save()
        wanted = _opens_with(OF_A_TENANT, tenant) if tenant else ~_opens_with(OF_A_TENANT)
        query = select(counters).where(counters.c.hour >= max(since, FIRST_HOUR), wanted)
        found: defaultdict[int, dict[Name, float]] = defaultdict(dict)
        for row in await self._store.rows(query):
            found[row.hour][_name(row)[2 if tenant else 0 :]] = row.value
        return dict(found)

    async def by_tenant(self, since: int) -> dict[str, dict[Name, float]]:
        """Each tenant's sums from that hour on."""
        names = counters.c.name, counters.c.full_name
        query = select(*names, func.sum(counters.c.value).label("value")).group_by(*names)
        query = query.where(counters.c.hour >= since, _opens_with(OF_A_TENANT))
        found: defaultdict[str, dict[Name, float]] = defaultdict(dict)
        for row in await self._store.rows(query):
            _, tenant, *name = _name(row)
            found[tenant][tuple(name)] = row.value
        return dict(found)

    async def forget(self, tenant: str) -> None:
        """Its counts stay in the whole server's, which name nobody."""
        for name in [name for name in self._unsaved if name[:2] == (OF_A_TENANT, tenant)]:
            del self._unsaved[name]
        await self._store.execute(counters.delete().where(_opens_with(OF_A_TENANT, tenant)))

    async def prune(self) -> None:
        old = counters.c.hour.between(FIRST_HOUR, self.hour() - HOURS_KEPT)
        await self._store.execute(counters.delete().where(old))
        before = start_of_day(self.hour() - HOURS_KEPT_APART)
        await self._store.run(lambda connection: _fold_into_days(connection, before))

    def hour(self) -> int:
        return max(int(self._clock() // HOUR), FIRST_HOUR)


def start_of_day(hour: int) -> int:
    return hour - hour % HOURS_A_DAY


def _in_shadow(name: Name) -> Name:
    start = 2 if name[0] == OF_A_TENANT else 0
    return (*name[:start], IN_SHADOW, *name[start:])


def _fold_into_days(connection: Connection, before: int) -> None:
    """Only the rows that this call deletes are added, so two at once count nothing twice."""
    hour = counters.c.hour
    foldable = hour > HOURS_A_DAY, hour < before, hour % HOURS_A_DAY != 0
    days: defaultdict[tuple[int, str, str | None], float] = defaultdict(float)
    for row in connection.execute(counters.delete().where(*foldable).returning(counters)):
        days[start_of_day(row.hour), row.name, row.full_name] += row.value
    rows = [
        {"hour": day, "name": name, "full_name": full_name, "value": value}
        for (day, name, full_name), value in days.items()
    ]
    add_up(connection, counters.c.value, rows)


def _opens_with(*parts: str) -> ColumnElement[bool]:
    """Not LIKE, which in SQLite takes `Acme` for `acme`."""
    opening = f"{_text(parts)}|"
    name = func.coalesce(counters.c.full_name, counters.c.name)
    return func.substr(name, 1, len(opening)) == opening


def _text(name: Name) -> str:
    return "|".join(quote(part, safe=" ", errors="surrogatepass") for part in name)


def _columns(name: Name) -> dict[str, str | None]:
    text = _text(name)
    if len(text) <= LONGEST_KEY:
        return {"name": text, "full_name": None}
    return {"name": text[:LONGEST_KEY] + digest_of(text), "full_name": text}


def _name(row: Row[Any]) -> Name:
    text = row.full_name or row.name
    return tuple(unquote(part, errors="surrogatepass") for part in text.split("|"))
