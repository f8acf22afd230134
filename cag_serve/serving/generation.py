"""Generates an answer and offers it to the cache: for a miss, an audit or a refresh."""

import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from cag_serve.agent.agent import Agent
from cag_serve.cache.admission import Admission, NotStored
from cag_serve.cache.cases import Cases
from cag_serve.cache.lookup import Lookup
from cag_serve.cache.usable import why_unfinished
from cag_serve.core.deltas import Choice, Delta, Usage, assemble
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Answer, Grounding, Outcome
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.match import NewAnswer
from cag_serve.matching.pricing import Pricing
from cag_serve.settings.model import Prices
from cag_serve.store.counters import Counters

log = logging.getLogger(__name__)

FALLBACK_LIFETIME = 300.0  # seconds; a stand-in's answer should not long outlast the outage


@dataclass(frozen=True, slots=True)
class Generated:
    """A finished answer."""

    lookup: Lookup
    answer: Answer
    stored: NewAnswer | None


@dataclass(eq=False)
class Generator:
    agent: Agent
    cases: Cases
    admission: Admission
    knowledge: KnowledgeBase
    pricing: Pricing
    prices: Prices
    counters: Counters

    def outcome_for(self, lookup: Lookup) -> Outcome:
        version = self.knowledge.version
        outcome = Outcome(
            "miss" if lookup.storable and lookup.request.controls.read else "bypass",
            Grounding(version, written=version),
            wording_id=new_id(),
            reason=lookup.told_reason,
            stored=lookup.storable,
        )
        if lookup.partial:
            outcome.cache = "partial"
            outcome.checked = True
            opening = lookup.partial.wording
            outcome.grounding.openings = [*lookup.partial.answer.grounding.openings, opening.id]
            outcome.grounding.limit_lifetime(opening.deadline - self.admission.clock())
            if opening.is_pinned:  # a copy would outlive the pin's next correction
                outcome.grounding.unstorable = "it begins with a pinned answer"
                outcome.stored = False
        return outcome

    async def run(
        self, lookup: Lookup, outcome: Outcome, then: Callable[[Generated], None]
    ) -> AsyncGenerator[Delta, None]:
        began = time.monotonic()
        written = []
        async with aclosing(self._write(lookup, outcome.grounding)) as deltas:
            async for delta in deltas:
                if delta.max_age == 0:
                    outcome.grounding.unstorable = "the upstream's Cache-Control forbids it"
                    outcome.stored = False
                outcome.grounding.limit_lifetime(delta.max_age)
                if delta.model:
                    outcome.grounding.limit_lifetime(FALLBACK_LIFETIME)
                written.append(delta)
                yield delta
        if generated := await self.finish(lookup, outcome, written, time.monotonic() - began):
            then(generated)

    async def finish(
        self, lookup: Lookup, outcome: Outcome, written: list[Delta], seconds: float
    ) -> Generated | None:
        """Counts a generation, and stores it or says in `outcome` why not."""
        answer = None
        stored = None
        try:
            answer = self._answer(lookup, written, outcome.grounding, seconds)
            if lookup.storable:
                stored = await self._admit(lookup, answer, outcome.wording_id)
                outcome.entry_id = stored.wording.entry.id
        except NotStored as why:
            if lookup.storable:
                self.counters.add("not_stored", str(why))
                outcome.reason = f"{outcome.reason}; not stored, since {why}"
        outcome.stored = stored is not None
        return Generated(lookup, answer, stored) if answer else None

    async def unattended(self, lookup: Lookup, purpose: str) -> Generated | None:
        """Generates with no client waiting."""
        request = lookup.request
        request = replace(
            request,
            controls=replace(request.controls, unattended=True, wrap=None),
            purpose=purpose,
            stream=False,
            max_tokens=None,
            logprobs=None,
            forwarded=request.identity | request.privacy,
            actions=[],
        )
        lookup = replace(lookup, request=request)
        finished: list[Generated] = []
        async for _ in self.run(lookup, self.outcome_for(lookup), finished.append):
            pass
        return finished[0] if finished else None

    async def _write(self, lookup: Lookup, grounding: Grounding) -> AsyncGenerator[Delta, None]:
        request = lookup.request
        opening = lookup.partial.answer if lookup.partial else None
        joint = ""
        if opening:
            yield Delta(opening.text)
            joint = "\n\n"
            left = request.max_tokens and request.max_tokens - opening.usage.completion_tokens
            request = replace(request, max_tokens=left)
        async with aclosing(self.agent.run(request, grounding, opening)) as deltas:
            async for delta in deltas:
                if joint and delta.text:
                    delta = replace(delta, text=joint + delta.text)
                    joint = ""
                yield delta

    def _answer(
        self, lookup: Lookup, written: list[Delta], grounding: Grounding, seconds: float
    ) -> Answer:
        choices, usage = assemble(written)
        cost = self.prices.paid_for(usage)
        is_a_miss = lookup.request.purpose == "answer"
        purpose = "miss" if is_a_miss else lookup.request.purpose
        self.counters.add("generations", purpose, tenant=lookup.tenant)
        self.counters.add("tokens_spent", purpose, amount=usage.total, tenant=lookup.tenant)
        self.counters.add("money_spent", purpose, amount=cost, tenant=lookup.tenant)
        self.counters.time("generation", seconds)
        if why := why_unfinished(choices):
            raise NotStored(why)
        if lookup.partial:  # a replay is as long as both parts
            usage += Usage(completion_tokens=lookup.partial.answer.usage.completion_tokens)
        answer = Answer([choice.text for choice in choices], usage, grounding, seconds)
        if any(choice.extra or choice.tool_calls for choice in choices):
            answer.fields = list(map(_fields_of, choices))
        if usage.total:  # the server's own refusal costs nothing, and tells nothing of costs
            self.pricing.generated(self.cases.plain(lookup, [answer.text]), answer, cost)
        return answer

    async def _admit(self, lookup: Lookup, answer: Answer, id: int) -> NewAnswer:
        try:
            return await self.admission.admit(lookup, answer, id)
        except NotStored:
            raise
        except Exception as error:
            log.warning("An answer could not be stored: %r", error)
            raise NotStored("storing it failed") from None


def _fields_of(choice: Choice) -> dict[str, Any]:
    calls = list(choice.tool_calls.values())
    return choice.extra | ({"tool_calls": calls} if calls else {})
