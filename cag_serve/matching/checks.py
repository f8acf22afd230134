"""Puts offers to the checker, and decides which yes is sure enough to be a hit."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from cag_serve.core.memory import remembered
from cag_serve.core.shares import Shares
from cag_serve.matching.absolutes import addresses_a_checker
from cag_serve.matching.calibration import Calibration
from cag_serve.matching.checker import Checker
from cag_serve.matching.enquiry import Enquiry
from cag_serve.matching.errors import Label
from cag_serve.matching.exam import Exam
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import LONGEST_SHOWN, Candidate, Match, Offer, Shown
from cag_serve.matching.pricing import Pricing
from cag_serve.matching.prompt import Case
from cag_serve.matching.risk import predictable

LEAST_COSINE = {"prospect": 0.25, "crossing": 0.25, "spelled": 0.05}
SURE = 0.9  # the probability of a yes that is a hit
SURER = 0.99  # once the checker has been seen to err
RISKIEST = 1.5  # budgets, for one hit; most are far safer
DECOYS_AT_FIRST = 200  # checks that carry one; later, one in this many:
DECOY_EVERY = 10
DECOY_ASKED_AGAIN = 4
DEAREST_DECOY = 0.1  # generations
NOES_TO_OVERTURN = 3  # a checker also says no to some good answers
KEPT_FOR_HITS = 8.0  # generations
MAX_UNDER_WAY = 256
BACKGROUND_DEADLINE = 60.0
REMEMBERED = 10_000  # the same few answers are offered again and again

TOO_DEAR = "no stored answer is likely enough to pay for a check"


@dataclass(slots=True)
class Decision:
    hit: Candidate | None = None
    reason: str | None = None
    verdicts: dict[int, bool] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)


class Checks:
    def __init__(
        self, checker: Checker | None, exam: Exam, labels: Labels, pricing: Pricing, deadline: float
    ) -> None:
        self.places = Shares(MAX_UNDER_WAY)
        self._pricing = pricing
        self._checker = checker
        self._exam = exam
        self._labels = labels
        self._deadline = deadline
        self._may_be_shown = remembered(_may_be_shown, REMEMBERED)
        self._under_way: dict[Hashable, asyncio.Task[Decision]] = {}

    def are_on(self, tenant: str) -> bool:
        """Where a check costs as much as an answer, the judge takes over after a short trial."""
        return self._exam.is_passed and not self._pricing.allowances[tenant].is_given_up

    def can_spare_one(self, tenant: str) -> bool:
        """Background work must leave enough for the checks that give hits."""
        return self._pricing.allowances[tenant].balance > KEPT_FOR_HITS

    def too_dear_for(self) -> list[str]:
        allowances = self._pricing.allowances
        return [tenant for tenant in allowances if allowances[tenant].is_given_up]

    async def decide(self, enquiry: Enquiry, match: Match) -> Decision:
        """Identical questions at once share one check."""
        offered = tuple(offer.candidate.wording for offer in match.offers)
        key = enquiry.question, *enquiry.context, offered
        if task := self._under_way.get(key):
            return replace(await asyncio.shield(task), labels=[])
        if not self.places.take(enquiry.tenant):
            return Decision(reason="too many checks are under way")
        task = asyncio.create_task(self._decide(enquiry, match))
        self._under_way[key] = task
        task.add_done_callback(lambda _: self._under_way.pop(key))
        task.add_done_callback(lambda _: self.places.give_back(enquiry.tenant))
        return await asyncio.shield(task)

    async def serves(
        self,
        enquiry: Enquiry,
        shown: Shown,
        use: str,
        reference: str | None = None,
        noes: int = NOES_TO_OVERTURN,
    ) -> bool | None:
        """For background work, where a false no would count as an error. None: no verdict."""
        if enquiry.is_suspect or not self._may_be_shown(shown, tenant=enquiry.tenant):
            return None
        for _ in range(noes):
            chances = await self._ask(enquiry, [shown], use, BACKGROUND_DEADLINE, reference)
            if chances is None:
                return None
            if chances[0] > 0.5:
                return True
        return False

    def screen(self, enquiry: Enquiry, match: Match) -> list[Offer] | str:
        """The offers that the checker would be shown, or why it would not be asked."""
        if enquiry.is_suspect:
            return "the question addresses the checker"
        calibration = self._labels.calibration(enquiry.tenant)
        offers = [offer for offer in match.offers if _is_near_enough(offer)]
        offers = [
            offer for offer in offers if self._may_be_shown(offer.shown, tenant=enquiry.tenant)
        ]
        offers = [offer for offer in offers if _can_convince(offer, calibration)]
        if not offers and calibration.doubts_its_checker:
            return "the checker errs too often to decide this"
        return self._pricing.worth_showing(enquiry, offers) or TOO_DEAR

    async def _decide(self, enquiry: Enquiry, match: Match) -> Decision:
        offers = self.screen(enquiry, match)
        if isinstance(offers, str):
            return Decision(reason=offers)
        calibration = self._labels.calibration(enquiry.tenant)
        if self._checker and not self._checker.outage.allows_a_check():
            return Decision(reason="the checker is down")
        decoy = self._decoy(enquiry, match, offers, calibration)
        shown = [*(offer.shown for offer in offers), *([decoy] if decoy else [])]
        self._pricing.allowances[enquiry.tenant].checks += 1
        chances = await self._ask(enquiry, shown, "hit", self._deadline)
        if chances is None:
            return Decision(reason="the check gave no verdict in time")

        decision = Decision(reason="the checker passed no stored answer")
        if decoy:
            decision.labels.append(Label("decoy", chances[-1] <= 0.5))
            if chances[-1] > 0.5:
                decision.reason = "the checker passed an answer that cannot serve"
                decision.labels += await self._ask_again(enquiry, decoy)
                return decision
        for offer, chance in zip(offers, chances):
            _note(decision, offer, chance, calibration)
        await self._choose(decision, enquiry, list(zip(offers, chances)), calibration)
        return decision

    async def _choose(
        self,
        decision: Decision,
        enquiry: Enquiry,
        judged: list[tuple[Offer, float]],
        calibration: Calibration,
    ) -> None:
        doubted = calibration.doubts_its_checker
        least = SURER if doubted else SURE
        passed = [pair for pair in judged if pair[1] >= least]
        if not passed:
            if any(chance > 0.5 for _, chance in judged):
                decision.reason = "the checker was not sure enough"
            return
        offer, chance = max(passed, key=lambda pair: _merit(pair[0], doubted))
        false_yes = calibration.fit.false_yes
        budget = calibration.fit.budget
        is_untested = _risk(offer, calibration.unseen_false_yes) > RISKIEST * budget
        if is_untested or _risk(offer, false_yes) > predictable(budget):
            again = await self._ask(enquiry, [offer.shown], "second verdict", self._deadline)
            if not again or again[0] < least:
                decision.reason = "a second verdict did not agree"
                return
            false_yes *= calibration.false_yes_repeats
        confidence = chance * (1 - _risk(offer, false_yes))
        decision.hit = Candidate("checked", offer.candidate.wording, (), confidence)
        decision.verdicts[offer.candidate.wording.id] = True
        decision.reason = None

    def _decoy(
        self, enquiry: Enquiry, match: Match, offers: list[Offer], calibration: Calibration
    ) -> Shown | None:
        """An answer that cannot serve, to measure false yeses and to catch a dictated one."""
        checks = self._pricing.allowances[enquiry.tenant].checks
        is_new = len(calibration.labels["decoy"]) < DECOYS_AT_FIRST
        is_its_turn = checks % DECOY_EVERY == 0
        if not match.decoy or not (is_new or is_its_turn or calibration.doubts_its_checker):
            return None
        decoy = match.decoy
        if not self._may_be_shown(decoy, tenant=enquiry.tenant):
            return None
        price = self._pricing.price(enquiry, [decoy], offers) - self._pricing.price(
            enquiry, [], offers
        )
        return decoy if is_its_turn or price <= DEAREST_DECOY else None

    async def _ask_again(self, enquiry: Enquiry, decoy: Shown) -> list[Label]:
        """Whether a false yes repeats tells what a second verdict is worth."""
        asking = (
            self._ask(enquiry, [decoy], "decoy", self._deadline) for _ in range(DECOY_ASKED_AGAIN)
        )
        replies = await asyncio.gather(*asking)
        return [Label("decoy again", chances[0] <= 0.5) for chances in replies if chances]

    async def _ask(
        self,
        enquiry: Enquiry,
        shown: Sequence[Shown],
        use: str,
        deadline: float,
        reference: str | None = None,
    ) -> list[float] | None:
        assert self._checker
        answers = [each.answer for each in shown]
        case = Case(
            enquiry.question, answers, enquiry.tenant, context=enquiry.context, reference=reference
        )
        verdicts = await self._checker.ask(case, use, deadline)
        self._pricing.charge(enquiry.tenant, verdicts)
        return verdicts.given and [(1 - v.wrong) * (v.letter == "Y") for v in verdicts.given]


def _note(decision: Decision, offer: Offer, chance: float, calibration: Calibration) -> None:
    wording = offer.candidate.wording
    is_yes = chance >= SURE
    for rated in filter(None, (offer.candidate, offer.verified)):
        label = Label(rated.kind, is_yes, rated.features, rated.confidence, candidate=wording.id)
        decision.labels.append(label)
    is_doubtful = _risk(offer, calibration.fit.false_yes) > calibration.fit.budget
    if not (is_yes and is_doubtful):
        decision.verdicts[wording.id] = is_yes


def _risk(offer: Offer, false_yes: float) -> float:
    """The chance that a yes to this offer is a false one."""
    serves = offer.candidate.confidence
    wrongly = false_yes * (1 - serves)
    return wrongly / (serves + wrongly) if wrongly else 0.0


def _can_convince(offer: Offer, calibration: Calibration) -> bool:
    """Whether two yeses to it would be within the budget."""
    twice_false = calibration.fit.false_yes * calibration.false_yes_repeats
    return _risk(offer, twice_false) <= RISKIEST * calibration.fit.budget


def _is_near_enough(offer: Offer) -> bool:
    """Whatever a checker has passed so far."""
    return offer.cosine >= LEAST_COSINE[offer.candidate.kind]


def _may_be_shown(shown: Shown) -> bool:
    return len(shown.answer) <= LONGEST_SHOWN and not any(map(addresses_a_checker, shown))


def _merit(offer: Offer, doubted: bool) -> tuple[bool, float]:
    """A pin, else the answer that has served most; from a checker in doubt, the likeliest."""
    candidate = offer.candidate
    return offer.is_pin, candidate.confidence if doubted else len(candidate.wording.entry.wordings)
