"""Looks for the stored answers that may serve a request. Nothing here decides on a hit."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from cag_serve.cache import pins
from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.cases import Cases
from cag_serve.cache.elsewhere import Elsewhere
from cag_serve.cache.freshness import Freshness
from cag_serve.cache.lookup import Lookup, Refusal
from cag_serve.core.batches import Batches
from cag_serve.core.shares import Shares
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.assembly import Matching
from cag_serve.matching.fit import Contender
from cag_serve.matching.match import Candidate, Match, Search
from cag_serve.settings.cache import CacheSettings

MAX_WAITING = 512  # lookups; about a second of two cores


@dataclass(eq=False)
class Candidates:
    settings: CacheSettings
    table: EntryTable
    archive: Archive
    matching: Matching
    freshness: Freshness
    cases: Cases
    elsewhere: Elsewhere
    batches: Batches
    places: Shares = field(default_factory=lambda: Shares(MAX_WAITING))

    def pin_of_the_question(self, lookup: Lookup) -> Candidate | None:
        place = lookup.place
        pin = pins.find(self.table, place.pins, place.scope, lookup.question, place.is_later_turn)
        return self._of_wording(pin, lookup)

    async def of_the_question(self, lookup: Lookup) -> Candidate | None:
        """Its own answer, or the one that the checker once passed for it."""
        place = lookup.place
        question = lookup.question
        known = self.table.exact(place.scope, question)
        known = known or await self.archive.recall(place.scope, question, place.pins)
        return self._of_wording(known, lookup)

    async def around(self, lookup: Lookup) -> Match:
        if not self.settings.semantic:
            return Match(reason="no exact match")
        place = lookup.place
        known = self.table.exact(place.scope, lookup.question)
        # A known question whose answer has lapsed is generated again, unless a pin answers it.
        has_lapsed = known is not None and known.status != "linked"
        search = Search(
            lookup.question,
            lookup.tenant,
            None if has_lapsed else place.scope,
            self.matching.labels.fit_of(lookup.tenant),
            partial(self._is_servable, lookup),
            lambda answer: self.cases.public_text(lookup, answer),
            has_checker=self.matching.checks.are_on(lookup.tenant),
            known=known,
            pins=place.pins,
            wider=[] if has_lapsed else place.wider,
            shared=place.shared,
            values=place.prompt.values,
            is_later_turn=place.is_later_turn,
        )
        if self.table.indexes.keys().isdisjoint([search.scope, *search.pins, *search.wider]):
            return Match()
        with self.places.place() as is_given:
            if not is_given:
                return Match(reason="too many lookups are waiting")
            return await self._match(search, lookup.request.controls.dry_run)

    async def in_other_scopes(self, lookup: Lookup) -> Refusal | None:
        """Only to say why it missed."""
        if self.table.exact(lookup.scope, lookup.question):
            return None
        if twin := self.elsewhere.twin(lookup):
            return twin
        scopes = self.elsewhere.other_scopes(lookup)
        if not (scopes and self.settings.semantic):
            return None

        embed = partial(self.matching.vectors.of, tenant=lookup.tenant)
        search = partial(self.elsewhere.rewording, lookup, scopes)
        async with asyncio.timeout(self.settings.lookup_deadline):
            return await self.batches.run(lookup.question, embed, search)

    def _is_servable(self, lookup: Lookup, wording: Wording) -> bool:
        if pins.is_overruled(self.table, lookup.place.pins, wording):
            return False
        return not self.freshness.why_not(wording, lookup.request)

    def _of_wording(self, known: Wording | None, lookup: Lookup) -> Candidate | None:
        if known is None:
            return None
        if known.status != "linked":
            return Candidate("exact", known)
        for wording in known.entry.answering if self.settings.semantic else ():
            if known.verdict_on(wording) and not self.freshness.why_not(wording, lookup.request):
                return Candidate("repeat", wording, link=known)
        return None

    async def _match(self, search: Search, is_dry_run: bool) -> Match:
        matcher = self.matching.matcher
        async with asyncio.timeout(self.settings.lookup_deadline):
            await matcher.prepare(search)
            match: Match = await self.batches.run(search, matcher.embed, matcher.match)
        if match.offers and not is_dry_run:
            first = match.offers[0].candidate
            contender = Contender(first.kind, first.features, first is match.contender)
            self.matching.labels.calibration(search.tenant).recent.append(contender)
        return match
