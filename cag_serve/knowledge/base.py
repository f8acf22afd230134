"""The knowledge base: changes go to the database, and reach memory through the change log."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, Row, select

from cag_serve.core.ids import new_id
from cag_serve.core.request import Request
from cag_serve.core.vectors import Vectors, unpack
from cag_serve.core.workers import Workers
from cag_serve.knowledge import storage
from cag_serve.knowledge.corpus import Corpus, Update
from cag_serve.knowledge.documents import Chunk, Document
from cag_serve.knowledge.embedding import ChunkEmbedder, ChunkEmbedding
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.revisions import Revision
from cag_serve.knowledge.row_owners import assign_rows
from cag_serve.knowledge.source_types import DEFAULT_TYPE, restrict
from cag_serve.knowledge.storage import Writing
from cag_serve.settings.knowledge import KnowledgeSettings, SourceType
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import chunks, documents, invalidations
from cag_serve.store.store import Store, rows_with

log = logging.getLogger(__name__)

Rows = list[Row[Any]]

ADDED_AT_ONCE = 2000  # chunks; a replica must index them well within its lease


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
        self.corpus = Corpus()
        self.version = 0  # the log position of the last change
        self.invalidations: list[Invalidation] = []
        self.on_change: list[Callable[[list[str], list[Chunk]], None]] = []
        self.on_invalidation: list[Callable[[Invalidation], Awaitable[None]]] = []
        self._store = store
        self._changes = changes
        self._embedder = embedder
        self._workers = workers
        self._embedding = ChunkEmbedding(self.corpus, store, changes, embedder, workers)
        self._rules: dict[str, SourceType] = {}  # by document, where they are not the default
        changes.follow("documents", self._documents_changed)
        changes.follow("vectors", self._vectors_added)
        changes.follow("invalidations", self._invalidated)

    @property
    def in_use(self) -> bool:
        return bool(self.settings.sources or self.corpus.documents)

    @property
    def is_current(self) -> bool:
        return self._changes.is_current

    @property
    def why_behind(self) -> str:
        return self._changes.why_behind

    def require_current(self) -> None:
        """Without documents, nothing can be out of date."""
        if self.in_use:
            self._changes.require_current()

    async def renew(self) -> bool:
        return await self._changes.renew()

    def may_record(self, request: Request, since: int) -> bool:
        """Whether a request that came at version `since` may leave a trace.

        Its asker may have been erased meanwhile, so ask just before writing.
        """
        erased = self.has_erased(request.tenant, request.pseudonyms, since)
        return request.controls.write and not erased

    def has_erased(self, tenant: str, user: str | None, since: int) -> bool:
        newer = takewhile(lambda order: order.version > since, reversed(self.invalidations))
        return any(order.erases(tenant, user) for order in newer)

    def rules(self, document: Document) -> SourceType:
        """The `max_age` and `serve_stale` that hold for it."""
        return self._rules.get(document.id, DEFAULT_TYPE)

    async def load(self) -> None:
        await self._store.run(lambda connection: assign_rows(connection, self.settings.tables))
        ids = [row.id for row in await self._store.rows(select(documents.c.id))]
        await self._documents_changed(ids, self._changes.position)
        rows = await self._store.rows(select(invalidations).order_by(invalidations.c.version))
        self.invalidations = [_order(row) for row in rows]

    async def revise(self, batch: Sequence[Revision]) -> list[str]:
        """Returns the changed ids once every replica has them. BM25 finds new chunks at once.

        All that is outdated goes in the first transaction. Very many new chunks follow in more.
        """

        def commit(revisions: Sequence[Revision], room: float, connection: Connection) -> Writing:
            writing = Writing(self._store.next_position(connection), room)
            storage.write(connection, revisions, writing)
            topics = {"documents": list(writing.changed)} if writing.changed else {}
            self._store.announce(connection, writing.version, topics)
            return writing

        # The last takes whatever is left, so that two writers of one document cannot go on for ever.
        size = sum(len(each.chunks) for revision in batch for each in (revision, *revision.members))
        changed: dict[str, None] = {}
        for room in [*[ADDED_AT_ONCE] * (size // ADDED_AT_ONCE), math.inf]:
            writing = await self._store.run(partial(commit, batch, room))
            await self._changes.everywhere()
            changed |= writing.changed
            if not (batch := list(writing.unfinished.values())):
                break
        return list(changed)

    async def embed_new_chunks(self, only: list[str] | None = None) -> None:
        """Of all documents, or `only` of these."""
        await self._embedding.run(only)

    async def embed_if_due(self) -> None:
        await self._embedding.run_if_due()

    async def invalidate(self, order: Invalidation) -> None:
        def commit(connection: Connection) -> None:
            position = self._store.next_position(connection)
            id = new_id()
            row = {"id": id, "created": time.time(), "kind": order.kind, "value": order.value}
            connection.execute(invalidations.insert().values(version=position, **row))
            self._store.announce(connection, position, {"invalidations": [id]})

        await self._store.run(commit)
        await self._changes.everywhere()

    async def forget_invalidations(self, older_than: float) -> None:
        limit = time.time() - older_than
        self.invalidations = [order for order in self.invalidations if order.created >= limit]
        await self._store.execute(invalidations.delete().where(invalidations.c.created < limit))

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

        stored, listed, pieces = await self._store.run(read)
        served, rules = await self._workers.for_the_lease.run(self._restricted, stored)
        self._rules.update(rules)  # before a new chunk can be found
        new = await self._workers.for_the_lease.run(self._index, served, listed, pieces, position)
        for id in served.keys() - rules.keys():
            self._rules.pop(id, None)
        if any(row.embedder != self._embedder.identity for row in pieces):
            self._embedding.is_due = True  # only now are they in the corpus
        self._announce(ids, new, position)

    async def _vectors_added(self, ids: list[str], position: int) -> None:
        rows = await self._store.run(lambda connection: rows_with(connection, chunks.c.id, ids))
        vectors = {row.id: self._vector_of(row) for row in rows}
        new = await self._workers.for_the_lease.run(self.corpus.add_vectors, vectors, position)
        self._announce([], new, position)

    def _announce(self, sources: list[str], new_chunks: list[Chunk], position: int) -> None:
        self.version = position
        for listener in self.on_change:
            listener(sources, new_chunks)

    def _restricted(self, stored: Rows) -> tuple[dict[str, Document | None], dict[str, SourceType]]:
        served: dict[str, Document | None] = dict.fromkeys(row.id for row in stored)
        rules = {}
        for row in stored:
            if not row.details:
                continue
            document, its_rules = restrict(*storage.read_details(row.details), self.settings.types)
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

    async def _invalidated(self, ids: list[int], position: int) -> None:
        for row in await self._store.rows(select(invalidations).where(invalidations.c.id.in_(ids))):
            order = _order(row)
            self.invalidations.append(order)
            self.version = position
            for listener in self.on_invalidation:
                await listener(order)


def _order(row: Row[Any]) -> Invalidation:
    return Invalidation(row.kind, row.value, row.version, row.created)
