"""Which documents have just changed, and which keep changing."""

import time
from collections import deque
from collections.abc import Iterable

from cachetools import LRUCache, TTLCache

REMEMBERED = 10_000  # documents
RESTLESS_CHANGES = 3
RESTLESS_WITHIN = 30.0  # seconds


class RecentEdits:
    def __init__(self) -> None:
        self._versions: LRUCache[str, int] = LRUCache(REMEMBERED)
        self._times: LRUCache[str, deque[float]] = LRUCache(REMEMBERED)
        self._restless: TTLCache[str, None] = TTLCache(REMEMBERED, RESTLESS_WITHIN)

    def add(self, documents: Iterable[str], version: int) -> None:
        now = time.monotonic()
        for id in documents:
            self._versions[id] = version
            times = self._times.setdefault(id, deque(maxlen=RESTLESS_CHANGES))
            times.append(now)
            if len(times) == RESTLESS_CHANGES and now - times[0] < RESTLESS_WITHIN:
                self._restless[id] = None

    def restless(self) -> set[str]:
        return set(self._restless)

    def changed_since(self, documents: Iterable[str], version: int) -> set[str]:
        return {id for id in documents if self._versions.get(id, 0) > version}
