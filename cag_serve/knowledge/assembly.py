"""The documents, the sources that feed them, and the search over them."""

from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Workers
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.models import DocumentModels
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.editing import Editing
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.knowledge.sources import Sources
from cag_serve.settings import Settings
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.store import Store


class Library:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        changes: ChangeLog,
        embedder: Embedder,
        workers: Workers,
    ) -> None:
        self._pool = workers.for_upkeep
        self._models = DocumentModels(settings)
        self.knowledge = KnowledgeBase(settings.knowledge, store, changes, self._models, workers)
        self.sources = Sources(settings, self.knowledge)
        self.editing = Editing(self.knowledge, self.sources.folders.files)
        self.retriever = Retriever(self.knowledge, self._models, embedder)

    async def start(self, tasks: Tasks) -> None:
        """Indexes the sources, and goes on following them."""
        await self.sources.start(tasks)
        if self.knowledge.in_use:
            await self._pool.run(self._models.prepare)
        await self.knowledge.embedding.run()
        self.reading_ahead = tasks.spawn(self.retriever.read_ahead())
        tasks.every(1, self.knowledge.changes.as_leader(self.knowledge.embedding.run_if_due))
