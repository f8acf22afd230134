"""What verdicts and grades do to the stored answers."""

from dataclasses import dataclass, field

from cachetools import LRUCache

from cag_serve.cache.hits import Hits
from cag_serve.cache.lookup import Hit, Lookup
from cag_serve.core.reply import Answer
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.errors import AGREED, Label
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import Offer
from cag_serve.matching.verdicts import Letter

WRONG_HITS_TO_RETIRE = 2  # of one answer


@dataclass(eq=False)
class Findings:
    table: EntryTable
    knowledge: KnowledgeBase
    labels: Labels
    hits: Hits
    _wrong_hits: LRUCache[int, int] = field(default_factory=lambda: LRUCache(10_000))

    def may_record(self, lookup: Lookup) -> bool:
        return self.knowledge.invalidations.may_record(lookup.request, lookup.version)

    def is_overtaken(self, hit: Hit) -> bool:
        """Whether its sources have changed, so that a grade would say nothing of the cache."""
        present = self.knowledge.corpus.chunks
        return not all(id in present for id in hit.answer.grounding.chunks)

    def learn(
        self, lookup: Lookup, judged: list[tuple[Offer, Letter]], is_a_first_check: bool
    ) -> None:
        """Nothing is learned from a checker while its hits are held back."""
        is_held = self.labels.calibration(lookup.tenant).is_over_budget
        lookup.may_learn = self.may_record(lookup) and not is_held
        for offer, letter in judged if lookup.may_learn else ():
            if is_a_first_check and letter != "N":
                self.table.mark_passed(offer.wording)
            for rated in (offer.candidate, *offer.ratings):
                rating = rated.features, rated.confidence
                label = Label(rated.kind, AGREED[letter], *rating, candidate=offer.wording.id)
                self.labels.add(lookup.tenant, label, lookup.question, lookup.user)

    def add_verdicts(self, wording: Wording, lookup: Lookup) -> None:
        if wording in self.table and self.may_record(lookup):
            self.table.add_verdicts(wording, lookup.kept_verdicts)

    def note_first_check(self, lookup: Lookup, wording: Wording, letter: Letter) -> None:
        """An answer that fails is deleted, since it may be a secret."""
        if self.may_record(lookup) and wording in self.table:
            if letter == "N":
                self.table.delete([wording])
            else:
                self.table.mark_passed(wording)

    def found_wrong(self, lookup: Lookup, served: Wording) -> None:
        self.hits.stop(lookup.question, lookup.scope, lookup.user, served)
        self._wrong_hits[served.id] = self._wrong_hits.get(served.id, 0) + 1
        if self._wrong_hits[served.id] >= WRONG_HITS_TO_RETIRE and not served.is_pinned:
            twins = (w for w in served.entry.answering if w.digest == served.digest)
            if len(same := list(twins)) == 1:  # a text that the model gives again is not at fault
                self.table.retire(same)

    def withdraw(self, lookup: Lookup, fresh: Answer) -> None:
        """A fresh answer that was graded wrong."""
        stored = self.table.exact(lookup.scope, lookup.question)
        if stored and stored.digest == fresh.digest and not stored.is_pinned:
            self.table.retire([stored])

    def forget_yeses(self, tenant: str) -> None:
        """Those of a checker that has been found too lenient."""
        entries = [entry for entry in self.table.of_tenant[tenant] if not entry.pinned]
        for wording in [wording for entry in entries for wording in entry.wordings]:
            if wording.status == "linked":
                self.table.delete([wording])
            elif yeses := [id for id, serves in (wording.verdicts or {}).items() if serves]:
                self.table.add_verdicts(wording, dict.fromkeys(yeses))
