"""The knowledge base: changes go to the database, and reach memory through the change log."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.core.errors import BadRequest
from cag_serve.core.vectors import Vectors, unpack
from cag_serve.core.workers import Workers
from cag_serve.knowledge import storage
from cag_serve.knowledge.corpus import Corpus, Update
from cag_serve.knowledge.documents import Chunk, Document
from cag_serve.knowledge.embedding import ChunkEmbedder, ChunkEmbedding
from cag_serve.knowledge.invalidation import Invalidations
from cag_serve.knowledge.revisions import Revision
from cag_serve.knowledge.row_owners import assign_rows
from cag_serve.knowledge.source_types import DEFAULT_TYPE, restrict
from cag_serve.knowledge.storage import Writing
from cag_serve.settings.knowledge import KnowledgeSettings, SourceType
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import chunks, documents
from cag_serve.store.store import Store, rows_with

log = logging.getLogger(__name__)

Rows = list[Row[Any]]

ADDED_AT_ONCE = 2000  # chunks; a replica must index them well within its lease
WRITTEN_AT_ONCE = 200  # documents
REFUSED = "it holds a value that the database cannot store"


class KnowledgeBase:
    def __init__(
        self,
        settings: KnowledgeSettings,
        store: Store,
        changes: ChangeLog,
        embedder: ChunkEmbedder,
        workers: Workers,
    ) -> None:
        self.settings = settings
        self.store = store
        self.changes = changes
        self.workers = workers
        self.corpus = Corpus()
        self.embedding = ChunkEmbedding(self.corpus, store, changes, embedder, workers.for_upkeep)
        self.invalidations = Invalidations(store, changes)
        self.on_change: list[Callable[[list[str], list[Chunk]], None]] = []
        self._embedder = embedder
        self._version = 0
        self._rules: dict[str, SourceType] = {}  # by document, where they are not the default
        changes.follow("documents", self._documents_changed)
        changes.follow("vectors", self._vectors_added)

    @property
    def version(self) -> int:
        """The log position of the last change or invalidation."""
        return max(self._version, self.invalidations.version)

    @property
    def in_use(self) -> bool:
        return bool(self.settings.sources or self.corpus.documents)

    def require_current(self) -> None:
        """Without documents, nothing can be out of date."""
        if self.in_use:
            self.changes.require_current()

    def rules(self, document: Document) -> SourceType:
        """The `max_age` and `serve_stale` that hold for it."""
        return self._rules.get(document.id, DEFAULT_TYPE)

    async def load(self) -> None:
        await self.store.run(lambda connection: assign_rows(connection, self.settings.tables))
        ids = [row.id for row in await self.store.rows(select(documents.c.id))]
        await self._documents_changed(ids, self.changes.position)
        await self.invalidations.load()

    async def revise(self, batch: Sequence[Revision]) -> list[str]:
        """Returns the changed ids once every replica has them. BM25 finds new chunks at once.

        All that is outdated goes in the first transaction. Very many new chunks follow in more.
        """
        # The last takes whatever is left, so that two writers of one document cannot go on for ever.
        size = sum(len(each.chunks) for revision in batch for each in (revision, *revision.members))
        changed: dict[str, None] = {}
        for room in [*[ADDED_AT_ONCE] * (size // ADDED_AT_ONCE), math.inf]:
            writing = Writing(batch, room)
            await storage.publish(
                self.store, self.changes, "documents", partial(storage.write, writing)
            )
            changed |= writing.changed
            if not (batch := list(writing.unfinished.values())):
                break
        return list(changed)

    async def save(self, batch: Sequence[Revision]) -> tuple[list[str], list[str]]:
        """The changed ids, and those that the database refused. One of those costs only itself."""
        if len(batch) <= WRITTEN_AT_ONCE:
            with suppress(BadRequest):
                return await self.revise(batch) if batch else [], []
        if len(batch) == 1:
            with suppress(BadRequest):  # then its id is at fault, and nothing is stored under it
                return await self.revise([batch[0].withdrawn()]), [batch[0].id]
            return [], [batch[0].id]
        changed, refused = await self.save(batch[: len(batch) // 2])
        more_changed, more_refused = await self.save(batch[len(batch) // 2 :])
        return changed + more_changed, refused + more_refused

    async def _documents_changed(self, ids: list[str], position: int) -> None:
        def read(connection: Connection) -> tuple[Rows, Rows, Rows]:
            """Of a chunk that the corpus has already, neither the text nor the vector."""
            stored = rows_with(connection, documents.c.id, ids)
            shown = {row.id for row in stored if row.details}
            columns = chunks.c
            listed = rows_with(
                connection, columns.document, ids, columns.id, columns.document, columns.version
            )
            unknown = [
                row.id
                for row in listed
                if row.document in shown and not self.corpus.has(row.id, row.version)
            ]
            listed = storage.in_reading_order(listed, stored)
            return stored, listed, rows_with(connection, columns.id, unknown)

        stored, listed, pieces = await self.store.run(read)
        served, rules = await self.workers.for_the_lease.run(self._restricted, stored)
        self._rules.update(rules)  # before a new chunk can be found
        new = await self.workers.for_the_lease.run(self._index, served, listed, pieces, position)
        for id in served.keys() - rules.keys():
            self._rules.pop(id, None)
        if any(row.embedder != self._embedder.identity for row in pieces):
            self.embedding.is_due = True  # only now are they in the corpus
        self._announce(ids, new, position)

    async def _vectors_added(self, ids: list[str], position: int) -> None:
        rows = await self.store.run(lambda connection: rows_with(connection, chunks.c.id, ids))
        vectors = {row.id: self._vector_of(row) for row in rows}
        new = await self.workers.for_the_lease.run(self.corpus.add_vectors, vectors, position)
        self._announce([], new, position)

    def _announce(self, sources: list[str], new_chunks: list[Chunk], position: int) -> None:
        self._version = position
        for listener in self.on_change:
            listener(sources, new_chunks)

    def _restricted(self, stored: Rows) -> tuple[dict[str, Document | None], dict[str, SourceType]]:
        served: dict[str, Document | None] = dict.fromkeys(row.id for row in stored)
        rules = {}
        for row in stored:
            if not row.details:
                continue
            written, placement = storage.read_details(row.details)
            document, its_rules = restrict(written, placement, self.settings.types, row.readers)
            served[row.id] = document
            if its_rules != DEFAULT_TYPE:
                rules[row.id] = its_rules
            if document.tenants == ():
                log.warning("No tenant may read %s: none is allowed by all its types", row.id)
        return served, rules

    def _index(
        self, served: dict[str, Document | None], listed: Rows, pieces: Rows, position: int
    ) -> list[Chunk]:
        """Returns the chunks that this change added."""
        updates = {id: Update(document) for id, document in served.items()}
        for row in listed:
            if row.document in updates:
                updates[row.document].stored.append(row.id)
        for row in pieces:
            if document := served.get(row.document):
                chunk = storage.read_chunk(row, document)
                updates[row.document].read[row.id] = chunk, self._vector_of(row)
        self.corpus.replace(updates, position)
        present = self.corpus.chunks
        return [present[row.id] for row in listed if row.version == position and row.id in present]

    def _vector_of(self, row: Row[Any]) -> Vectors | None:
        has_vector = row.vector and row.embedder == self._embedder.identity
        return unpack([row.vector])[0] if has_vector else None
