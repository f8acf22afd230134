"""One request's place in the cache, and what was found there."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cag_serve.cache.scope import Place
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.request import Request
from cag_serve.entries.entry import Verdicts, Wording
from cag_serve.matching.match import NOTHING_SIMILAR, Candidate, Match, Offer

OTHER_SCOPE = "it differs only in scope"


@dataclass(frozen=True, slots=True)
class Hit:
    candidate: Candidate
    wording: Wording  # whose answer is served: the candidate's, or its entry's pinned one
    answer: Answer
    checked: bool = False  # it waited for the checker


class Refusal(NamedTuple):
    wording: Wording
    reason: str
    differing: tuple[str, ...] = ()  # parts of the scope
    is_private: bool = False  # it would tell the asker what somebody else has asked


@dataclass(slots=True)
class Lookup:
    request: Request
    place: Place
    question: str
    version: int  # of the knowledge, when the request came
    storable: bool = True
    # What has been decided. Only the finder sets these.
    hit: Hit | None = None
    partial: Hit | None = None  # the reply begins with its answer
    withheld: Hit | None = None  # a hit that is set beside a fresh answer, and not served
    reason: str | None = None  # why there is no hit
    # What a check may yet turn into a hit.
    unseen: Offer | None = None  # it lacks only the check before a first reuse
    offers: list[Offer] = field(default_factory=list)
    # What it came upon.
    match: Match = field(default_factory=Match)
    pins_weighed: float = 0  # it has been set beside the pins that were made before then
    evidence: Grounding | None = None  # what a search of the documents gives for it
    verdicts: Verdicts = field(default_factory=dict)  # the checker's, by wording
    may_learn: bool = False  # from those
    unfit: Refusal | None = None  # it matched, but its answer cannot be sent now
    elsewhere: Refusal | None = None  # the same question or a rewording, in another scope

    @property
    def full_reason(self) -> str | None:
        """With the scope, if that is what kept it from a stored answer."""
        if not (self.reason and self.elsewhere) or self.withheld:
            return self.reason
        if self.reason == NOTHING_SIMILAR:
            return self.elsewhere.reason
        return f"{self.reason}; {self.elsewhere.reason}"

    @property
    def told_reason(self) -> str | None:
        """As much of that as the asker may know."""
        return self.reason if self.elsewhere and self.elsewhere.is_private else self.full_reason

    @property
    def is_open(self) -> bool:
        return bool(self.unseen or self.offers)

    @property
    def kept_verdicts(self) -> Verdicts:
        return self.verdicts if self.may_learn else {}

    @property
    def scope(self) -> str:
        return self.place.scope

    @property
    def tenant(self) -> str:
        return self.request.tenant

    @property
    def user(self) -> str | None:
        return self.request.pseudonyms

    def withhold(self, reason: str) -> None:
        self.withheld = self.hit
        self.hit = None
        self.reason = reason
