"""What matching takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cag_serve.core.reply import Answer
from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Entry, Wording
from cag_serve.matching.fit import Fit

NOTHING_SIMILAR = "nothing similar"


@dataclass(frozen=True, slots=True)
class Search:
    question: str
    tenant: str
    scope: str | None  # None if only pins may answer
    fit: Fit
    is_servable: Callable[[Wording], bool]
    public_text: Callable[[Answer], str]  # what all who may get an answer can read anyway
    has_checker: bool
    known: Wording | None = None  # the question's own wording, which must not vote for itself
    pins: Sequence[str] = ()  # the scopes of the pins that apply
    wider: Sequence[str] = ()  # scopes whose answers serve it only after a check
    shared: str | None = None  # of those, the one whose answers must hold for `values`
    values: Mapping[str, str] = field(default_factory=dict)
    is_later_turn: bool = False


@dataclass(frozen=True, slots=True)
class Candidate:
    """A wording whose answer may be served."""

    # "exact", "equal", "repeat", "rewording", "checked", or the risk model that rated it
    kind: str
    wording: Wording
    features: Sequence[float] = ()
    confidence: float = 1.0  # that it is not wrong
    link: Wording | None = None  # for a repeat: the wording that the checker's yes left

    @property
    def tier(self) -> Literal["exact", "semantic"]:
        return "exact" if self.kind == "exact" else "semantic"


class Offer(NamedTuple):
    """A candidate that the checker may be shown."""

    candidate: Candidate
    answer: Answer
    chance: float = 1.0  # of a Y
    cosine: float = 1.0  # to the nearest question that it is known to serve
    ratings: tuple[Candidate, ...] = ()  # the same, as further risk models rate it

    @property
    def wording(self) -> Wording:
        return self.candidate.wording


@dataclass(slots=True)
class Match:
    vector: Vectors | None = None
    nearest: Wording | None = None
    free: Candidate | None = None  # it needs no verdict of its own
    reason: str | None = NOTHING_SIMILAR
    offers: list[Offer] = field(default_factory=list)  # the likeliest first
    contender: Candidate | None = None  # for a free hit; the cut-off is set on these
    cosines: dict[Wording, float] = field(default_factory=dict)  # of its neighbours, nearest first
    refusals: dict[Entry, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NewAnswer:
    """An answer that has just been stored."""

    wording: Wording
    answer: Answer
    vector: Vectors | None
    unjudged: list[Candidate]  # what its question nearly hit, where there is no checker
    former: Entry | None  # where this question's last answer belonged
