"""Answers a miss, with one generation for all who ask the same at once."""

from collections.abc import Hashable
from dataclasses import dataclass

from cag_serve.agent.planning import Planning
from cag_serve.cache.admission import Admission
from cag_serve.cache.lookup import Lookup
from cag_serve.core.errors import NotCached
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Reply
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.serving.flights import Flights
from cag_serve.serving.follow_ups import FollowUps
from cag_serve.serving.generation import Generator


@dataclass(eq=False)
class Misses:
    is_shadow: bool
    knowledge: KnowledgeBase
    admission: Admission
    generator: Generator
    flights: Flights
    follow_ups: FollowUps
    planning: Planning

    def is_under_way(self, lookup: Lookup) -> bool:
        return self._key(lookup) in self.flights

    async def answer(self, lookup: Lookup, may_share: bool) -> Reply:
        if lookup.request.controls.only_if_cached:
            raise NotCached(f"Not in the cache: {lookup.told_reason}.")
        self.knowledge.require_current()
        key = self._key(lookup) if may_share else new_id()
        if key in self.flights:
            flight = self.flights.join(key)
            if not await self.admission.is_for_one_asker(lookup) and not flight.is_cancelled:
                return Reply(flight.outcome, flight.overhear(lookup.request.stream), collapsed=True)
            key = new_id()
        outcome = self.generator.outcome_for(lookup)
        deltas = self.generator.run(lookup, outcome, self.follow_ups.generated)
        return Reply(outcome, self.flights.start(key, outcome, deltas).listen())

    def _key(self, lookup: Lookup) -> Hashable:
        """Equal for requests that one generation can answer."""
        request = lookup.request
        controls = request.controls
        may_act = self.planning.may_act and not controls.unattended
        if self.is_shadow or may_act or not (lookup.storable and controls.read):
            return new_id()
        asker = request.user if self.planning.depends_on_the_caller else None
        limits = request.max_tokens, request.logprobs, controls.ttl, controls.unattended
        return lookup.scope, lookup.question, self.knowledge.version, asker, limits
