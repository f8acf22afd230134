"""Answers a miss: directly from one search, or by a plan."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from cag_serve.agent import citations, synthesis
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.gathering import Gathering
from cag_serve.agent.markers import Markers
from cag_serve.agent.planning import Planning
from cag_serve.agent.quoting import Quoting
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.reply import Answer, Grounding, Kind
from cag_serve.core.request import Request
from cag_serve.core.workers import Workers
from cag_serve.engines.base import Engine, all_choices
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.store.counters import Counters
from cag_serve.text.greetings import is_greeting


class Agent:
    """Gathers a question's evidence, has the model reply from it, and notes what it used."""

    def __init__(
        self,
        engine: Engine,
        knowledge: KnowledgeBase,
        retriever: Retriever,
        planning: Planning,
        counters: Counters,
        workers: Workers,
    ) -> None:
        self._engine = engine
        self._knowledge = knowledge
        self._settings = knowledge.settings
        self._pool = workers.for_misses
        self._gathering = Gathering(knowledge, retriever, planning, counters, self._pool)
        self._quoting = Quoting(engine, retriever.models, knowledge.settings)

    async def search(self, request: Request) -> Grounding:
        """What the model would be given with no plan, the best chunk first. No model is called."""
        evidence = await self._gathering.search(request)
        grounding = Grounding(evidence.version)
        self._gathering.record(request, evidence, evidence.chunks(), grounding)
        grounding.searches = evidence.floors(used=[])
        return grounding

    async def run(
        self, request: Request, grounding: Grounding, opening: Answer | None = None
    ) -> AsyncGenerator[Delta, None]:
        """With an `opening`, which the client has been sent, it yields only what that lacks."""
        evidence = await self._gathering.search(request)
        evidence.version = grounding.version
        async with aclosing(self._gathering.plan(request, evidence, grounding)) as steps:
            async for progress in steps:
                yield Delta(progress=progress)
        if evidence.tokens:
            yield Delta(usage=Usage(evidence.tokens, 0))

        chunks = await self._chunks_for(request, evidence)
        self._gathering.record(request, evidence, chunks, grounding)
        if opening:
            _continue(grounding, opening)
        markers = Markers(synthesis.refusals(self._settings)[0])
        said = ""
        replying = self._reply(request, evidence, chunks, grounding, opening, markers)
        async with aclosing(replying) as deltas:
            async for delta in deltas:
                said += "" if delta.index else delta.text
                yield delta

        if not opening and markers.kinds:
            grounding.kind = self._kind_of(said, markers)
            grounding.answered = grounding.kind not in ("none", "handover")
            grounding.handover = None if grounding.answered else self._settings.handover
        if chunks:
            await self._pool.run(_note_use, said, chunks, evidence, grounding, opening)

    async def given_for(self, request: Request) -> tuple[list[Chunk], list[str]]:
        """The chunks, in the prompt's order, and the notes. No tool may act for this."""
        self._knowledge.require_current()
        request = replace(request, controls=replace(request.controls, unattended=True))
        evidence = await self._gathering.search(request)
        async for _ in self._gathering.plan(request, evidence, Grounding(evidence.version)):
            pass
        chunks = evidence.chunks()
        pages = self._numbered(chunks, citations.sources_of(chunks))
        return [chunk for _, chunk in pages], evidence.notes

    def prompt_of(self, request: Request, grounding: Grounding) -> Request:
        """A prompt from which this stored answer could have come."""
        found = map(self._knowledge.corpus.chunks.get, grounding.cited or grounding.chunks)
        chunks = [chunk for chunk in found if chunk]
        return synthesis.bare_prompt(request, chunks) if chunks else request

    async def _chunks_for(self, request: Request, evidence: Evidence) -> list[Chunk]:
        if self._quoting.applies(request, evidence):
            return await self._pool.run(self._quoting.passages, request, evidence)
        return evidence.chunks()

    def _reply(
        self,
        request: Request,
        evidence: Evidence,
        chunks: list[Chunk],
        grounding: Grounding,
        opening: Answer | None,
        markers: Markers,
    ) -> AsyncGenerator[Delta, None]:
        pages = self._numbered(chunks, grounding.sources)
        if self._quoting.applies(request, evidence):
            if is_greeting(request.question):
                markers.kinds[0] = "chat"
                return all_choices(self._engine, request)
            markers.kinds[0] = "answer" if pages or evidence.tool_results else "none"
            return self._quoting.run(request, pages, evidence.notes)
        if not (evidence.searches or evidence.notes or opening):
            return all_choices(self._engine, request)
        sent = opening.text if opening else ""
        prompt = synthesis.prompt(request, pages, evidence.notes, self._settings, sent)
        deltas = all_choices(self._engine, prompt)
        return markers.strip(deltas) if synthesis.takes_markers(request) else deltas

    def _numbered(
        self, chunks: list[Chunk], sources: list[citations.Source]
    ) -> list[tuple[int, Chunk]]:
        """By their sources' numbers, and those of one document in reading order."""
        pages = []
        for number, source in enumerate(sources, 1):
            order = {c.id: n for n, c in enumerate(self._knowledge.corpus.chunks_of(source["id"]))}
            its_own = [chunk for chunk in chunks if chunk.document.id == source["id"]]
            its_own.sort(key=lambda chunk: order.get(chunk.id, 0))
            pages += [(number, chunk) for chunk in its_own]
        return pages

    def _kind_of(self, said: str, markers: Markers) -> Kind:
        """An operator's own prompt may have the model decline in their words, with no marker."""
        kind = markers.kinds.get(0, "answer")
        declines = said.strip(' "\n').startswith(tuple(synthesis.refusals(self._settings)))
        return "none" if kind == "answer" and declines else kind


def _continue(grounding: Grounding, opening: Answer) -> None:
    """Makes `grounding` cover the opening too."""
    earlier = opening.grounding
    grounding.version = min(grounding.version, earlier.version)
    grounding.sources = citations.continued(opening.text, earlier.sources, grounding.sources)
    grounding.chunks = list(dict.fromkeys(grounding.chunks + earlier.chunks))
    grounding.cited = list(earlier.cited)
    grounding.searches += earlier.searches
    grounding.draft |= earlier.draft
    grounding.limit_lifetime(earlier.lifetime)


def _note_use(
    said: str, chunks: list[Chunk], evidence: Evidence, grounding: Grounding, opening: Answer | None
) -> None:
    """Each source shows the passage that was used, and only a rival of those outdates the reply."""
    has_facts = grounding.kind == "answer" or citations.cited_by(said, grounding.sources)
    used = citations.used_by(said, chunks, grounding.sources) if has_facts else []
    grounding.cited = list(dict.fromkeys(grounding.cited + [chunk.id for chunk in used]))
    kept = citations.cited_by(opening.text, grounding.sources) if opening else set()
    shown = {source["id"]: source for source in citations.sources_of(used)}
    grounding.sources = [
        source if source["id"] in kept else shown.get(source["id"], source)
        for source in grounding.sources
    ]
    if grounding.answered:
        earlier = opening.grounding.searches if opening else []
        grounding.searches = evidence.floors(grounding.cited) + earlier
