"""Limits by the minute, on this replica, and on the generations of one request."""

import math
import time
from collections.abc import Hashable, Mapping
from typing import Any

from cachetools import LRUCache

from cag_serve.api.errors import ApiError
from cag_serve.core.errors import BadRequest

MINUTE = 60
REMEMBERED = 50_000  # tenants, keys and visitors
MOST_GENERATIONS = 128
# What multiplies a prompt at OpenAI, llama.cpp and the image servers.
_MULTIPLIERS = ("n", "best_of", "n_cmpl", "num_images")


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

    def take_generations(self, tenant: str, per_minute: int, generations: int) -> None:
        """Of a request that has been counted once already."""
        if generations > per_minute:
            message = (
                f"This request counts as {generations}, one for each generation, "
                f"and the limit is {per_minute} a minute. Ask for fewer at once."
            )
            refusal = ApiError(429, message, code="rate_limit_exceeded")
            refusal.may_be_retried = False
            raise refusal
        self.take(tenant, per_minute, generations - 1)


def generations_in(fields: Mapping[str, Any], prompts: int) -> int:
    """Refuses too many."""
    total = prompts * max(_count(name, fields.get(name) or 1) for name in _MULTIPLIERS)
    if total > MOST_GENERATIONS:
        message = (
            f"A request may ask for {MOST_GENERATIONS} generations (prompts times n), not {total}."
        )
        raise BadRequest(message, param="n")
    return total


def _count(name: str, given: Any) -> int:
    if not (str(given).isdecimal() and len(str(given)) < 10):
        raise BadRequest(f"{name} must be a whole number, at most {MOST_GENERATIONS}.", param=name)
    return max(int(given), 1)
