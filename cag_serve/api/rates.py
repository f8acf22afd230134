"""Limits by the minute, on this replica."""

import math
import time
from collections.abc import Hashable

from cachetools import LRUCache

from cag_serve.api.errors import ApiError

MINUTE = 60
REMEMBERED = 50_000  # tenants, keys and visitors


class Rates:
    """A token bucket for each name."""

    def __init__(self) -> None:
        self._buckets = LRUCache[Hashable, tuple[float, float]](REMEMBERED)

    def take(self, name: Hashable, per_minute: int, amount: int = 1) -> None:
        now = time.monotonic()
        left, then = self._buckets.get(name, (per_minute, now))
        left = min(per_minute, left + (now - then) * per_minute / MINUTE)
        if left < amount:
            wait = str(math.ceil((amount - left) * MINUTE / per_minute))
            message = f"The limit is {per_minute} requests a minute."
            raise ApiError(429, message, code="rate_limit_exceeded", retry_after=wait)
        self._buckets[name] = left - amount, now

    def take_generations(self, tenant: str, per_minute: int | None, generations: int) -> None:
        """Of a request that has been counted once already."""
        if per_minute is None:
            return
        if generations > per_minute:
            message = (
                f"This request counts as {generations}, one for each generation, "
                f"and the limit is {per_minute} a minute. Ask for fewer at once."
            )
            refusal = ApiError(429, message, code="rate_limit_exceeded")
            refusal.may_be_retried = False
            raise refusal
        self.take(tenant, per_minute, generations - 1)
