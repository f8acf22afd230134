"""Decides whether a question is a semantic hit, and on which wording's answer."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal

from cag_serve.cache.entries import Wording
from cag_serve.cache.table import EntryTable
from cag_serve.encoders.base import Vectors
from cag_serve.matching import guards
from cag_serve.matching.embedder import Embedder
from cag_serve.matching.entailment import Entailment
from cag_serve.matching.experience import Experience
from cag_serve.matching.fingerprint import Fingerprint, Fingerprinter
from cag_serve.matching.risk import WORST_HIT, logit
from cag_serve.matching.screen import Screen
from cag_serve.matching.space import Space, point_of
from cag_serve.matching.verifier import TrainedVerifier, Verifier
from cag_serve.matching.vote import NEIGHBOURS, Ballot, vote

MIN_COSINE_OF_SAME_WORDS = 0.7
CROWDED_FROM = 0.7  # cosine
RIVAL_MARGIN, CLEAR_LEAD = 0.05, 0.2
WORTH_VERIFYING = 0.75  # the vote's P(right)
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
        self.verifier, self.screen = verifier, Screen(table, entailment, prints)
        self._table, self._embedder, self._prints = table, embedder, prints
        self._space = Space()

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
        if not (index := self._table.indexes.get(scope)):
            return [], None
        near = [pair for pair in index.search(vector, NEIGHBOURS) if pair[0] is not but]
        whiten = learned.whitening
        if not (voters := self._space.points([wording for wording, _ in near], index, whiten)):
            return [], None
        return near, vote(point_of(question, vector, whiten), voters)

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
        near, ballot = self.neighbours(question, match.vector, scope, learned)
        if ballot:
            match.nearest = near[0][0]
            asked = self._prints.of(question)
            self._by_vote(match, ballot, asked, learned, servable)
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
        if veto := self.screen.objection_to(asked, entry, nearest):
            match.reason = veto
            return
        recent = islice(reversed(entry.wordings), 100)
        usable = (
            w
            for w in chain(ballot.members, recent)
            if servable(w) and self.screen.may_stand_for(w, asked)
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
            entailed, veto = self.screen.rewords(asked, self._prints.of(wording.question), cosine)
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
        elif self.screen.is_personal(wording, asked):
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

    def _fits(self, asked: Fingerprint, wording: Wording) -> float:
        answer = self._table.answers.get_from_thread(wording.entry.pinned or wording)
        known = self._prints.expand(wording.question)
        return self.verifier.fits(asked.text, known, answer.text) if answer else 0.0
