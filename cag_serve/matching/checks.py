"""Puts cases to the checker, while there is one that works."""

import asyncio
from dataclasses import dataclass, field

from cag_serve.core.shares import Shares
from cag_serve.matching.checker import Checker
from cag_serve.matching.exam import Exam
from cag_serve.matching.pricing import Pricing
from cag_serve.matching.prompt import Case
from cag_serve.matching.verdicts import Letter, Verdict

MAX_UNDER_WAY = 256
BACKGROUND_DEADLINE = 60.0  # seconds, unless checker.deadline is longer

Judgement = list[Verdict] | str  # or why there are none


@dataclass(eq=False)
class Checks:
    checker: Checker | None
    exam: Exam
    pricing: Pricing
    deadline: float
    places: Shares = field(default_factory=lambda: Shares(MAX_UNDER_WAY))
    _under_way: dict[str, asyncio.Task[Judgement]] = field(default_factory=dict)

    @property
    def is_working(self) -> bool:
        return self.exam.is_passed and not (self.checker and self.checker.outage.cause)

    @property
    def background_deadline(self) -> float:
        return max(self.deadline, BACKGROUND_DEADLINE)

    def are_on(self, tenant: str) -> bool:
        """For rewordings. Where a check costs as much as an answer, it gets only a short trial."""
        return self.exam.is_passed and not self.pricing.allowances[tenant].is_given_up

    def too_dear_for(self) -> list[str]:
        return [tenant for tenant, each in self.pricing.allowances.items() if each.is_given_up]

    async def ask(self, case: Case, use: str) -> Judgement:
        """While a client waits. Equal cases at once share one check."""
        assert self.checker
        key = repr(case)
        if key not in self._under_way:
            if not self.checker.outage.allows_a_check():
                return "the checker is down"
            if not self.places.take(case.tenant):
                return "too many checks are under way"
            task = asyncio.create_task(self._ask(case, use, self.deadline))
            self._under_way[key] = task
            task.add_done_callback(lambda _: self._under_way.pop(key))
            task.add_done_callback(lambda _: self.places.give_back(case.tenant))
        return await asyncio.shield(self._under_way[key])

    async def letter_for(self, case: Case, use: str) -> Letter | None:
        """For background work, on one answer."""
        verdicts = await self._ask(case, use, self.background_deadline)
        return None if isinstance(verdicts, str) else verdicts[0].letter

    async def _ask(self, case: Case, use: str, deadline: float) -> Judgement:
        assert self.checker
        verdicts = await self.checker.ask(case, use, deadline)
        self.pricing.charge(case.tenant, verdicts.cost)
        if verdicts.failure == "late":
            return "the check gave no verdict in time"
        if verdicts.given is None:
            return "the check gave no verdict"
        return [Verdict(each.counts_as, each.wrong) for each in verdicts.given]
