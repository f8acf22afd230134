"""Whether a check pays. Prices are counted in generations.

Hits earn back a tenant's allowance for checks, so checks never cost much more than they have
saved, and traffic that never repeats soon stops being checked.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from cag_serve.core.reply import Answer
from cag_serve.matching.checker import Checker, smoothed
from cag_serve.matching.match import Offer
from cag_serve.matching.prompt import Case

OPENING_BALANCE = 20.0
HIGHEST_BALANCE = 200.0  # a good past must not pay for a long bad stretch
EARNED_BY_A_HIT = 0.8  # the rest is always the user's
EARNED_BY_A_MISS = 0.015  # to notice when traffic starts to repeat
WORTH_OF_A_HIT = 1.2  # the generation that it saves, and the free hits that it leads to
DEAREST = 2.0  # a check that is not even tried
LEAST_GAIN = 0.03  # in the chance of a hit, for one more answer: a long check is a slow one
CORRELATED = 0.05  # the least chance that is left for the answers so far to fail
LEAST_COSINE = 0.25
YOUNG_UNTIL = 100  # checks
YOUNG_COSINE = 0.35  # from here up, the cosine stands for the chance until verdicts teach better
YOUNG_ANSWERS = 3


@dataclass(slots=True)
class CheckAllowance:
    balance: float = OPENING_BALANCE
    checks: int = 0
    generation_cost: float | None = None
    generation_seconds: float | None = None
    check_price: float = 0.0  # of showing one usual answer

    @property
    def checks_are_dear(self) -> bool:
        """Even one that gave a hit would not earn itself back."""
        return self.check_price > EARNED_BY_A_HIT

    @property
    def is_given_up(self) -> bool:
        return self.check_price >= DEAREST or (self.checks_are_dear and self.balance <= 0)

    def earn(self, generations: float) -> None:
        if not self.checks_are_dear:
            self.balance = min(self.balance + generations, HIGHEST_BALANCE)

    def spend(self, generations: float) -> None:
        self.balance = max(self.balance - generations, -OPENING_BALANCE)


class Pricing:
    def __init__(self, checker: Checker | None) -> None:
        self.allowances: defaultdict[str, CheckAllowance] = defaultdict(CheckAllowance)
        self._checker = checker

    def hit(self, tenant: str) -> None:
        self.allowances[tenant].earn(EARNED_BY_A_HIT)

    def charge(self, tenant: str, cost: float) -> None:
        allowance = self.allowances[tenant]
        allowance.checks += 1
        if allowance.generation_cost:
            allowance.spend(self._in_generations(cost, allowance))

    def generated(self, case: Case, answer: Answer, cost: float) -> None:
        """`case` is a check of that answer."""
        allowance = self.allowances[case.tenant]
        allowance.generation_cost = smoothed(allowance.generation_cost, cost)
        allowance.generation_seconds = smoothed(allowance.generation_seconds, answer.seconds)
        allowance.earn(EARNED_BY_A_MISS)
        if self._checker:
            price = min(self._price(case), OPENING_BALANCE)
            allowance.check_price = smoothed(allowance.check_price or None, price)

    def worth_showing(self, case: Case, offers: list[Offer]) -> list[Offer]:
        """The likeliest few, for as long as each adds more than it costs."""
        allowance = self.allowances[case.tenant]
        offers = [offer for offer in offers if offer.cosine >= LEAST_COSINE]
        if allowance.balance <= 0 or not offers:
            return []
        if allowance.generation_cost is None:  # nothing has been generated since the start
            allowance.generation_cost = max(offer.wording.cost for offer in offers)
        best = 0
        best_gain = 0.0
        none_serves = 1.0
        for count, offer in enumerate(offers, 1):
            is_young = allowance.checks < YOUNG_UNTIL and count <= YOUNG_ANSWERS
            is_hopeful = (is_young or offer.wording.is_pinned) and offer.cosine >= YOUNG_COSINE
            chance = max(offer.chance, offer.cosine * is_hopeful)
            if chance * max(none_serves, CORRELATED) < LEAST_GAIN:
                break
            none_serves *= 1 - chance
            shown = replace(case, answers=[each.answer.text for each in offers[:count]])
            gain = (1 - none_serves) * WORTH_OF_A_HIT - self._price(shown)
            if gain > best_gain:
                best = count
                best_gain = gain
        if not best and allowance.checks_are_dear:
            allowance.spend(1)  # so that checks which never pay are given up
        return offers[:best]

    def _price(self, case: Case) -> float:
        assert self._checker
        return self._in_generations(self._checker.estimate(case), self.allowances[case.tenant])

    def _in_generations(self, cost: float, allowance: CheckAllowance) -> float:
        assert self._checker
        if not cost:
            return 0.0
        by_money = cost / allowance.generation_cost if allowance.generation_cost else math.inf
        if self._checker.engine.is_local and allowance.generation_seconds:
            return min(by_money, (self._checker.seconds or 0) / allowance.generation_seconds)
        return by_money
