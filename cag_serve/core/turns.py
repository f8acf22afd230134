"""Which tenant's job runs next."""

import heapq
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

LATELY = 5.0  # seconds


class Turns(Generic[T]):
    """The next job is of the tenant that has had the least time. Not safe between threads."""

    def __init__(self, at_once: int, allowed_to: Callable[[str], int]) -> None:
        """`allowed_to` gives the jobs that one tenant may run at once."""
        self.waiting = 0
        self._at_once = at_once
        self._allowed_to = allowed_to
        self._queues: dict[str, list[tuple[float, int, T]]] = {}
        self._serials = itertools.count()
        self._running = Counter[str]()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._level = 0.0  # the seconds of the tenant that went last

    def add(self, tenant: str, job: T, since: float = 0.0) -> None:
        """Of one tenant's jobs, that with the earliest `since` goes first."""
        if tenant not in self._queues:
            self._queues[tenant] = []
            # A quiet hour gives no right to the next one.
            self._seconds[tenant] = max(self._seconds[tenant], self._level)
        heapq.heappush(self._queues[tenant], (since, next(self._serials), job))
        self.waiting += 1

    def start(self) -> tuple[str, T] | None:
        """A job that may run now, with its tenant."""
        if self._running.total() >= self._at_once:
            return None
        ready = [name for name in self._queues if self._running[name] < self._allowed_to(name)]
        if not ready:
            return None
        tenant = min(ready, key=self._seconds.__getitem__)
        self._level = max(self._level, self._seconds[tenant])
        self._running[tenant] += 1
        self.waiting -= 1
        *_, job = heapq.heappop(self._queues[tenant])
        if not self._queues[tenant]:
            del self._queues[tenant]
        return tenant, job

    def finish(self, tenant: str, seconds: float) -> None:
        self._seconds[tenant] += seconds
        self._running[tenant] -= 1
        if not self._running[tenant]:
            del self._running[tenant]


class RecentTenants:
    """Whether a tenant has had the server to itself lately."""

    def __init__(self) -> None:
        self._latest: list[tuple[str, float]] = []  # two tenants' last requests

    def note_request(self, tenant: str) -> None:
        others = [seen for seen in self._latest if seen[0] != tenant]
        self._latest = [(tenant, time.monotonic()), *others[:1]]

    def is_alone(self, tenant: str) -> bool:
        since = time.monotonic() - LATELY
        return all(other == tenant or when < since for other, when in self._latest)
