"""Caps on a day's spending."""

from contextvars import ContextVar
from dataclasses import dataclass

from cag_serve.core.ids import digest_of


@dataclass(frozen=True, slots=True)
class Budget:
    account: str  # a digest, so that the ledger names nobody and erasure has nothing to find
    per_day: float
    owner: str  # in a word, for the refusal

    @classmethod
    def of_tenant(cls, tenant: str, per_day: float) -> "Budget":
        return cls(digest_of(["tenant", tenant]), per_day, "tenant")

    @classmethod
    def of_key(cls, id: int, per_day: float) -> "Budget":
        return cls(digest_of(["key", id]), per_day, "key")


# Of the key that a request came with. It follows the work, as `working_for` does.
key_budget = ContextVar[Budget | None]("key_budget", default=None)
