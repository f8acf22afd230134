"""Decides which answers a change to the knowledge has outdated.

An answer carries the version of the knowledge at which it last held. Whatever is about to be
served is checked against the changes since, so no crash or race can lose a change. The reverse
index finds the affected entries early, for the refresh and for the operator.
"""

from collections.abc import AsyncGenerator, Iterable, Set
from contextlib import aclosing

from cag_serve.cache.pins import Pins
from cag_serve.cache.recent_edits import RecentEdits
from cag_serve.core.deltas import Delta
from cag_serve.core.errors import Outdated
from cag_serve.core.ids import parse_id
from cag_serve.core.reply import Grounding, Outcome
from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Pool, Workers
from cag_serve.entries.entry import Status, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.store.counters import Counters

SUSPECTS_A_CHUNK = 20
LARGEST_SCOPES = 50  # are searched for suspects
NEW_SOURCE = "a new source applies"


def status_after(outdated: str) -> Status:
    """What `Coherency.confirm` makes of an answer that is outdated for that reason."""
    return "retired" if outdated == "invalidated" else "stale"


class Coherency:
    def __init__(
        self,
        table: EntryTable,
        knowledge: KnowledgeBase,
        retriever: Retriever,
        pins: Pins,
        counters: Counters,
        workers: Workers,
        tasks: Tasks,
    ) -> None:
        self._workers = workers
        self._tasks = tasks
        self._table = table
        self._knowledge = knowledge
        self._retriever = retriever
        self._pins = pins
        self._counters = counters
        self._edits = RecentEdits()
        knowledge.on_change.append(self._sources_changed)
        knowledge.invalidations.listeners.append(self._invalidated)

    async def why_outdated(
        self,
        grounding: Grounding,
        tenant: str,
        pool: Pool | None = None,
        but: Set[str] = frozenset(),
    ) -> str | None:
        """`but` are documents whose new passages do not count."""
        knowledge = self._knowledge
        version = knowledge.version
        if grounding.version >= version:
            return None
        if lost := self._why_lost(grounding, tenant):
            return lost
        if grounding.searches and knowledge.corpus.newest(Access(tenant)) > grounding.version:
            pool = pool or self._workers.for_misses
            if await pool.run(self._has_newcomer, grounding, tenant, but):
                return NEW_SOURCE
            # What was added meanwhile is found by the next test, so that this one ends.
            if lost := self._why_lost(grounding, tenant):
                return lost
        if not but:
            grounding.version = version
        return None

    async def confirm(
        self, wording: Wording, grounding: Grounding, pool: Pool | None = None
    ) -> str | None:
        """Checks a stored answer, and retires its entry if it is outdated."""
        pool = pool or self._workers.for_hits
        reason = await self.why_outdated(grounding, wording.entry.tenant, pool)
        if reason == "invalidated":
            await self._invalidate([wording])
        elif reason:
            self._outdate([wording])
        return reason

    def may_serve_stale(self, wording: Wording) -> bool:
        """Only if every source still exists, is still readable, and is of a type that opts in."""
        documents = [self._knowledge.corpus.documents.get(id) for id in wording.chunks or ()]
        access = Access(wording.entry.tenant)
        return bool(documents) and all(
            d and self._knowledge.rules(d).serve_stale and access.allows(d.collection, d.tenants)
            for d in documents
        )

    async def watched(
        self, deltas: AsyncGenerator[Delta, None], outcome: Outcome, tenant: str
    ) -> AsyncGenerator[Delta, None]:
        """Stops an answer that a change overtakes on its way out."""
        is_hit = outcome.cache in ("exact", "semantic")
        pool = self._workers.for_hits if is_hit else self._workers.for_misses
        async with aclosing(deltas):
            async for delta in deltas:
                vouched = is_hit or outcome.grounding.searches
                if vouched and not self._knowledge.changes.is_current:
                    raise Outdated(
                        f"This answer may be out of date, since {self._knowledge.changes.why_behind}."
                    )
                behind = outcome.grounding.version < self._knowledge.version
                if behind and not (outcome.stale or delta.progress):
                    if await self._is_overtaken(outcome.grounding, tenant, pool, is_hit):
                        raise Outdated("The sources changed under this answer. Ask again.")
                yield delta

    def affected(self, sources: Iterable[str]) -> list[Wording]:
        """The wordings built on a chunk of these sources that is gone.

        A source that is only withheld is judged when it returns, since most of it will.
        """
        present = self._knowledge.corpus.chunks
        return [
            wording
            for source in sources
            if source not in self._knowledge.corpus.withheld
            for wording in self._table.of_source.get(source, ())
            if wording.status == "live"
            and not wording.passages
            and not all(id in present for id in (wording.chunks or {})[source])
        ]

    def _why_lost(self, grounding: Grounding, tenant: str) -> str | None:
        knowledge = self._knowledge
        newer = [order for order in knowledge.invalidations if order.version > grounding.version]
        if any(order.covers(s["id"] for s in grounding.sources) for order in newer):
            return "invalidated"
        if not all(self._is_readable(id, tenant) for id in grounding.chunks):
            return "a source changed"
        if grounding.without_documents and knowledge.corpus.documents:
            return NEW_SOURCE
        return None

    async def _is_overtaken(
        self, grounding: Grounding, tenant: str, pool: Pool, is_hit: bool
    ) -> bool:
        """A page that keeps changing could never be answered from, so a miss is as of its start."""
        restless = set() if is_hit else self._edits.restless()
        outdated = await self.why_outdated(grounding, tenant, pool, but=restless)
        if outdated != "a source changed" or not restless:
            return outdated is not None
        collections = None if grounding.collections is None else tuple(grounding.collections)
        access = Access(tenant, collections)
        sources = {source["id"] for source in grounding.sources}
        documents = map(self._knowledge.corpus.documents.get, sources)
        are_readable = all(d and access.allows(d.collection, d.tenants) for d in documents)
        changed = self._edits.changed_since(sources, grounding.version)
        return not (are_readable and changed and changed <= restless)

    def _is_readable(self, chunk_id: str, tenant: str) -> bool:
        if chunk := self._knowledge.corpus.chunks.get(chunk_id):
            return Access(tenant).allows(chunk.document.collection, chunk.document.tenants)
        return False

    def _has_newcomer(self, grounding: Grounding, tenant: str, but: Set[str]) -> bool:
        collections = grounding.collections
        access = Access(tenant, None if collections is None else tuple(collections))
        return any(
            chunk.id not in grounding.chunks and chunk.document.id not in but
            for query, floor in grounding.searches
            for chunk in self._retriever.newcomers(query, access, floor, grounding.version)
        )

    def _sources_changed(self, sources: list[str], new_chunks: list[Chunk]) -> None:
        self._edits.add(sources, self._knowledge.version)
        self._pins.sources_changed(sources)
        self._outdate(self.affected(sources))
        if new_chunks and self._table.wordings:
            self._tasks.spawn(self._check_neighbours(new_chunks))

    async def _check_neighbours(self, chunks: list[Chunk]) -> None:
        """Checks the wordings nearest to new chunks now, so that their next hit need not."""

        def near() -> set[Wording]:
            indexes = sorted(list(self._table.indexes.values()), key=len)[-LARGEST_SCOPES:]
            return {
                wording
                for vector in self._retriever.cache_vectors_of(chunks)
                for index in indexes
                for wording, _ in index.search(vector, SUSPECTS_A_CHUNK)
            }

        for wording in sorted(
            await self._workers.for_upkeep.run(near), key=lambda wording: -wording.hits
        ):
            if wording.status == "live" and (answer := await self._table.answers.get(wording)):
                await self.confirm(wording, answer.grounding, self._workers.for_upkeep)

    def _outdate(self, wordings: list[Wording]) -> None:
        for wording in wordings:
            entry = wording.entry
            if wording.status != "live" or wording not in self._table:
                continue
            if entry.pinned not in (None, wording):
                self._table.retire([wording])
                continue
            if entry.pinned:
                self._tasks.spawn(self._pins.report(wording, "a source changed"))
            self._table.retire(entry.wordings, "stale")
            self._counters.add("stale")

    async def _invalidated(self, order: Invalidation) -> None:
        table = self._table
        table.retire(pin for pin in table.suspended if order.covers(pin.chunks or ()))
        if order.kind == "all":
            await self._invalidate(table.wordings.values())
        elif order.kind == "entry_id":
            entry = table.entry(parse_id(order.value))
            await self._invalidate(entry.wordings if entry else [])
        else:
            sources = (source for source in table.of_source if order.covers([source]))
            await self._invalidate(w for source in sources for w in table.of_source[source])

    async def _invalidate(self, wordings: Iterable[Wording]) -> None:
        entries = {wording.entry for wording in wordings if wording.status in ("live", "stale")}
        pinned = [entry.pinned for entry in entries if entry.pinned]
        for entry in entries:
            self._table.retire(entry.wordings)
        self._counters.add("invalidated", amount=len(entries))
        for wording in pinned:
            await self._pins.report(wording, "it was invalidated")
