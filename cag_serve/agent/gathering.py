"""Gathers what the model is given for a request."""

import time
from collections.abc import AsyncGenerator, Hashable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from cag_serve.agent import citations, hops, searching
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.planning import Planning
from cag_serve.core.ids import digest_of
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request, text_of
from cag_serve.core.workers import Pool
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.queries import gist_of
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.knowledge.versions import in_edition
from cag_serve.store.counters import Counters

# A lookup searches, and so would the miss that follows it.
REMEMBERED_SEARCHES = 500
REMEMBERED_SECONDS = 60

LARGE_LIBRARY = 300  # chunks


@dataclass(eq=False)
class Gathering:
    knowledge: KnowledgeBase
    retriever: Retriever
    planning: Planning
    counters: Counters
    pool: Pool
    _recent: TTLCache[Hashable, Evidence] = field(
        default_factory=lambda: TTLCache(REMEMBERED_SEARCHES, REMEMBERED_SECONDS)
    )

    async def search(self, request: Request) -> Evidence:
        """What the request finds with no plan."""
        version = self.knowledge.version
        if not self.knowledge.in_use or request.collections == ():
            return Evidence(version=version)
        said = [(message["role"], text_of(message)) for message in request.messages]
        asked = digest_of([said, request.marked_question])
        key = (request.tenant, request.collections, version, asked)
        evidence = self._recent.get(key)
        if evidence is None:
            began = time.monotonic()
            evidence = await self.pool.run(searching.search, self.retriever, request)
            self.counters.time("retrieval", time.monotonic() - began)
            self._recent[key] = evidence
        return replace(evidence, searches=dict(evidence.searches), tool_results=[], version=version)

    async def plan(
        self, request: Request, evidence: Evidence, grounding: Grounding
    ) -> AsyncGenerator[str, None]:
        """Adds to `evidence`, where a plan would help. Yields its progress."""
        if self.planning.settings.planning and evidence.is_about_a_name:
            await self._follow_names(request, evidence)
        if self.planning.is_needed(request, evidence):
            async with aclosing(self.planning.run(request, evidence, grounding)) as steps:
                async for progress in steps:
                    yield progress

    def may_search_again(self, request: Request, evidence: Evidence) -> bool:
        """Of a small library the model has seen enough, and of several choices each would ask."""
        if not evidence.searches or not self.planning.settings.planning:
            return False
        size = self.knowledge.corpus.size(Access(request.tenant, request.collections))
        return size >= LARGE_LIBRARY and request.options.get("n", 1) == 1

    async def search_again(self, query: str, request: Request, evidence: Evidence) -> None:
        """By the model's own query, which then leads."""
        query = in_edition(gist_of(query), evidence.edition)
        access = Access(request.tenant, request.collections)
        found = await self.pool.run(self.retriever.search, query, access)
        evidence.searches = {query: found} | evidence.searches

    def record(self, request: Request, evidence: Evidence, grounding: Grounding) -> None:
        chunks = evidence.given
        grounding.without_documents = not self.knowledge.in_use
        grounding.collections = None if request.collections is None else list(request.collections)
        grounding.searches = evidence.floors()
        grounding.chunks = [chunk.id for chunk in chunks]
        grounding.sources = citations.sources_of(chunks)
        grounding.notes = evidence.notes
        if evidence.searches:
            grounding.plan = grounding.plan or "direct"
        for chunk in chunks:
            grounding.draft |= chunk.document.draft
            grounding.limit_lifetime(self.knowledge.rules(chunk.document).max_age)

    async def _follow_names(self, request: Request, evidence: Evidence) -> None:
        """The second hop that most plans are for, at no cost in tokens."""
        found = evidence.first_search
        if found and not found.notes:
            access = Access(request.tenant, request.collections)
            question = searching.main_query(request)
            followed = await self.pool.run(
                hops.follow, self.retriever, "", question, found.chunks, access, evidence.edition
            )
            evidence.add(followed)
