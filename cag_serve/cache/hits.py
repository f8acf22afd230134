"""What a served hit leaves behind."""

from collections.abc import Callable
from dataclasses import dataclass

from cag_serve.cache.eviction import Eviction
from cag_serve.cache.lookup import Lookup
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Grounding, Outcome
from cag_serve.entries.entry import Entry, Verdicts, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.settings.cache import CacheSettings
from cag_serve.store import schema
from cag_serve.store.store import Store

DRAFT_CONFIDENCE = 0.8


@dataclass(eq=False)
class Hits:
    settings: CacheSettings
    store: Store
    table: EntryTable
    knowledge: KnowledgeBase
    eviction: Eviction
    clock: Callable[[], float]

    def use(self, lookup: Lookup) -> Outcome:
        """Counts a hit as served."""
        assert lookup.hit
        candidate = lookup.hit.candidate
        grounding = lookup.hit.answer.grounding
        outcome = Outcome(
            candidate.tier,
            grounding,
            wording_id=candidate.wording.id,
            entry_id=lookup.hit.wording.entry.id,
            confidence=candidate.confidence * (DRAFT_CONFIDENCE if grounding.draft else 1),
            checked=lookup.hit.checked,
            stale=lookup.hit.wording.status == "stale",
        )
        now = self.clock()
        if now >= lookup.hit.wording.expires and lookup.request.controls.past_expiry:
            outcome.expired = True
            outcome.reason = "the model failed, so an expired answer was served"
        if not self.knowledge.invalidations.may_record(lookup.request, lookup.version):
            return outcome
        if not outcome.expired:
            self.table.touch(candidate.wording, now, self.settings.ttl_per_hit)
        if candidate.link:
            candidate.link.used = now
        if candidate.kind == "checked":
            self.link(lookup, candidate.wording)
        if outcome.cache == "semantic":
            outcome.hit_id = new_id()  # so that feedback can tell which question this was
            details = {"question": lookup.question, "scope": lookup.scope}
            origin = {"tenant": lookup.tenant, "user": lookup.user, "created": now}
            self.store.insert(
                schema.hits, id=outcome.hit_id, entry=outcome.entry_id, details=details, **origin
            )
        return outcome

    def opened(self, lookup: Lookup) -> None:
        """Counts the answer that a partial hit begins with as used."""
        if lookup.partial and self.knowledge.invalidations.may_record(
            lookup.request, lookup.version
        ):
            self.table.touch(lookup.partial.wording, self.clock(), 0)

    def link(self, lookup: Lookup, served: Wording) -> None:
        """Makes the question a wording of an answer that the checker has passed for it."""
        scope = served.entry.scope
        # A verdict that was given with a history holds only with it.
        if served not in self.table or (scope != lookup.scope and lookup.place.is_later_turn):
            return
        verdicts = lookup.kept_verdicts | {served.id: True}
        known = self.table.exact(scope, lookup.question)
        if known and known.status != "linked":
            self.table.add_verdicts(known, verdicts)
            return
        now = self.clock()
        linked = Wording.without_answer(
            new_id(), lookup.question, served.entry, "linked", lookup.user, now
        )
        linked.verdicts = verdicts
        if (found := lookup.evidence) and found.searches and not served.is_pinned:
            linked.evidence = Grounding(
                found.version,
                chunks=found.chunks,
                searches=found.searches,
                collections=found.collections,
            )
        self.table.insert(linked, lookup.match.vector)
        self.eviction.make_room(now, spare=served.entry)

    def stop(self, question: str, scope: str, user: str | None, served: Wording) -> None:
        """Keeps a wrong answer from that question, which is generated when it next comes."""
        link = self.table.exact(served.entry.scope, question)
        if link and link.status == "linked" and link.entry.scope != scope:
            self.table.delete([link])
        known = self.table.exact(scope, question)
        verdicts: Verdicts = {served.id: False}
        if known and known.status != "linked":
            if known.entry.pinned:
                return  # only an operator takes a pin from a question
            self.table.add_verdicts(known, verdicts)
            if known.digest == served.digest:  # else it has had another answer since
                self.table.retire([known])
            return
        id = new_id()
        entry = Entry(id, served.entry.tenant, scope)
        unanswered = Wording.without_answer(id, question, entry, "retired", user, self.clock())
        unanswered.verdicts = verdicts
        self.table.insert(unanswered, self.table.vector_of(known) if known else None)
