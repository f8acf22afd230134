"""Decides whether a request is a hit: by what is known, and then by the checker."""

import logging
from dataclasses import dataclass, replace

from cag_serve.cache.candidates import Candidates
from cag_serve.cache.cases import Cases, dictates
from cag_serve.cache.findings import Findings
from cag_serve.cache.freshness import OTHER_VERSION, Freshness
from cag_serve.cache.lookup import Hit, Lookup, Refusal
from cag_serve.cache.scope import Scopes, normalise
from cag_serve.core.errors import Failure, OverBudget
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.checks import Checks
from cag_serve.matching.errors import AGREED
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import Candidate, Offer
from cag_serve.matching.verdicts import Letter

log = logging.getLogger(__name__)

LONGEST_QUESTION = 1 << 20  # characters
LONGEST_OFFERED = 12_000  # characters of one answer
LONGEST_OPENING = 2000  # of a partial hit, so that answers do not grow for ever
EXPECTED = 0.7  # the chance of a Y
NOT_REUSABLE = "the checker says that its answer must not be reused"


@dataclass(eq=False)
class Finder:
    is_shadow: bool
    scopes: Scopes
    knowledge: KnowledgeBase
    candidates: Candidates
    freshness: Freshness
    cases: Cases
    checks: Checks
    labels: Labels
    findings: Findings

    def begin(self, request: Request) -> Lookup:
        """A request's place in the cache, before any search."""
        question = normalise(request.marked_question or request.question)
        storable = request.controls.write and len(question) <= LONGEST_QUESTION
        place = self.scopes.place_of(request)
        return Lookup(request, place, question, self.knowledge.version, storable)

    async def find(self, request: Request, why_fresh: str | None = None) -> Lookup:
        """Calls no model. A lookup that `check` may yet turn into a hit is left open."""
        lookup = self.begin(request)
        if not self.knowledge.changes.is_current and not await self.knowledge.changes.renew():
            lookup.reason = self.knowledge.changes.why_behind
            lookup.storable = False
        elif why_fresh or not request.controls.read:
            lookup.reason = why_fresh or "a fresh answer was asked for"
        else:
            try:
                await self._search(lookup)
            except Exception as error:
                _give_up(lookup, error)
        return lookup

    async def check(self, lookup: Lookup) -> None:
        """Has the checker decide an open lookup."""
        try:
            if lookup.unseen:
                await self._check_unseen(lookup.unseen, lookup)
            else:
                await self._check_offers(lookup.offers, lookup)
        except OverBudget:
            raise
        except Exception as error:
            _give_up(lookup, error)
        lookup.unseen = None
        lookup.offers = []

    async def _search(self, lookup: Lookup) -> None:
        pin = self.candidates.pin_of_the_question(lookup)
        if pin and await self._take(pin, lookup):
            return
        known = await self.candidates.of_the_question(lookup)
        if known and await self._take(known, lookup):
            return
        began = self.freshness.clock()
        lookup.match = match = await self.candidates.around(lookup)
        lookup.pins_weighed = began
        if match.free and await self._take(match.free, lookup):
            return
        lookup.reason = lookup.reason or match.reason
        lookup.elsewhere = await self.candidates.in_other_scopes(lookup)
        if match.offers and self.checks.are_on(lookup.tenant):
            lookup.offers = await self._worth_checking(match.offers, lookup)

    async def _take(self, candidate: Candidate, lookup: Lookup) -> bool:
        """A candidate that needs no verdict on this question. False if it cannot be served."""
        hit = await self._if_fresh(candidate, lookup)
        if hit is None:
            return False
        wording = hit.wording
        if candidate.tier == "semantic" and not wording.is_pinned:
            if doubt := await self.freshness.doubt_on(candidate, hit.answer, lookup):
                lookup.reason = doubt
                return False
        if wording.is_passed:
            self._serve(hit, lookup)
        elif self._can_check(lookup):
            lookup.unseen = Offer(candidate, hit.answer)
            lookup.reason = "its answer needs a check before it is first reused"
        else:
            self._serve_unseen(hit, lookup)
        return True

    def _can_check(self, lookup: Lookup) -> bool:
        """A checker that is down is tried all the same, since that is how it is found back."""
        if lookup.request.controls.only_if_cached:
            return self.checks.is_working and not self.is_shadow
        return self.checks.exam.is_passed and not self.is_shadow

    async def _worth_checking(self, offers: list[Offer], lookup: Lookup) -> list[Offer]:
        if dictates(lookup):
            lookup.reason = "the question addresses the checker"
            return []
        offers = [offer for offer in offers if len(offer.answer.whole_text) <= LONGEST_OFFERED]
        offers = self.checks.pricing.worth_showing(await self.cases.at_least(lookup), offers)
        if not offers:
            lookup.reason = "no stored answer is likely enough to pay for a check"
        fit = []
        for offer in offers:
            if not await self._if_fresh(offer.candidate, lookup):
                continue
            is_pin = offer.wording.is_pinned
            if not is_pin and (mixed := await self.freshness.version_doubt(offer.answer, lookup)):
                lookup.reason = mixed
            else:
                fit.append(offer)
        return fit

    async def _check_unseen(self, offer: Offer, lookup: Lookup) -> None:
        letter = await self._first_check(offer, lookup)
        # With documents, a P says no more than that they leave something open.
        if letter == "Y" or (letter == "P" and offer.answer.grounding.chunks):
            if hit := await self._if_fresh(offer.candidate, lookup):
                self._serve(replace(hit, checked=True), lookup)
        elif letter is None and (lookup.request.controls.past_expiry or not self.checks.is_working):
            if hit := await self._if_fresh(offer.candidate, lookup):
                self._serve_unseen(hit, lookup)

    async def _check_offers(self, offers: list[Offer], lookup: Lookup) -> None:
        case, is_a_first_check = await self.cases.of_offers(lookup, offers)
        verdicts = await self.checks.ask(case, "hit")
        if isinstance(verdicts, str):
            lookup.reason = verdicts
            if any(offer.wording.is_pinned for offer in offers):
                lookup.pins_weighed = 0
            return
        judged = list(zip(offers, (verdict.letter for verdict in verdicts)))
        lookup.verdicts = {offer.wording.id: AGREED[letter] for offer, letter in judged}
        self.findings.learn(lookup, judged, is_a_first_check)

        lookup.reason = "the checker passed no stored answer"
        whole = [offer for offer, letter in judged if letter == "Y"]
        openings = [offer for offer, letter in judged if letter == "P" and _may_open(offer, lookup)]
        offer = max(whole, key=_merit) if whole else next(iter(openings), None)
        if offer is None or (whole and await self._fails_a_second_look(offer, lookup)):
            return
        if not (offer.wording.is_passed or is_a_first_check):
            if await self._first_check(offer, lookup) not in ("Y", "P"):
                return
        confidence = 1 - verdicts[[each.wording for each in offers].index(offer.wording)].wrong
        hit = await self._if_fresh(Candidate("checked", offer.wording, (), confidence), lookup)
        if hit and whole:
            self._serve(replace(hit, checked=True), lookup)
        elif hit and not self._why_held_back(hit, lookup):
            lookup.partial = hit
            lookup.reason = "the stored answer meets only a part of the question"

    async def _fails_a_second_look(self, offer: Offer, lookup: Lookup) -> bool:
        """Once hits have been graded wrong, a surprising yes must stand when it is shown alone."""
        if offer.chance >= EXPECTED or not self.labels.calibration(lookup.tenant).has_erred:
            return False
        case, _ = await self.cases.of_offers(lookup, [offer])
        verdicts = await self.checks.ask(case, "second look")
        if not isinstance(verdicts, str) and verdicts[0].letter == "Y":
            return False
        del lookup.verdicts[offer.wording.id]
        return True

    async def _first_check(self, offer: Offer, lookup: Lookup) -> Letter | None:
        """Catches secrets, inventions, and what holds for one person or moment."""
        verdicts = await self.checks.ask(self.cases.of_first_reuse(lookup, offer), "first reuse")
        if isinstance(verdicts, str):
            lookup.reason = verdicts
            return None
        self.findings.note_first_check(lookup, offer.wording, verdicts[0].letter)
        lookup.reason = NOT_REUSABLE
        return verdicts[0].letter

    async def _if_fresh(self, candidate: Candidate, lookup: Lookup) -> Hit | None:
        wording = candidate.wording.entry.pinned or candidate.wording
        answer: Answer | str = OTHER_VERSION
        if not (wording.is_pinned and await self.freshness.is_for_another_version(wording, lookup)):
            answer = await self.freshness.answer_of(wording, lookup.request)
        if isinstance(answer, str):
            lookup.reason = answer
            lookup.unfit = Refusal(candidate.wording, answer)
            return None
        return Hit(candidate, wording, answer)

    def _serve_unseen(self, hit: Hit, lookup: Lookup) -> None:
        """With no checker to ask, the rules on secrets and moments decide."""
        if hit.wording.passed is False:
            lookup.reason = "it may differ for each asker or moment, and no checker can tell"
        else:
            self._serve(hit, lookup)

    def _serve(self, hit: Hit, lookup: Lookup) -> None:
        lookup.hit = hit
        lookup.reason = None
        if held_back := self._why_held_back(hit, lookup):
            lookup.withhold(held_back)

    def _why_held_back(self, hit: Hit, lookup: Lookup) -> str | None:
        tier = hit.candidate.tier
        if self.is_shadow:
            return f"shadow mode: it would have hit ({tier})"
        if tier == "semantic" and not hit.wording.is_pinned:
            if self.labels.calibration(lookup.tenant).is_over_budget:
                return "audits show more errors than the budget allows"
        return None


def _give_up(lookup: Lookup, error: Exception) -> None:
    """A lookup that fails or is late is a miss."""
    if isinstance(error, TimeoutError):
        lookup.reason = "the lookup passed its deadline"
        return
    if not isinstance(error, Failure):
        log.warning("The lookup failed, so the request is answered uncached: %r", error)
    lookup.reason = "the lookup failed"
    lookup.storable = False


def _merit(offer: Offer) -> tuple[bool, bool, int]:
    """A pin; else an answer before a decline, and then the one that has served most."""
    wording = offer.wording
    if wording.is_pinned:
        return True, True, 0  # the first, which is the narrowest
    return False, offer.answer.grounding.kind == "answer", len(wording.entry.wordings)


def _may_open(offer: Offer, lookup: Lookup) -> bool:
    """Whether the model can go on from this answer: only in plain text, from documents."""
    request = lookup.request
    answer = offer.answer
    if not (lookup.evidence and lookup.evidence.chunks) or answer.grounding.kind != "answer":
        return False
    if request.options.keys() & {"tools", "functions"} or request.wants_json:
        return False
    if len(answer.choices) > 1 or request.logprobs is not None or request.controls.wrap:
        return False
    has_room = not request.max_tokens or request.max_tokens >= 2 * answer.usage.completion_tokens
    return has_room and offer.wording.status == "live" and len(answer.text) <= LONGEST_OPENING
