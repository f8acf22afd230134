"""Learns from each new answer: which entry it belongs to, and whether the near hits were right."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cag_serve.core.reply import Answer
from cag_serve.core.tasks import Backlog
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.checks import Checks
from cag_serve.matching.enquiry import Enquiry
from cag_serve.matching.errors import Label
from cag_serve.matching.judge import Judge, can_merge
from cag_serve.matching.labels import Labels
from cag_serve.matching.match import NewAnswer, Shown
from cag_serve.matching.matcher import Matcher
from cag_serve.matching.space import Whitening
from cag_serve.matching.vote import vote

RIVALS = 12  # entries that may hold the same text
JUDGED = 2  # of those, whose other texts the judge reads
SAMPLES = 3  # texts of each
LATEST = 40  # wordings of an entry, among which its texts are looked for
HEIRS_TESTED_ON = 3  # wordings
BACKLOG = 2000


@dataclass(eq=False)
class Learner:
    table: EntryTable
    matcher: Matcher
    judge: Judge
    checks: Checks
    labels: Labels
    pool: Pool
    clock: Callable[[], float]
    backlog: Backlog[NewAnswer] = field(init=False)

    def __post_init__(self) -> None:
        self.backlog = Backlog(self.learn, BACKLOG)

    async def learn(self, new: NewAnswer) -> None:
        wording = new.wording
        if wording not in self.table:
            return
        whitening = self.labels.calibration(wording.entry.tenant).fit.whitening
        has_checker = self.checks.are_on(wording.entry.tenant)
        rivals = await self.pool.run(self._rivals, new, whitening)
        same = await self.pool.run(self._same, new, rivals, has_checker)
        if has_checker and not same:
            same = await self._inherited(new, rivals[:1])
        verdicts = await self.pool.run(self._verdicts, new, same)
        if wording not in self.table:
            return  # it has been replaced, or its asker erased
        self._label(new, verdicts)
        self._merge([wording.entry, *same])
        await self.labels.refit()

    def agrees(self, answer: Answer, wording: Wording, served: Answer | None = None) -> bool | None:
        """Whether a fresh answer is what a hit on `wording` gives, if the judge can tell. In a thread."""
        entry = wording.entry
        samples = self._samples(entry, wording) or ([served] if served else [])
        verdicts = [self.judge.verdict(answer.text, s.text, entry.tenant) for s in samples]
        if True in verdicts:
            return True
        # A model that repeats itself word for word means something by other words.
        return None if None in verdicts and not _repeats_itself(entry) else False

    def _rivals(self, new: NewAnswer, whitening: Whitening | None) -> list[Entry]:
        """Looked up again, since other answers may have come meanwhile."""
        wording = new.wording
        rivals = [new.former] if new.former else []
        if new.vector is not None:
            scope = wording.entry.scope
            near = self.matcher.neighbours(
                wording.question, new.vector, [scope], whitening, wording
            )
            if near:
                rivals += vote(near).ranking[:RIVALS] + [w.entry for w in near.wordings[:2]]
        return [entry for entry in dict.fromkeys(rivals) if entry is not wording.entry]

    def _same(self, new: NewAnswer, rivals: list[Entry], equal_only: bool) -> list[Entry]:
        tenant = new.wording.entry.tenant

        def is_same(entry: Entry, place: int) -> bool:
            latest = entry.answering[-LATEST:]
            if twin := next((w for w in latest if w.digest == new.wording.digest), None):
                answer = self.table.answers.get_from_thread(twin)
                return answer is not None and can_merge(new.answer, answer)
            if equal_only or place >= JUDGED:
                return False
            return any(self.judge.may_merge(new.answer, s, tenant) for s in self._samples(entry))

        return [entry for place, entry in enumerate(rivals) if is_same(entry, place)]

    async def _inherited(self, new: NewAnswer, rivals: list[Entry]) -> list[Entry]:
        """An entry whose answer is gone takes the new one, if that serves a few of its wordings."""
        for entry in rivals:
            wordings = entry.wordings
            if len(wordings) < HEIRS_TESTED_ON or entry.is_live(self.clock()):
                continue
            shown = Shown(new.answer.text, new.wording.question)
            for wording in wordings[:: len(wordings) // HEIRS_TESTED_ON][:HEIRS_TESTED_ON]:
                enquiry = Enquiry(wording.question, entry.tenant)
                if not await self.checks.serves(enquiry, shown, "successor"):
                    return []
            return [entry]
        return []

    def _verdicts(self, new: NewAnswer, same: list[Entry]) -> list[bool | None]:
        return [
            c.wording.entry in same or self.agrees(new.answer, c.wording) for c in new.candidates
        ]

    def _label(self, new: NewAnswer, verdicts: list[bool | None]) -> None:
        wording = new.wording
        tenant = wording.entry.tenant
        for candidate, verdict in zip(new.candidates, verdicts, strict=True):
            entry = candidate.wording.entry
            if entry.pinned:
                continue  # an operator's answer is meant to differ from the model's
            # Of a rewording the questions have been compared, so answers that are alike will do.
            agreed = candidate.kind in ("rewording", "crowded") if verdict is None else verdict
            if agreed or any(other.status == "live" for other in entry.answering):
                label = Label(
                    candidate.kind,
                    agreed,
                    candidate.features,
                    candidate.confidence,
                    wording.id,
                    candidate.wording.id,
                )
                self.labels.add(tenant, label, wording.question, wording.user)
            elif candidate.confidence >= self.labels.calibration(tenant).fit.cutoff:
                # Its answer was outdated, and its wordings would outvote the new one for ever.
                self.table.delete(w for w in entry.wordings if not w.verdicts)

    def _merge(self, entries: list[Entry]) -> None:
        """A pin reaches further questions only by a hit, which can be marked wrong."""
        present = (entry for entry in entries if self.table.entries.get(entry.id) is entry)
        entries = [entry for entry in present if not entry.pinned]
        if len(entries) > 1:
            kept = max(entries, key=lambda e: (len(e.wordings), -e.wordings[0].created))
            for entry in entries:
                self.table.regroup(entry.wordings, kept.id)

    def _samples(self, entry: Entry, first: Wording | None = None) -> list[Answer]:
        """A few different texts of an entry's answer, the newest among them."""
        distinct: dict[int, Wording] = {}
        for wording in filter(None, [entry.pinned, first, *reversed(entry.answering[-LATEST:])]):
            if wording.digest:
                distinct.setdefault(wording.digest, wording)
        answers = map(self.table.answers.get_from_thread, list(distinct.values())[:SAMPLES])
        return [answer for answer in answers if answer]


def _repeats_itself(entry: Entry) -> bool:
    digests = [wording.digest for wording in entry.answering[-LATEST:]]
    return len(set(digests)) < len(digests)
