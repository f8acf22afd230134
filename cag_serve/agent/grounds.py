"""Keeps a reply's grounding in step with what the model was given, and with what it used."""

from dataclasses import dataclass, field

from cag_serve.agent import citations
from cag_serve.agent.evidence import Evidence
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.request import Request
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Chunk


@dataclass(eq=False)
class Grounds:
    knowledge: KnowledgeBase
    request: Request
    evidence: Evidence
    grounding: Grounding
    opening: Answer | None = None  # which the client has been sent already
    given: list[Chunk] = field(default_factory=list)  # to the model

    def give(self, chunks: list[Chunk]) -> list[tuple[int, Chunk]]:
        """Returns them by their sources' numbers, and those of one document in reading order."""
        self.given = chunks
        self._record()
        if self.opening:
            self._cover(self.opening)
        pages = []
        for number, source in enumerate(self.grounding.sources, 1):
            order = {c.id: n for n, c in enumerate(self.knowledge.corpus.chunks_of(source["id"]))}
            its_own = [chunk for chunk in chunks if chunk.document.id == source["id"]]
            its_own.sort(key=lambda chunk: order.get(chunk.id, 0))
            pages += [(number, chunk) for chunk in its_own]
        return pages

    def note_use(self, said: str) -> None:
        """Each source shows the passage that was used. Only a rival of those outdates the reply."""
        grounding, opening = self.grounding, self.opening
        has_facts = grounding.kind == "answer" or citations.cited_by(said, grounding.sources)
        used = citations.used_by(said, self.given, grounding.sources) if has_facts else []
        grounding.cited = list(dict.fromkeys(grounding.cited + [chunk.id for chunk in used]))
        kept = citations.cited_by(opening.text, grounding.sources) if opening else set()
        shown = {source["id"]: source for source in citations.sources_of(used)}
        grounding.sources = [
            source if source["id"] in kept else shown.get(source["id"], source)
            for source in grounding.sources
        ]
        if grounding.answered:
            earlier = opening.grounding.searches if opening else []
            grounding.searches = self.evidence.floors(grounding.cited) + earlier

    def _record(self) -> None:
        grounding, collections = self.grounding, self.request.collections
        grounding.without_documents = not self.knowledge.in_use
        grounding.collections = None if collections is None else list(collections)
        grounding.searches = self.evidence.floors()
        grounding.chunks = [chunk.id for chunk in self.given]
        grounding.sources = citations.sources_of(self.given)
        grounding.notes = self.evidence.notes
        if self.evidence.searches:
            grounding.plan = grounding.plan or "direct"
        for chunk in self.given:
            grounding.draft |= chunk.document.draft
            grounding.limit_lifetime(self.knowledge.rules(chunk.document).max_age)

    def _cover(self, opening: Answer) -> None:
        grounding, earlier = self.grounding, opening.grounding
        grounding.version = min(grounding.version, earlier.version)
        grounding.sources = citations.continued(opening.text, earlier.sources, grounding.sources)
        grounding.chunks = list(dict.fromkeys(grounding.chunks + earlier.chunks))
        grounding.cited = list(earlier.cited)
        grounding.searches += earlier.searches
        grounding.draft |= earlier.draft
        grounding.limit_lifetime(earlier.lifetime)
