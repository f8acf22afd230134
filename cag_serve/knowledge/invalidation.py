"""Orders to stop serving some answers, or to erase someone's data."""

import json
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from sqlalchemy import Connection, Row, select

from cag_serve.core.ids import is_erased, new_id
from cag_serve.core.request import Request
from cag_serve.knowledge.storage import publish
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import invalidations
from cag_serve.store.store import Store

Kind = Literal["entry_id", "source", "prefix", "all", "erase"]


@dataclass(frozen=True, slots=True)
class Invalidation:
    kind: Kind
    value: str = ""
    version: int = 0
    created: float = 0.0

    @classmethod
    def erasing(cls, tenant: str, user: str | None) -> "Invalidation":
        """`user` is a pseudonym; None erases the whole tenant."""
        return cls("erase", json.dumps([tenant, user]))

    @property
    def erased(self) -> tuple[str | None, str | None]:
        """The tenant and the user, if this is an erasure."""
        return tuple(json.loads(self.value)) if self.kind == "erase" else (None, None)

    def erases(self, tenant: str, user: str | None) -> bool:
        of_tenant, erased = self.erased
        return of_tenant == tenant and is_erased(user, erased)

    def covers(self, sources: Iterable[str]) -> bool:
        if self.kind == "source":
            return self.value in sources
        if self.kind == "prefix":
            return any(source.startswith(self.value) for source in sources)
        return self.kind == "all"


class Invalidations:
    """The orders in force, the oldest first."""

    def __init__(self, store: Store, changes: ChangeLog) -> None:
        self.version = 0  # the log position of the last that came while running
        self.listeners: list[Callable[[Invalidation], Awaitable[None]]] = []
        self._orders: list[Invalidation] = []
        self._store = store
        self._changes = changes
        changes.follow("invalidations", self._issued)

    def __iter__(self) -> Iterator[Invalidation]:
        return iter(self._orders)

    def may_record(self, request: Request, since: int) -> bool:
        """Whether a request that came at version `since` may leave a trace.

        Its asker may have been erased meanwhile, so ask just before writing.
        """
        erased = self.has_erased(request.tenant, request.pseudonyms, since)
        return request.controls.write and not erased

    def has_erased(self, tenant: str, user: str | None, since: int) -> bool:
        newer = takewhile(lambda order: order.version > since, reversed(self._orders))
        return any(order.erases(tenant, user) for order in newer)

    async def load(self) -> None:
        rows = await self._store.rows(select(invalidations).order_by(invalidations.c.version))
        self._orders = [_order(row) for row in rows]

    async def issue(self, order: Invalidation) -> None:
        def insert(connection: Connection, version: int) -> list[object]:
            row = {"id": new_id(), "created": time.time(), "kind": order.kind, "value": order.value}
            connection.execute(invalidations.insert().values(version=version, **row))
            return [row["id"]]

        await publish(self._store, self._changes, "invalidations", insert)

    async def forget(self, older_than: float) -> None:
        limit = time.time() - older_than
        self._orders = [order for order in self._orders if order.created >= limit]
        await self._store.execute(invalidations.delete().where(invalidations.c.created < limit))

    async def _issued(self, ids: list[int], position: int) -> None:
        for row in await self._store.rows(select(invalidations).where(invalidations.c.id.in_(ids))):
            self._orders.append(order := _order(row))
            self.version = position
            for listener in self.listeners:
                await listener(order)


def _order(row: Row[Any]) -> Invalidation:
    return Invalidation(row.kind, row.value, row.version, row.created)
