"""Unpacks a snapshot into a scratch database, where the store's own migrations bring it up to date."""

import base64
from pathlib import Path
from typing import Any

from alembic.script import ScriptDirectory
from sqlalchemy import JSON, Connection, LargeBinary, MetaData, Table, event
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from cag_serve import store
from cag_serve.core.errors import StartError
from cag_serve.snapshot import lines
from cag_serve.store.database import cause, migrate


def is_known(schema: str) -> bool:
    migrations = ScriptDirectory(Path(store.__file__).with_name("migrations"))
    return schema in (script.revision for script in migrations.walk_revisions())


def stage(path: Path, name: str, scratch: Connection) -> lines.Header:
    """`name` is what the user calls the snapshot."""
    header = _checked_header(path, name)
    migrate(scratch, header.schema)
    tables = _tables_of(scratch)
    try:
        for rows in lines.read(path):
            table = tables[rows.table]
            scratch.execute(table.insert(), _decoded(rows, table))
        scratch.commit()
        migrate(scratch)
    except OperationalError as error:
        raise StartError(f"cannot unpack {name} in the temporary folder: {cause(error)}") from None
    except (*lines.DAMAGE, AttributeError, OverflowError, SQLAlchemyError):
        raise damaged(name) from None
    return header


def damaged(name: str) -> StartError:
    return StartError(f"{name} is damaged or cut short. Nothing was imported")


def _checked_header(path: Path, name: str) -> lines.Header:
    try:
        header = lines.header_of(path)
    except OSError as error:
        raise StartError(f"cannot read {name}: {error.strerror}") from None
    if header is None:
        raise StartError(f"{name} is damaged, or is not a snapshot from `cag-serve export`")
    if header.format != lines.FORMAT or not is_known(header.schema):
        raise StartError(f"{name} was written by a newer cag_serve; upgrade this one to import it")
    return header


def _tables_of(connection: Connection) -> dict[str, Table]:
    metadata = MetaData()

    @event.listens_for(metadata, "column_reflect")
    def keep_nulls(inspector: Any, table: Table, column: dict[str, Any]) -> None:
        if isinstance(column["type"], JSON):
            column["type"] = JSON(none_as_null=True)

    metadata.reflect(connection)
    return dict(metadata.tables)


def _decoded(rows: lines.Batch, table: Table) -> list[dict[str, Any]]:
    binary = [name for name in rows.columns if isinstance(table.c[name].type, LargeBinary)]
    records = [dict(zip(rows.columns, values, strict=True)) for values in rows.values]
    for record in records:
        for name in binary:
            record[name] = record[name] and base64.b64decode(record[name], validate=True)
    return records
