"""The sources of an answer, numbered as the prompt numbers them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.ranking import MAX_DOCUMENTS
from cag_serve.text.words import search_terms

Source = dict[str, Any]

REMEMBERED_PASSAGES = 2000
NEW_TERMS = 3  # of an answer, that a further chunk must account for to count as used

_CITATION = re.compile(r"\[(\d(?:, ?\d)*)\]")


def sources_of(chunks: Sequence[Chunk]) -> list[Source]:
    """One for each document, by the first of its chunks."""
    firsts: dict[str, Chunk] = {}
    for chunk in chunks:
        firsts.setdefault(chunk.document.id, chunk)
    return [place_of(chunk) | {"snippet": chunk.text} for chunk in firsts.values()]


def place_of(chunk: Chunk) -> Source:
    document = chunk.document
    place = {
        "id": document.id,
        "title": document.title,
        "section": chunk.heading or None,
        "page": chunk.page,
        "url": document.url,
    }
    return place | {"draft": True} if document.draft else place


def cited_by(answer: str, sources: Sequence[Source]) -> set[str]:
    """The ids of the sources whose numbers it gives."""
    numbers = {int(n) for found in _CITATION.findall(answer) for n in found.split(",")}
    return {source["id"] for number, source in enumerate(sources, 1) if number in numbers}


def continued(opening: str, sources: Sequence[Source], further: Sequence[Source]) -> list[Source]:
    """The sources of an answer that goes on. Those that it has cited keep their numbers."""
    joined = list(sources)
    needed = cited_by(opening, sources) | {source["id"] for source in further}
    spare = [place for place, source in enumerate(sources) if source["id"] not in needed]
    for source in further:
        if any(source["id"] == known["id"] for known in joined):
            continue
        if len(joined) < MAX_DOCUMENTS:
            joined.append(source)
        elif spare:
            joined[spare.pop()] = source
    return joined


def used_by(answer: str, chunks: Sequence[Chunk], sources: Sequence[Source]) -> list[Chunk]:
    """The chunks that it rests on, the most used first: at least one of each cited document."""
    cited = cited_by(answer, sources)
    left = [chunk for chunk in chunks if chunk.document.id in cited or not cited]
    terms = set(search_terms(answer))
    used: list[Chunk] = []
    while left:
        chunk = max(left, key=lambda chunk: len(terms & _terms_of(chunk.passage)))
        left.remove(chunk)
        held = terms & _terms_of(chunk.passage)
        if not used or len(held) >= NEW_TERMS or chunk.document.id in cited:
            used.append(chunk)
            cited.discard(chunk.document.id)
            terms -= held
    return used


@lru_cache(maxsize=REMEMBERED_PASSAGES)
def _terms_of(passage: str) -> frozenset[str]:
    return frozenset(search_terms(passage))
