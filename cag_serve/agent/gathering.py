"""Gathers what the model is given for a request."""

import time
from collections.abc import AsyncGenerator, Hashable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from cag_serve.agent import hops
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.planning import Planning
from cag_serve.agent.slots import names_in
from cag_serve.core.ids import digest_of
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request, text_of
from cag_serve.core.workers import Pool
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.queries import QUERY_CHARACTERS, gist_of, parts_of
from cag_serve.knowledge.ranking import SURE
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.knowledge.versions import in_edition
from cag_serve.store.counters import Counters
from cag_serve.text.intent import stands_alone
from cag_serve.text.words import sentences

# A lookup searches, and so would the miss that follows it.
REMEMBERED_SEARCHES = 500
REMEMBERED_SECONDS = 60

LARGE_LIBRARY = 300  # chunks

RECENT_TURNS = 3
NAME_VERSIONS = ("system", "developer", "user")
READ_TURNS = 20
READ_FOR_A_VERSION = 4000  # characters of each
TURN_CHARACTERS = QUERY_CHARACTERS // 2 - 1  # two turns make one query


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
            evidence = await self.pool.run(_first_searches, self.retriever, request)
            self.counters.time("retrieval", time.monotonic() - began)
            self._recent[key] = evidence
        return replace(evidence, searches=dict(evidence.searches), tool_results=[], version=version)

    async def plan(
        self, request: Request, evidence: Evidence, grounding: Grounding
    ) -> AsyncGenerator[str, None]:
        """Adds to `evidence`, where a plan would help. Yields its progress."""
        found = evidence.first_search
        if (
            self.planning.settings.planning
            and evidence.is_about_a_name
            and found
            and not found.notes
        ):
            # The second hop that most plans are for, at no cost in tokens.
            hop = (main_query(request), "", found.chunks, Access.of(request), evidence.edition)
            evidence.add(await self.pool.run(hops.follow, self.retriever, *hop))
        if self.planning.is_needed(request, evidence):
            async with aclosing(self.planning.run(request, evidence, grounding)) as steps:
                async for progress in steps:
                    yield progress

    def may_search_again(self, request: Request, evidence: Evidence) -> bool:
        """Of a small library the model has seen enough, and of several choices each would ask."""
        if not evidence.searches or not self.planning.settings.planning:
            return False
        size = self.knowledge.corpus.size(Access.of(request))
        return size >= LARGE_LIBRARY and request.options.get("n", 1) == 1

    async def search_again(self, query: str, request: Request, evidence: Evidence) -> None:
        """By the model's own query, which then leads."""
        query = in_edition(gist_of(query), evidence.edition)
        access = Access.of(request)
        found = await self.pool.run(self.retriever.search, query, access)
        evidence.searches = {query: found} | evidence.searches


def _first_searches(retriever: Retriever, request: Request) -> Evidence:
    """Its first search is the likeliest reading of the whole message."""
    access = Access.of(request)
    edition = _edition(retriever, request, access)

    def searched(text: str) -> dict[str, Found]:
        query = in_edition(text, edition)
        return {query: retriever.search(query, access)}

    question = main_query(request)
    searches = searched(question)
    if turns := _earlier_turns(request):
        follow_up = gist_of(question, TURN_CHARACTERS)
        with_last = searched(f"{turns[-1]} {follow_up}")
        searches = searches | with_last if stands_alone(question) else with_last | searches
        for turn in reversed(turns[:-1]):
            searches |= searched(f"{turn} {follow_up}")
    for part in parts_of(request.marked_question or request.question):
        for query, found in searched(part).items():
            searches.setdefault(query, replace(found, essential=1))  # it may be only the story
    best = next(iter(searches.values())).chunks[:SURE]
    is_brief = len(sentences(question)) <= 2  # a story or a log is full of names
    names = names_in(question) if is_brief else []
    is_about_a_name = any(retriever.singles_out(name, best) for name in names)
    return Evidence(searches, retriever.room_for(access), edition, is_about_a_name)


def _edition(retriever: Retriever, request: Request, access: Access) -> str:
    """The versions that the user, or else the system prompt, named last."""
    said = [message for message in request.messages if message["role"] in NAME_VERSIONS]
    texts = [text_of(message)[:READ_FOR_A_VERSION] for message in said[:1] + said[1:][-READ_TURNS:]]
    named = (retriever.versions_in(text, access) for text in reversed(texts))
    return next(filter(None, named), "")


def main_query(request: Request) -> str:
    return gist_of(request.marked_question or request.question)


def _earlier_turns(request: Request) -> list[str]:
    """A topic is mostly named in the first turn, or in one of the last few."""
    history = request.messages[: request.turn]
    said = [text_of(message) for message in history if message["role"] == "user"]
    turns = [text for text in said if text.strip()]
    kept = turns[:1] + turns[1:][-RECENT_TURNS:]
    return [gist_of(text, TURN_CHARACTERS) for text in kept]
