"""Stores a finished answer as an entry of its own, or says why not."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import orjson

from cag_serve.cache import pins
from cag_serve.cache.boilerplate import Boilerplate
from cag_serve.cache.coherency import Coherency
from cag_serve.cache.eviction import Eviction
from cag_serve.cache.expiry import Lifetime, lifetime_of
from cag_serve.cache.lookup import Lookup
from cag_serve.cache.outline import outline_of
from cag_serve.cache.usable import why_unusable
from cag_serve.cache.volatility import Volatility
from cag_serve.core.reply import Answer
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.entries.answers import kept_of
from cag_serve.entries.entry import NEVER, Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Chunk
from cag_serve.matching.checks import Checks
from cag_serve.matching.fit import EQUAL
from cag_serve.matching.match import NewAnswer
from cag_serve.matching.questions import QuestionVectors
from cag_serve.settings import Settings

_DIGIT = re.compile(r"\d")
JUDGED_BY_TEXT = 1  # offers
FOR_ONE_ASKER = "it must differ for each asker"


class NotStored(Exception):
    """Its message is a fixed reason, with no user's text in it."""


@dataclass(eq=False)
class Admission:
    settings: Settings
    table: EntryTable
    knowledge: KnowledgeBase
    coherency: Coherency
    eviction: Eviction
    vectors: QuestionVectors
    checks: Checks
    volatility: Volatility
    boilerplate: Boilerplate
    pool: Pool
    clock: Callable[[], float]

    async def is_for_one_asker(self, lookup: Lookup) -> bool:
        """Read from the question alone, so that it need not wait for another's answer."""
        varies = await self.pool.run(self.volatility.of, lookup.question, "", False, lookup.tenant)
        return varies == "asker"

    async def admit(self, lookup: Lookup, answer: Answer, id: int) -> NewAnswer:
        """Raises `NotStored`."""
        lifetime, is_doubted = await self._lifetime(lookup, answer)
        usage = answer.usage
        cost = self.settings.model.prices.paid_for(usage)
        times_asked = self.settings.cache.admit_after
        if is_asked := lookup.request.purpose not in ("refresh", "audit"):
            times_asked = self.eviction.count_asking(lookup.scope, lookup.question)
        if cost < self.settings.cache.admit_cost or times_asked < self.settings.cache.admit_after:
            raise NotStored("it is below cache.admit_after or cache.admit_cost")
        if answer.grounding.kind == "answer" and not answer.calls:
            await self._refuse_boilerplate(lookup, answer, id)
        vector = None if answer.calls else await self.vector_for(lookup)
        if await self.coherency.why_outdated(answer.grounding, lookup.tenant):
            raise NotStored("a source changed meanwhile")
        former = self._former(lookup)

        now = self.clock()
        # A question's own answer goes before a pin that it is only a rewording of.
        if vector is not None and is_asked and not (former and former.is_live(now)):
            if pins.any_near(self.table, lookup.place.pins, vector, lookup.pins_weighed):
                raise NotStored("a pin that it was not checked against may answer it")
        present = self.knowledge.corpus.chunks
        is_alone = former and len(former.entry.wordings) == 1
        wording = Wording(
            id=id,
            question=lookup.question,
            entry=Entry(
                former.entry.id if former and is_alone else id, lookup.tenant, lookup.scope
            ),
            created=now,
            expires=min(now + lifetime.first, NEVER / 2),
            deadline=min(now + lifetime.longest, NEVER / 2),  # NEVER would make it a pin
            used=now,
            cost=cost,
            size=len(orjson.dumps([lookup.question, answer, kept_of(lookup.request)])),
            digest=answer.digest,
            chunks=chunks_by_source(filter(None, map(present.get, answer.grounding.chunks))),
            user=lookup.user,
            answered=answer.grounding.answered,
            hits=times_asked - 1 if is_asked else 0,
            verdicts=lookup.kept_verdicts or None,
            passed=False if is_doubted else None,
            outline=outline_of(lookup.place.parts),
        )
        if former and lookup.request.purpose == "refresh":
            wording.user = former.user
            wording.used = former.used  # a refresh is not a use, or nothing would ever lapse
        self.table.insert(wording, vector, answer, lookup.request)
        self.eviction.make_room(now, spare=wording.entry)
        former_entry = former.entry if former and not is_alone else None
        offered = [offer.candidate for offer in lookup.match.offers[:JUDGED_BY_TEXT]]
        unjudged = [candidate for candidate in offered if candidate.kind == EQUAL]
        return NewAnswer(wording, answer, vector, unjudged, former_entry)

    async def vector_for(self, lookup: Lookup) -> Vectors | None:
        if not self.settings.cache.semantic or lookup.match.vector is not None:
            return lookup.match.vector
        return await self.pool.run(self.vectors.of, lookup.question, lookup.tenant)

    async def _lifetime(self, lookup: Lookup, answer: Answer) -> tuple[Lifetime, bool]:
        """And whether it may be a secret or momentary, and is left to the checker."""
        if not answer.calls and not all(map(is_visible, answer.choices)):
            raise NotStored("it is empty")
        if flaw := why_unusable(answer, lookup.request):
            raise NotStored(flaw)
        grounded = bool(answer.grounding.sources)
        varies = await self.pool.run(
            self.volatility.of, lookup.question, answer.text, grounded, lookup.tenant
        )
        is_doubted = bool(varies) and self.checks.is_working and not self.settings.cache.shadow
        if is_doubted:
            varies = None
        if varies == "asker":
            raise NotStored(FOR_ONE_ASKER)
        # A client's tools tell the moment, and their results are in the scope.
        has_a_date = any(_DIGIT.search(str(call.get("function"))) for call in answer.calls)
        is_by_tools = "tool results" in lookup.place.parts or (answer.calls and not has_a_date)
        momentary = varies == "moment" and not is_by_tools
        lifetime = lifetime_of(answer, lookup.request, self.settings.cache, momentary)
        if lifetime.first <= 0:
            raise NotStored("it holds only for the moment" if momentary else "its ttl is 0")
        return lifetime, is_doubted

    async def _refuse_boilerplate(self, lookup: Lookup, answer: Answer, id: int) -> None:
        ids = await self.boilerplate.others_given(answer.text, lookup.question, id, lookup.tenant)
        if ids:
            self.table.retire(self.table.wordings[id] for id in ids if id in self.table.wordings)
            raise NotStored("the same text was given to unrelated questions")

    def _former(self, lookup: Lookup) -> Wording | None:
        """The wording that a new one would replace. Nothing may be awaited after this."""
        if not self.knowledge.changes.is_current:
            raise NotStored(self.knowledge.changes.why_behind)
        if not self.knowledge.invalidations.may_record(lookup.request, lookup.version):
            raise NotStored("its asker has been erased")
        former = self.table.exact(lookup.scope, lookup.question)
        if former and former.entry.pinned:
            raise NotStored("the question has a pinned answer")
        if former is None and lookup.request.purpose == "refresh":
            raise NotStored("its question has been dropped")
        return former


def is_visible(text: str) -> bool:
    return any(character.isprintable() and not character.isspace() for character in text)


def chunks_by_source(chunks: Iterable[Chunk]) -> dict[str, list[str]] | None:
    by_source: dict[str, list[str]] = {}
    for chunk in chunks:
        by_source.setdefault(chunk.document.id, []).append(chunk.id)
    return by_source or None
