"""Opens SQLite or PostgreSQL and brings its schema up to date."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock, Timeout
from sqlalchemy import Column, Connection, Engine, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.store.timeline import SqliteFile
from cag_serve.store.unstorable import raise_unstorable, to_json

LOCK_WAIT = 3  # seconds
SILENT_PEER_MS = 10_000
_MIGRATION_LOCK = 0x636167
_UNDEFINED_TABLE = "42P01"
_LOCK_NOT_AVAILABLE = "55P03"


class Database:
    """The connections, and the SQLite file that they are open on."""

    def __init__(self, address: str) -> None:
        self.engine = connect(address)
        raise_unstorable(self.engine)
        is_sqlite = self.engine.dialect.name == "sqlite"
        self._file = SqliteFile(Path(self.engine.url.database or "")) if is_sqlite else None

    def was_replaced(self) -> bool:
        return self._file is not None and self._file.was_replaced()

    def was_overwritten(self) -> bool:
        return self._file is not None and self._file.was_overwritten()

    def close(self) -> None:
        if self.was_replaced():
            # SQLite would leave the old file's journal, and the next start apply it to the new.
            with suppress(SQLAlchemyError), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        self.engine.dispose()


def connect(address: str) -> Engine:
    try:
        engine = engine_for(address)
        with engine.begin() as connection:
            migrate(connection)
    except CommandError as error:
        raise StartError(f"the database was written by a newer cag_serve: {error}") from None
    except (SQLAlchemyError, OSError) as error:
        raise StartError(
            f"cannot open the database (data_dir, database_url): {cause(error)}"
        ) from None
    return engine


def cause(error: Exception) -> str:
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def lacks_a_table(error: Exception) -> bool:
    return _state(error) == _UNDEFINED_TABLE or cause(error).startswith("no such table")


def is_locked(error: Exception) -> bool:
    return _state(error) == _LOCK_NOT_AVAILABLE or cause(error) == "database is locked"


def allow_long_work(connection: Connection) -> None:
    if connection.dialect.name != "sqlite":
        from cag_serve.store import postgres

        postgres.allow_long_work(connection)


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def insert_new(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """An insert that is safe to repeat, as after a commit whose outcome was not heard."""
    if rows:
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)


def add_up(connection: Connection, column: Column[Any], rows: list[dict[str, Any]]) -> None:
    """Inserts each row, or adds its `column` to that of the row with its key."""
    insert = upsert(connection, column.table)
    total = {column.name: column + insert.excluded[column.name]}
    key = list(column.table.primary_key)
    if rows:
        connection.execute(insert.on_conflict_do_update(index_elements=key, set_=total), rows)


def engine_for(address: str) -> Engine:
    url = make_url(address)
    common: dict[str, Any] = {
        "json_serializer": to_json,
        "json_deserializer": orjson.loads,
        "hide_parameters": True,  # errors must not carry prompts into the log
    }
    if url.get_backend_name() != "sqlite":
        extras.require("postgres", "database_url")
        from cag_serve.store import postgres

        url = url.set(drivername="postgresql+psycopg")
        waits = {"connect_timeout": LOCK_WAIT, "tcp_user_timeout": SILENT_PEER_MS}
        engine = create_engine(url, pool_pre_ping=True, connect_args=waits, **common)
        postgres.bound_waits(engine)
        return engine

    file = Path(url.database or "")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        os.close(os.open(file, os.O_CREAT, 0o600))  # it holds users' questions
    engine = create_engine(url, connect_args={"timeout": LOCK_WAIT}, **common)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # SQLite refuses two who switch a new file at once, so it is left to one that holds on.
        with suppress(Timeout), FileLock(f"{file}.lock", timeout=LOCK_WAIT):
            connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def migrate(connection: Connection, revision: str = "head") -> None:
    allow_long_work(connection)
    # Replicas start together; one migrates and the others wait.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "cag_serve.store:migrations")
    command.upgrade(config, revision)


def _state(error: Exception) -> str | None:
    return getattr(getattr(error, "orig", None), "sqlstate", None)
