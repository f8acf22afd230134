"""Ranks the stored answers around a question, and says if the first needs no check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from cag_serve.core.reply import Answer
from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.absolutes import Absolutes
from cag_serve.matching.fit import BY_ANSWER, CHECKED, CROSSING, EQUAL
from cag_serve.matching.free_hits import LEAST_WHOLE, FreeHits
from cag_serve.matching.match import NOTHING_SIMILAR, Candidate, Match, Offer, Search
from cag_serve.matching.neighbours import NEIGHBOURS, Neighbours
from cag_serve.matching.proofs import holds_for
from cag_serve.matching.questions import QuestionVectors
from cag_serve.matching.risk import logit
from cag_serve.matching.space import Space, Whitening, point_of
from cag_serve.matching.votes import votes_of

OFFERED = 5  # at most; the price of a check allows fewer
OFFERED_IF_SURE = 2
SURE = 0.9  # the chance of a Y
WEIGHED = 10  # entries, of which some have no answer that can be sent
TEXTS_TRIED = 6  # of one entry
NEAR_A_PIN = 0.5  # cosine, from which a pin goes first
NO_ANSWER = "its entry has no answer that can be served"


class Embedded(NamedTuple):
    search: Search
    vector: Vectors | None


@dataclass(eq=False)
class Matcher:
    """But for `prepare`, its methods run in threads: they read the table, and change nothing."""

    table: EntryTable
    vectors: QuestionVectors
    absolutes: Absolutes
    free_hits: FreeHits
    space: Space = field(default_factory=Space)

    async def prepare(self, search: Search) -> None:
        await self.vectors.prepare(search.question, search.tenant)

    def embed(self, search: Search) -> Embedded:
        return Embedded(search, self.vectors.of(search.question, search.tenant))

    def match(self, embedded: Embedded) -> Match:
        search, vector = embedded
        if vector is None:
            return Match(reason="it can match only exactly")
        match = Match(vector)
        if near := self._around(match, search, [search.scope, *search.pins]):
            self._within_scope(match, near, search)
        if search.has_checker and not match.free:
            if wider := self._around(match, search, search.wider):
                self._across_scopes(match, wider, search)
        return match

    def neighbours(
        self,
        question: str,
        vector: Vectors,
        scopes: Sequence[str | None],
        whitening: Whitening | None,
        but: Wording | None,
    ) -> Neighbours | None:
        cosines: dict[Wording, float] = {}
        points: dict[Wording, Vectors] = {}
        for scope in filter(None, scopes):
            if index := self.table.indexes.get(scope):
                found = dict(index.search(vector, NEIGHBOURS))
                if but:
                    found.pop(but, None)
                cosines |= found
                points |= self.space.points(list(found), index, whitening)
        if not points:
            return None
        return Neighbours.around(point_of(question, vector, whitening), points, cosines)

    def _around(
        self, match: Match, search: Search, scopes: Sequence[str | None]
    ) -> Neighbours | None:
        assert match.vector is not None
        whitening = search.fit.whitening
        near = self.neighbours(search.question, match.vector, scopes, whitening, search.known)
        if near:
            match.nearest = match.nearest or near.wordings[0]
            match.cosines.update(zip(near.wordings, near.cosines))
        return near

    def _within_scope(self, match: Match, near: Neighbours, search: Search) -> None:
        ranked = self._ranked(match, near, CHECKED if search.has_checker else EQUAL, search)
        for place, (offer, served) in enumerate(islice(ranked, OFFERED)):
            if place == 0:
                offer = self.free_hits.by_votes(match, offer, served, search)
            if not match.free:
                self.free_hits.by_wording(match, offer, served, search)
            match.offers.append(offer)
            is_enough = place + 1 >= OFFERED_IF_SURE and match.offers[0].chance >= SURE
            if match.free or (is_enough and search.has_checker):
                return
        if search.has_checker and match.offers and match.offers[0].chance < LEAST_WHOLE:
            offers = match.offers + [offer for offer, _ in ranked]
            assert match.vector is not None
            match.offers = self._by_their_answers(offers, match.vector, search)[:OFFERED]

    def _by_their_answers(self, offers: list[Offer], asked: Vectors, search: Search) -> list[Offer]:
        """A question in new words is often nearer to its answer than to any earlier question."""
        rated = []
        for offer in offers:
            if offer.wording.is_pinned:
                rated.append(offer)
                continue
            answer = self.vectors.of_opening(offer.answer.text, search.tenant)
            cosine = float(answer @ asked)
            features = logit(offer.chance), cosine
            [chance], [confidence] = search.fit.rate(BY_ANSWER, np.array([features]))
            rating = Candidate(BY_ANSWER, offer.wording, features, float(confidence))
            ratings = (*offer.ratings, rating)
            nearest = max(cosine, offer.cosine)
            rated.append(Offer(offer.candidate, offer.answer, float(chance), nearest, ratings))
        return sorted(rated, key=_likeliest_first)

    def _across_scopes(self, match: Match, near: Neighbours, search: Search) -> None:
        """Offers answers that were written without this history, or for other values."""
        ranked = islice(self._ranked(match, near, CROSSING, search), OFFERED)
        if crossings := [offer for offer, _ in ranked]:
            match.reason = "an answer from another conversation or prompt needs a check"
            offers = match.offers + crossings
            offers.sort(key=_likeliest_first)
            by_text: dict[int, Offer] = {}
            for offer in offers:
                by_text.setdefault(offer.wording.digest, offer)
            match.offers = list(by_text.values())[:OFFERED]

    def _ranked(
        self, match: Match, near: Neighbours, kind: str, search: Search
    ) -> Iterator[tuple[Offer, list[Wording]]]:
        """Answers that may be sent, the likeliest first, each with the neighbours that it serves."""
        votes = votes_of(near, self.table.wordings, are_rivals=kind == EQUAL)
        chances, confidences = search.fit.rate(kind, votes.features)
        scopes = {wording.entry.scope for wording in near.wordings}
        pinned = _pins_with_a_claim(near, search)
        rows = np.argsort(-chances).tolist()
        rows.sort(key=lambda row: pinned.get(votes.entries[row], len(search.pins) + 1))
        for row in rows[:WEIGHED]:
            entry = votes.entries[row]
            if entry.scope not in scopes:
                continue  # a neighbour's verdict names an answer that is not for this request
            places = np.flatnonzero(votes.serves[row]).tolist()
            served = [near.wordings[place] for place in places]
            text = self._text_of(entry, served, near, search)
            if isinstance(text, str):
                match.refusals[entry] = text
                match.reason = text if match.reason == NOTHING_SIMILAR else match.reason
                continue
            features = votes.features[row].tolist()
            candidate = Candidate(kind, text[0], features, float(confidences[row]))
            cosine = max(near.cosines[place] for place in places)
            yield Offer(candidate, text[1], float(chances[row]), cosine), served

    def _text_of(
        self, entry: Entry, served: list[Wording], near: Neighbours, search: Search
    ) -> tuple[Wording, Answer] | str:
        """Which of an entry's texts may be sent, or why none may."""
        own = (wording for wording in served if wording.entry is entry)
        wordings = [entry.pinned] if entry.pinned else chain(own, reversed(entry.answering))
        reason = NO_ANSWER
        for wording in islice(filter(search.is_servable, wordings), TEXTS_TRIED):
            if search.known and search.known.verdict_on(wording) is False:
                continue
            if answer := self.table.answers.get_from_thread(wording):
                if not (bar := self._bar(wording, answer, near, search)):
                    return wording, answer
                reason = bar
        return reason

    def _bar(
        self, wording: Wording, answer: Answer, near: Neighbours, search: Search
    ) -> str | None:
        if wording.is_pinned:
            return self.absolutes.bar_on_a_pin(search, wording.question, answer)
        if answer.calls:
            return "a tool call is replayed only for the very same request"
        if not (search.has_checker or wording.answered):
            return "without a checker, a decline is replayed only for the same question"
        if wording.entry.scope == search.shared and not holds_for(answer, search.values):
            return "no answer has yet been shown to hold for these variables"
        others = (other.question for other in near.wordings if other is not wording)
        return self.absolutes.bar(search, wording.question, answer, others)


def _likeliest_first(offer: Offer) -> float:
    """Pins keep their order, before all."""
    return -1 if offer.wording.is_pinned else -offer.chance


def _pins_with_a_claim(near: Neighbours, search: Search) -> dict[Entry, int]:
    """A near pin goes first, the narrowest before all, unless it has failed the nearest wording."""
    ranks = {}
    for wording, cosine in zip(near.wordings, near.cosines):
        pin = wording.entry.pinned
        if pin and cosine >= NEAR_A_PIN and near.wordings[0].verdict_on(pin) is not False:
            scope = wording.entry.scope
            ranks[wording.entry] = search.pins.index(scope) + 1 if scope in search.pins else 0
    return ranks
