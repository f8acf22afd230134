"""The questions that the documents do not answer, gathered into topics."""

import asyncio
import heapq
from dataclasses import dataclass, field
from itertools import islice

from cag_serve.cache.coherency import Coherency
from cag_serve.core.tasks import Tasks
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.queries import gist_of
from cag_serve.matching.questions import QuestionVectors
from cag_serve.text.words import search_terms

MOST_QUESTIONS = 200  # the most asked
SAME_TOPIC = 0.6  # cosine, between questions that also share a word
NEIGHBOURS = 5
MOST_PAGES = 3
WAIT_FOR_CHECKS = 2.0  # seconds; after that they go on behind the reply


@dataclass(frozen=True, slots=True)
class Reading:
    terms: frozenset[str]
    vector: Vectors | None

    def is_near(self, other: "Reading") -> bool:
        if self.vector is None or other.vector is None:
            return bool(self.terms) and self.terms == other.terms
        return bool(self.terms & other.terms) and float(self.vector @ other.vector) >= SAME_TOPIC


@dataclass(slots=True)
class Topic:
    tenant: str
    reading: Reading  # of its most asked question
    pages: list[str]  # from which similar questions are answered
    wordings: list[Wording] = field(default_factory=list)

    @property
    def times_asked(self) -> int:
        return sum(map(times_asked, self.wordings))


@dataclass(eq=False)
class Unanswered:
    table: EntryTable
    knowledge: KnowledgeBase
    coherency: Coherency
    vectors: QuestionVectors
    pool: Pool
    tasks: Tasks
    _checked_at: dict[int, int] = field(default_factory=dict)  # versions, by a wording's id
    _checking: "asyncio.Task[None] | None" = None

    async def topics(self, tenant: str | None) -> list[Topic]:
        if not self.knowledge.in_use:
            return []
        entries = self.table.of_tenant.get(tenant, ()) if tenant else self.table.entries.values()
        wordings = await self.pool.run(_most_asked, list(entries))
        if self._checking is None or self._checking.done():
            self._checking = self.tasks.spawn(self._check(wordings))
        await asyncio.wait([self._checking], timeout=WAIT_FOR_CHECKS)
        still = [w for w in wordings if w.status == "live" and w in self.table]
        still = [wording for wording in still if await self._lacks_a_page(wording)]
        return await self.pool.run(self._gathered, still)

    async def _lacks_a_page(self, wording: Wording) -> bool:
        """A request for a person is not answered either, and no page would change that."""
        answer = await self.table.answers.get(wording)
        return answer is not None and answer.grounding.kind != "handover"

    async def _check(self, wordings: list[Wording]) -> None:
        """Outdates each refusal that a new document answers, as its next hit would."""
        version = self.knowledge.version
        checked_at = {id: at for id, at in self._checked_at.items() if id in self.table.wordings}
        self._checked_at = checked_at
        for wording in wordings:
            if checked_at.get(wording.id) != version:
                if answer := await self.table.answers.get(wording):
                    await self.coherency.confirm(wording, answer.grounding)
                checked_at[wording.id] = version

    def _gathered(self, wordings: list[Wording]) -> list[Topic]:
        topics: list[Topic] = []
        for wording in wordings:
            tenant = wording.entry.tenant
            gist = gist_of(wording.question)
            reading = Reading(frozenset(search_terms(gist)), self.vectors.of(gist, tenant))
            near = (t for t in topics if t.tenant == tenant and t.reading.is_near(reading))
            if (topic := next(near, None)) is None:
                topic = Topic(tenant, reading, self._pages_near(wording, reading))
                topics.append(topic)
            topic.wordings.append(wording)
        return topics

    def _pages_near(self, declined: Wording, reading: Reading) -> list[str]:
        index = self.table.indexes.get(declined.entry.scope)
        if index is None or reading.vector is None:
            return []
        pages = (
            source
            for wording, cosine in index.search(reading.vector, NEIGHBOURS)
            if cosine >= SAME_TOPIC and wording.answered and wording.status == "live"
            for source in islice(wording.chunks or (), 1)  # the best of its sources
        )
        return list(dict.fromkeys(pages))[:MOST_PAGES]


def times_asked(wording: Wording) -> int:
    return wording.hits + 1


def _most_asked(entries: list[Entry]) -> list[Wording]:
    refused = (
        wording
        for entry in entries
        for wording in entry.answering[-1:]
        if not wording.answered and wording.status == "live" and not entry.pinned
    )
    return heapq.nlargest(MOST_QUESTIONS, refused, key=lambda wording: (wording.hits, wording.id))
