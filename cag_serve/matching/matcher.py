"""Finds a question's neighbours, and decides between a free hit, a check and a miss."""

from collections.abc import Sequence
from typing import NamedTuple

from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.by_judge import ByJudge
from cag_serve.matching.by_verdicts import ByVerdicts
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.match import Candidate, Match, Search
from cag_serve.matching.neighbours import NEIGHBOURS, Neighbours
from cag_serve.matching.questions import QuestionVectors
from cag_serve.matching.space import Space, Whitening, point_of

EQUALS_AMONG = 2  # nearest wordings


class Embedded(NamedTuple):
    search: Search
    vector: Vectors | None


class Matcher:
    """But for `prepare`, its methods run in threads: they read the table, and change nothing."""

    def __init__(
        self,
        table: EntryTable,
        vectors: QuestionVectors,
        fingerprints: Fingerprinter,
        by_verdicts: ByVerdicts,
        by_judge: ByJudge,
    ) -> None:
        self._table = table
        self._vectors = vectors
        self._fingerprints = fingerprints
        self._by_verdicts = by_verdicts
        self._by_judge = by_judge
        self._space = Space()

    async def prepare(self, search: Search) -> None:
        await self._vectors.prepare(search.question, search.tenant)

    def embed(self, search: Search) -> Embedded:
        return Embedded(search, self._vectors.of(search.question, search.tenant))

    def match(self, embedded: Embedded) -> Match:
        search, vector = embedded
        if vector is None:
            return Match(reason="it can match only exactly")
        match = Match(vector)
        if near := self._around(search, vector, [search.scope, *search.pins]):
            match.nearest = near.wordings[0]
            match.cosines.update(zip(near.wordings, near.cosines))
            self._within_scope(match, near, search)
        if not match.hit and search.has_checker:
            if wider := self._around(search, vector, search.wider):
                match.nearest = match.nearest or wider.wordings[0]
                match.cosines.update(zip(wider.wordings, wider.cosines))
                self._by_verdicts.add_crossings(match, wider, search)
        return match

    def _within_scope(self, match: Match, near: Neighbours, search: Search) -> None:
        if equal := self._equal(near, search):
            match.hit = Candidate("equal", equal)
            match.reason = None
        elif search.has_checker:
            self._by_verdicts.fill(match, near, search)
        else:
            self._by_judge.fill(match, near, search)

    def _around(
        self, search: Search, vector: Vectors, scopes: Sequence[str | None]
    ) -> Neighbours | None:
        return self.neighbours(search.question, vector, scopes, search.fit.whitening, search.known)

    def _equal(self, near: Neighbours, search: Search) -> Wording | None:
        """A wording that differs only in its first capital, spacing, last mark or a glossary's alias."""
        asked = self._fingerprints.of(search.question, tenant=search.tenant)
        for wording in near.wordings[:EQUALS_AMONG]:
            known = self._fingerprints.of(wording.question, tenant=search.tenant)
            is_refused = search.known and search.known.verdict_on(wording) is False
            if (
                known.canonical == asked.canonical
                and search.is_servable(wording)
                and not is_refused
            ):
                return wording
        return None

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
            if index := self._table.indexes.get(scope):
                found = {
                    w: cosine for w, cosine in index.search(vector, NEIGHBOURS) if w is not but
                }
                cosines |= found
                points |= self._space.points(list(found), index, whitening)
        if not points:
            return None
        return Neighbours.around(point_of(question, vector, whitening), points, cosines)
