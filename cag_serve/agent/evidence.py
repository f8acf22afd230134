"""What a miss has gathered to answer from."""

from dataclasses import dataclass, field

from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.ranking import SPREAD, SURE, Selection
from cag_serve.knowledge.retrieval import ANY_SCORE, Found

ROOM_FOR_A_STEP = 200  # tokens
NEARLY_AS_GOOD = 0.06  # a new chunk this far below what an answer rests on may still change it


@dataclass(slots=True)
class Evidence:
    searches: dict[str, Found] = field(default_factory=dict)  # by query
    room: int = 0  # in tokens
    edition: str = ""  # the documents' versions that the conversation names
    is_about_a_name: bool = False  # a rare one, which the first search found
    tool_results: list[str] = field(default_factory=list)
    tokens: int = 0  # spent on the way
    version: int = 0  # of the knowledge, when the gathering began

    @property
    def first_search(self) -> Found | None:
        return next(iter(self.searches.values()), None)

    @property
    def notes(self) -> list[str]:
        """What the model is told after the chunks."""
        return [*(self.first_search.notes if self.first_search else ()), *self.tool_results]

    def add(self, searches: dict[str, Found]) -> None:
        """Those of a plan, which bring room of their own."""
        new = {query: found for query, found in searches.items() if query not in self.searches}
        self.searches |= new
        self.room += ROOM_FOR_A_STEP * len(new)

    def chunks(self) -> list[Chunk]:
        """Those that the model is given, the best first. Each further search gets its best in."""
        first, *further = list(self.searches.values()) or [Found({})]
        selection = Selection(self.room)
        for chunk in first.chunks[: first.essential]:
            selection.add(chunk, first.scores[chunk])
        for place in range(SURE):
            take = selection.offer if place else selection.add
            for found in further:
                for chunk in found.chunks[: found.essential][place : place + 1]:
                    take(chunk, found.scores[chunk])
        for chunk, score in first.scores.items():
            selection.offer(chunk, score)
        return list(selection.scores)

    def floors(self, used: list[str] | None = None) -> list[tuple[str, float]]:
        """Each query, with the score from which a new chunk outdates the reply."""
        return [(query, _floor(found, used)) for query, found in self.searches.items()]


def _floor(found: Found, used: list[str] | None) -> float:
    """Any that would be found does. An answer that `used` some chunks minds only their rivals."""
    if not found.scores:
        return ANY_SCORE
    lowest = found.best - SPREAD
    if used is None or len(found.scores) < SURE:
        return lowest
    of_used = [score for chunk, score in found.scores.items() if chunk.id in used]
    among_the_first = sorted(found.scores.values())[-SURE]
    return max(lowest, min(among_the_first, min(of_used, default=found.best) - NEARLY_AS_GOOD))
