"""What would happen to a request, found by making its lookup as a dry run."""

import heapq
from dataclasses import dataclass, replace
from typing import Any

from cag_serve.cache.lookup import Lookup
from cag_serve.cache.outline import differences, outline_of
from cag_serve.core.ids import show_id
from cag_serve.core.request import Request
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.labels import Labels
from cag_serve.matching.questions import QuestionVectors
from cag_serve.operating import accounts
from cag_serve.serving.cache import Cache

WOULD_CHECK = "the checker would decide"
SCOPES_SEARCHED = 200  # of a tenant's others, those used last
NEAR = 0.8  # cosine
LISTED_ELSEWHERE = 3


@dataclass(eq=False)
class Explanations:
    cache: Cache
    table: EntryTable
    labels: Labels
    vectors: QuestionVectors
    pool: Pool

    async def explain(self, request: Request, check: bool) -> dict[str, Any]:
        """Leaves no trace, and calls the checker only if asked to."""
        controls = request.controls
        dry_run = replace(request, controls=replace(controls, write=False, dry_run=True))
        lookup = await self.cache.rehearse(dry_run, check)
        needs_a_check = lookup.is_open and not controls.only_if_cached
        hit = lookup.hit
        match = lookup.match
        cache = "miss" if controls.read and controls.write else "bypass"
        cache = hit.candidate.tier if hit else "partial" if lookup.partial else cache
        reason = lookup.full_reason
        advice = accounts.advice_for(cache, WOULD_CHECK if needs_a_check else reason)
        offered = [offer.candidate for offer in accounts.offered(lookup)]
        weighed = [hit.candidate] if hit else [offer.candidate for offer in match.offers]
        nearest = hit.candidate.wording if hit else match.nearest
        return {
            "cache": cache,
            "reason": f"{reason}, so {WOULD_CHECK}" if needs_a_check else reason,
            "why": accounts.why_it_hit(lookup),
            "advice": advice,
            "needs_check": needs_a_check,
            "confidence": max((candidate.confidence for candidate in weighed), default=None),
            "cutoff": self.labels.fit_of(request.tenant).cutoff,
            "nearest": nearest and _named(nearest),
            "offers": [_named(c.wording) | {"confidence": c.confidence} for c in offered],
            "considered": accounts.with_questions(accounts.considered(lookup), self.table),
            "elsewhere": [] if hit else await self.pool.run(self._in_other_scopes, lookup),
            "answer": hit and hit.answer.text,
            "entry_id": hit and show_id(hit.wording.entry.id),
            "scope": list(lookup.place.parts),
        }

    def _in_other_scopes(self, lookup: Lookup) -> list[dict[str, Any]]:
        """Rewordings that the lookup could not see. Too slow to look for on every miss."""
        entries = list(self.table.of_tenant.get(lookup.tenant, ()))
        used = {entry.scope: entry.used for entry in sorted(entries, key=lambda entry: entry.used)}
        others = used.keys() - {lookup.scope, *lookup.place.pins}
        scopes = heapq.nlargest(SCOPES_SEARCHED, others, key=used.__getitem__)
        indexes = list(filter(None, map(self.table.indexes.get, scopes)))
        if not indexes or (vector := self.vectors.of(lookup.question, lookup.tenant)) is None:
            return []
        found = [pair for index in indexes for pair in index.search(vector, 1)]
        ours = outline_of(lookup.place.parts)
        listed = []
        for wording, cosine in heapq.nlargest(LISTED_ELSEWHERE, found, key=lambda pair: pair[1]):
            if cosine >= NEAR and wording.question != lookup.question:
                theirs = wording.entry.outline
                parts = [] if theirs is None else differences(ours, theirs)
                listed.append(_named(wording) | {"similarity": round(cosine, 3), "differs": parts})
        return listed


def _named(wording: Wording) -> dict[str, Any]:
    return {"question": wording.shown_question, "entry_id": show_id(wording.entry.id)}
