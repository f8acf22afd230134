"""An entry is one answer with many wordings."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cag_serve.core.ids import digest_of
from cag_serve.core.reply import Grounding

# A linked wording has no text of its own: the checker passed its entry's answer for it.
Status = Literal["live", "stale", "retired", "linked"]
# By the id of another wording: its answer serves, is right but incomplete (None), or is wrong.
Verdicts = dict[int, bool | None]
NEVER = 1e18
ERASED = "(erased)"
HASHED = "\0"  # opens a pin's question of which an erasure has left only the hash
_PERSONAL = "/user"


class Passage(NamedTuple):
    """A chunk as it read when an answer was pinned."""

    source: str
    heading: str
    text: str


@dataclass(eq=False, slots=True)
class Wording:
    id: int
    question: str
    entry: "Entry"
    created: float
    expires: float
    deadline: float  # hits extend `expires` up to here
    used: float
    cost: float  # of generating its answer again
    size: int
    digest: int  # of its answer
    chunks: dict[str, list[str]] | None = None  # the ids of those behind its answer, by source
    user: str | None = None
    answered: bool = True
    status: Status = "live"
    hits: int = 0
    verdicts: Verdicts | None = None
    passages: list[Passage] | None = None  # a pin holds while these do
    outline: str | None = None  # a digest of each part of its scope, to tell how another differs
    # By the checker, before a first reuse. False: not yet, and it may be a secret or momentary.
    passed: bool | None = None
    evidence: Grounding | None = None  # of a linked wording: what its own search found

    @classmethod
    def without_answer(
        cls, id: int, question: str, entry: "Entry", status: Status, user: str | None, now: float
    ) -> "Wording":
        return cls(
            id,
            question,
            entry,
            created=now,
            expires=now,
            deadline=now,
            used=now,
            cost=0.0,
            size=len(question.encode()),
            digest=0,
            user=user,
            status=status,
        )

    @property
    def is_pinned(self) -> bool:
        return self.deadline == NEVER

    @property
    def is_passed(self) -> bool:
        return bool(self.passed) or self.is_pinned

    @property
    def shown_question(self) -> str:
        return ERASED if self.question.startswith(HASHED) else self.question

    def is_live(self, now: float) -> bool:
        return self.status == "live" and now < self.expires

    def verdict_on(self, other: "Wording") -> bool | None:
        return self.verdicts.get(other.id) if self.verdicts else None


@dataclass(eq=False, slots=True)
class Entry:
    id: int
    tenant: str
    scope: str
    wordings: list[Wording] = field(default_factory=list)
    answering: list[Wording] = field(default_factory=list)  # those that are not linked
    pinned: Wording | None = None  # its answer stands for every wording
    hits: int = 0
    used: float = 0.0
    slot: int = 0  # its place in the list that eviction samples

    @property
    def newest(self) -> Wording:
        return self.pinned or max(self.answering or self.wordings, key=lambda w: w.created)

    @property
    def outline(self) -> str | None:
        """None where no request tells."""
        return next((w.outline for w in self.answering if w.outline is not None), None)

    def is_live(self, now: float) -> bool:
        return any(wording.is_live(now) for wording in reversed(self.answering))


class Setup(NamedTuple):
    """Digests of the models and settings that now write answers."""

    plain: str
    with_documents: str

    def maker_of(self, wording: Wording) -> str | None:
        if wording.is_pinned:
            return None
        return self.with_documents if wording.chunks or not wording.answered else self.plain


def plain_scope(tenant: str) -> str:
    """That of a request which is nothing but its question."""
    return tenant + ":"


def scope_of(tenant: str, parts: dict[str, Any]) -> str:
    if not parts:
        return plain_scope(tenant)
    return digest_of([tenant, parts]) + (_PERSONAL if "end user" in parts else "")


def is_personal(scope: str) -> bool:
    return scope.endswith(_PERSONAL)


def hashed(question: str) -> str:
    return HASHED + hashlib.sha256(question.encode()).hexdigest()
