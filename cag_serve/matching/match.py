"""What matching takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cag_serve.core.reply import Answer
from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Entry, Wording
from cag_serve.matching.fit import Considered, Fit

LONGEST_SHOWN = 12_000  # characters of one answer


@dataclass(frozen=True, slots=True)
class Search:
    question: str
    tenant: str
    scope: str | None  # None if only pins may answer
    fit: Fit
    is_servable: Callable[[Wording], bool]
    has_checker: bool
    known: Wording | None = None  # the question's own wording, which must not vote for itself
    pins: Sequence[str] = ()  # the scopes of the pins that apply to it
    wider: Sequence[str] = ()  # scopes whose answers serve it only after a check
    shared: str | None = None  # of those, the one whose answers must hold for `values`
    values: Mapping[str, str] = field(default_factory=dict)
    is_later_turn: bool = False


@dataclass(frozen=True, slots=True)
class Candidate:
    """A wording whose answer may be served."""

    kind: str  # "exact", "equal", "repeat", "checked", or the risk model that gave its confidence
    wording: Wording
    features: Sequence[float] = ()
    confidence: float = 1.0
    link: Wording | None = None  # for a repeat: the wording that the checker's yes left

    @property
    def tier(self) -> Literal["exact", "semantic"]:
        return "exact" if self.kind == "exact" else "semantic"


class Shown(NamedTuple):
    """A stored answer as the checker sees it."""

    answer: str
    written_for: str


class Offer(NamedTuple):
    """A candidate that the checker may be shown."""

    candidate: Candidate
    text: str
    cosine: float  # to the nearest question that it is known to serve
    verified: Candidate | None = None  # the same, as the trained verifier rates it

    @property
    def shown(self) -> Shown:
        return Shown(self.text, self.candidate.wording.shown_question)

    @property
    def is_pin(self) -> bool:
        return self.candidate.wording.is_pinned


@dataclass(slots=True)
class Match:
    vector: Vectors | None = None
    nearest: Wording | None = None
    hit: Candidate | None = None
    reason: str | None = "nothing similar"
    considered: list[Considered] = field(default_factory=list)  # to set the cut-off on
    candidates: list[Candidate] = field(default_factory=list)  # the judge will label each
    offers: list[Offer] = field(default_factory=list)  # the likeliest first
    decoy: Shown | None = None
    verdicts: dict[int, bool] = field(default_factory=dict)  # the checker's, by wording
    cosines: dict[Wording, float] = field(default_factory=dict)  # of its neighbours, nearest first
    refusals: dict[Entry, str] = field(default_factory=dict)

    def refuse(self, entry: Entry, reason: str) -> None:
        self.reason = self.refusals[entry] = reason


@dataclass(frozen=True, slots=True)
class NewAnswer:
    """An answer that has just been stored."""

    wording: Wording
    answer: Answer
    vector: Vectors | None
    candidates: list[Candidate]  # what its question nearly hit
    former: Entry | None  # where this question's last answer belonged
