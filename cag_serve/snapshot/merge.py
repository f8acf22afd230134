"""Imports a snapshot: all of it in one transaction, which only ever adds rows."""

import asyncio
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from cag_serve.core.errors import BadRequest, DatabaseDown, StartError
from cag_serve.snapshot import places
from cag_serve.snapshot.documents import add_documents
from cag_serve.snapshot.entries import Entries, Versions
from cag_serve.snapshot.lines import COPIED, DAMAGE, ROWS_AT_ONCE
from cag_serve.snapshot.orders import Removals
from cag_serve.snapshot.staging import damaged, stage
from cag_serve.store import schema
from cag_serve.store.changelog import wait_for_replicas
from cag_serve.store.database import allow_long_work, engine_for, insert_new
from cag_serve.store.store import FOLLOWED, Store


def import_snapshot(place: str, database: str) -> Counter[str]:
    """Returns how much was added, and how much was not, by the reason."""
    with tempfile.TemporaryDirectory() as folder:
        path = places.fetch(place, Path(folder))
        scratch = engine_for(f"sqlite:///{folder}/staged.db")
        try:
            with scratch.connect() as snapshot:
                header = stage(path, place, snapshot)
                return asyncio.run(_import(snapshot, header.created, database))
        except (*DAMAGE, AttributeError):
            raise damaged(place) from None
        except (BadRequest, DatabaseDown) as error:
            raise StartError(f"{place} was not imported. {error}") from None
        finally:
            scratch.dispose()


async def _import(snapshot: Connection, taken: float, database: str) -> Counter[str]:
    store = Store(database)
    counts = Counter[str]()
    try:
        position = await store.run(partial(_merge, store, snapshot, taken, counts))
        await wait_for_replicas(store, position)
    finally:
        await store.close()
    return counts


def _merge(
    store: Store, snapshot: Connection, taken: float, counts: Counter[str], target: Connection
) -> int:
    """Returns its last position in the change log, by which running servers take it in."""
    allow_long_work(target)
    position = store.next_position(target)  # from here on, other writers wait
    store.announce(target, position, {})
    orders = Removals(snapshot, target)
    documents = add_documents(snapshot, target, orders, taken, position, counts)
    versions = Versions(snapshot, target, position)
    added = {"wordings": Entries(snapshot, target, orders, versions).add(counts)}
    for name in COPIED:
        added[name] = _copy(schema.metadata.tables[name], snapshot, target, orders)
    cutoffs = snapshot.execute(select(schema.cutoffs))
    kept = [row._asdict() for row in cutoffs if not orders.erase(row.id, None, taken)]
    insert_new(target, schema.cutoffs, kept)

    # Even with no documents: a newer version has each answer's sources checked before its first hit.
    changes: list[dict[str, list[Any]]] = [{"documents": documents}]
    for name, ids in added.items():
        starts = range(0, len(ids), ROWS_AT_ONCE) if name in FOLLOWED else ()
        changes += [{name: ids[start : start + ROWS_AT_ONCE]} for start in starts]
    for topics in changes:
        position = store.next_position(target)
        store.announce(target, position, topics)
    return position


def _copy(table: Table, snapshot: Connection, target: Connection, orders: Removals) -> list[int]:
    present = set(target.scalars(select(table.c.id)))
    added = []
    query = select(table).order_by(table.c.created)
    for batch in snapshot.execute(query).partitions(ROWS_AT_ONCE):
        new = [row for row in batch if row.id not in present and not _is_erased(row, orders)]
        insert_new(target, table, [row._asdict() for row in new])
        added += [row.id for row in new]
    return added


def _is_erased(row: Row[Any], orders: Removals) -> bool:
    """A review item also quotes the question that its answer was written for."""
    if row.id in orders.erased_rows:
        return True
    quoted = getattr(row, "details", {}).get("written_for_user")
    return any(orders.erase(row.tenant, user, row.created) for user in (row.user, quoted))
