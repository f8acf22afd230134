"""Finds a stored answer for a request."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cag_serve.cache import pins
from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.coherency import Coherency, status_after
from cag_serve.cache.lookup import NOTHING_SIMILAR, OTHER_SCOPE, Hit, Lookup, Refusal
from cag_serve.cache.outline import differences, outline_of
from cag_serve.cache.scope import Scopes, normalise
from cag_serve.core.batches import Batches
from cag_serve.core.errors import Failure
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.core.shares import Shares
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.checks import Checks
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import Candidate, Search
from cag_serve.matching.matcher import Matcher
from cag_serve.settings import Settings

log = logging.getLogger(__name__)

LONGEST_QUESTION = 1 << 20  # characters
MAX_WAITING = 512  # lookups; about a second of two cores


@dataclass(eq=False)
class Finder:
    settings: Settings
    scopes: Scopes
    table: EntryTable
    archive: Archive
    knowledge: KnowledgeBase
    coherency: Coherency
    matcher: Matcher
    checks: Checks
    labels: Labels
    lookups: Batches
    clock: Callable[[], float]
    places: Shares = field(default_factory=lambda: Shares(MAX_WAITING))

    def begin(self, request: Request) -> Lookup:
        """A request's place in the cache, before any search."""
        question = normalise(request.marked_question or request.question)
        return Lookup(
            request,
            self.scopes.place_of(request),
            question,
            self.knowledge.version,
            storable=request.controls.write and len(question) <= LONGEST_QUESTION,
        )

    async def find(self, request: Request) -> Lookup:
        """Calls no model. What a check might yet turn into a hit is left in `match.offers`."""
        lookup = self.begin(request)
        if not self.knowledge.is_current and not await self.knowledge.renew():
            lookup.reason = self.knowledge.why_behind
            lookup.storable = False
        elif not request.controls.read:
            lookup.reason = "a fresh answer was asked for"
        else:
            try:
                await self._search(lookup)
            except TimeoutError:
                lookup.reason = "the lookup passed its deadline"
            except Exception as error:
                if not isinstance(error, Failure):
                    log.warning("The lookup failed, so the request is answered uncached: %r", error)
                lookup.reason = "the lookup failed"
                lookup.storable = False
        return lookup

    async def check(self, lookup: Lookup) -> None:
        """Asks the checker about the lookup's offers, where that pays."""
        decision = await self.checks.decide(lookup.enquiry(), lookup.match)
        lookup.offered = lookup.match.offers
        lookup.match.offers = []
        lookup.verdicts = decision.verdicts
        lookup.reason = decision.reason
        if self.knowledge.may_record(lookup.request, lookup.version):
            lookup.match.verdicts = decision.verdicts
            for label in decision.labels:
                self.labels.add(lookup.tenant, label, lookup.question, lookup.user)
        if decision.hit:
            await self._accept(decision.hit, lookup)

    def foresee_check(self, lookup: Lookup) -> bool:
        """Whether `check` would call the checker. If not, the lookup gets the reason."""
        offers = self.checks.screen(lookup.enquiry(), lookup.match)
        if isinstance(offers, str):
            lookup.reason = offers
        return not isinstance(offers, str)

    async def _search(self, lookup: Lookup) -> None:
        known = self.table.exact(lookup.scope, lookup.question)
        found = self._pinned(lookup) or self._stored(lookup, known)
        if not (known or found):
            known = await self.archive.recall(lookup.scope, lookup.question, lookup.place.pins)
            found = self._stored(lookup, known)
        if found:
            await self._accept(found, lookup)
        if lookup.hit:
            return
        # A known question whose answer has lapsed is generated again, unless a pin answers it.
        has_lapsed = known is not None and known.status != "linked"
        place = lookup.place
        scopes = place.pins if has_lapsed else [*place.pins, place.scope, *place.wider]
        if not self.settings.cache.semantic:
            lookup.reason = lookup.reason or "no exact match"
        elif any(scope in self.table.indexes for scope in scopes):
            with self.places.place() as is_given:
                if is_given:
                    await self._match(lookup, known, only_pins=has_lapsed)
                else:
                    lookup.reason = "too many lookups are waiting"
        else:
            lookup.reason = lookup.reason or NOTHING_SIMILAR
        if not lookup.hit and known is None:
            lookup.elsewhere = self._elsewhere(lookup)

    def _pinned(self, lookup: Lookup) -> Candidate | None:
        place = lookup.place
        wording = pins.find(
            self.table, place.pins, place.scope, lookup.question, place.is_later_turn
        )
        return self._stored(lookup, wording)

    def _stored(self, lookup: Lookup, known: Wording | None) -> Candidate | None:
        """The question's own answer, or the one that the checker once passed for it."""
        if known is None:
            return None
        if known.status != "linked":
            return Candidate("exact", known)
        if not self.settings.cache.semantic:
            return None
        if self.labels.calibration(lookup.tenant).doubts_its_checker:
            return None
        for wording in known.entry.answering:
            if known.verdict_on(wording) and not self._why_not(wording, lookup.request):
                return Candidate("repeat", wording, link=known)
        return None

    async def _match(self, lookup: Lookup, known: Wording | None, only_pins: bool) -> None:
        calibration = self.labels.calibration(lookup.tenant)
        search = Search(
            lookup.question,
            lookup.tenant,
            None if only_pins else lookup.scope,
            calibration.fit,
            lambda wording: not self._why_not(wording, lookup.request),
            has_checker=self.checks.are_on(lookup.tenant),
            known=known,
            pins=lookup.place.pins,
            wider=[] if only_pins else lookup.place.wider,
            shared=lookup.place.shared,
            values=lookup.place.prompt.values,
            is_later_turn=lookup.place.is_later_turn,
        )
        async with asyncio.timeout(self.settings.cache.lookup_deadline):
            await self.matcher.prepare(search)
            match = await self.lookups.run(search, self.matcher.embed, self.matcher.match)
        lookup.match = match
        lookup.reason = lookup.reason if only_pins else match.reason
        if not lookup.request.controls.dry_run:
            calibration.recent.extend(match.considered)
        if match.hit:
            await self._accept(match.hit, lookup)

    def _elsewhere(self, lookup: Lookup) -> Refusal | None:
        """The same question with a live answer, in the scope that is most like the request's."""
        now = self.clock()
        twins = self.table.in_any_scope(lookup.tenant, lookup.question)
        searched = lookup.scope, *lookup.place.pins
        twins = [w for w in twins if w.entry.scope not in searched and w.entry.is_live(now)]
        if not twins:
            return None
        ours = outline_of(lookup.place.parts)
        outlines = {twin: twin.entry.outline for twin in twins}
        apart = {
            w: differences(ours, theirs) for w, theirs in outlines.items() if theirs is not None
        }
        twin = min(apart, key=lambda wording: len(apart[wording]), default=twins[0])
        parts = tuple(apart.get(twin, ()))
        return Refusal(twin, f"{OTHER_SCOPE} ({', '.join(parts)})" if parts else OTHER_SCOPE, parts)

    async def _accept(self, candidate: Candidate, lookup: Lookup) -> None:
        """Makes a candidate the hit, if its answer is fresh."""
        wording = candidate.wording.entry.pinned or candidate.wording
        answer = await self._fresh_answer(wording, lookup.request)
        if isinstance(answer, str):
            lookup.reason = answer
            lookup.unfit = Refusal(candidate.wording, answer)
        else:
            lookup.reason = None
            lookup.hit = Hit(candidate, wording, answer)

    async def _fresh_answer(self, wording: Wording, request: Request) -> Answer | str:
        """Or why there is none."""
        if blocked := self._why_not(wording, request):
            return blocked
        answer = await self.table.answers.get(wording)
        if answer is None:
            return "its answer could not be read"
        cap = request.max_tokens
        if answer.calls and cap and cap < answer.usage.completion_tokens:
            return "its tool call is longer than max_tokens"
        outdated = None
        if answer.grounding.version < self.knowledge.version and wording.status == "live":
            if request.controls.dry_run:
                outdated = await self.coherency.why_outdated(answer.grounding, request.tenant)
                if outdated:  # a copy, as `confirm` would leave it
                    entry = replace(wording.entry, pinned=None)
                    wording = replace(wording, entry=entry, status=status_after(outdated))
            else:
                outdated = await self.coherency.confirm(wording, answer.grounding)
        if blocked := self._why_not(wording, request):
            return outdated or blocked
        return answer

    def _why_not(self, wording: Wording, request: Request) -> str | None:
        wording = wording.entry.pinned or wording
        now = self.clock()
        if wording.status == "retired":
            return "its answer was retired"
        if now >= wording.expires + request.controls.past_expiry:
            return "its answer expired"
        if wording.is_pinned and wording is not wording.entry.pinned:
            return "a source changed"
        if wording.status == "stale":
            # The notice that goes with a stale answer would break JSON.
            if request.wants_json or not self.coherency.may_serve_stale(wording):
                return "a source changed"
        max_age = request.controls.max_age
        if max_age is not None and now - wording.created >= max_age:
            return "its answer is older than max-age"
        return None
