"""Remembered results, apart for each tenant: speed must not tell one what another has asked."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

# Tasks and `workers.Pool` carry it along. Work that is for no tenant has a memory of its own.
working_for: ContextVar[str | None] = ContextVar("tenant", default=None)


def remembered(work: Callable[..., T], size: int) -> Callable[..., T]:
    @lru_cache(maxsize=size)
    def for_tenant(tenant: str | None, *args: Hashable) -> T:
        return work(*args)

    return lambda *args: for_tenant(working_for.get(), *args)
