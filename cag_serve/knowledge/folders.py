"""Keeps the knowledge base in step with the source folders."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.knowledge.base import REFUSED, KnowledgeBase
from cag_serve.knowledge.files import SourceFile, SourceFiles
from cag_serve.knowledge.moves import Moves, Scan
from cag_serve.knowledge.remote.receipts import IS_REMOTE
from cag_serve.knowledge.revisions import FILE_ORIGINS, Revision
from cag_serve.knowledge.storage import given_readers, place, publish, read_details
from cag_serve.knowledge.watching import Watcher
from cag_serve.settings import Settings
from cag_serve.store.schema import documents
from cag_serve.store.store import rows_with

log = logging.getLogger(__name__)

SLOW_READ = 0.8  # seconds; past this a changed file's old text is withdrawn first
BRIEF_ABSENCE = 0.4  # seconds that a file has to come back, as when its folder is replaced
RESCAN_EVERY = 1.0  # seconds, at the least
RESCAN_SHARE = 0.02  # of one core, at the most
REST = 0.05  # seconds between two scans

Listing = dict[str, SourceFile]


class Folders:
    def __init__(self, settings: Settings, knowledge: KnowledgeBase) -> None:
        self.changed = asyncio.Event()
        self.files = SourceFiles(settings)
        self._moves = Moves(settings.knowledge.types)
        self._knowledge = knowledge
        self._store = knowledge.store
        self.watcher = Watcher(self.files.roots, settings.data_dir, self.changed.set)
        self._syncing = asyncio.Lock()
        self._has_synced = False
        self._stored: Listing | None = None  # what the database is known to hold
        self._rescan_at = 0.0
        self._last_cost = 0.0  # of a listing, in seconds of processor time

    async def follow(self) -> None:
        """Every replica watches, and the leader acts. It also rescans, as watches miss changes."""
        while self.files.roots:
            with suppress(TimeoutError):
                async with asyncio.timeout(RESCAN_EVERY):
                    await self.changed.wait()
            was_reported = self.changed.is_set()
            self.changed.clear()
            if not self._knowledge.changes.is_leader:
                self._stored = None
            elif was_reported or self._stored is None:
                await self._sync_if_changed()
            elif time.monotonic() >= self._rescan_at:
                if await self._sync_if_changed() and not self.changed.is_set():
                    self.watcher.renew()
            await asyncio.sleep(REST)

    async def sync(self) -> None:
        async with self._syncing:
            await self._store_listing(await self._list())

    async def _sync_if_changed(self) -> bool:
        async with self._syncing:
            files = await self._list()
            if files == self._stored:
                return False
            if self._stored and self._stored.keys() - files.keys():
                await asyncio.sleep(BRIEF_ABSENCE)
                files = await self._list()
            await self._store_listing(files)
            return True

    async def _list(self) -> Listing:
        def timed() -> tuple[Listing, float]:
            began = time.thread_time()
            return self.files.list(), time.thread_time() - began

        files, cost = await asyncio.to_thread(timed)  # not in a pool, where reading would delay it
        # One listing that had many new files to hash says nothing about the next.
        self._rescan_at = time.monotonic() + min(cost, self._last_cost) / RESCAN_SHARE
        self._last_cost = cost
        return files

    async def _store_listing(self, files: Listing) -> None:
        self._stored = None
        query = select(documents.c.id, documents.c.origin, documents.c.digest)
        rows = await self._store.rows(query.where(~IS_REMOTE))
        due = await asyncio.to_thread(self._due, files, rows)
        overridden = {row.id for row in rows if row.origin == "api" and row.digest}
        due |= await self._moved({id: files[id] for id in overridden & files.keys()})
        # A PUT over a file goes with that file, unless no folder is read any more.
        origins = (*FILE_ORIGINS, "api") if self.files.roots else FILE_ORIGINS
        of_files = [row.id for row in rows if row.origin in origins and row.digest]
        deletions = [Revision(id, "file") for id in of_files if id not in files]
        if self._moves.can_lose_a_rule:
            withheld = await self._withheld(files, rows, [each.id for each in deletions])
            for revision in withheld:
                due.pop(revision.id, None)
            known = {(row.id, row.digest) for row in rows} if self._has_synced else set()
            # Before the deletions, after which nothing would show where they came from.
            await self._write([each for each in withheld if (each.id, each.digest) not in known])
        await self._place({id: files[id] for id in overridden & files.keys() - due.keys()})
        read: list[Revision] = []
        if due or deletions:
            log.info("Reading %d changed files; %d are gone", len(due), len(deletions))
            read = await self._read_and_write(due, deletions)
        self._has_synced = True
        if all(revision.digest == files[revision.id].digest for revision in read):
            self._stored = files

    async def _withheld(
        self, files: Listing, rows: Sequence[Row[Any]], gone: list[str]
    ) -> list[Revision]:
        def read(connection: Connection) -> list[list[str]]:
            stored = (row for row in rows_with(connection, documents.c.id, gone) if row.details)
            return [[row.id, *read_details(row.details)[1].other_paths] for row in stored]

        scan = Scan(
            {id: [id, *file.other_paths] for id, file in files.items()},
            list(self.files.paths_seen),
            {row.id: row.digest for row in rows if row.digest},
            {id: file.digest for id, file in files.items()},
            await self._store.run(read) if gone else [],
        )
        return await asyncio.to_thread(self._moves.withheld, scan)

    async def _moved(self, files: Listing) -> Listing:
        """Those that are now in another source folder, and so in another collection."""
        stored = await self._store.run(lambda db: rows_with(db, documents.c.id, list(files)))
        paths = {row.id: read_details(row.details)[1].other_paths for row in stored if row.details}
        moved = [id for id, old in paths.items() if old and not {*old} & {*files[id].other_paths}]
        return {id: files[id] for id in moved}

    async def _place(self, files: Listing) -> None:
        """A file that a PUT has replaced is not read again, but its path's rules still hold."""

        def move(connection: Connection, version: int) -> list[str]:
            return [id for id, file in files.items() if place(connection, id, file.other_paths)]

        if files:
            await publish(self._store, self._knowledge.changes, "documents", move)

    def _due(self, files: Listing, rows: Sequence[Row[Any]]) -> Listing:
        current = {row.id for row in rows if row.id in files and self._holds(row, files[row.id])}
        return {id: file for id, file in files.items() if id not in current}

    def _holds(self, row: Row[Any], file: SourceFile) -> bool:
        if row.origin == "api" and row.digest:  # a PUT or DELETE holds until the file changes
            return self.files.has_content(file, row.digest)
        if row.origin == "unreadable" and not self._has_synced:
            return False  # it is tried, and named, at each start
        return bool(row.digest == file.digest)

    async def _read_and_write(self, due: Listing, deletions: list[Revision]) -> list[Revision]:
        in_use = due.keys() & self._knowledge.corpus.documents.keys()
        # Texts that are being served come first, and of those the quickest to read.
        order = sorted(due, key=lambda id: (id not in in_use, not id.endswith(".md")))
        read: list[Revision] = []
        readers = await self._store.run(given_readers)
        pool = self._knowledge.workers.for_changes

        async def read_in_turn() -> None:
            for id in order:
                read.append(await pool.run(self.files.read, id, due[id], readers.get(id, {})))

        reading = asyncio.create_task(read_in_turn())
        try:
            await asyncio.wait([reading], timeout=SLOW_READ)
            early = list(read)
            # At the start nothing is served yet, and files are read again that have not changed.
            unread = order[len(early) :] if self._has_synced else []
            withdrawals = [Revision(id, "file", withholds=True) for id in unread if id in in_use]
            await self._write(withdrawals + deletions + early)
            await reading
        finally:
            reading.cancel()
        await self._write(read[len(early) :])
        return read

    async def _write(self, revisions: list[Revision]) -> None:
        _, refused = await self._knowledge.save(revisions)
        self.files.note_problems(
            revisions + [Revision(id, "unreadable", problem=REFUSED) for id in refused]
        )
