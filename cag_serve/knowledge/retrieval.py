"""Finds the chunks for a query, by BM25 and vectors. The model judges whether they answer it."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cag_serve.core.vectors import Vectors
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.models import DocumentModels
from cag_serve.knowledge import rows, spelling, versions
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.corpus import Corpus
from cag_serve.knowledge.documents import Access, Chunk, Document
from cag_serve.knowledge.procedures import procedure_around
from cag_serve.knowledge.ranking import SPREAD, SURE, Selection
from cag_serve.knowledge.second_reading import SecondReading
from cag_serve.text.words import codes_in, index_terms, search_terms

log = logging.getLogger(__name__)

PROPOSED = 30  # by each index
MOST_EDITIONS = 10  # that the proposals make room for
# What is added to a chunk's cosine for holding all of the query's words, and for one of its codes.
FOR_ALL_WORDS = 0.08
FOR_A_CODE = 0.15
EMBEDDED_EARLY = 3  # chunks that were found by their words, and still wait for their vectors
# Without a vector, a chunk's words stand in for its cosine.
UNRELATED_COSINE = 0.55
COSINE_FOR_ALL_WORDS = 0.3
# In a larger library the right passage has more rivals: so many tokens, for so many chunks.
SMALL_LIBRARY = 100  # chunks
TOKENS_BY_SIZE = {SMALL_LIBRARY: 900, 1000: 2200}
COMMON = 1.25  # the rarity of a term that two chunks in five hold
CHUNKS_OF_A_TABLE = 300  # that are read for matching rows
CHUNKS_ABOUT_A_NAME = 2
CHUNKS_FOR_THE_CACHE = 32  # of one change; each costs a second embedding
ANY_SCORE = -1.0

_RELEASE = re.compile(r"\W*v?\d+(\.\d+)+\W*")


@dataclass(frozen=True, slots=True)
class Found:
    """What one search returned."""

    scores: dict[Chunk, float]  # the best first
    essential: int = 0  # so many of the first belong together, whatever room they take
    notes: list[str] = field(default_factory=list)  # for the model

    @property
    def chunks(self) -> list[Chunk]:
        return list(self.scores)

    @property
    def best(self) -> float:
        return max(self.scores.values(), default=ANY_SCORE)


class _Query:
    """One search's text, as each index reads it."""

    def __init__(self, text: str, access: Access, corpus: Corpus, models: DocumentModels) -> None:
        self.text = text
        self.access = access
        self.corpus = corpus
        self.models = models
        self.terms = self._terms()
        self.telling = self._telling()

    def _terms(self) -> dict[str, float]:
        """Each with its rarity. A typo or an abbreviation counts as the word that it stands for."""
        english = self.models.reranker  # whose vocabulary tells a typo from a word

        def meant(word: re.Match[str]) -> str:
            if english is None or english.knows_word(word[0]):
                return word[0]
            return self.corpus.meant_by(word[0], self.access) or word[0]

        return self.corpus.rarity(index_terms(spelling.WORD.sub(meant, self.text)))

    def _telling(self) -> str:
        """Without the product's name and version, which draw a vector to the front pages."""
        if self.corpus.size(self.access) < SMALL_LIBRARY:
            return self.text

        def tells(word: str) -> bool:
            rarity = self.corpus.rarity(search_terms(word))
            return max(rarity.values(), default=COMMON) >= COMMON and not _RELEASE.fullmatch(word)

        return " ".join(filter(tells, self.text.split())) or self.text

    def other_editions(self) -> set[str]:
        versioned = self.corpus.versioned(self.access)
        return versions.other_editions(self.text, versioned) if versioned else set()

    def vector_of(self, text: str) -> Vectors | None:
        embedder = self.models.embedder
        try:
            if embedder.knows_script(text):
                return embedder.vector(text, tenant=self.access.tenant)
        except Exception as error:
            log.warning("The embedder failed (%r); retrieving by words only", error)
        return None


class Retriever:
    def __init__(
        self, knowledge: KnowledgeBase, models: DocumentModels, cache_embedder: Embedder
    ) -> None:
        self.knowledge = knowledge
        self.models = models
        self._settings = knowledge.settings
        self._corpus = knowledge.corpus
        self._cache_embedder = cache_embedder
        self._second_reading = SecondReading(cache_embedder)

    async def read_ahead(self) -> None:
        chunks = list(self._corpus.chunks.values())
        await self._second_reading.read_ahead(chunks, self.knowledge.workers.for_upkeep)

    def search(self, text: str, access: Access) -> Found:
        query = _Query(text, access, self._corpus, self.models)
        return self._select(self._scored(query), query)

    def about(self, name: str, text: str, access: Access, but: Document) -> dict[Chunk, float]:
        """The likeliest chunks for `text` among those of other documents that mention `name`."""
        query = _Query(text, access, self._corpus, self.models)
        named = set(search_terms(name))
        found = self._corpus.by_words(query.terms, access, PROPOSED, required=named)
        unwanted = {but.id, *query.other_editions()}
        others = [chunk for chunk in found if chunk.document.id not in unwanted]
        titled = [chunk for chunk in others if named <= set(search_terms(chunk.document.title))]
        chunks = list(dict.fromkeys(titled[:1] + others))[:CHUNKS_ABOUT_A_NAME]
        return self._scores(chunks, found, query) if chunks else {}

    def newcomers(self, query: str, access: Access, floor: float, since: int) -> list[Chunk]:
        """The chunks newer than version `since` that this search would now return."""
        now = self.search(query, access)
        # New words may change how the query is read, and then the floor says nothing.
        needed = ANY_SCORE if now.best < floor else floor
        return [c for c, score in now.scores.items() if c.version > since and score >= needed]

    def singles_out(self, name: str, chunks: Sequence[Chunk]) -> bool:
        """Whether one of the chunks holds `name`, and few others do."""
        terms = set(search_terms(name))
        is_held = any(terms <= set(search_terms(chunk.passage)) for chunk in chunks)
        return is_held and any(map(self._corpus.is_rare, terms))

    def room_for(self, access: Access) -> int:
        """The tokens that one question's passages may take."""
        size = math.log1p(self._corpus.size(access))
        by_size = np.interp(size, np.log(list(TOKENS_BY_SIZE)), list(TOKENS_BY_SIZE.values()))
        return self._settings.passage_tokens or int(by_size)

    def versions_in(self, text: str, access: Access) -> str:
        """The documents' versions that `text` names, as a query would name them."""
        return versions.spelled(versions.named_in(text, self._corpus.versioned(access)))

    def cache_vectors_of(self, chunks: Sequence[Chunk]) -> Vectors:
        """Vectors that can be set beside the cache's wordings. Of many chunks, only the first."""
        indexed = self._corpus.vectors_of(chunks[:CHUNKS_FOR_THE_CACHE])
        return self._cache_embedder.embed([chunk.passage for chunk in indexed])

    def _scored(self, query: _Query) -> dict[Chunk, float]:
        """The chunks that either index proposes, the best first."""
        unwanted = query.other_editions()
        count = PROPOSED * (MOST_EDITIONS if unwanted else 1)
        by_words = self._corpus.by_words(query.terms, query.access, count)
        vector = query.vector_of(query.telling)
        by_vector = {} if vector is None else self._corpus.by_vector(vector, query.access, count)
        proposed = []
        for ranked in (by_vector, by_words):
            proposed += [chunk for chunk in ranked if chunk.document.id not in unwanted][:PROPOSED]
        scores = self._scores(list(dict.fromkeys(proposed)), by_words, query)
        return self._second_reading.of(scores, query.telling, query.access.tenant)

    def _scores(
        self, chunks: list[Chunk], bm25: dict[Chunk, float], query: _Query
    ) -> dict[Chunk, float]:
        asked = query.vector_of(query.telling)
        vectors = self._corpus.vectors_of(chunks)
        for chunk in [chunk for chunk in chunks if chunk not in vectors][:EMBEDDED_EARLY]:
            if (vector := query.vector_of(chunk.passage)) is not None:
                vectors[chunk] = vector
        codes = set(codes_in(query.text))
        scores = {}
        for chunk in chunks:
            shared = bm25[chunk] / sum(query.terms.values()) if chunk in bm25 else 0.0
            if asked is not None and chunk in vectors:
                cosine = float(asked @ vectors[chunk])
            else:
                cosine = UNRELATED_COSINE + COSINE_FOR_ALL_WORDS * _coverage(query.terms, chunk)
            has_a_code = bool(codes) and not codes.isdisjoint(codes_in(chunk.passage))
            scores[chunk] = cosine + FOR_ALL_WORDS * shared + FOR_A_CODE * has_a_code
        return dict(sorted(scores.items(), key=lambda pair: -pair[1]))

    def _select(self, scored: dict[Chunk, float], query: _Query) -> Found:
        if not scored:
            return Found({})
        lowest = max(scored.values()) - SPREAD
        close = {chunk: score for chunk, score in scored.items() if score >= lowest}
        sure = list(close)[: min(SURE, self._settings.top_k or SURE)]
        selection = Selection(self.room_for(query.access))
        tables: dict[tuple[str, str], rows.MatchingRows | None] = {}
        for chunk in sure:
            selection.add(chunk, close[chunk])
            belonging = procedure_around(chunk, self._corpus.chunks_of(chunk.document.id))
            if (section := (chunk.document.id, chunk.heading)) not in tables:
                table = tables[section] = self._rows_around(chunk, query, chunk is sure[0])
                belonging = table.excerpts if table else belonging
            for part in belonging:
                selection.add(part, close[chunk])
        essential = len(selection.scores)
        selection.fill(close, self._corpus.chunks_of)
        kept = list(selection.scores.items())
        if top_k := self._settings.top_k:
            kept = kept[: max(top_k, essential)]
        return Found(dict(kept), essential, [table.note for table in tables.values() if table])

    def _rows_around(self, chunk: Chunk, query: _Query, is_best: bool) -> rows.MatchingRows | None:
        """None unless the chunk is a piece of a table that the query is about."""
        if not rows.has_rows(chunk):
            return None
        page = self._corpus.chunks_of(chunk.document.id)
        table = [other for other in page if other.heading == chunk.heading]
        terms = query.terms.keys() - rows.column_terms(chunk)
        is_cut = any(other is not chunk and rows.has_rows(other) for other in table)
        if not is_cut or (not is_best and terms.isdisjoint(index_terms(chunk.text))):
            return None
        is_whole = True
        if len(table) > CHUNKS_OF_A_TABLE:
            terms -= set(index_terms(chunk.label))
            found = self._corpus.by_words(
                terms, query.access, CHUNKS_OF_A_TABLE, within=chunk.document
            )
            is_whole = 0 < len(found) < CHUNKS_OF_A_TABLE
            table = [other for other in table if other in found or other is chunk]
        return rows.matching(terms, table, is_whole)


def _coverage(terms: dict[str, float], chunk: Chunk) -> float:
    """The share of the terms that the chunk holds, each weighted by its rarity."""
    held = sum(terms.get(term, 0) for term in set(index_terms(chunk.passage)))
    return held / sum(terms.values()) if held else 0.0
