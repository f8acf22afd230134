"""The questions that the documents do not answer, gathered into topics."""

import heapq
from dataclasses import dataclass, field
from itertools import islice

from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.queries import gist_of
from cag_serve.matching.questions import QuestionVectors
from cag_serve.text.words import search_terms

MOST_QUESTIONS = 200  # the most asked
SAME_TOPIC = 0.6  # cosine, between questions that also share a word
NEIGHBOURS = 5
MOST_PAGES = 3
ON_ITS_SUBJECT = 0.5  # of a question's words, that a passage holds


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
    vectors: QuestionVectors
    pool: Pool

    async def topics(self, tenant: str | None) -> list[Topic]:
        if not self.knowledge.in_use:
            return []
        entries = self.table.of_tenant.get(tenant, ()) if tenant else self.table.entries.values()
        declined = {}
        for wording in await self.pool.run(_most_asked, list(entries)):
            answer = await self.table.answers.get(wording)
            if answer and answer.grounding.kind != "handover":  # which no page would change
                declined[wording] = answer.grounding.written or answer.grounding.version
        return await self.pool.run(self._gathered, declined)

    def _has_a_new_page(self, declined: Wording, since: int) -> bool:
        """Any new page may outdate a decline, but only one on its subject settles it."""
        terms = set(search_terms(gist_of(declined.question)))
        found = self.knowledge.corpus.by_words(terms, Access(declined.entry.tenant), NEIGHBOURS)
        shared = (terms.intersection(search_terms(c.passage)) for c in found if c.version > since)
        return any(len(each) >= ON_ITS_SUBJECT * len(terms) for each in shared)

    def _gathered(self, declined: dict[Wording, int]) -> list[Topic]:
        """Each comes with the version of the knowledge at which it was declined."""
        topics: list[Topic] = []
        for wording, version in declined.items():
            if self._has_a_new_page(wording, version):
                continue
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
        if not wording.answered and wording.status != "retired" and not entry.pinned
    )
    return heapq.nlargest(MOST_QUESTIONS, refused, key=lambda wording: (wording.hits, wording.id))
