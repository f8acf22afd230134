"""Sentence vectors of unit length, with a memory of recent texts."""

from collections.abc import Sequence

import numpy as np

from cag_serve.encoders.base import Encoder, Vectors
from cag_serve.memory import remembered

REMEMBERED = 10_000


class Embedder:
    def __init__(self, encoder: Encoder, identity: str) -> None:
        self.encoder, self.identity = encoder, identity
        self.reads, self.knows_script = encoder.reads, encoder.knows_script
        self.vector = remembered(self._vector, REMEMBERED)

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, 0), np.float32)
        vectors = self.encoder(texts)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _vector(self, text: str) -> Vectors:
        vector: Vectors = self.embed([text])[0]
        return vector
