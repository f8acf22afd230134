"""One request's place in the cache, and what was found there."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cag_serve.cache.scope import INSTRUCTION_ROLES, Place
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request, text_of
from cag_serve.entries.entry import Wording
from cag_serve.matching.enquiry import Enquiry
from cag_serve.matching.match import Candidate, Match, Offer

GIST = 400  # characters of a prompt, or of a turn that need not be read whole
NOTHING_SIMILAR = "nothing similar"
OTHER_SCOPE = "it differs only in scope"


@dataclass(frozen=True, slots=True)
class Hit:
    candidate: Candidate
    wording: Wording  # whose answer is served: the candidate's, or its entry's pinned one
    answer: Answer


class Refusal(NamedTuple):
    wording: Wording
    reason: str
    differing: tuple[str, ...] = ()  # parts of the scope


@dataclass(slots=True)
class Lookup:
    request: Request
    place: Place
    question: str
    version: int  # of the knowledge, when the request came
    hit: Hit | None = None
    withheld: Hit | None = None  # a hit that a fresh answer will be set beside
    stands_for: int = 1  # hits, if this one is audited
    reason: str | None = None  # why there is no hit
    storable: bool = True
    match: Match = field(default_factory=Match)
    # What else it came upon, for the operator:
    unfit: Refusal | None = None  # it matched, but its answer cannot be sent now
    elsewhere: Refusal | None = None  # the very same question, in another scope
    offered: list[Offer] = field(default_factory=list)  # to a check that is over
    verdicts: dict[int, bool] = field(default_factory=dict)  # of that check, kept or not

    @property
    def full_reason(self) -> str | None:
        """With the scope, if that is what kept it from a stored answer."""
        if not (self.reason and self.elsewhere) or self.withheld:
            return self.reason
        if self.reason == NOTHING_SIMILAR:
            return self.elsewhere.reason
        return f"{self.reason}; {self.elsewhere.reason}"

    @property
    def scope(self) -> str:
        return self.place.scope

    @property
    def tenant(self) -> str:
        return self.request.tenant

    @property
    def user(self) -> str | None:
        return self.request.pseudonyms

    def enquiry(self) -> Enquiry:
        """The question as the checker sees it.

        Answers of its own scope were written after the same messages, so their gist is enough.
        Any other must be judged against the whole conversation.
        """
        request = self.request
        before = request.messages[: request.turn]
        turns = [f"{message['role']}: {text_of(message)}" for message in before]
        if self.place.without_history:
            prompts = tuple(f"{role}: " for role in INSTRUCTION_ROLES)
            context = [text[:GIST] if text.startswith(prompts) else text for text in turns]
        else:
            context = [text[:GIST] for text in turns[:1] + turns[1:][-2:]]
        if pasted := " ".join(self.place.parts.get("context", ())).strip():
            context.append(f"given with the question: {pasted[:GIST]}")
        context += [f"{name} is {value}" for name, value in self.place.prompt.values.items()]
        return Enquiry(self.question, self.tenant, context)

    def withhold(self, reason: str) -> None:
        self.withheld = self.hit
        self.hit = None
        self.reason = reason
