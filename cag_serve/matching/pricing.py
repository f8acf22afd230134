"""Whether a check pays, and what each tenant has left to spend on checks."""

import math
from collections import defaultdict

from cag_serve.core.reply import Answer
from cag_serve.matching.allowance import OPENING_BALANCE, WORTH_OF_A_HIT, Allowance
from cag_serve.matching.checker import Checker, Verdicts, smoothed
from cag_serve.matching.enquiry import Enquiry
from cag_serve.matching.match import LONGEST_SHOWN, Offer, Shown
from cag_serve.matching.prompt import Case

WORTH_OF_ANOTHER_YES = 0.25  # beside one that is a hit already
LEAST_CHANCE = 0.03
YOUNG_CHANCE = 0.3  # is assumed until verdicts have taught better, from this cosine up:
YOUNG_COSINE = {"prospect": 0.35, "crossing": 0.35, "spelled": 0.1}


class Pricing:
    """Its prices are in generations."""

    def __init__(self, checker: Checker | None) -> None:
        self.allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
        self._checker = checker

    def charge(self, tenant: str, verdicts: Verdicts) -> None:
        allowance = self.allowances[tenant]
        if allowance.generation_cost:
            allowance.spend(self._in_generations(verdicts.cost, allowance))

    def generated(self, enquiry: Enquiry, answer: Answer, cost: float) -> None:
        allowance = self.allowances[enquiry.tenant]
        allowance.generated(cost, answer.seconds)
        shown = Shown(answer.text, enquiry.question)
        if self._checker and len(shown.answer + shown.written_for) <= LONGEST_SHOWN:
            price = self._in_generations(
                self._checker.estimate(
                    Case(enquiry.question, [shown.answer], enquiry.tenant, context=enquiry.context)
                ),
                allowance,
            )
            allowance.check_price = smoothed(allowance.check_price, min(price, OPENING_BALANCE))

    def worth_showing(self, enquiry: Enquiry, offers: list[Offer]) -> list[Offer]:
        """The likeliest few, for as long as each adds more than it costs."""
        allowance = self.allowances[enquiry.tenant]
        if allowance.balance <= 0:
            return []
        best: list[Offer] = []
        best_gain = 0.0
        none_serves = 1.0
        expected = 0.0
        for count, offer in enumerate(offers, 1):
            chance = offer.candidate.confidence
            if (allowance.is_young or offer.is_pin) and offer.cosine >= YOUNG_COSINE[
                offer.candidate.kind
            ]:
                chance = max(chance, YOUNG_CHANCE)
            if chance < LEAST_CHANCE / count:
                break
            expected += chance * max(none_serves * WORTH_OF_A_HIT, WORTH_OF_ANOTHER_YES)
            none_serves *= 1 - chance
            gain = expected - self.price(enquiry, [each.shown for each in offers[:count]], offers)
            if gain > best_gain:
                best = offers[:count]
                best_gain = gain
        if offers and not best:
            allowance.declined()
        return best

    def price(self, enquiry: Enquiry, shown: list[Shown], offers: list[Offer]) -> float:
        assert self._checker
        allowance = self.allowances[enquiry.tenant]
        if allowance.generation_cost is None:  # nothing has been generated since the start
            allowance.generation_cost = max(offer.candidate.wording.cost for offer in offers)
        return self._in_generations(
            self._checker.estimate(
                Case(
                    enquiry.question,
                    [s.answer for s in shown],
                    enquiry.tenant,
                    context=enquiry.context,
                )
            ),
            allowance,
        )

    def _in_generations(self, cost: float, allowance: Allowance) -> float:
        assert self._checker
        if not cost:
            return 0.0
        by_money = cost / allowance.generation_cost if allowance.generation_cost else math.inf
        if self._checker.engine.is_local and allowance.generation_seconds:
            return min(by_money, (self._checker.seconds or 0) / allowance.generation_seconds)
        return by_money
