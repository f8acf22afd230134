"""Samples semantic hits: free ones for the checker, and all for a second opinion."""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from cag_serve.cache.finder import Finder
from cag_serve.cache.hits import Hits
from cag_serve.cache.lookup import Hit, Lookup
from cag_serve.core.tasks import Backlog
from cag_serve.entries.entry import is_personal
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.checks import Checks
from cag_serve.matching.errors import Label
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import Shown
from cag_serve.matching.pricing import Pricing
from cag_serve.serving.flights import Flights
from cag_serve.serving.generation import Generator
from cag_serve.serving.opinions import SecondOpinions, in_shadow
from cag_serve.settings.cache import CacheSettings

AUDITS_WAITING = 8
RECHECKS_WAITING = 200
RECHECKS_AN_AUDIT = 4  # a check costs a fraction of a generation
SPARED = 2  # the square root of the hits that come before the first audit
CONTROLS_AN_AUDIT = 1 / 3  # of those that were not word for word
BUSY_PAUSE = 0.002
FREE_KINDS = ("prospect", "verified")


class Sampler:
    """Picks more than its rate at first, while little is known: the 9th hit, the 16th, the 25th."""

    def __init__(self) -> None:
        self._seen = 0
        self._picked_at = 0

    def pick(self, rate: float) -> int:
        """How many hits this one stands for; 0 if it is not picked."""
        self._seen += 1
        if _picks_among(self._seen, rate) == _picks_among(self._seen - 1, rate):
            return 0
        stands_for = self._seen - self._picked_at
        self._picked_at = self._seen
        return stands_for


def _picks_among(hits: int, rate: float) -> int:
    return int(max(hits * rate, math.sqrt(hits) - SPARED, 0)) if rate else 0


@dataclass(eq=False)
class Auditor:
    settings: CacheSettings
    can_generate: bool  # or else only a client's own miss can audit
    table: EntryTable
    finder: Finder
    hits: Hits
    generator: Generator
    flights: Flights
    opinions: SecondOpinions
    checks: Checks
    pricing: Pricing
    labels: Labels
    knowledge: KnowledgeBase
    audits: Backlog[Lookup] = field(init=False)
    rechecks: Backlog[Lookup] = field(init=False)

    def __post_init__(self) -> None:
        self.audits = Backlog(self._audit, AUDITS_WAITING)
        self.rechecks = Backlog(self._recheck, RECHECKS_WAITING)
        self._samplers: defaultdict[tuple[str, str], Sampler] = defaultdict(Sampler)

    def sample(self, lookup: Lookup) -> None:
        """Queues what is due. If live traffic leaves no room, the request itself is the audit."""
        hit = lookup.hit
        if hit and self.settings.shadow:
            self.opinions.would_hit(lookup)
        if not lookup.hit or not hit or hit.candidate.tier == "exact":
            return
        if self._stops(lookup, hit):
            return
        self.pricing.allowances[lookup.tenant].hit()
        if not lookup.storable:
            return
        rate = self.settings.audit_rate
        if self.checks.are_on(lookup.tenant) and hit.candidate.kind in FREE_KINDS:
            sampler = self._samplers[lookup.tenant, "recheck"]
            if stands_for := sampler.pick(min(RECHECKS_AN_AUDIT * rate, 1)):
                self.rechecks.offer(replace(lookup, stands_for=stands_for))
        if not hit.wording.is_pinned and (
            stands_for := self._samplers[lookup.tenant, "audit"].pick(rate)
        ):
            lookup.stands_for = stands_for
            queued = self.can_generate and self.audits.offer(
                replace(lookup, hit=None, withheld=hit)
            )
            if not queued and not lookup.request.controls.only_if_cached:
                lookup.withhold("it was chosen for an audit")

    def rehearse(self, lookup: Lookup) -> None:
        """Withholds what `sample` is sure to withhold, and counts nothing."""
        if lookup.hit and self.settings.shadow:
            lookup.withhold(in_shadow(lookup.hit))
        elif lookup.hit and lookup.hit.candidate.tier == "semantic":
            self._stops(lookup, lookup.hit)

    def _stops(self, lookup: Lookup, hit: Hit) -> bool:
        if self.labels.calibration(lookup.tenant).is_over_budget and not hit.wording.is_pinned:
            lookup.withhold("audits show more errors than the budget allows")
        return lookup.hit is None

    async def _audit(self, lookup: Lookup) -> None:
        while self.flights.places.held_by(lookup.tenant):
            await asyncio.sleep(BUSY_PAUSE)
        hit = lookup.withheld
        if (
            not hit
            or hit.wording.status != "live"
            or not self.knowledge.may_record(lookup.request, lookup.version)
        ):
            return  # the sources have changed, so a difference would prove nothing
        fresh = await self.generator.unattended(lookup, "audit")
        if not fresh or await self.opinions.compare(fresh) is None:
            return
        if not self.checks.are_on(lookup.tenant) and fresh.answer.text != hit.answer.text:
            if self._samplers[lookup.tenant, "control"].pick(CONTROLS_AN_AUDIT):
                await self._control(hit)

    async def _control(self, hit: Hit) -> None:
        """Asks a stored question again. Where the judge then sees a difference, the judge is wrong."""
        request = await self.table.answers.request_of(hit.wording)
        if request is None or is_personal(hit.wording.entry.scope):
            return
        lookup = self.finder.begin(request)
        lookup.storable = False
        if fresh := await self.generator.unattended(lookup, "audit"):
            agreed = await self.opinions.agrees(fresh, hit)
            if agreed is not None:
                self.labels.add(lookup.tenant, Label("control", agreed), None, None)

    async def _recheck(self, lookup: Lookup) -> None:
        hit = lookup.hit
        assert hit
        enquiry = lookup.enquiry()
        shown = Shown(hit.answer.text, hit.wording.shown_question)
        serves = await self.checks.serves(enquiry, shown, "recheck")
        if serves is None or not self.knowledge.may_record(lookup.request, lookup.version):
            return
        candidate = hit.candidate
        for kind, features in (
            ("recheck", [lookup.stands_for]),
            (candidate.kind, candidate.features),
        ):
            label = Label(kind, serves, features, candidate.confidence, candidate=hit.wording.id)
            self.labels.add(lookup.tenant, label, lookup.question, lookup.user)
        if serves:
            self.hits.link(lookup, hit.wording)
        else:
            self.opinions.report_wrong(
                lookup, hit, reason="the checker says that it does not serve"
            )
