"""Keeps evicted entries in an object store, and brings one back when its question comes again.

An entry goes and returns whole, and whatever touches one of its wordings strikes it off. Once
back it is an entry like any other, whose freshness the finder checks.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from cag_serve.cache.archive.ledger import Ledger, Record, withdrawn_by
from cag_serve.cache.archive.parcels import Item, pack_entry, unpack_entry
from cag_serve.cache.pins import NEAR_A_PIN, tenant_pins
from cag_serve.core import extras
from cag_serve.core.errors import Failure
from cag_serve.core.ids import digest_of, new_id
from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.settings.cache import CacheSettings
from cag_serve.store.counters import Counters
from cag_serve.store.store import Store

if TYPE_CHECKING:
    from cag_serve.cache.archive.shelf import Shelf

MAX_UNSENT = 1000  # entries
UPLOADS_AT_ONCE = 4
UPLOADED_WITHIN = 15.0  # seconds, after which no upload can follow an object's deletion
DELETED_AT_ONCE = 1000
PURGE_WAIT = 5.0
PINS_COMPARED = 50


class Archive:
    """With no `cache.archive` it holds nothing."""

    def __init__(
        self,
        settings: CacheSettings,
        table: EntryTable,
        knowledge: KnowledgeBase,
        store: Store,
        counters: Counters,
        pool: Pool,
        clock: Callable[[], float],
    ) -> None:
        self.ledger = Ledger(store, settings.archive_entries)
        self.uploads = Tasks()
        self.on_recalled: list[Callable[[float, Entry], None]] = []
        self._settings = settings
        self._table = table
        self._knowledge = knowledge
        self._store = store
        self._counters = counters
        self._pool = pool
        self._clock = clock
        self._shelf = _shelf(settings)
        self._unsent: dict[int, asyncio.Task[bytes]] = {}
        self._turns = asyncio.Semaphore(UPLOADS_AT_ONCE)
        table.on_placed.append(self._supersede)
        knowledge.invalidations.listeners.append(self._obey)

    async def load(self) -> None:
        """After the entries and the knowledge."""
        if not self._shelf:  # it would not hear of what outdates them
            await self.ledger.strike_off_all()
            return
        await self._shelf.open()
        await self._pool.run(self.ledger.load)
        for wording in self._table.wordings.values():
            self._supersede(wording)

    def take(self, entry: Entry) -> None:
        """Out of the table, at once. It is archived if it can be."""
        now = self._clock()
        wordings = list(entry.wordings)
        live = [wording for wording in wordings if wording.is_live(now)]
        if not (self._shelf and live):
            self._table.delete(wordings)
        elif not self._shelf.is_well or len(self._unsent) >= MAX_UNSENT:
            self._counters.add("archive", "not stored")
            self._table.delete(wordings)
        else:
            record = self._record_of(entry, live, now)
            self._table.delete(wording for wording in wordings if not wording.is_live(now))
            self._table.set_aside(live)
            self.ledger.add(record)
            self._unsent[record.id] = self.uploads.spawn(self._pack(live))
            self.uploads.spawn(self._send(self._shelf, record))

    async def recall(self, scope: str, question: str, pins: Sequence[str]) -> Wording | None:
        """`pins` are the scopes of the pins that apply to the request."""
        if not self.ledger.records:
            return None
        record = self.ledger.by_key.get(self._key(scope, question))
        if record is None or record.expires <= self._clock():
            return None
        await self._bring_back(record, pins)
        return self._table.exact(scope, question)

    async def recall_named(self, id: int) -> None:
        """For a verdict or a change. If the entry cannot come back now, it never does."""
        if record := self.ledger.by_name.get(id):
            await self._bring_back(record, [tenant_pins(record.tenant)])
            self.ledger.strike_off([record])

    async def probe(self) -> None:
        if self._shelf:
            await self._shelf.probe()

    async def tidy(self) -> None:
        """Strikes off what has expired, and deletes the objects of all that is struck off."""
        now = self._clock()
        self.ledger.strike_off(r for r in self.ledger.records.values() if r.expires <= now)
        with suppress(ConnectionError):
            while ids := await self._delete_objects(time.time() - UPLOADED_WITHIN):
                await self.ledger.delete_rows(ids)

    async def purge(self) -> None:
        """Deletes at once what an erasure has struck off. What this misses is left to `tidy`."""
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(PURGE_WAIT):
                await self._delete_objects(time.time() + UPLOADED_WITHIN)

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.uploads.wait(), PURGE_WAIT)
        await self.uploads.cancel()
        if self._shelf:
            self._shelf.close()

    def _key(self, scope: str, question: str) -> int:
        """An answer by another model or prompt is not found."""
        parts = [self._settings.archive, self._table.setup.plain, scope, question]
        return int(digest_of(parts)[:15], 16)

    def _record_of(self, entry: Entry, live: list[Wording], now: float) -> Record:
        users = sorted({wording.user for wording in live if wording.user})
        limits = (
            max(wording.expires for wording in live),
            now + self._settings.max_ttl,  # for so long an invalidation is remembered
            entry.used + self._settings.retention,
        )
        return Record(
            new_id(),
            entry.tenant,
            " ".join(users) or None,
            keys=tuple(self._key(entry.scope, wording.question) for wording in live),
            names=tuple({entry.id, *(wording.id for wording in live)}),
            expires=min(limits),
            version=self._knowledge.version,
        )

    async def _pack(self, wordings: list[Wording]) -> bytes:
        ids = [wording.id for wording in wordings]
        try:
            return await self._store.run(lambda connection: pack_entry(connection, ids))
        finally:  # another replica's hit may have brought one into memory again
            self._table.delete(self._table.wordings.get(w.id, w) for w in wordings)

    async def _send(self, shelf: "Shelf", record: Record) -> None:
        try:
            data = await self._unsent[record.id]
            async with self._turns:
                if not shelf.is_well:
                    raise ConnectionError
                if record.id in self.ledger.records:
                    await shelf.put(record.id, data)
                    self._counters.add("archive", "stored")
        except (ConnectionError, Failure):
            self.ledger.strike_off([record])
            self._counters.add("archive", "not stored")
        finally:
            del self._unsent[record.id]

    async def _bring_back(self, record: Record, pins: Sequence[str]) -> None:
        try:
            items = unpack_entry(
                await self._fetch(record) or b"", self._table.embedder, self._table.setup
            )
        except ConnectionError:
            self._counters.add("archive", "not recalled")
            return
        is_whole = items and all(item.wording.id in record.names for item in items)
        is_wanted = is_whole and not await self._has_a_newer_pin(items, pins)
        # Nothing is awaited from here on, so no erasure can come between.
        if record.id not in self.ledger.records:
            return
        self.ledger.strike_off([record])
        if is_wanted and not any(withdrawn_by(o, [record]) for o in self._knowledge.invalidations):
            self._place(items)
            self._counters.add("archive", "recalled")
        else:
            self._counters.add("archive", "not recalled")

    async def _fetch(self, record: Record) -> bytes | None:
        if packing := self._unsent.get(record.id):
            return await asyncio.shield(packing)
        if not (self._shelf and self._shelf.is_well):
            raise ConnectionError
        return await self._shelf.get(record.id)

    async def _has_a_newer_pin(self, items: list[Item], pins: Sequence[str]) -> bool:
        """A new pin clears the answers around it, and could not reach these."""
        indexes = [self._table.indexes.get(s) for s in (items[0].wording.entry.scope, *pins)]

        def search() -> bool:
            return any(
                cosine >= NEAR_A_PIN and near.is_pinned and near.created > item.wording.created
                for item in items
                for index in indexes
                if index is not None and item.vector is not None
                for near, cosine in index.search(item.vector, PINS_COMPARED)
            )

        return await self._pool.run(search)

    def _place(self, items: list[Item]) -> None:
        table = self._table
        now = self._clock()
        former = items[0].wording.entry
        entry = Entry(new_id(), former.tenant, former.scope) if table.entry(former.id) else former
        for wording, vector, answer, request in items:
            if wording.is_live(now) and not table.exact(entry.scope, wording.question):
                wording.entry = entry
                wording.used = now
                table.insert(wording, vector, answer, request)
        for listener in self.on_recalled:
            listener(now, entry)

    def _supersede(self, wording: Wording) -> None:
        """The question has a wording again, so an older answer must not return after it."""
        if self.ledger.records:
            key = self._key(wording.entry.scope, wording.question)
            self.ledger.strike_off([self.ledger.by_key.get(key)])

    async def _obey(self, order: Invalidation) -> None:
        self.ledger.strike_off(withdrawn_by(order, self.ledger.records.values()))

    async def _delete_objects(self, before: float) -> list[int]:
        if not (self._shelf and self._shelf.is_well):
            return []
        ids = await self.ledger.struck_off(before, DELETED_AT_ONCE)
        for start in range(0, len(ids), UPLOADS_AT_ONCE):  # a few, so that no upload waits long
            batch = map(self._shelf.delete, ids[start : start + UPLOADS_AT_ONCE])
            await asyncio.gather(*batch)
        return ids


def _shelf(settings: CacheSettings) -> "Shelf | None":
    if not settings.archive:
        return None
    extras.require("s3", "cache.archive")
    from cag_serve.cache.archive.shelf import Shelf

    return Shelf(settings.archive, settings.archive_deadline)
