"""Makes room by dropping the least valuable of a random sample of entries."""

import math
import random
from collections.abc import Callable

from cachetools import LRUCache

from cag_serve.cache.thinning import surplus_wordings
from cag_serve.entries.entry import Entry
from cag_serve.entries.table import EntryTable
from cag_serve.settings import Settings
from cag_serve.settings.base import HOUR

SAMPLE = 48
OF_MAX_BYTES = 0.75  # the logs and the review queue have the rest
SAFE_SHARE = 0.5  # of an equal share of the cache; no other tenant's traffic takes one below it
GHOSTS = 20_000  # questions whose count outlives their entry, beside one for each entry
RECENCY = 10 * HOUR
LASTING_REUSE = 0.3  # the share of an entry's reuse that does not fade with time
RETIRED_WORTH = 0.25  # its wordings vote again once the answer is generated again
WANING = 0.25  # the last share of its TTL, over which an answer's worth falls to that
ENTRY_BYTES = 4000  # its vector and objects
THINNED_SHARE = 0.01  # of the wordings go at once, since finding them reads every entry
MOST_THINNED = 200
LEAST_COST = 1e-9  # so that reuse still counts when prices are 0


def svc(entry: Entry, now: float) -> float:
    """Cost to regenerate x reuse x share of its TTL left / bytes."""
    wording = entry.pinned or (entry.answering or entry.wordings)[-1]
    recency = math.exp(-max(now - entry.used, 0) / RECENCY)
    reuse = _frequency(entry) * (LASTING_REUSE + (1 - LASTING_REUSE) * recency)
    life = RETIRED_WORTH
    if wording.is_live(now):
        left = (wording.expires - now) / (wording.expires - wording.created)
        life += (1 - RETIRED_WORTH) * min(1.0, left / WANING)
    return (wording.cost + LEAST_COST) * reuse * life / (wording.size + ENTRY_BYTES)


def _frequency(entry: Entry) -> int:
    return entry.hits + len(entry.wordings)


POLICIES: dict[str, Callable[[Entry, float], tuple[float, ...]]] = {
    "svc": lambda entry, now: (svc(entry, now),),
    "lru": lambda entry, now: (entry.used,),
    "lfu": lambda entry, now: (_frequency(entry), entry.used),
}


class Eviction:
    def __init__(
        self, settings: Settings, table: EntryTable, evict: Callable[[Entry], None] | None = None
    ) -> None:
        """`evict` takes an entry out of the table, where it is not simply to be deleted."""
        self._evict = evict or (lambda entry: table.delete(entry.wordings))
        self._settings = settings.cache
        self._auth = settings.auth
        self._table = table
        self._value = POLICIES[settings.cache.eviction]
        self._random = random.Random(0)
        self._asked: LRUCache[int, int] = LRUCache(GHOSTS + settings.cache.max_entries)

    def count_asking(self, scope: str, question: str) -> int:
        """How often a question has now been generated, or hit before it was evicted."""
        key = hash((scope, question))
        self._asked[key] = self._asked.get(key, 0) + 1
        return self._asked[key]

    def make_room(self, now: float, spare: Entry | None = None) -> None:
        """`spare` has not had its chance to be hit yet."""
        tenants = [spare.tenant] if spare else list(self._table.of_tenant)
        while pools := self._overfull(tenants):
            victim = self._victim(pools, now, spare)
            if victim is None and spare:  # theirs are all pinned
                victim = self._victim([self._table.of_tenant[spare.tenant]], now, spare)
            if victim is None:
                break
            for wording in victim.wordings:
                self._asked[hash((victim.scope, wording.question))] = wording.hits + 1
            self._evict(victim)
        self._thin()

    def _thin(self) -> None:
        table = self._table
        most = self._settings.most_wordings
        if (excess := len(table.wordings) - most) > 0:
            count = excess + min(int(THINNED_SHARE * most), MOST_THINNED)
            table.delete(surplus_wordings(table.entries.values(), count))

    def _overfull(self, tenants: list[str]) -> list[list[Entry]]:
        """The entries of each tenant that may have to give one up."""
        table = self._table
        for tenant in tenants:
            theirs = table.of_tenant[tenant]
            if len(theirs) > (self._auth.limits_of(tenant).max_entries or math.inf):
                return [theirs]
        if len(table.entries) > self._settings.max_entries:
            used = {tenant: len(entries) for tenant, entries in table.of_tenant.items() if entries}
        elif table.bytes > OF_MAX_BYTES * self._settings.max_bytes:
            used = {tenant: size for tenant, size in table.bytes_of.items() if size}
        else:
            return []
        safe = SAFE_SHARE * sum(used.values()) / len(used)
        return [table.of_tenant[tenant] for tenant, amount in used.items() if amount > safe]

    def _victim(self, pools: list[list[Entry]], now: float, spare: Entry | None) -> Entry | None:
        sizes = [len(pool) for pool in pools]
        if sum(sizes) <= 2 * SAMPLE:
            sample = [entry for pool in pools for entry in pool]
        else:
            sample = [
                self._random.choice(pool) for pool in self._random.choices(pools, sizes, k=SAMPLE)
            ]
        unpinned = [entry for entry in sample if not entry.pinned]
        candidates = [entry for entry in unpinned if entry is not spare] or unpinned
        return min(candidates, key=lambda entry: self._value(entry, now), default=None)
