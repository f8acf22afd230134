"""Learns from each new answer: equal texts are one entry, and a verdict where no checker gave one."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cag_serve.core.reply import Answer
from cag_serve.core.tasks import Backlog
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry
from cag_serve.entries.table import EntryTable
from cag_serve.matching.checks import Checks
from cag_serve.matching.errors import Label
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import NewAnswer
from cag_serve.matching.matcher import Matcher
from cag_serve.matching.prompt import Case
from cag_serve.matching.space import Whitening
from cag_serve.matching.votes import votes_of
from cag_serve.text.words import search_terms

RIVALS = 12  # entries that may hold the same text
LATEST = 40  # wordings of an entry, among which its texts are looked for
HEIRS_TESTED_ON = 3  # wordings
FEWEST_TERMS = 3  # of a text whose repeat shows anything; "Yes" and "42" do not
BACKLOG = 2000


@dataclass(eq=False)
class Learner:
    table: EntryTable
    matcher: Matcher
    checks: Checks
    labels: Labels
    pool: Pool
    clock: Callable[[], float]
    backlog: Backlog[NewAnswer] = field(init=False)

    def __post_init__(self) -> None:
        self.backlog = Backlog(self.learn, BACKLOG)

    async def learn(self, new: NewAnswer) -> None:
        wording = new.wording
        tenant = wording.entry.tenant
        if wording not in self.table:
            return
        whitening = self.labels.calibration(tenant).fit.whitening
        rivals = await self.pool.run(self._rivals, new, whitening)
        same = await self.pool.run(self._same, new, rivals)
        if not same and self.checks.are_on(tenant):
            same = await self._inherited(new, rivals[:1])
        if wording not in self.table:
            return  # it has been replaced, or its asker erased
        for candidate in new.unjudged:
            entry = candidate.wording.entry
            if not entry.pinned:  # an operator's answer is meant to differ from the model's
                rating = candidate.features, candidate.confidence
                label = Label(
                    candidate.kind, entry in same, *rating, wording.id, candidate.wording.id
                )
                self.labels.add(tenant, label, wording.question, wording.user)
        self._merge([wording.entry, *same])
        await self.labels.refit()

    def _rivals(self, new: NewAnswer, whitening: Whitening | None) -> list[Entry]:
        """Looked up again, since other answers may have come meanwhile."""
        wording = new.wording
        rivals = [new.former] if new.former else []
        scopes = [wording.entry.scope]
        if new.vector is not None:
            near = self.matcher.neighbours(wording.question, new.vector, scopes, whitening, wording)
            if near:
                votes = votes_of(near, self.table.wordings)
                ranked = (-votes.serves.astype(float) @ near.weights).argsort()[:RIVALS]
                rivals += [votes.entries[row] for row in ranked]
                rivals += [neighbour.entry for neighbour in near.wordings[:2]]
        others = (entry for entry in dict.fromkeys(rivals) if entry is not wording.entry)
        return [entry for entry in others if entry.scope in scopes]

    def _same(self, new: NewAnswer, rivals: list[Entry]) -> list[Entry]:
        def is_same(entry: Entry) -> bool:
            twins = (w for w in entry.answering[-LATEST:] if w.digest == new.wording.digest)
            twin = next(twins, None)
            answer = self.table.answers.get_from_thread(twin) if twin else None
            return answer is not None and _are_one(new.answer, answer)

        return list(filter(is_same, rivals))

    async def _inherited(self, new: NewAnswer, rivals: list[Entry]) -> list[Entry]:
        """An entry whose answer is gone takes the new one, if that serves a few of its wordings."""
        for entry in rivals:
            wordings = entry.wordings
            if len(wordings) < HEIRS_TESTED_ON or entry.is_live(self.clock()):
                continue
            for wording in wordings[:: len(wordings) // HEIRS_TESTED_ON][:HEIRS_TESTED_ON]:
                case = Case(wording.question, [new.answer.text], entry.tenant)
                if await self.checks.letter_for(case, "successor") != "Y":
                    return []
            return [entry]
        return []

    def _merge(self, entries: list[Entry]) -> None:
        """A pin reaches further questions only by a hit, which can be marked wrong."""
        present = (entry for entry in entries if self.table.entries.get(entry.id) is entry)
        entries = [entry for entry in present if not entry.pinned]
        if len(entries) > 1:
            kept = max(entries, key=lambda e: (len(e.wordings), -e.wordings[0].created))
            for entry in entries:
                self.table.regroup(entry.wordings, kept.id)


def _are_one(a: Answer, b: Answer) -> bool:
    """Whether two answers with the same text meet the same need."""
    if a.calls or len(a.choices) > 1 or not (a.grounding.kind == b.grounding.kind == "answer"):
        return False
    ours, theirs = ({source["id"] for source in each.grounding.sources} for each in (a, b))
    are_apart = ours and theirs and ours.isdisjoint(theirs)
    return not are_apart and len(search_terms(a.text)) >= FEWEST_TERMS
