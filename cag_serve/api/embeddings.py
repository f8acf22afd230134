"""OpenAI's embeddings, from the cache's own embedder."""

import asyncio
import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from cag_serve.api.formats import wire
from cag_serve.api.payloads import validate
from cag_serve.core.errors import BadRequest, Overloaded
from cag_serve.core.shares import Shares
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.encoders.embedder import Embedder

MAX_WAITING = 8192  # passages: about twenty seconds of one core
PIECE = 16  # passages; other work gets its turn between pieces
MAX_TOKENS = 8192  # of one input, as at OpenAI
MAX_CHARACTERS = 10 * MAX_TOKENS
SPECIAL_TOKENS = 2
_TOKEN_IDS = (
    "The input holds token ids, which this embedder cannot read: send text. "
    "With LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False."
)


@dataclass(frozen=True, slots=True)
class InputPart:
    """As much of an input as the embedder reads at once."""

    text: str
    tokens: int


class Embeddings:
    def __init__(self, embedder: Embedder, name: str, pool: Pool) -> None:
        self.name = name
        self.places = Shares(MAX_WAITING)
        self._embedder = embedder
        self._pool = pool

    async def create(self, given: dict[str, Any]) -> dict[str, Any]:
        items = given.get("input")
        if isinstance(items, list) and any(type(item) in (int, list) for item in items):
            raise BadRequest(_TOKEN_IDS, param="input")
        body = validate(wire.EmbeddingBody, given)
        texts = [body.input] if isinstance(body.input, str) else body.input
        inputs: list[list[InputPart]] = []
        with self._in_line(len(texts)):
            for start in range(0, len(texts), PIECE):
                inputs += await self._pool.run(self._split_all, texts[start : start + PIECE])
        passages = [passage for each in inputs for passage in each]
        if len(passages) > MAX_WAITING:
            message = f"The inputs make more than {MAX_WAITING} passages. Send fewer at once."
            raise BadRequest(message, param="input")
        embedded = iter(await self._embed_all([passage.text for passage in passages]))
        vectors: list[Any] = [_mean(each, list(islice(embedded, len(each)))) for each in inputs]
        if body.dimensions not in (None, width := len(vectors[0])):
            raise BadRequest(f"{self.name} gives {width} dimensions.", param="dimensions")
        if body.encoding_format == "base64":
            vectors = [base64.b64encode(vector.tobytes()).decode() for vector in vectors]
        data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)]
        tokens = sum(passage.tokens for passage in passages)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": self.name, "usage": usage}

    @contextmanager
    def _in_line(self, passages: int) -> Iterator[None]:
        with self.places.place(passages) as is_given:
            if not is_given:
                message = f"At most {MAX_WAITING} passages may wait to be embedded."
                raise Overloaded(message, retry_after="5")
            yield

    def _split_all(self, texts: list[str]) -> list[list[InputPart]]:
        encoder = self._embedder.encoder
        if all(0 < len(text) <= MAX_CHARACTERS for text in texts):
            counts = [encoder.count_tokens(text) for text in texts]
            if max(counts) <= MAX_TOKENS:
                return [self._split(text, count) for text, count in zip(texts, counts)]
        raise BadRequest(f"Each input must hold 1 to {MAX_TOKENS} tokens.", param="input")

    def _split(self, text: str, tokens: int) -> list[InputPart]:
        """Halves `text`, at a space if one is near, until the embedder reads all of each part."""
        encoder = self._embedder.encoder
        if tokens <= encoder.max_tokens - SPECIAL_TOKENS:
            return [InputPart(text, tokens)]
        middle = len(text) // 2
        space = text.rfind(" ", middle // 2, middle)
        cut = space if space > 0 else middle
        halves = (text[:cut], text[cut:])
        return [part for half in halves for part in self._split(half, encoder.count_tokens(half))]

    async def _embed_all(self, texts: list[str]) -> list[Vectors]:
        middle = (len(texts) + 1) // 2
        with self._in_line(len(texts)):
            first, second = await asyncio.gather(
                self._embed(texts[:middle]), self._embed(texts[middle:])
            )
        return first + second

    async def _embed(self, texts: list[str]) -> list[Vectors]:
        vectors: list[Vectors] = []
        for start in range(0, len(texts), PIECE):
            vectors.extend(await self._pool.run(self._embedder.embed, texts[start : start + PIECE]))
        return vectors


def _mean(passages: list[InputPart], vectors: list[Vectors]) -> Vectors:
    if len(vectors) == 1:
        return vectors[0]
    mean = np.average(vectors, axis=0, weights=[passage.tokens for passage in passages])
    unit: Vectors = (mean / np.linalg.norm(mean)).astype(np.float32)
    return unit
