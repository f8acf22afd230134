"""Answers a miss: directly from one search, or by a plan."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from cag_serve.agent import synthesis
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.gathering import Gathering
from cag_serve.agent.grounds import Grounds
from cag_serve.agent.markers import Markers
from cag_serve.agent.planning import Planning
from cag_serve.agent.quoting import Quoting
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, all_choices
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.store.counters import Counters
from cag_serve.text.greetings import is_greeting


class Agent:
    """Gathers a question's evidence, has the model reply from it, and notes what it used."""

    def __init__(
        self, engine: Engine, retriever: Retriever, planning: Planning, counters: Counters
    ) -> None:
        knowledge = retriever.knowledge
        self._engine = engine
        self._knowledge = knowledge
        self._settings = knowledge.settings
        self._pool = knowledge.workers.for_misses
        self._gathering = Gathering(knowledge, retriever, planning, counters, self._pool)
        self._quoting = Quoting(engine, retriever.models, knowledge.corpus, knowledge.settings)

    async def search(self, request: Request) -> Grounding:
        """What the model would be given with no plan, the best chunk first. No model is called."""
        evidence = await self._gathering.search(request)
        grounding = Grounding(evidence.version)
        Grounds(self._knowledge, request, evidence, grounding).give(evidence.chunks())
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

        grounds = Grounds(self._knowledge, request, evidence, grounding, opening)
        reply = self._quote if self._quoting.applies(request, evidence) else self._write
        said = ""
        async with aclosing(reply(request, evidence, grounds)) as deltas:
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
        if grounds.given:
            await self._pool.run(grounds.note_use, said)

    async def given_for(self, request: Request) -> tuple[list[Chunk], list[str]]:
        """The chunks, in the prompt's order, and the notes. No tool may act for this."""
        self._knowledge.require_current()
        request = replace(request, controls=replace(request.controls, unattended=True))
        evidence = await self._gathering.search(request)
        grounding = Grounding(evidence.version)
        async for _ in self._gathering.plan(request, evidence, grounding):
            pass
        pages = Grounds(self._knowledge, request, evidence, grounding).give(evidence.chunks())
        return [chunk for _, chunk in pages], evidence.notes

    def prompt_of(self, request: Request, grounding: Grounding) -> Request:
        """A prompt from which this stored answer could have come."""
        found = map(self._knowledge.corpus.chunks.get, grounding.cited or grounding.chunks)
        chunks = [chunk for chunk in found if chunk]
        return synthesis.bare_prompt(request, chunks) if chunks else request

    async def _write(
        self, request: Request, evidence: Evidence, grounds: Grounds
    ) -> AsyncGenerator[Delta, None]:
        """The model's reply. In a large library it may first ask for one search of its own."""
        for may_search in (self._gathering.may_search_again(request, evidence), False):
            pages = grounds.give(evidence.chunks())
            markers = Markers(synthesis.refusals(self._settings)[0], may_search)
            if evidence.searches or evidence.notes or grounds.opening:
                sent = grounds.opening.text if grounds.opening else ""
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
                grounds.grounding.kind = markers.kinds.get(0, "answer")
                return
            yield Delta(progress="searching again")
            await self._gathering.search_again(markers.query, request, evidence)

    async def _quote(
        self, request: Request, evidence: Evidence, grounds: Grounds
    ) -> AsyncGenerator[Delta, None]:
        if is_greeting(request.question):
            grounds.give([])
            grounds.grounding.kind = "chat"
            deltas = all_choices(self._engine, request)
        else:
            chunks = await self._pool.run(self._quoting.passages, request, evidence)
            pages = grounds.give(chunks)
            grounds.grounding.kind = "answer" if pages or evidence.tool_results else "none"
            deltas = self._quoting.run(request, pages, evidence.tool_results)
        async with aclosing(deltas):
            async for delta in deltas:
                yield delta
