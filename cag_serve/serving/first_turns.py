"""Answers, without their history, the questions that keep coming in later turns.

An answer that was written with a history stays with it, so later turns would otherwise never hit.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cag_serve.cache.finder import Finder
from cag_serve.cache.lookup import Lookup
from cag_serve.cache.scope import INSTRUCTION_ROLES
from cag_serve.core.tasks import Backlog
from cag_serve.core.vectors import Vectors
from cag_serve.entries.table import EntryTable
from cag_serve.matching.learner import Learner
from cag_serve.serving.generation import Generated, Generator
from cag_serve.serving.sharing import Sharing
from cag_serve.text.intent import stands_alone

OPENING_BALANCE = 25.0  # generations
HIGHEST_BALANCE = 100.0
EARNED_BY_A_HIT = 0.5
EARNED_BY_A_MISS = 0.01  # to notice when later turns start to repeat
AGAIN = 0.65  # the cosine at which a question counts as having come before
REMEMBERED = 300  # later turns of one tenant that missed
BACKLOG = 50


@dataclass(slots=True)
class Advances:
    """One tenant's generations in advance, which hits must earn back."""

    balance: float = OPENING_BALANCE
    missed: deque[tuple[str, Vectors]] = field(default_factory=lambda: deque(maxlen=REMEMBERED))

    def earn(self, generations: float) -> None:
        self.balance = min(self.balance + generations, HIGHEST_BALANCE)

    def has_come_before(self, scope: str, vector: Vectors) -> bool:
        """In another conversation."""
        again = any(other != scope and vector @ known >= AGAIN for other, known in self.missed)
        self.missed.append((scope, vector))
        return again


@dataclass(eq=False)
class FirstTurns:
    table: EntryTable
    finder: Finder
    generator: Generator
    learner: Learner
    sharing: Sharing
    clock: Callable[[], float]
    backlog: Backlog[Lookup] = field(init=False)

    def __post_init__(self) -> None:
        self.backlog = Backlog(self._answer, BACKLOG)
        self._advances: defaultdict[str, Advances] = defaultdict(Advances)

    def hit(self, lookup: Lookup) -> None:
        assert lookup.hit
        if lookup.hit.wording.entry.scope in lookup.place.wider and lookup.place.is_later_turn:
            self._advances[lookup.tenant].earn(EARNED_BY_A_HIT)

    def generated(self, fresh: Generated) -> None:
        lookup = fresh.lookup
        vector = fresh.stored.vector if fresh.stored else None
        if vector is None or lookup.withheld or not lookup.place.without_history:
            return
        advances = self._advances[lookup.tenant]
        advances.earn(EARNED_BY_A_MISS)
        if self.finder.checks.are_on(lookup.tenant):
            if advances.has_come_before(lookup.scope, vector) and stands_alone(lookup.question):
                self.backlog.offer(self._as_first_turn(lookup))

    def _as_first_turn(self, lookup: Lookup) -> Lookup:
        request = lookup.request
        prompt = [m for m in request.messages[: request.turn] if m["role"] in INSTRUCTION_ROLES]
        messages = [*prompt, request.messages[request.turn]]
        first = self.finder.begin(replace(request, messages=messages))
        first.version = lookup.version  # so that an erasure since then counts
        return first

    async def _answer(self, lookup: Lookup) -> None:
        """The checker decides, for each conversation, whether the answer holds in it."""
        advances = self._advances[lookup.tenant]
        known = self.table.exact(lookup.scope, lookup.question)
        if advances.balance < 1 or (known and known.entry.is_live(self.clock())):
            return
        if not self.finder.findings.may_record(lookup):
            return
        advances.balance -= 1
        fresh = await self.generator.unattended(lookup, "foresight")
        if fresh and fresh.stored:
            self.learner.backlog.offer(fresh.stored)
            self.sharing.generated(fresh)
