"""When an answer needs no verdict of its own: the question adds nothing to those that it serves."""

from dataclasses import dataclass

import numpy as np

from cag_serve.encoders.models import VerifierInUse
from cag_serve.entries.entry import Wording
from cag_serve.matching.fingerprint import Fingerprint, Fingerprinter
from cag_serve.matching.fit import VERIFIED
from cag_serve.matching.match import Candidate, Match, Offer, Search
from cag_serve.matching.novelty import WORDINGS_READ, adds_to
from cag_serve.matching.questions import QuestionVectors
from cag_serve.matching.rewordings import Rewordings
from cag_serve.matching.risk import logit

FEWEST_YESES = 3  # among the neighbours
LEAST_WHOLE = 0.7  # the chance of a Y; below it, a check may find a fuller answer
WORTH_VERIFYING = 0.75  # confidence
COMPARED = 2  # of the wordings that an answer serves, the nearest
NEAR = 0.7  # cosine
ALL_BUT_THE_SAME = 0.9
RIVAL_MARGIN = 0.1
ADDS = "it adds something to the questions that the answer is known to serve"
UNSURE = "not confident enough"


@dataclass(eq=False)
class FreeHits:
    vectors: QuestionVectors
    fingerprints: Fingerprinter
    rewordings: Rewordings
    verifier: VerifierInUse

    def by_votes(self, match: Match, offer: Offer, served: list[Wording], search: Search) -> Offer:
        """For the likeliest answer. Returns its offer, with the verifier's rating if it has one."""
        match.reason = UNSURE
        # No verdict on a pin was given with this history.
        if len(served) < FEWEST_YESES or (search.is_later_turn and offer.wording.is_pinned):
            return offer
        if offer.chance < LEAST_WHOLE or not self._is_read_whole(search.question, search):
            return offer
        asked = self.fingerprints.of(search.question, tenant=search.tenant)
        known = self._fingerprints_of(
            served + offer.wording.entry.wordings[-WORDINGS_READ:], search
        )
        if adds_to(asked, known, None if search.has_checker else search.fit.common_words):
            match.reason = match.refusals[offer.wording.entry] = ADDS
            return offer
        match.contender = offer.candidate
        verified = self._verified(offer, search)
        best = verified if verified and verified.confidence else offer.candidate
        if best.confidence >= search.fit.cutoff:
            if self._joins_into_more(asked, known, match.cosines[served[0]], search):
                match.reason = match.refusals[offer.wording.entry] = ADDS
            else:
                match.free = best
        return offer._replace(ratings=(verified,)) if verified else offer

    def by_wording(self, match: Match, offer: Offer, served: list[Wording], search: Search) -> None:
        """The same question but for its spelling; or, with no checker to ask, a close rewording."""
        asked = self.fingerprints.of(search.question, tenant=search.tenant)
        for wording in served[:COMPARED]:
            cosine = match.cosines[wording]
            if cosine < NEAR or (search.is_later_turn and wording.status == "linked"):
                continue
            if not all(self._is_read_whole(q, search) for q in (search.question, wording.question)):
                continue
            known = self.fingerprints.of(wording.question, tenant=search.tenant)
            if known.canonical == asked.canonical and wording.entry is offer.wording.entry:
                link = wording if wording.status == "linked" else None
                match.free = Candidate("equal", offer.wording, link=link)
                return
            if search.has_checker:
                continue
            compared = self.rewordings.compare(asked, known, cosine, search.tenant)
            if doubt := compared.doubt or self._rival_doubt(match, wording, cosine):
                match.refusals.setdefault(wording.entry, doubt)
                match.reason = doubt if wording is match.nearest else match.reason
            else:
                match.free = Candidate("rewording", offer.wording, (), compared.entailment)
                return

    def _joins_into_more(
        self, asked: Fingerprint, known: list[Fingerprint], cosine: float, search: Search
    ) -> bool:
        """Words from several wordings can add up to a new question: "cancel my refund request"."""
        if not search.has_checker or cosine >= ALL_BUT_THE_SAME:
            return False
        if any(asked.words <= wording.words for wording in known):
            return False
        return not self.rewordings.follows_from(known[0], asked, search.tenant)

    def _fingerprints_of(self, wordings: list[Wording], search: Search) -> list[Fingerprint]:
        questions = dict.fromkeys(wording.question for wording in wordings)
        return [self.fingerprints.of(question, tenant=search.tenant) for question in questions]

    def _is_read_whole(self, question: str, search: Search) -> bool:
        return self.vectors.reads_whole(question, tenant=search.tenant)

    def _rival_doubt(self, match: Match, reworded: Wording, cosine: float) -> str | None:
        """Where answers are fixed texts, another one nearby means that small changes matter."""
        if reworded.entry.pinned:
            return None
        entries = {w.entry for w, near in match.cosines.items() if near >= cosine - RIVAL_MARGIN}
        has_a_rival = any(len(entry.answering) > 1 for entry in entries - {reworded.entry})
        return "another answer is about as near" if has_a_rival else None

    def _verified(self, offer: Offer, search: Search) -> Candidate | None:
        """A candidate that falls just short, as a trained verifier rates it."""
        confidence = offer.candidate.confidence
        if not (self.verifier.is_given and WORTH_VERIFYING <= confidence < search.fit.cutoff):
            return None
        texts = search.question, offer.wording.shown_question, offer.answer.text
        features = logit(confidence), logit(self.verifier.model.fits(*texts, search.tenant))
        _, [rated] = search.fit.rate(VERIFIED, np.array([features]))
        return Candidate(VERIFIED, offer.wording, features, float(rated))
