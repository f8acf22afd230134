"""Questions as vectors, by the cache's embedder or, in a script that it lacks, the documents'."""

import re
from functools import cached_property

import numpy as np

from cag_serve.core.errors import Unavailable
from cag_serve.core.memory import remembered
from cag_serve.core.vectors import Vectors
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.models import DocumentModels
from cag_serve.matching.fingerprint import Fingerprinter

REMEMBERED = 500  # questions, each asked about a few times in one lookup
LONGEST_MATCHED = 8000  # characters; a longer message is material, and matches only exactly
LONGEST_BATCHED = 1000  # a longer question is not read on the event loop
OPENING = 400  # characters, which tell what a longer text is about
_LAID_OUT = re.compile(r"\n[ \t]|\t|  \S.*\n")
_INDENTED = re.compile(r"^[ \t].*\n?", re.M)
_EMPTY_TEXTS = ["", "?", "？", "。"]


class QuestionVectors:
    def __init__(
        self, embedder: Embedder, multilingual: DocumentModels, fingerprints: Fingerprinter
    ) -> None:
        self._embedder = embedder
        self._multilingual = multilingual
        self._fingerprints = fingerprints
        self.reads_whole = remembered(self._reads_whole, REMEMBERED)

    def of(self, question: str, tenant: str) -> Vectors | None:
        """None for a question that can match only exactly."""
        if len(question) > LONGEST_MATCHED:
            return None
        text = self._fingerprints.expand(question)
        if not self.reads_whole(question, tenant=tenant):  # such as a traceback, with a question
            text = _INDENTED.sub("", text) or text
            text = text if len(text) <= 2 * OPENING else f"{text[:OPENING]} {text[-OPENING:]}"
        return self._vector(text, tenant)

    async def prepare(self, question: str, tenant: str) -> None:
        """On a GPU, embeds the question in one batch with those of other requests."""
        if self._embedder.encoder.batcher and len(question) <= LONGEST_BATCHED:
            await self._embedder.embed_with_others(self._fingerprints.expand(question), tenant)

    def of_opening(self, text: str, tenant: str) -> Vectors:
        vector = self._vector(text[:OPENING], tenant)
        return self._embedder.vector(text[:OPENING], tenant=tenant) if vector is None else vector

    def _reads_whole(self, question: str) -> bool:
        """Else its vector only finds answers to show the checker."""
        if _LAID_OUT.search(question):
            return False
        is_foreign = not self._embedder.knows_script(question)
        return len(question) <= OPENING if is_foreign else self._embedder.reads(question)

    def _vector(self, text: str, tenant: str) -> Vectors | None:
        if self._embedder.knows_script(text):
            vector: Vectors = self._embedder.vector(text, tenant=tenant)
            return vector
        try:
            vector = self._multilingual.embedder.vector(text, tenant=tenant) @ self._projection
        except Unavailable:
            return None
        return vector / np.linalg.norm(vector)

    @cached_property
    def _projection(self) -> Vectors:
        """To the index's width, less the direction that all of that model's vectors share."""
        shared = self._multilingual.embed(_EMPTY_TEXTS).mean(0)
        projection = np.eye(len(shared)) - np.outer(shared, shared) / (shared @ shared)
        if len(shared) != self._embedder.width:
            shape = len(shared), self._embedder.width
            projection = projection @ np.random.RandomState(0).normal(size=shape)
        return np.asarray(projection, np.float32)
