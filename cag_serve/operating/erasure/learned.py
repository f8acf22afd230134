"""Whose questions a verifier has learned from. It cannot forget one of them, so it goes whole."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from sqlalchemy import select, union

from cag_serve.operating.erasure.log import Order
from cag_serve.store.database import connect
from cag_serve.store.schema import labels, wordings

FILE = "learned_from.json"


@dataclass(frozen=True, slots=True)
class LearnedFrom:
    began: float = field(default_factory=time.time)
    users: dict[str, list[str]] | None = field(default_factory=dict)  # by tenant; None if unknown

    @classmethod
    def store(cls, database: str) -> "LearnedFrom":
        """Call just before its rows are read."""
        began = time.time()
        askers = union(*(select(table.c.tenant, table.c.user) for table in (wordings, labels)))
        users: defaultdict[str, list[str]] = defaultdict(list)
        engine = connect(database)
        with engine.connect() as connection:
            for tenant, pseudonyms in connection.execute(askers):
                users[tenant] += (pseudonyms or "").split()
        engine.dispose()
        return cls(began, dict(users))

    @classmethod
    def read(cls, folder: Path) -> "LearnedFrom":
        """A folder that does not say may have learned from anyone."""
        try:
            return cls(**orjson.loads((folder / FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls(folder.stat().st_mtime, None)

    def write(self, folder: Path) -> None:
        (folder / FILE).write_bytes(orjson.dumps(self))

    def any_of(self, orders: Iterable[Order]) -> bool:
        return any(order.created >= self.began and self._includes(order) for order in orders)

    def _includes(self, order: Order) -> bool:
        if self.users is None:
            return True
        if order.tenant not in self.users:
            return False
        return not order.user or not set(order.user.split()).isdisjoint(self.users[order.tenant])
