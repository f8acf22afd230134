"""Invalidations and erasures, of the snapshot and of the store, which imported rows must obey."""

import math

from sqlalchemy import Connection, Row, select

from cag_serve.core.ids import parse_id
from cag_serve.core.reply import Grounding
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.store.schema import erasures, invalidations


class Removals:
    """The store's log says nothing of the snapshot's, so its orders go by the time."""

    def __init__(self, snapshot: Connection, target: Connection) -> None:
        self._of_snapshot = _orders(snapshot)
        self._of_target = _orders(target)
        both = self._of_snapshot + self._of_target
        kept = target.execute(select(erasures)).all()
        times = [(order.created, order.erased) for order in both if order.kind == "erase"]
        times += [(row.created, (row.tenant, row.user)) for row in kept if not row.rows]
        self._erased_at = {who: when for when, who in sorted(times, key=lambda pair: pair[0])}
        self.erased_rows = {id for row in kept for id in row.rows or ()}  # of single requests

    def erase(self, tenant: str, user: str | None, created: float) -> bool:
        theirs = (None, *(user or "").split())
        return any(self._erased_at.get((tenant, each), -math.inf) >= created for each in theirs)

    def invalidate(self, wording: Row, grounding: Grounding) -> bool:
        later = [order for order in self._of_snapshot if order.version > grounding.version]
        later += [order for order in self._of_target if order.created >= wording.created]
        named = {parse_id(order.value) for order in later if order.kind == "entry_id"}
        sources = [source["id"] for source in grounding.sources]
        return wording.entry in named or any(order.covers(sources) for order in later)


def _orders(connection: Connection) -> list[Invalidation]:
    rows = connection.execute(select(invalidations))
    return [Invalidation(row.kind, row.value, row.version, row.created) for row in rows]
