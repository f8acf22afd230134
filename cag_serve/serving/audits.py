"""Has a sample of the hits and of the fresh answers graded, and acts on what is found."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cag_serve.cache.cases import Cases, context_of, dictates
from cag_serve.cache.findings import Findings
from cag_serve.cache.lookup import Hit, Lookup
from cag_serve.cache.usable import why_unusable
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Answer
from cag_serve.core.tasks import Backlog
from cag_serve.entries.review import ReviewQueue
from cag_serve.matching.assembly import Matching
from cag_serve.matching.errors import AGREED, FRESH, GRADE, TRIAL, Label
from cag_serve.matching.fit import CHECKED
from cag_serve.matching.verdicts import Letter
from cag_serve.serving.generation import Generated, Generator
from cag_serve.serving.usage import counted_reason
from cag_serve.settings.cache import CacheSettings
from cag_serve.store.counters import Counters

WAITING = 500
AT_ONCE = 16  # of one tenant
SPARED = 2  # the square root of the replies that come before the first audit
PACE_WITH_PASSAGES = 3.2  # such a grade needs no generation, so there can be more
LONGEST_GRADED = 30_000  # characters of a question with its answer
_OUTCOMES = {"Y": "right", "P": "incomplete", "N": "wrong", None: "undecided"}


class Audit(NamedTuple):
    lookup: Lookup
    hit: Hit | None  # None where the fresh answer itself is graded
    fresh: Answer | None = None


@dataclass(eq=False)
class Auditor:
    settings: CacheSettings
    can_generate: bool  # or else only a client's own miss gives a fresh answer
    matching: Matching
    cases: Cases
    findings: Findings
    generator: Generator
    review: ReviewQueue
    counters: Counters
    backlog: Backlog[Audit] = field(init=False)
    _seen: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.backlog = Backlog(self._audit, WAITING, AT_ONCE)

    def sample(self, lookup: Lookup) -> None:
        """Queues a hit that is due. If there is no room, the request itself is the audit."""
        hit = lookup.hit or lookup.withheld
        if hit and self.settings.shadow:
            self.counters.add("would_hit", hit.candidate.tier, tenant=lookup.tenant)
            self.counters.add("would_save", amount=hit.wording.cost, tenant=lookup.tenant)
        elif self.settings.shadow and not lookup.is_open:
            self.counters.add("would_miss", counted_reason(lookup), tenant=lookup.tenant)
        if hit and (hit.checked or hit.candidate.tier == "semantic"):
            self.matching.pricing.hit(lookup.tenant)
        if lookup.hit and self._is_due(lookup, lookup.hit):
            is_queued = self.can_generate and self.backlog.offer(Audit(lookup, lookup.hit))
            if not is_queued and not lookup.request.controls.only_if_cached:
                lookup.withhold("it was chosen for an audit")

    def generated(self, fresh: Generated) -> None:
        """A miss audits, at no further generation, the hit that was held back from it."""
        lookup = fresh.lookup
        if lookup.withheld:
            self.backlog.offer(Audit(lookup, lookup.withheld, fresh.answer))
        elif lookup.partial and self._is_due(lookup, lookup.partial):
            self.backlog.offer(Audit(lookup, replace(lookup.partial, answer=fresh.answer)))
        elif fresh.stored and self.matching.grader and self._picks(lookup.tenant, FRESH, pace=1):
            self.backlog.offer(Audit(lookup, None, fresh.answer))

    def _is_due(self, lookup: Lookup, hit: Hit) -> bool:
        if hit.candidate.tier == "exact" or hit.wording.is_pinned or not lookup.storable:
            return False
        has_passages = self.matching.grader and hit.answer.grounding.chunks
        is_picked = self._picks(lookup.tenant, GRADE, PACE_WITH_PASSAGES if has_passages else 1)
        calibration = self.matching.labels.calibration(lookup.tenant)
        if calibration.watched and self.settings.audit_rate:
            calibration.watched -= 1
            return True
        return is_picked

    def _picks(self, tenant: str, kind: str, pace: float) -> bool:
        """More than `audit_rate` at first, while little is known."""
        rate = self.settings.audit_rate

        def picks_among(replies: int) -> int:
            return int(max(replies * rate, pace * (math.sqrt(replies) - SPARED))) if rate else 0

        self._seen[tenant, kind] += 1
        seen = self._seen[tenant, kind]
        return picks_among(seen) > picks_among(seen - 1)

    async def _audit(self, audit: Audit) -> None:
        lookup, hit, fresh = audit
        if not self.findings.may_record(lookup):
            return
        if hit:
            await self._audit_hit(lookup, hit, fresh)
        elif fresh and (letter := await self._grade(lookup, fresh)):
            self._add(FRESH, letter, lookup)
            if letter == "N":
                self.findings.withdraw(lookup, fresh)

    async def _audit_hit(self, lookup: Lookup, hit: Hit, fresh: Answer | None) -> None:
        if self.findings.is_overtaken(hit):
            return
        letter = None
        if fresh is None and hit.answer.grounding.chunks:
            letter = await self._grade(lookup, hit.answer)
        if letter in (None, "N"):  # a wrong hit counts only once a fresh answer confirms it
            fresh = fresh or await self._fresh_answer(lookup)
            letter = await self._beside(fresh, lookup, hit) if fresh else letter

        tier = hit.candidate.tier
        self.counters.add("audits", tier, _OUTCOMES[letter])
        if self.settings.shadow:
            self.counters.add("shadow", tier, _OUTCOMES[letter], tenant=lookup.tenant)
        if letter and tier == "semantic" and self.findings.may_record(lookup):
            self._record(letter, lookup, hit, fresh)

    async def _fresh_answer(self, lookup: Lookup) -> Answer | None:
        afresh = replace(lookup, hit=None, partial=None, storable=not lookup.partial)
        generated = await self.generator.unattended(afresh, "audit")
        if generated and generated.stored:
            self.matching.learner.backlog.offer(generated.stored)
        return generated.answer if generated else None

    async def _beside(self, fresh: Answer, lookup: Lookup, hit: Hit) -> Letter | None:
        if fresh.digest == hit.answer.digest:
            return "Y"
        if why_unusable(fresh, lookup.request):
            return None
        if self.matching.grader:
            reference = fresh.whole_text if fresh.grounding.answered else None
            return await self._grade(lookup, hit.answer, reference)
        # Only a model that repeats itself word for word means something by other words.
        digests = [wording.digest for wording in hit.wording.entry.answering]
        return "N" if len(set(digests)) < len(digests) or fresh.calls else None

    async def _grade(
        self, lookup: Lookup, answer: Answer, reference: str | None = None
    ) -> Letter | None:
        grader = self.matching.grader
        text = answer.whole_text
        if not grader or len(lookup.question) + len(text) > LONGEST_GRADED or dictates(lookup):
            return None
        passages = await self.cases.passages_for_a_grade(lookup, answer)
        about = answer.grounding.kind, lookup.tenant, context_of(lookup), reference
        return await grader.grade(lookup.question, text, passages, *about)

    def _record(self, letter: Letter, lookup: Lookup, hit: Hit, fresh: Answer | None) -> None:
        calibration = self.matching.labels.calibration(lookup.tenant)
        was_held = calibration.is_over_budget
        self._add(TRIAL if was_held and lookup.withheld else GRADE, letter, lookup, hit)
        if hit.candidate.kind == CHECKED:  # free hits get no verdicts otherwise
            self._add(CHECKED, letter, lookup, hit)
        if letter == "N":
            self.findings.found_wrong(lookup, hit.wording)
            about = lookup.question, lookup.scope, lookup.user, hit.wording
            self.review.add(
                new_id(), "audit", *about, answer=hit.answer.text, fresh_answer=fresh and fresh.text
            )
        if calibration.is_over_budget and not was_held:
            self.findings.forget_yeses(lookup.tenant)

    def _add(self, kind: str, letter: Letter, lookup: Lookup, hit: Hit | None = None) -> None:
        label = Label(kind, AGREED[letter])
        if hit:
            rating = hit.candidate.features if kind == CHECKED else (), hit.candidate.confidence
            label = Label(kind, AGREED[letter], *rating, candidate=hit.wording.id)
        if self.findings.may_record(lookup):
            self.matching.labels.add(lookup.tenant, label, lookup.question, lookup.user)
