"""Ordered access to the database from one thread, with writes that requests do not wait for."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Executable, Row, Select, Table, func, select
from sqlalchemy.exc import SQLAlchemyError

from cag_serve.core.errors import BadRequest, DatabaseDown, DatabaseLocked
from cag_serve.core.ids import new_id
from cag_serve.core.workers import Pool
from cag_serve.store import schema
from cag_serve.store.claim import Claim
from cag_serve.store.database import Database, allow_long_work, cause, is_locked, lacks_a_table
from cag_serve.store.timeline import Change, LostPlace, newest_change
from cag_serve.store.unstorable import Unstorable
from cag_serve.store.writes import Write, WriteQueue, store_each

log = logging.getLogger(__name__)
T = TypeVar("T")

FLUSH_AFTER = 0.2  # seconds
STALL = 2.0  # seconds; work that has queued behind so slow a failure is not tried
VALUES_A_QUERY = 5000
SIFTED_AT_ONCE = 1000  # rows
# The tables that other replicas mirror in memory.
FOLLOWED = {"wordings", "labels", "plans", "archived"}


class Store:
    """Once it has lost its place it neither reads nor writes, and its replica must start again."""

    def __init__(self, address: str) -> None:
        self.replica = new_id()
        self._database = Database(address)
        self._claim = Claim(self._database, self.replica)
        self._thread = Pool("store", 1)
        self.queue = WriteQueue()
        self._timer: asyncio.TimerHandle | None = None
        self._newest_seen: Change | None = None
        self._why_lost: str | None = None
        self._stall: DatabaseDown | None = None
        self._stall_ended = 0.0

    @property
    def lost_its_place(self) -> bool:
        return self._why_lost is not None

    async def claim(self, sources: Sequence[Path | str]) -> None:
        """Raises StartError if a server with other sources is using the database."""
        with _as_failures():
            await self._thread.run(self._claim.take, sources, asyncio.get_running_loop())

    def insert(self, table: Table, **row: Any) -> None:
        self._later(Write("insert", table, row))

    def update(self, table: Table, id: Any, **columns: Any) -> None:
        self._later(Write("update", table, {"id": id, **columns}))

    def delete(self, table: Table, id: Any) -> None:
        self._later(Write("delete", table, {"id": id}))

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in a transaction, after every write made so far.

        Raises BadRequest for a value that cannot be stored, and otherwise DatabaseDown.
        """
        return await self._thread.run(self._flush_and_run, work, time.monotonic())

    def run_from_thread(self, work: Callable[[Connection], T]) -> T:
        return self._thread.submit(self._flush_and_run, work, time.monotonic()).result()

    async def rows(self, query: Executable) -> Sequence[Row[Any]]:
        return await self.run(lambda connection: connection.execute(query).all())

    async def row(self, table: Table, id: Any) -> Row[Any] | None:
        rows = await self.rows(select(table).where(table.c.id == id))
        return rows[0] if rows else None

    async def page(
        self, query: Select[Any], limit: int, offset: int
    ) -> tuple[Sequence[Row[Any]], int]:
        """Some of its rows, and how many it has."""
        [(total,)] = await self.rows(
            select(func.count()).select_from(query.order_by(None).subquery())
        )
        return await self.rows(query.limit(limit).offset(offset)), total

    async def execute(self, *statements: Executable) -> None:
        def in_turn(connection: Connection) -> None:
            for statement in statements:
                # With a cursor still open, SQLite refuses a write at once instead of waiting.
                connection.execute(statement).close()

        await self.run(in_turn)

    def scan(self, query: Executable, batch: int) -> Iterator[Sequence[Row[Any]]]:
        """Reads a large table in batches."""
        with _as_failures(), self._database.engine.connect() as connection:
            allow_long_work(connection)
            yield from connection.execution_options(yield_per=batch).execute(query).partitions()

    async def sift(
        self, query: Executable, read: Callable[[Iterator[Row[Any]]], T], pool: Pool
    ) -> T:
        """Gives many rows to `read` in `pool`, so that neither requests nor writes wait for it."""
        await self.execute()  # a scan has its own connection, and sees no queued write
        return await pool.run(read, chain.from_iterable(self.scan(query, SIFTED_AT_ONCE)))

    def next_position(self, connection: Connection) -> int:
        """Locks the log's head until the commit, so that positions are gapless and in order."""
        advance = schema.head.update().values(position=schema.head.c.position + 1)
        return int(connection.execute(advance.returning(schema.head.c.position)).scalar_one())

    def announce(self, connection: Connection, position: int, topics: dict[str, list[Any]]) -> None:
        change = {"id": position, "replica": self.replica, "created": time.time(), "topics": topics}
        connection.execute(schema.changes.insert(), change)

    async def close(self) -> None:
        await self._thread.run(self._close)

    def _close(self) -> None:
        with suppress(DatabaseDown):
            self._flush()
        if self.queue:
            log.error("%d writes never reached the database", len(self.queue))
        if not self.lost_its_place:
            self._claim.release()
            self._database.close()

    def _later(self, write: Write) -> None:
        self.queue.add(write)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_AFTER, self._flush_soon)

    def _flush_soon(self) -> None:
        self._timer = None
        self._thread.submit(self._try_to_flush, time.monotonic())

    def _try_to_flush(self, queued: float) -> None:
        if queued < self._stall_ended:
            return  # the next read of the change log tries again
        try:
            with self._noting_a_stall():
                self._flush()
        except DatabaseDown as error:
            log.warning("Writes are waiting. %s", error)

    def _flush_and_run(self, work: Callable[[Connection], T], queued: float) -> T:
        if self._stall and queued < self._stall_ended:  # or the last in line would wait for all
            raise type(self._stall)(str(self._stall))
        with self._noting_a_stall():
            self._flush()
            return self._transaction(work)

    @contextmanager
    def _noting_a_stall(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except DatabaseDown as error:
            if time.monotonic() - began >= STALL:
                self._stall = error
                self._stall_ended = time.monotonic()
            raise

    def _flush(self) -> None:
        if not (writes := self.queue.peek()):
            return
        try:
            self._transaction(lambda connection: self._store(connection, writes))
        except DatabaseDown:
            self.queue.failed()
            raise
        self.queue.stored(len(writes))

    def _store(self, connection: Connection, writes: list[Write]) -> None:
        position = self.next_position(connection)
        topics: dict[str, list[Any]] = {}
        for write in store_each(connection, writes):
            if write.table.name in FOLLOWED:
                topics.setdefault(str(write.table.name), []).append(write.row["id"])
        self.announce(connection, position, topics)

    def _transaction(self, work: Callable[[Connection], T]) -> T:
        if not self.lost_its_place:
            try:
                with _as_failures():
                    return self._in_the_same_history(work)
            except LostPlace as error:
                self._give_up(str(error))
        raise DatabaseDown(f"This replica must start again: {self._why_lost}.")

    def _in_the_same_history(self, work: Callable[[Connection], T]) -> T:
        if self._database.was_replaced() or self._database.was_overwritten():
            raise LostPlace("the database's file was replaced")
        try:
            with self._database.engine.begin() as connection:
                result = work(connection)
                # Checked last, so that a restore cannot come between the check and the work.
                self._claim.check(connection)
                newest = newest_change(connection, self._newest_seen)
        except SQLAlchemyError as error:
            if lacks_a_table(error):
                raise LostPlace("the database has lost a table") from None
            raise
        self._newest_seen = newest
        return result

    def _give_up(self, why: str) -> None:
        self._why_lost = why
        log.error("This replica has stopped serving hits and must start again: %s", why)
        self._claim.stop_renewing()
        self._database.close()


@contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except Unstorable as error:
        log.warning("A row cannot be stored: %s", error)
        raise BadRequest(
            f"A value cannot be stored ({error.kind}). Look for a NUL or a lone surrogate in text,"
            " a very long name, an integer beyond 64 bits, or NaN."
        ) from None
    except SQLAlchemyError as error:
        if is_locked(error):
            raise DatabaseLocked("Another session has locked the database.") from None
        raise DatabaseDown(f"The database is unavailable: {cause(error)}") from None


def rows_with(
    connection: Connection, column: Column[Any], values: Iterable[Any], *only: Column[Any]
) -> list[Row[Any]]:
    """The rows whose `column` is among `values`, however many those are; whole, or `only` these."""
    wanted = list(values)
    query = select(*only) if only else select(column.table)
    rows: list[Row[Any]] = []
    for start in range(0, len(wanted), VALUES_A_QUERY):
        rows += connection.execute(query.where(column.in_(wanted[start : start + VALUES_A_QUERY])))
    return rows
