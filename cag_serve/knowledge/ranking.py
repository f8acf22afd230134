"""Chooses what a reader would want to see of the pages that a search has found.

Scores are cosines, raised by the words that a chunk shares with the query.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cag_serve.knowledge.documents import Chunk

BYTES_A_TOKEN = 4
MAX_DOCUMENTS = 8
SURE = 3  # chunks, which their own scores alone put first
SPREAD = 0.15  # a chunk this far below the best is left out
# What a chunk's score is lessened by as it passes to a neighbour, by the neighbour's distance.
NEXT_DOOR = {-1: 0.05, 0: 0.0, 1: 0.02, 2: 0.04, 3: 0.06, 4: 0.08}
# A page starts with what most readers need, and goes on to special cases.
DEPTH = 0.02
DEEPEST = 30  # chunks into a page
SAME_PAGE = 0.00003  # for each token of its page that is already chosen

PageOf = Callable[[str], list[Chunk]]


@dataclass(slots=True)
class Selection:
    """Chunks with their scores, the best first, within a number of tokens."""

    room: int
    scores: dict[Chunk, float] = field(default_factory=dict)
    _tokens: Counter[str] = field(default_factory=Counter)  # by document
    _ids: set[str] = field(default_factory=set)

    def add(self, chunk: Chunk, score: float) -> None:
        """Whether there is room or not."""
        page = chunk.document.id
        if chunk.id not in self._ids and (
            page in self._tokens or len(self._tokens) < MAX_DOCUMENTS
        ):
            self.scores[chunk] = score
            self._ids.add(chunk.id)
            self._tokens[page] += tokens_of(chunk)

    def offer(self, chunk: Chunk, score: float) -> None:
        if self._tokens.total() + tokens_of(chunk) <= self.room:
            self.add(chunk, score)

    def fill(self, found: Mapping[Chunk, float], page_of: PageOf) -> None:
        """With the chunks that were found and their neighbours, spread over several pages."""
        scores, priorities = _with_neighbours(found, page_of)
        lowest = max(found.values()) - SPREAD
        left = [chunk for chunk, score in scores.items() if score >= lowest]
        while left:
            chunk = max(left, key=lambda c: priorities[c] - SAME_PAGE * self._tokens[c.document.id])
            left.remove(chunk)
            self.offer(chunk, scores[chunk])


def tokens_of(chunk: Chunk) -> int:
    return len(f"[1] {chunk.label}\n{chunk.text}\n\n".encode()) // BYTES_A_TOKEN


def _with_neighbours(
    found: Mapping[Chunk, float], page_of: PageOf
) -> tuple[dict[Chunk, float], dict[Chunk, float]]:
    """Each one's score, and its priority."""
    scores: dict[Chunk, float] = {}
    priorities: dict[Chunk, float] = {}
    for chunk, score in found.items():
        page = page_of(chunk.document.id)
        if chunk not in page:  # it was replaced just now
            continue
        place = page.index(chunk)
        priority = score - DEPTH * math.log1p(min(place, DEEPEST))
        for distance, loss in NEXT_DOOR.items():
            if 0 <= place + distance < len(page):
                other = page[place + distance]
                scores[other] = max(score - loss, scores.get(other, -math.inf))
                priorities[other] = max(priority - loss, priorities.get(other, -math.inf))
    return scores, priorities
