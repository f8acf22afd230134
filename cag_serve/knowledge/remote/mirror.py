"""Keeps the knowledge base in step with one remote source."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cag_serve.core.errors import StartError
from cag_serve.core.ids import digest_of
from cag_serve.knowledge import readers
from cag_serve.knowledge.base import REFUSED, WRITTEN_AT_ONCE, KnowledgeBase
from cag_serve.knowledge.files import READER_VERSION
from cag_serve.knowledge.remote.findings import Failed, Fetched, Finding, Gone, Remote, SourceDown
from cag_serve.knowledge.remote.receipts import Receipt, Stored, stored_items, update_receipts
from cag_serve.knowledge.revisions import MAX_ID, Revision, is_usable_id, storable
from cag_serve.knowledge.storage import given_readers
from cag_serve.settings import Settings
from cag_serve.store.changelog import HEARTBEAT

log = logging.getLogger(__name__)

START_WAIT = 60.0  # seconds; after that the server starts, and the first poll goes on behind it
WRITE_EVERY = 1.0  # seconds


@dataclass(slots=True)
class _Progress:
    """Of one poll."""

    stored: dict[str, Stored]
    readers: dict[str, dict[str, Any]]  # that PUTs have given
    others: set[str]  # the ids that another source has brought
    unseen: set[str]
    skipped: dict[str, str] = field(default_factory=dict)
    revisions: list[Revision] = field(default_factory=list)
    receipts: dict[str, Receipt] = field(default_factory=dict)  # of items that read as before
    written_at: float = field(default_factory=time.monotonic)


class Mirror:
    def __init__(self, remote: Remote, settings: Settings, knowledge: KnowledgeBase) -> None:
        self.name = remote.name
        self.skipped: dict[str, str] = {}
        self._remote = remote
        self._settings = settings.knowledge
        self._knowledge = knowledge
        self._pool = knowledge.workers.for_changes
        rules = (READER_VERSION, settings.knowledge.types, settings.limits.document_bytes)
        self._rules = digest_of(repr((*rules, *settings.knowledge.exclude)))
        self.has_polled = asyncio.Event()
        self._outage: str | None = None

    async def started(self) -> None:
        """Raises StartError for a source that fails and has never been read."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.has_polled.wait(), START_WAIT)
        if self._outage and not (await self._begin()).stored:
            raise StartError(f"knowledge.sources: cannot read {self.name}: {self._outage}")

    async def follow(self) -> None:
        """Every replica polls as it starts, and from then on the leader."""
        while True:
            if self._knowledge.changes.is_leader or not self.has_polled.is_set():
                await self.poll()
                await asyncio.sleep(self._settings.poll_every)
            else:
                await asyncio.sleep(HEARTBEAT)

    async def poll(self) -> None:
        progress = await self._begin()
        self._outage = await self._read_all(progress)
        if self._outage:
            progress.skipped[self.name] = self._outage
        else:
            progress.revisions += [Revision(id, "file") for id in progress.unseen]
            progress.unseen.clear()
        await self._write(progress)
        for id in progress.unseen:
            _name_if_unreadable(id, progress)
        for id, problem in progress.skipped.items() - self.skipped.items():
            log.warning("Skipped %s: %s", id, problem)
        self.skipped = progress.skipped
        self.has_polled.set()

    async def _begin(self) -> _Progress:
        items = await self._knowledge.store.run(stored_items)
        ours = {id: item for id, item in items.items() if item.receipt.source == self.name}
        readers = await self._knowledge.store.run(given_readers)
        return _Progress(ours, readers, others=items.keys() - ours.keys(), unseen=set(ours))

    async def _read_all(self, progress: _Progress) -> str | None:
        """Returns why the listing broke off, if it did."""
        known = {
            id: item.receipt.validators if item.receipt.rules == self._rules else {}
            for id, item in progress.stored.items()
        }
        try:
            async with aclosing(self._remote.poll(known)) as findings:
                async for finding in findings:
                    await self._take(finding, progress)
                    is_due = time.monotonic() >= progress.written_at + WRITE_EVERY
                    if is_due or len(progress.revisions) >= WRITTEN_AT_ONCE:
                        await self._write(progress)
        except SourceDown as outage:
            return str(outage)
        return None

    async def _take(self, finding: Finding, progress: _Progress) -> None:
        id = finding.id
        progress.unseen.discard(id)
        if isinstance(finding, Failed):
            progress.skipped[storable(id)] = finding.problem
        elif id in progress.others:
            return
        elif not is_usable_id(id):
            progress.skipped[storable(id[:MAX_ID])] = (
                f"its URL has a NUL or over {MAX_ID} characters"
            )
        elif isinstance(finding, Gone):
            if finding.problem:
                progress.skipped[id] = finding.problem
            if id in progress.stored:
                progress.revisions.append(Revision(id, "file"))
        elif isinstance(finding, Fetched):
            await self._take_bytes(finding, progress)
        else:
            _name_if_unreadable(id, progress)

    async def _take_bytes(self, item: Fetched, progress: _Progress) -> None:
        content = await self._pool.run(_hash, item)
        receipt = Receipt(self.name, content, self._rules, item.validators)
        stored = progress.stored.get(item.id)
        if stored and stored.receipt.content == content:
            if stored.is_overridden or stored.receipt.rules == self._rules:
                receipt = replace(receipt, skipped=stored.receipt.skipped)
                if receipt != stored.receipt:
                    progress.receipts[item.id] = receipt
                _name_if_unreadable(item.id, progress)
                return
        revision = await self._pool.run(
            self._read, item, receipt, progress.readers.get(item.id, {})
        )
        progress.revisions.append(revision)
        progress.skipped |= revision.skipped

    def _read(self, item: Fetched, receipt: Receipt, given: dict[str, Any]) -> Revision:
        if item.problem:
            return _unreadable(item.id, receipt, item.problem)
        access: dict[str, Any] = {"collection": self._remote.collection} | given
        try:
            content = readers.read(item.data, item.paths[0], item.content_type, item.id)
            revision = Revision.of(
                item.id,
                "file",
                content,
                self._settings.types,
                other_paths=item.paths,
                exclude=self._settings.exclude,
                url=item.id,
                **access,
            )
        except Exception as error:  # each format has failures of its own
            return _unreadable(item.id, receipt, storable(str(error)) or type(error).__name__)
        if not (revision.chunks or revision.members or revision.skipped):
            return _unreadable(item.id, receipt, "it has no text; scripts are not run")
        digest = replace(receipt, skipped=revision.skipped).digest
        return replace(revision, digest=digest)

    async def _write(self, progress: _Progress) -> None:
        _, refused = await self._knowledge.save(progress.revisions)
        progress.skipped |= dict.fromkeys(refused, REFUSED)
        receipts = progress.receipts
        for revision in progress.revisions:
            if revision.id in refused and revision.digest:
                receipt = Receipt.of(revision.digest)
                receipts[revision.id] = replace(receipt, skipped={revision.id: REFUSED})
        if receipts:
            await self._knowledge.store.run(
                lambda connection: update_receipts(connection, receipts)
            )
        progress.revisions = []
        progress.receipts = {}
        progress.written_at = time.monotonic()


async def delete_all_but(mirrors: Sequence[Mirror], knowledge: KnowledgeBase) -> None:
    """Deletes what came from sources that have been taken out of the settings."""
    names = {mirror.name for mirror in mirrors}
    items = await knowledge.store.run(stored_items)
    ids = [id for id, item in items.items() if item.receipt.source not in names]
    await knowledge.save([Revision(id, "file") for id in ids])


def _name_if_unreadable(id: str, progress: _Progress) -> None:
    stored = progress.stored.get(id)
    if stored and not stored.is_overridden:
        progress.skipped |= stored.receipt.skipped


def _unreadable(id: str, receipt: Receipt, problem: str) -> Revision:
    skipped = {id: problem}
    digest = replace(receipt, skipped=skipped).digest
    return Revision(id, "unreadable", digest=digest, skipped=skipped)


def _hash(item: Fetched) -> str:
    return digest_of([hashlib.sha256(item.data).hexdigest(), item.content_type, item.problem])
