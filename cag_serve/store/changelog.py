"""Keeps a replica's memory in step with the database, under a lease.

A replica serves only while its last full read of the log began less than a lease ago. So a
change holds everywhere once each replica has acknowledged it, or a lease has passed.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from cag_serve.core.errors import DatabaseDown, DatabaseLocked, Unavailable
from cag_serve.core.tasks import Work
from cag_serve.store.database import upsert
from cag_serve.store.schema import changes, head, replicas
from cag_serve.store.store import FOLLOWED, Store
from cag_serve.store.timeline import LostPlace

log = logging.getLogger(__name__)

POLL = 0.2  # seconds
POLL_FOR_REPLICAS = 0.02
HEARTBEAT = 1.0
LEASE = 5.0
GONE = 3 * LEASE  # allows for clocks that differ by two leases
KEPT = 3600.0

Handler = Callable[[list[Any], int], Awaitable[None]]


class Pulse(NamedTuple):
    seen: float  # by that replica's clock
    noticed: float  # by this one's monotonic time, when `seen` last changed


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self.position = 0
        self.is_leader = False
        self._store = store
        self._started = time.time()
        self._handlers: dict[str, Handler] = {}
        self._reading = asyncio.Lock()
        self._last_read = -math.inf  # when it began
        self._next_heartbeat = 0.0
        self._failure: DatabaseDown | None = None  # of the last poll
        self._is_applying = False
        self._renewal: asyncio.Future[None] | None = None
        self._renewal_began = 0.0
        self._pulses: dict[int, Pulse] = {}

    @property
    def lost_its_place(self) -> bool:
        """Only a restart mends this."""
        return self._store.lost_its_place

    @property
    def is_current(self) -> bool:
        return time.monotonic() < self._last_read + LEASE and not self.lost_its_place

    @property
    def why_behind(self) -> str:
        """Why it is not current. It names no address, since every client may be told."""
        if isinstance(self._failure, DatabaseLocked):
            return "another session has locked the database"
        if self._failure or self.lost_its_place:
            return "the database is unavailable"
        if self._is_applying:
            return "this replica is still applying a change"
        return "the database is slow to answer"

    def require_current(self) -> None:
        if self.is_current:
            return
        message = f"The documents may be out of date, since {self.why_behind}."
        if self._is_applying and not (self._failure or self.lost_its_place):
            raise Unavailable(message, code="catching_up")
        raise DatabaseDown(message)

    def follow(self, topic: str, handler: Handler) -> None:
        self._handlers[topic] = handler

    async def reread(self, topic: str, ids: list[Any]) -> None:
        """For rows that this replica has changed in the database alone."""
        if ids:
            await self._handlers[topic](ids, self.position)

    def as_leader(self, work: Work) -> Work:
        """`work`, for only one replica to do."""

        @wraps(work)
        async def if_leader() -> None:
            if self.is_leader:
                await work()

        return if_leader

    async def open(self, sources: Sequence[Path | str]) -> None:
        """Call before loading: whatever is written during the load is then applied after it.

        Raises StartError if a server with other `sources` is using the database.
        """
        await self._store.claim(sources)
        [row] = await self._store.rows(select(head.c.position))
        self.position = row.position

    async def poll(self) -> None:
        try:
            await self.catch_up()
        except DatabaseDown as error:
            if not self._failure:
                log.warning("%s", error)
            self._failure = error
            self.is_leader = False
        else:
            self._failure = None

    async def renew(self) -> bool:
        """After a pause, such as a laptop's sleep, the lease is one read away."""
        if self._failure:
            return self.is_current
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.ensure_future(self.poll())
            self._renewal_began = time.monotonic()
        if (left := self._renewal_began + HEARTBEAT - time.monotonic()) > 0:
            await asyncio.wait([self._renewal], timeout=left)
        return self.is_current

    async def keep_lease(self) -> None:
        """Through one long change of this replica's own, whose writer is waiting for it anyway."""
        if not self._is_applying:
            return
        began = time.monotonic()
        await self._heartbeat()
        unread = await self._store.rows(select(changes).where(changes.c.id > self.position))
        due = [change for change in unread if self._due_in(change)]
        if len(due) <= 1 and all(change.replica == self._store.replica for change in due):
            self._last_read = max(self._last_read, began)

    async def catch_up(self) -> None:
        async with self._reading:
            began = time.monotonic()
            if began >= self._next_heartbeat:
                await self._heartbeat()  # first, so that writers wait for this replica
            unread = await self._store.run(self._unread)
            for change in unread:
                await self._apply(change)
            if any(change.replica != self._store.replica for change in unread):
                await self._heartbeat()  # their writers are waiting for it
            self._last_read = max(self._last_read, began)

    async def everywhere(self) -> None:
        """Returns once no replica can serve from before the writes made so far."""
        await self.catch_up()
        await wait_for_replicas(self._store, self.position)

    async def prune(self) -> None:
        old = time.time() - KEPT
        # The last old change stays: after a quiet hour it is how the others know their place.
        last_old = select(func.max(changes.c.id)).where(changes.c.created < old).scalar_subquery()
        await self._store.execute(
            changes.delete().where(changes.c.id < last_old, changes.c.id < self.position),
            replicas.delete().where(replicas.c.seen < old),
        )

    async def leave(self) -> None:
        self._last_read = -math.inf
        await self._store.execute(replicas.delete().where(replicas.c.id == self._store.replica))

    def _unread(self, connection: Connection) -> Sequence[Row[Any]]:
        query = select(changes).where(changes.c.id > self.position).order_by(changes.c.id)
        unread = connection.execute(query).all()
        if unread and unread[0].id != self.position + 1:
            raise LostPlace("it was away for longer than the change log is kept")
        return unread

    def _due_in(self, change: Row[Any]) -> list[str]:
        """Its topics, but for those that this replica changed in memory first."""
        is_own = change.replica == self._store.replica
        return [topic for topic in change.topics if not (is_own and topic in FOLLOWED)]

    async def _apply(self, change: Row[Any]) -> None:
        self._is_applying = True
        try:
            for topic in self._due_in(change):
                await self._handlers[topic](change.topics[topic], change.id)
        finally:
            self._is_applying = False
        self.position = change.id

    async def _heartbeat(self) -> None:
        self.is_leader = await self._store.run(self._beat) == self._store.replica
        self._next_heartbeat = time.monotonic() + HEARTBEAT

    def _beat(self, connection: Connection) -> int:
        """Returns the leader, which is the oldest replica alive."""
        now = time.time()
        state = {"seen": now, "position": self.position}
        mine = upsert(connection, replicas).values(
            id=self._store.replica, started=self._started, **state
        )
        connection.execute(mine.on_conflict_do_update(index_elements=["id"], set_=state))
        recent = select(replicas.c.id, replicas.c.seen).where(replicas.c.seen > now - LEASE)
        rows = connection.execute(recent.order_by(replicas.c.started, replicas.c.id)).all()
        # After a clock has stepped back, a dead replica looks recent. Its row stands still, though.
        self._pulses = {row.id: self._pulse_of(row) for row in rows}
        still = {id: time.monotonic() - pulse.noticed for id, pulse in self._pulses.items()}
        if dead := [id for id, seconds in still.items() if seconds > GONE]:
            connection.execute(replicas.delete().where(replicas.c.id.in_(dead)))
        return next(id for id, seconds in still.items() if seconds < LEASE)

    def _pulse_of(self, replica: Row[Any, Any]) -> Pulse:
        known = self._pulses.get(replica.id)
        if known and known.seen == replica.seen and replica.id != self._store.replica:
            return known
        return Pulse(replica.seen, time.monotonic())


async def wait_for_replicas(store: Store, position: int) -> None:
    """Until every other replica has applied that change, or a lease has passed."""
    give_up = time.monotonic() + LEASE
    behind = select(replicas.c.id).where(
        replicas.c.id != store.replica,
        replicas.c.position < position,
        replicas.c.seen > time.time() - GONE,
    )
    while time.monotonic() < give_up and await store.rows(behind):
        await asyncio.sleep(POLL_FOR_REPLICAS)
