import numpy as np
import pytest

from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Workers
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.sources import Sources
from cag_serve.settings import Settings
from cag_serve.store.changelog import POLL, ChangeLog
from cag_serve.store.store import Store


class FlatEmbedder:
    """Gives every text one vector, and fails on those that hold `fails_on`."""

    identity = "flat"
    fails_on = None

    def knows_script(self, text):
        return True

    def embed(self, texts):
        if self.fails_on is not None and any(self.fails_on in text for text in texts):
            raise RuntimeError("out of memory")
        return np.full((len(texts), 4), 0.5, np.float32)


class Library:
    """A knowledge base with its database and folders, and no model."""

    def __init__(self, settings):
        self.tasks = Tasks()
        self.workers = Workers()
        self.embedder = FlatEmbedder()
        self.store = Store(settings.database)
        self.changes = ChangeLog(self.store)
        parts = (self.store, self.changes)
        self.knowledge = KnowledgeBase(settings.knowledge, *parts, self.embedder, self.workers)
        self.sources = Sources(settings, self.knowledge)
        self.folders = self.sources.folders
        self.corpus = self.knowledge.corpus

    def texts(self):
        return {chunk.document.id: chunk.text for chunk in list(self.corpus.chunks.values())}

    def follow(self, watch=True):
        self.tasks.every(POLL, self.changes.poll)
        self.tasks.keep_running(self.folders.follow)
        if watch:
            self.tasks.keep_running(self.folders.watcher.run)

    async def close(self):
        await self.tasks.cancel()
        await self.changes.leave()
        await self.store.close()
        self.workers.close()


@pytest.fixture
async def library(tmp_path):
    """Each call is a restart on the same database."""
    running = []

    async def start(*sources, **knowledge):
        if running:
            await running.pop().close()
        args = {"data_dir": tmp_path / "data", "knowledge": {"sources": list(sources)} | knowledge}
        started = Library(Settings.from_args(args))
        running.append(started)
        await started.changes.open(started.sources.places)
        await started.knowledge.load()
        await started.folders.sync()
        return started

    yield start
    for each in running:
        await each.close()


@pytest.fixture
def write(tmp_path):
    def write_file(path, text):
        file = tmp_path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return write_file
