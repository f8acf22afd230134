"""The searches that a message gets before any plan: of itself, its parts and its conversation."""

from dataclasses import replace

from cag_serve.agent.evidence import Evidence
from cag_serve.agent.slots import names_in
from cag_serve.core.request import Request, text_of
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.queries import QUERY_CHARACTERS, gist_of, parts_of
from cag_serve.knowledge.ranking import SURE
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.knowledge.versions import in_edition
from cag_serve.text.intent import stands_alone
from cag_serve.text.words import sentences

RECENT_TURNS = 3
NAME_VERSIONS = ("system", "developer", "user")
READ_TURNS = 20
READ_FOR_A_VERSION = 4000  # characters of each
TURN_CHARACTERS = QUERY_CHARACTERS // 2 - 1  # two turns make one query


def search(retriever: Retriever, request: Request) -> Evidence:
    """Its first search is the likeliest reading of the whole message."""
    access = Access(request.tenant, request.collections)
    edition = _edition(retriever, request, access)

    def searched(text: str) -> dict[str, Found]:
        query = in_edition(text, edition)
        return {query: retriever.search(query, access)}

    question = main_query(request)
    searches = searched(question)
    if turns := earlier_turns(request):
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


def earlier_turns(request: Request) -> list[str]:
    """A topic is mostly named in the first turn, or in one of the last few."""
    history = request.messages[: request.turn]
    said = [text_of(message) for message in history if message["role"] == "user"]
    turns = [text for text in said if text.strip()]
    kept = turns[:1] + turns[1:][-RECENT_TURNS:]
    return [gist_of(text, TURN_CHARACTERS) for text in kept]
