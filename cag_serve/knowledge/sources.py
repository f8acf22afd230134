"""Everything that feeds the knowledge base by itself."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from cag_serve.core import extras
from cag_serve.core.tasks import Tasks
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.feeds.feed import Feed
from cag_serve.knowledge.folders import Folders
from cag_serve.knowledge.remote.findings import Remote
from cag_serve.knowledge.remote.mirror import Mirror, delete_all_but
from cag_serve.knowledge.remote.site import Site
from cag_serve.knowledge.start_checks import check_pages, check_rules
from cag_serve.settings import Settings
from cag_serve.settings.knowledge import Address, KnowledgeSettings


class Sources:
    def __init__(self, settings: Settings, knowledge: KnowledgeBase) -> None:
        require_extras(settings.knowledge)
        self.folders = Folders(settings, knowledge)
        self.feed = Feed(knowledge)
        remotes = (_remote(address, settings) for address in settings.knowledge.addresses)
        self.mirrors = [Mirror(remote, settings, knowledge) for remote in remotes]
        self._knowledge = knowledge
        self._kafka = None
        if kafka := settings.knowledge.kafka:
            from cag_serve.knowledge.feeds.kafka import KafkaConsumer

            self._kafka = KafkaConsumer(kafka, self.feed, knowledge.changes)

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
        is_all_read = all(mirror.has_polled.is_set() for mirror in self.mirrors)
        await check_rules(
            self._knowledge, [*self.folders.files.paths_seen, *self.skipped], is_all_read
        )
        if self._kafka:
            tasks.keep_running(self._kafka.follow)


def _remote(address: Address, settings: Settings) -> Remote:
    if not address.is_bucket:
        return Site(address, settings.limits.document_bytes)
    from cag_serve.knowledge.remote.bucket import Bucket

    return Bucket(address, settings.limits.document_bytes)


def require_extras(settings: KnowledgeSettings) -> None:
    if settings.kafka:
        extras.require("kafka", "knowledge.kafka")
    if any(address.is_bucket for address in settings.addresses):
        extras.require("s3", "an s3:// source")
