"""Writes a store as it is at one moment. It changes nothing there, whichever version wrote it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, inspect, make_url, select, text
from sqlalchemy.exc import SQLAlchemyError

from cag_serve.core.errors import StartError
from cag_serve.entries.entry import NEVER
from cag_serve.snapshot import lines, places
from cag_serve.snapshot.lines import CARRIED
from cag_serve.snapshot.staging import is_known
from cag_serve.store.database import allow_long_work, cause, engine_for


def export(database: str, place: str) -> Counter[str]:
    """Returns the counts of `answers`, `pins` and `documents`."""
    counts = Counter[str]()
    try:
        url = make_url(database)
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            raise StartError(f"there is no store at {url.database}; give --data-dir or --config")
        engine = engine_for(database)
        try:
            with places.writing(place) as file, engine.connect() as connection:
                _freeze(connection)
                lines.write(file, _schema_of(connection), _rows(connection, counts))
        finally:
            engine.dispose()
    except (SQLAlchemyError, ValueError) as error:
        raise StartError(f"cannot read the database: {cause(error)}") from None
    return counts


def _freeze(connection: Connection) -> None:
    """All that follows sees one state, and holds up no writer."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        allow_long_work(connection)


def _schema_of(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        raise StartError("the database holds no store; no server has run on it")
    schema = str(connection.scalar(text("SELECT version_num FROM alembic_version")))
    if not is_known(schema):
        raise StartError("the database was written by a newer cag_serve; export it with that one")
    return schema


def _rows(connection: Connection, counts: Counter[str]) -> Iterator[lines.Batch]:
    for name in filter(inspect(connection).has_table, CARRIED):
        table = Table(name, MetaData(), autoload_with=connection)
        query = select(table).execution_options(yield_per=lines.ROWS_AT_ONCE)
        for rows in connection.execute(query).partitions():
            yield lines.Batch(name, [str(column.name) for column in table.c], rows)
            if name == "documents":
                counts[name] += sum(bool(row.details) for row in rows)
            elif name == "wordings":
                live = (row for row in rows if row.status == "live")
                counts.update("pins" if row.deadline == NEVER else "answers" for row in live)
