"""The guards that need more than two fingerprints: a model, an entry's wordings or its answer."""

import heapq
from collections import Counter

from cag_serve.cache.entries import Entry, Wording
from cag_serve.cache.table import EntryTable
from cag_serve.matching import guards, roles
from cag_serve.matching.entailment import Entailment
from cag_serve.matching.fingerprint import Fingerprint, Fingerprinter
from cag_serve.memory import working_for

MIN_COSINE = 0.84  # for a rewording that changes words
MIN_ENTAILMENT = 0.8
ESTABLISHED = 5  # wordings
PREPARED = 4000  # wordings


class Screen:
    def __init__(self, table: EntryTable, entailment: Entailment, prints: Fingerprinter) -> None:
        self._table, self._entailment, self._prints = table, entailment, prints

    def prepare(self) -> None:
        """Reads the wordings of the entries used last, so that their first hits need not."""
        voters = (entry for entry in self._table.entries.values() if len(entry.wordings) > 1)
        left = PREPARED
        for entry in heapq.nlargest(PREPARED // 2, voters, key=lambda entry: entry.used):
            working_for.set(entry.tenant)
            self._vocabulary(entry)
            if (left := left - len(entry.wordings)) <= 0:
                break

    def rewords(
        self, asked: Fingerprint, known: Fingerprint, cosine: float
    ) -> tuple[float, str | None]:
        """How surely two questions ask the same, or why they may not."""
        if veto := guards.conflict(asked, known):
            return 0.0, veto
        if guards.same_words(asked, known):
            return 1.0, None
        if cosine < MIN_COSINE or not self._entailment.encoder.knows_script(
            asked.text + known.text
        ):
            return 0.0, "not similar enough"
        if guards.tacks_on(known, asked) or guards.tacks_on(asked, known):
            return 0.0, "one question adds to the other"
        entailed = self._entailment.both_ways(asked.text, known.text, MIN_ENTAILMENT)
        return entailed, None if entailed >= MIN_ENTAILMENT else "the verifier sees a difference"

    def objection_to(self, asked: Fingerprint, entry: Entry, nearest: Wording) -> str | None:
        """Only differences that the entry's own wordings have shown not to matter may pass."""
        size, seen = self._vocabulary(entry)
        known = self._prints.of(nearest.question)

        def untested(token: str) -> bool:
            return seen[token] == (0 if token in asked.tokens else size)

        changed = {token for token in asked.features ^ known.features if untested(token)}
        if changed & (asked.marks | asked.names | known.marks | known.names):
            return "a number, name, code or negation is new to the entry"
        if asked.payload != known.payload and asked.opening == known.opening:
            return "the text filled into a template differs"
        if roles.swapped(asked, known, among=asked.names | asked.numbers):
            return "the same words in other roles"
        small = guards.is_small_edit(asked, known)
        if small and guards.turns_around(asked, known, changed):
            return "a small edit turns the question around"
        reworded = bool(changed & (asked.words | known.words))
        negated = "not" in asked.marks ^ known.marks  # harmless in one wording, and not in the next
        if not (small or size < ESTABLISHED) or not (reworded or negated):
            return None
        if size < ESTABLISHED or changed & (asked.rare | known.rare):
            return self.rewords(asked, known, 1.0)[1]
        # Its wordings are known to vary, so a new word need only not oppose or narrow them.
        entails, contradicts = self._entailment.infer(known.text, asked.text)
        narrows = reworded and known.words < asked.words and entails < 0.5
        return "the verifier sees a difference" if narrows or contradicts > 0.3 else None

    def may_stand_for(self, wording: Wording, asked: Fingerprint) -> bool:
        if wording.entry.pinned:
            return True  # an operator wrote the answer
        known = self._prints.of(wording.question)
        return not guards.says_more(known, asked) and not self.is_personal(wording, asked)

    def is_personal(self, wording: Wording, asked: Fingerprint) -> bool:
        known = self._prints.of(wording.question)
        if known.words <= asked.words:
            return False
        answer = self._table.answers.get_from_thread(wording.entry.pinned or wording)
        return not answer or any(
            guards.echoes(known, self._prints.of_answer(text)) - asked.words
            for text in answer.choices
        )

    def _vocabulary(self, entry: Entry) -> tuple[int, Counter[str]]:
        """How many wordings an entry has, and how many of them hold each token."""
        wordings, (counted, seen) = entry.wordings[:], entry.vocabulary or (0, Counter[str]())
        if counted < len(wordings):
            seen = seen.copy()
            for wording in wordings[counted:]:
                seen.update(self._prints.of(wording.question).features)
            entry.vocabulary = len(wordings), seen
        return len(wordings), seen
