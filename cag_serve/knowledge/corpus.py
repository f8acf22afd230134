"""The chunks in memory, with their BM25 and vector indexes."""

import math
import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import tantivy
from tantivy import Occur, Query

from cag_serve.core.vectors import Vectors
from cag_serve.knowledge.documents import Access, Chunk, Document
from cag_serve.knowledge.spelling import Spellings, meant_by
from cag_serve.knowledge.versions import version_of
from cag_serve.store.vectors import VectorIndex
from cag_serve.text.words import index_terms

Shelf = tuple[str, tuple[str, ...] | None]  # a collection, and the tenants who may read it
Contents = dict[str, tuple[Chunk, Vectors | None]]  # by the chunk's id

FEW_CHUNKS = 3
RARE_SHARE = 0.02


@dataclass(slots=True)
class Update:
    """A document's new state. Chunks that are stored for no document are withheld for now."""

    document: Document | None
    stored: list[str] = field(default_factory=list)  # the ids of all its chunks
    read: Contents = field(default_factory=dict)  # those that the corpus did not have


class Corpus:
    def __init__(self) -> None:
        self.documents: dict[str, Document] = {}
        self.chunks: dict[str, Chunk] = {}
        self.changed_at: dict[str, int] = {}  # by collection
        self.withheld: dict[str, list[Chunk]] = {}  # by document; their words stay indexed
        self._of_document: dict[str, list[Chunk]] = {}
        self._versioned: dict[str, Document] = {}
        self._shelves: dict[Shelf, VectorIndex[Chunk]] = {}
        self._newest: defaultdict[Shelf, int] = defaultdict(int)  # its chunks' highest version
        self._spellings: defaultdict[Shelf, Spellings] = defaultdict(Spellings)
        self._lock = threading.Lock()

        fields = tantivy.SchemaBuilder()
        fields.add_text_field("id", stored=True, tokenizer_name="raw")
        fields.add_text_field("document", tokenizer_name="raw")
        fields.add_text_field("shelf", tokenizer_name="raw")
        fields.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        self._schema = fields.build()
        self._bm25 = tantivy.Index(self._schema)
        self._writer = self._bm25.writer(num_threads=1)

    def has(self, id: str, version: int) -> bool:
        chunk = self.chunks.get(id)
        return chunk is not None and chunk.version == version

    def replace(self, updates: Mapping[str, Update], version: int) -> None:
        """Works only on the chunks that differ. One thread at a time may change the corpus."""
        before = {id: self._of_document.get(id) or self.withheld.get(id, []) for id in updates}
        vectors: dict[Chunk, Vectors] = {}
        after = {id: self._chunks_after(before[id], each, vectors) for id, each in updates.items()}
        old = {chunk for chunks in before.values() for chunk in chunks}
        gone = old.difference(*after.values())
        new = [chunk for chunks in after.values() for chunk in chunks if chunk not in old]
        rows = [_row_of(chunk) for chunk in new]
        with self._lock:
            self._withdraw(gone)
            for chunk in gone:
                self._writer.delete_documents_by_term("id", chunk.id)
            for row in rows:
                self._writer.add_document(row)
            for id, update in updates.items():
                self._put(id, update, after[id], version)
            self._add_vectors(vectors)
            self._writer.commit()
            self._bm25.reload()
        self._respell(new, gone)

    def add_vectors(self, vectors: Mapping[str, Vectors | None], version: int) -> list[Chunk]:
        """By the chunk's id. Returns the chunks that are still here."""
        present = [self.chunks[id] for id in vectors if id in self.chunks]
        with self._lock:
            for chunk in present:
                chunk.version = max(chunk.version, version)
                self._note_version(chunk)
                self.changed_at[chunk.document.collection] = version
            self._add_vectors({c: vector for c in present if (vector := vectors[c.id]) is not None})
        return present

    def by_words(
        self,
        terms: Iterable[str],
        access: Access,
        k: int,
        required: Container[str] = (),
        within: Document | None = None,
    ) -> dict[Chunk, float]:
        """With their BM25 scores, the best first."""
        with self._lock:
            shelves = [repr(shelf) for shelf in self._shelves if access.allows(*shelf)]
            wanted = [
                (
                    Occur.Must if t in required else Occur.Should,
                    Query.term_query(self._schema, "terms", t, "freq"),
                )
                for t in terms
            ]
            if not shelves or not wanted:
                return {}
            readable = Query.const_score_query(
                Query.term_set_query(self._schema, "shelf", shelves), 0
            )
            clauses = [(Occur.Must, readable), (Occur.Must, Query.boolean_query(wanted))]
            if within:
                clauses.append((Occur.Must, Query.term_query(self._schema, "document", within.id)))
            if self.withheld:
                withheld = Query.term_set_query(self._schema, "document", list(self.withheld))
                clauses.append((Occur.MustNot, withheld))
            query = Query.boolean_query(clauses)
            searcher = self._bm25.searcher()
            found = searcher.search(query, k, count=False).hits
            return {self.chunks[searcher.doc(address)["id"][0]]: score for score, address in found}

    def by_vector(self, vector: Vectors, access: Access, k: int) -> dict[Chunk, float]:
        with self._lock:
            shelves = [index for shelf, index in self._shelves.items() if access.allows(*shelf)]
            found = [pair for index in shelves for pair in index.search(vector, k)]
        return dict(sorted(found, key=lambda pair: -pair[1])[:k])

    def meant_by(self, word: str, access: Access) -> str | None:
        """The word of the readable documents that `word` misspells or abbreviates."""
        with self._lock:
            readable = [each for shelf, each in self._spellings.items() if access.allows(*shelf)]
            return meant_by(word, readable)

    def vectors_of(self, chunks: Iterable[Chunk]) -> dict[Chunk, Vectors]:
        """Of those that have one."""
        found: dict[Chunk, Vectors] = {}
        for shelf, shelved in _by_shelf(chunks).items():
            index = self._shelves[shelf]
            if indexed := [chunk for chunk in shelved if chunk in index]:
                found.update(zip(*index.vectors(indexed)))
        return found

    def chunks_of(self, document: str) -> list[Chunk]:
        """In reading order."""
        return self._of_document.get(document, [])

    def versioned(self, access: Access) -> list[Document]:
        """The readable documents that are about one version."""
        return [each for each in list(self._versioned.values()) if access.allows(*_shelf(each))]

    def size(self, access: Access) -> int:
        """The number of readable chunks that have a vector."""
        shelves = list(self._shelves.items())
        return sum(len(index) for shelf, index in shelves if access.allows(*shelf))

    def newest(self, access: Access) -> int:
        """The highest version of any readable chunk."""
        shelves = list(self._newest.items())
        return max((version for shelf, version in shelves if access.allows(*shelf)), default=0)

    def collections(self, access: Access) -> list[str]:
        shelves = list(self._shelves)
        return sorted({name for name, tenants in shelves if access.allows(name, tenants)})

    def is_rare(self, term: str) -> bool:
        searcher = self._bm25.searcher()
        return searcher.doc_freq("terms", term) <= max(FEW_CHUNKS, RARE_SHARE * searcher.num_docs)

    def rarity(self, terms: Iterable[str]) -> dict[str, float]:
        searcher = self._bm25.searcher()
        total = max(searcher.num_docs, 1)
        return {t: math.log(1 + total / (1 + searcher.doc_freq("terms", t))) for t in terms}

    def _chunks_after(
        self, before: list[Chunk], update: Update, vectors: dict[Chunk, Vectors]
    ) -> list[Chunk]:
        """The same objects, where nothing changed. Puts the vectors that they lack in `vectors`."""
        known = {chunk.id: chunk for chunk in before}
        document = update.document
        if document is None:
            return [known[id] for id in update.stored if id in known]
        # Its source types may give a document to other tenants, and leave its chunks' ids alone.
        has_moved = bool(before) and before[0].document != document
        carried = self.vectors_of(before) if has_moved else {}
        after = []
        for id in update.stored:
            given, vector = update.read.get(id, (None, None))
            chunk = known.get(id, given)
            if chunk is None:  # a later change has deleted it
                continue
            if has_moved:
                vector = carried.get(chunk, vector)
                chunk = replace(chunk, document=document)
            if vector is not None:
                vectors[chunk] = vector
            after.append(chunk)
        return after

    def _put(self, id: str, update: Update, chunks: list[Chunk], version: int) -> None:
        for document in filter(None, (self.documents.get(id), update.document)):
            self.changed_at[document.collection] = version
        self.withheld.pop(id, None)
        self._versioned.pop(id, None)
        if update.document is None:
            self.documents.pop(id, None)
            self._of_document.pop(id, None)
            self._withdraw(chunks)
            if chunks:
                self.withheld[id] = chunks
            return
        self._shelves.setdefault(_shelf(update.document), VectorIndex())
        for chunk in chunks:
            if chunk.id in update.read:
                chunk.version = update.read[chunk.id][0].version
            self._note_version(chunk)
            self.chunks[chunk.id] = chunk
        self.documents[id] = update.document
        if version_of(update.document):
            self._versioned[id] = update.document
        self._of_document[id] = chunks

    def _note_version(self, chunk: Chunk) -> None:
        shelf = _shelf(chunk.document)
        self._newest[shelf] = max(self._newest[shelf], chunk.version)

    def _withdraw(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            if self.chunks.pop(chunk.id, None):
                self._shelves[_shelf(chunk.document)].remove(chunk)

    def _add_vectors(self, vectors: Mapping[Chunk, Vectors]) -> None:
        for shelf, chunks in _by_shelf(vectors).items():
            index = self._shelves[shelf]
            if lacking := [chunk for chunk in chunks if chunk not in index]:
                index.add(lacking, np.stack([vectors[chunk] for chunk in lacking]))

    def _respell(self, new: Iterable[Chunk], gone: Iterable[Chunk]) -> None:
        """Chunk by chunk, so that no search waits for a large document."""
        for change, chunks in ((Spellings.add, new), (Spellings.remove, gone)):
            for chunk in chunks:
                with self._lock:
                    change(self._spellings[_shelf(chunk.document)], chunk.passage)


def _row_of(chunk: Chunk) -> tantivy.Document:
    return tantivy.Document(
        id=chunk.id,
        document=chunk.document.id,
        shelf=repr(_shelf(chunk.document)),
        terms=" ".join(index_terms(chunk.passage)),
    )


def _by_shelf(chunks: Iterable[Chunk]) -> dict[Shelf, list[Chunk]]:
    shelved = defaultdict(list)
    for chunk in chunks:
        shelved[_shelf(chunk.document)].append(chunk)
    return shelved


def _shelf(document: Document) -> Shelf:
    return document.collection, document.tenants
