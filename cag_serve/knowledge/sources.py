"""Everything that feeds the knowledge base by itself."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from cag_serve.core import extras
from cag_serve.core.tasks import Tasks, Work
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.feeds.feed import Feed
from cag_serve.knowledge.folders import Folders
from cag_serve.knowledge.remote.findings import Remote
from cag_serve.knowledge.remote.mirror import Mirror, delete_all_but
from cag_serve.knowledge.remote.site import Site
from cag_serve.knowledge.start_checks import check_pages, check_rules, stored_paths
from cag_serve.settings import Settings
from cag_serve.settings.knowledge import Address, KafkaSettings, KnowledgeSettings
from cag_serve.store.changelog import ChangeLog


class Sources:
    def __init__(self, settings: Settings, knowledge: KnowledgeBase) -> None:
        require_extras(settings.knowledge)
        self.folders = Folders(settings, knowledge)
        self.feed = Feed(knowledge)
        remotes = (_remote(address, settings) for address in settings.knowledge.addresses)
        self.mirrors = [Mirror(remote, settings, knowledge) for remote in remotes]
        self._knowledge = knowledge
        kafka = settings.knowledge.kafka
        self._follow_kafka = _kafka(kafka, self.feed, knowledge.changes) if kafka else None

    @property
    def places(self) -> Sequence[Path | str]:
        """What a store is tied to."""
        return [*self.folders.files.roots, *(mirror.name for mirror in self.mirrors)]

    @property
    def skipped(self) -> dict[str, str]:
        """Why each file, page, object or row that is not indexed was left out."""
        skipped = self.folders.files.skipped | dict(self.feed.skipped)
        for mirror in self.mirrors:
            skipped |= mirror.skipped
        return skipped

    async def start(self, tasks: Tasks) -> None:
        """Reads the sources, and goes on following them."""
        tasks.keep_running(self.folders.watcher.run)
        await self.folders.sync()
        tasks.keep_running(self.folders.follow)
        await delete_all_but(self.mirrors, self._knowledge)
        for mirror in self.mirrors:
            tasks.keep_running(mirror.follow)
        await asyncio.gather(*(mirror.started() for mirror in self.mirrors))
        check_pages(self.folders.files.problems | self.skipped)
        await self._check_rules()
        if self._follow_kafka:
            tasks.keep_running(self._follow_kafka)

    async def _check_rules(self) -> None:
        """With no sources, every document is still to come."""
        settings = self._knowledge.settings
        if settings.sources and (settings.types or settings.exclude):
            stored = await self._knowledge.store.run(stored_paths)
            paths = [*stored, *self.folders.files.paths_seen, *self.skipped]
            check_rules(settings, paths, all(mirror.has_polled.is_set() for mirror in self.mirrors))


def _remote(address: Address, settings: Settings) -> Remote:
    if not address.is_bucket:
        return Site(address, settings.limits.document_bytes)
    from cag_serve.knowledge.remote.bucket import Bucket

    return Bucket(address, settings.limits.document_bytes)


def _kafka(settings: KafkaSettings, feed: Feed, changes: ChangeLog) -> Work:
    from cag_serve.knowledge.feeds.kafka import KafkaConsumer

    return KafkaConsumer(settings, feed, changes).follow


def require_extras(settings: KnowledgeSettings) -> None:
    if settings.kafka:
        extras.require("kafka", "knowledge.kafka")
    if any(address.is_bucket for address in settings.addresses):
        extras.require("s3", "an s3:// source")
