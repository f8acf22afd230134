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
from cag_serve.core.reply import Answer, Grounding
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
        self._quoting = Quoting(engine, retriever.models, knowledge.corpus, knowledge.settings)

    async def search(self, request: Request) -> Grounding:
        """What the model would be given with no plan, the best chunk first. No model is called."""
        evidence = await self._gathering.search(request)
        grounding = Grounding(evidence.version)
        self._give(evidence.chunks(), request, evidence, grounding, None)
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

        if self._quoting.applies(request, evidence):
            replying = self._quote(request, evidence, grounding, opening)
        else:
            replying = self._write(request, evidence, grounding, opening)
        said = ""
        async with aclosing(replying) as deltas:
            async for delta in deltas:
                said += "" if delta.index else delta.text
                yield delta

        # An operator's own prompt may have the model decline in their words, with no marker.
        refusals = tuple(synthesis.refusals(self._settings))
        if evidence.searches and said.strip(' "\n').startswith(refusals):
            grounding.kind = "none"
        if opening:
            grounding.kind = "answer"
        grounding.answered = grounding.kind not in ("none", "handover")
        grounding.handover = None if grounding.answered else self._settings.handover
        if evidence.given:
            await self._pool.run(_note_use, said, evidence, grounding, opening)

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

    async def _write(
        self, request: Request, evidence: Evidence, grounding: Grounding, opening: Answer | None
    ) -> AsyncGenerator[Delta, None]:
        """The model's reply. In a large library it may first ask for one search of its own."""
        for may_search in (self._gathering.may_search_again(request, evidence), False):
            pages = self._give(evidence.chunks(), request, evidence, grounding, opening)
            markers = Markers(synthesis.refusals(self._settings)[0], may_search)
            if evidence.searches or evidence.notes or opening:
                sent = opening.text if opening else ""
                prompt = synthesis.prompt(
                    request, pages, evidence.notes, self._settings, sent, may_search
                )
                deltas = all_choices(self._engine, prompt)
                deltas = markers.strip(deltas) if synthesis.takes_markers(request) else deltas
            else:
                deltas = all_choices(self._engine, request)
            async with aclosing(deltas):
                async for delta in deltas:
                    yield delta
            if not markers.query:
                grounding.kind = markers.kinds.get(0, "answer")
                return
            yield Delta(progress="searching again")
            await self._gathering.search_again(markers.query, request, evidence)

    async def _quote(
        self, request: Request, evidence: Evidence, grounding: Grounding, opening: Answer | None
    ) -> AsyncGenerator[Delta, None]:
        if is_greeting(request.question):
            self._give([], request, evidence, grounding, opening)
            grounding.kind = "chat"
            deltas = all_choices(self._engine, request)
        else:
            chunks = await self._pool.run(self._quoting.passages, request, evidence)
            pages = self._give(chunks, request, evidence, grounding, opening)
            grounding.kind = "answer" if pages or evidence.tool_results else "none"
            deltas = self._quoting.run(request, pages, evidence.tool_results)
        async with aclosing(deltas):
            async for delta in deltas:
                yield delta

    def _give(
        self,
        chunks: list[Chunk],
        request: Request,
        evidence: Evidence,
        grounding: Grounding,
        opening: Answer | None,
    ) -> list[tuple[int, Chunk]]:
        """Makes them the reply's grounds, and returns them as the prompt lists them."""
        evidence.given = chunks
        self._gathering.record(request, evidence, grounding)
        if opening:
            _continue(grounding, opening)
        return self._numbered(chunks, grounding.sources)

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


def _note_use(said: str, evidence: Evidence, grounding: Grounding, opening: Answer | None) -> None:
    """Each source shows the passage that was used, and only a rival of those outdates the reply."""
    has_facts = grounding.kind == "answer" or citations.cited_by(said, grounding.sources)
    used = citations.used_by(said, evidence.given, grounding.sources) if has_facts else []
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
