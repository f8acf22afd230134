"""Decides whether a question is a semantic hit, and on which wording's answer."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal

from cag_serve.cache.entries import Entry, Wording
from cag_serve.cache.table import EntryTable
from cag_serve.encoders.base import Vectors
from cag_serve.matching import guards, roles
from cag_serve.matching.embedder import Embedder
from cag_serve.matching.entailment import Entailment
from cag_serve.matching.experience import Experience
from cag_serve.matching.fingerprint import Fingerprint, Fingerprinter
from cag_serve.matching.risk import WORST_HIT, logit
from cag_serve.matching.verifier import TrainedVerifier, Verifier
from cag_serve.matching.vote import NEIGHBOURS, Ballot, bag_of, vote
from cag_serve.memory import working_for

MIN_COSINE = 0.84  # for a rewording that changes words
MIN_COSINE_OF_SAME_WORDS = 0.7
MIN_ENTAILMENT = 0.8
ESTABLISHED = 5  # wordings
CROWDED_FROM = 0.7  # cosine
RIVAL_MARGIN, CLEAR_LEAD = 0.05, 0.2
WORTH_VERIFYING = 0.75  # the vote's P(right)
PREPARED = 4000  # wordings
_LAID_OUT = re.compile(r"\n[ \t]|\t|  \S.*\n")

Servable = Callable[[Wording], bool]


@dataclass(frozen=True, slots=True)
class Candidate:
    kind: str
    wording: Wording
    evidence: list[float]
    confidence: float
    stands_for: int = 1  # hits, if this one is audited

    @property
    def tier(self) -> Literal["exact", "semantic"]:
        return "exact" if self.kind == "exact" else "semantic"


@dataclass(slots=True)
class Match:
    vector: Vectors | None = None
    nearest: Wording | None = None
    cosine: float = 0.0
    ballot: Ballot | None = None
    candidates: list[Candidate] = field(default_factory=list)  # a miss will label each
    hit: Candidate | None = None
    reason: str | None = "nothing similar"


class Matcher:
    def __init__(
        self,
        table: EntryTable,
        embedder: Embedder,
        entailment: Entailment,
        verifier: Verifier,
        prints: Fingerprinter,
    ) -> None:
        self.verifier = verifier
        self._table, self._embedder, self._entailment, self._prints = (
            table,
            embedder,
            entailment,
            prints,
        )

    def prepare(self) -> None:
        """Reads the wordings of the entries used last, so that their first hits need not."""
        voters = (entry for entry in self._table.entries.values() if len(entry.wordings) > 1)
        left = PREPARED
        for entry in heapq.nlargest(PREPARED // 2, voters, key=lambda entry: entry.used):
            working_for.set(entry.tenant)
            self._vocabulary(entry)
            for wording in entry.wordings:
                bag_of(wording)
            if (left := left - len(entry.wordings)) <= 0:
                break

    def vector_of(self, question: str) -> Vectors | None:
        """None for a question that can match only exactly."""
        text = self._prints.expand(question)
        readable = self._embedder.reads(text) and not _LAID_OUT.search(text)
        return self._embedder.vector(text) if readable else None

    def neighbours(
        self,
        question: str,
        vector: Vectors,
        scope: str,
        learned: Experience,
        but: Wording | None = None,
    ) -> tuple[list[tuple[Wording, float]], Ballot | None]:
        index = self._table.indexes.get(scope)
        near = (
            [pair for pair in index.search(vector, NEIGHBOURS) if pair[0] is not but]
            if index
            else []
        )
        if not index or not near:
            return [], None
        wordings, vectors = index.vectors([wording for wording, _ in near])
        return near, vote(
            question, vector, wordings, vectors, learned.whitening
        ) if wordings else None

    def match(
        self,
        question: str,
        vector: Vectors | None,
        scope: str,
        learned: Experience,
        servable: Servable,
    ) -> Match:
        match = Match(vector)
        if match.vector is None:
            match.reason = "it can match only exactly"
            return match
        near, match.ballot = self.neighbours(question, match.vector, scope, learned)
        if match.ballot:
            match.nearest, match.cosine = near[0]
            asked = self._prints.of(question)
            self._by_vote(match, match.ballot, asked, learned, servable)
            if not match.hit:
                self._by_rewording(match, near, asked, learned, servable)
        return match

    def _by_vote(
        self,
        match: Match,
        ballot: Ballot,
        asked: Fingerprint,
        learned: Experience,
        servable: Servable,
    ) -> None:
        entry, nearest = ballot.ranking[0], ballot.members[0]
        if len(entry.wordings) < 2:
            return
        candidate = Candidate(
            "vote", nearest, ballot.evidence, learned.chance("vote", ballot.evidence)
        )
        match.candidates.append(candidate)
        match.reason = "not confident enough"
        trained = isinstance(self.verifier, TrainedVerifier)
        worth = min(WORTH_VERIFYING if trained else 1, 1 - WORST_HIT * learned.budget)
        if candidate.confidence < worth:
            return
        if veto := self._entry_guard(asked, entry, nearest):
            match.reason = veto
            return
        recent = islice(reversed(entry.wordings), 100)
        usable = (
            w
            for w in chain(ballot.members, recent)
            if servable(w) and self._may_stand_for(w, asked)
        )
        if (wording := next(usable, None)) is None:
            match.reason = "its entry has no answer that can be served"
            return
        candidate = Candidate("vote", wording, ballot.evidence, candidate.confidence)
        if trained and candidate.confidence < learned.cutoff:
            fits = self._fits(asked, wording)
            evidence = [logit(candidate.confidence), logit(fits)]
            verified = Candidate(
                "verified", wording, evidence, learned.chance("verified", evidence)
            )
            match.candidates.append(verified)
            candidate = verified if verified.confidence else candidate
        self._decide(match, candidate, learned)

    def _by_rewording(
        self,
        match: Match,
        near: list[tuple[Wording, float]],
        asked: Fingerprint,
        learned: Experience,
        servable: Servable,
    ) -> None:
        cleared: list[tuple[Wording, float, float]] = []
        for wording, cosine in near[:4]:
            if cosine < (cleared[0][1] - RIVAL_MARGIN if cleared else MIN_COSINE_OF_SAME_WORDS):
                break
            if cleared and wording.entry is cleared[0][0].entry:
                continue
            entailed, veto = self._rewords(asked, self._prints.of(wording.question), cosine)
            if not veto:
                cleared.append((wording, cosine, entailed))
            elif wording is match.nearest and not match.candidates:
                match.reason = veto
        if not cleared:
            return
        wording, cosine, entailed = cleared[0]
        known = self._prints.of(wording.question)
        if not servable(wording):
            match.reason = "its entry has no answer that can be served"
        elif self._is_personal(wording, asked):
            match.reason = "the answer repeats details of another question"
        elif not guards.same_words(asked, known) and self._fits(asked, wording) < 0.5:
            match.reason = "the verifier says the answer does not fit"
        else:
            rivals = {w.entry: score for w, score in reversed(near) if score >= CROWDED_FROM}
            rivals.pop(wording.entry, None)
            crowded = (
                len(cleared) > 1
                or (rivals and match.candidates)
                or (len(rivals) > 1 and not guards.same_words(asked, known))
            )
            changed = len(asked.words ^ known.words) / max(len(asked.words | known.words), 1)
            kind, evidence = "rewording", [(1 - entailed) * 5, (1 - cosine) * 5, changed]
            if crowded:
                doubted = bool(match.candidates) and "vote" in learned.models
                closeness = max(0.0, 1 - (cosine - max(rivals.values(), default=0)) / CLEAR_LEAD)
                kind = "crowded"
                evidence += [math.log1p(len(rivals)), closeness, len(cleared) > 1, doubted]
            candidate = Candidate(kind, wording, evidence, learned.chance(kind, evidence))
            match.candidates.append(candidate)
            self._decide(match, candidate, learned)

    def _decide(self, match: Match, candidate: Candidate, learned: Experience) -> None:
        learned.recent.append((candidate.kind, candidate.evidence))
        confident = candidate.confidence >= learned.cutoff
        match.hit, match.reason = (candidate, None) if confident else (None, "not confident enough")

    def _rewords(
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

    def _entry_guard(self, asked: Fingerprint, entry: Entry, nearest: Wording) -> str | None:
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
            return self._rewords(asked, known, 1.0)[1]
        # Its wordings are known to vary, so a new word need only not oppose or narrow them.
        entails, contradicts = self._entailment.infer(known.text, asked.text)
        narrows = reworded and known.words < asked.words and entails < 0.5
        return "the verifier sees a difference" if narrows or contradicts > 0.3 else None

    def _vocabulary(self, entry: Entry) -> tuple[int, Counter[str]]:
        """How many wordings an entry has, and how many of them hold each token."""
        wordings, (counted, seen) = entry.wordings[:], entry.vocabulary or (0, Counter[str]())
        if counted < len(wordings):
            seen = seen.copy()
            for wording in wordings[counted:]:
                seen.update(self._prints.of(wording.question).features)
            entry.vocabulary = len(wordings), seen
        return len(wordings), seen

    def _may_stand_for(self, wording: Wording, asked: Fingerprint) -> bool:
        if wording.entry.pinned:
            return True  # an operator wrote the answer
        known = self._prints.of(wording.question)
        return not guards.says_more(known, asked) and not self._is_personal(wording, asked)

    def _is_personal(self, wording: Wording, asked: Fingerprint) -> bool:
        known = self._prints.of(wording.question)
        if known.words <= asked.words:
            return False
        answer = self._table.answers.get_from_thread(wording.entry.pinned or wording)
        return not answer or any(
            guards.echoes(known, self._prints.of_answer(text)) - asked.words
            for text in answer.choices
        )

    def _fits(self, asked: Fingerprint, wording: Wording) -> float:
        answer = self._table.answers.get_from_thread(wording.entry.pinned or wording)
        known = self._prints.expand(wording.question)
        return self.verifier.fits(asked.text, known, answer.text) if answer else 0.0
