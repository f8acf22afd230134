"""Adds a snapshot's documents. Where the store has or has deleted one of that id, the store's stands."""

import time
from collections import Counter
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.knowledge.revisions import FILE_ORIGINS, MEMBER
from cag_serve.knowledge.storage import read_details
from cag_serve.snapshot.lines import ROWS_AT_ONCE
from cag_serve.snapshot.orders import Removals
from cag_serve.store.claim import ABANDONED_AFTER
from cag_serve.store.database import insert_new
from cag_serve.store.schema import chunks, claims, documents


def add_documents(
    snapshot: Connection,
    target: Connection,
    orders: Removals,
    taken: float,
    position: int,
    counts: Counter[str],
) -> list[str]:
    """Returns their ids. `taken` is the snapshot's time."""
    present = set(target.scalars(select(documents.c.id)))
    rows = snapshot.execute(select(documents)).all()
    counts["present"] += sum(bool(row.details) for row in rows if row.id in present)
    rows = [row for row in rows if row.id not in present and not _is_erased(row, orders, taken)]
    if _is_being_served(target):  # then its sources have been read, and these are not in them
        counts["not in the sources"] = sum(_is_a_file(row) for row in rows)
        rows = [row for row in rows if row.origin not in FILE_ORIGINS]
    members = {id for row in rows if row.details for id in row.details.get("members", ())}
    rows = [row for row in rows if row.origin != MEMBER or row.id in members]
    insert_new(target, documents, [row._asdict() for row in rows])
    counts["documents"] = sum(bool(row.details) for row in rows)
    counts["files"] = sum(map(_is_a_file, rows))

    added = {row.id for row in rows}
    for batch in snapshot.execute(select(chunks)).partitions(ROWS_AT_ONCE):
        wanted = (row for row in batch if row.document in added)
        insert_new(target, chunks, [row._asdict() | {"version": position} for row in wanted])
    return sorted(added)


def _is_a_file(row: Row[Any]) -> bool:
    return row.origin in FILE_ORIGINS and bool(row.details)


def _is_erased(row: Row[Any], orders: Removals, taken: float) -> bool:
    tenants = (row.details and read_details(row.details)[0].tenants) or ()
    return len(tenants) == 1 and orders.erase(tenants[0], None, taken)


def _is_being_served(target: Connection) -> bool:
    alive = select(claims.c.id).where(claims.c.seen > time.time() - ABANDONED_AFTER)
    return target.execute(alive).first() is not None
