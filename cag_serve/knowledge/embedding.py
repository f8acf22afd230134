"""Gives vectors to the chunks that lack one from the present embedder."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import Connection, bindparam, or_, select

from cag_serve.core.vectors import Vectors, pack
from cag_serve.core.workers import Pool
from cag_serve.knowledge.corpus import Corpus
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.storage import publish
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import chunks
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

EMBEDDED_AT_ONCE = 256
CHUNKS_A_JOB = 16  # a small edit waits for one job of a large document
PROGRESS_FROM = 20  # chunks; fewer are not worth a line in the log
FIRST_PAUSE = 1.0  # seconds after a failure; it doubles with each
LONGEST_PAUSE = 60.0

Embedded = dict[Chunk, bytes | None]  # None where the embedder does not read the chunk's script


class ChunkEmbedder(Protocol):
    identity: str

    def knows_script(self, text: str) -> bool: ...

    def embed(self, texts: Sequence[str]) -> Vectors: ...


@dataclass(eq=False)
class ChunkEmbedding:
    """Until a chunk has its vector it is found by its words, so a failure is only tried again."""

    corpus: Corpus
    store: Store
    changes: ChangeLog
    embedder: ChunkEmbedder
    pool: Pool
    is_due: bool = False
    _pause: float = 0.0  # after the last failure
    _resume_at: float = 0.0

    async def run_if_due(self) -> None:
        if self.is_due and time.monotonic() >= self._resume_at:
            self.is_due = False
            await self.run()

    async def run(self, only: list[str] | None = None) -> None:
        """For all documents, or `only` for these."""
        is_complete = False
        try:
            is_complete = await self._embed_all(await self._waiting(only))
        finally:
            self._pause = 0 if is_complete else min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
            if not is_complete:
                self.is_due = True
                self._resume_at = time.monotonic() + self._pause

    async def _waiting(self, only: list[str] | None) -> list[Chunk]:
        due = or_(chunks.c.embedder.is_(None), chunks.c.embedder != self.embedder.identity)
        query = select(chunks.c.id).where(due)
        if only:
            query = query.where(chunks.c.document.in_(only))
        found = (self.corpus.chunks.get(row.id) for row in await self.store.rows(query))
        return [chunk for chunk in found if chunk]

    async def _embed_all(self, waiting: list[Chunk]) -> bool:
        failed = []
        for start in range(0, len(waiting), EMBEDDED_AT_ONCE):
            if len(waiting) > PROGRESS_FROM:
                log.info("Indexing: %d of %d chunks embedded", start, len(waiting))
            batch = waiting[start : start + EMBEDDED_AT_ONCE]
            if not (batch := list(filter(self._is_stored, batch))):
                continue
            embedded = await self._embed_on_every_thread(batch)
            failed += [chunk for chunk in batch if chunk not in embedded]
            if not embedded:
                break  # the embedder is down
            await self._save(embedded)
        if failed:
            names = ", ".join(sorted({chunk.document.id for chunk in failed}))
            log.error("The embedder failed on %s, and will be tried again", names)
        return not failed

    def _is_stored(self, chunk: Chunk) -> bool:
        """Its document may have been changed or deleted while it waited."""
        return chunk.id in self.corpus.chunks or chunk.document.id in self.corpus.withheld

    async def _embed_on_every_thread(self, batch: list[Chunk]) -> Embedded:
        """Each thread is asked for one job at a time, so that other work gets in between."""
        threads = self.pool.threads
        size = min(CHUNKS_A_JOB, math.ceil(len(batch) / threads))
        ordered = sorted(batch, key=lambda chunk: len(chunk.passage))  # for less padding
        jobs = (ordered[start : start + size] for start in range(0, len(ordered), size))
        embedded: Embedded = {}

        async def work() -> None:
            for job in jobs:
                embedded.update(await self.pool.run(self._embed, job))

        await asyncio.gather(*(work() for _ in range(threads)))
        return embedded

    def _embed(self, batch: list[Chunk]) -> Embedded:
        """Halves a batch that fails, so that one chunk costs only itself."""
        try:
            readable = [chunk for chunk in batch if self.embedder.knows_script(chunk.passage)]
            vectors = self.embedder.embed([chunk.passage for chunk in readable])
        except Exception as error:
            if len(batch) <= 1:
                log.debug("The embedder failed: %r", error)
                return {}
            middle = len(batch) // 2
            return self._embed(batch[:middle]) | self._embed(batch[middle:])
        embedded: Embedded = dict.fromkeys(batch)
        embedded.update(zip(readable, map(pack, vectors)))
        return embedded

    async def _save(self, embedded: Embedded) -> None:
        rows = [{"key": chunk.id, "vector": vector} for chunk, vector in embedded.items()]

        def update(connection: Connection, version: int) -> list[str]:
            by_id = chunks.update().where(chunks.c.id == bindparam("key"))
            connection.execute(by_id.values(version=version, embedder=self.embedder.identity), rows)
            return [chunk.id for chunk in embedded]

        await publish(self.store, self.changes, "vectors", update)
