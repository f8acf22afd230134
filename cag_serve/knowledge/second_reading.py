"""Has the cache's embedder order a search's best chunks again. It errs where the other does not."""

from cag_serve.core.memory import remembered
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.encoders.embedder import Embedder
from cag_serve.knowledge.documents import Chunk

READ = 24  # chunks
WEIGHT = 0.4  # of its cosines, beside the scores
LOST = 0.25  # where no cosine is higher, it does not know the query's language or subject
WORTH_READING_AHEAD = range(500, 2000)  # chunks; of more, most would never be asked for
REMEMBERED = 20_000  # places, of which a chunk takes about three


class SecondReading:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._ahead: dict[str, Vectors] = {}  # by the chunk's id
        self._vector = remembered(lambda passage: embedder.embed([passage])[0], REMEMBERED)

    async def read_ahead(self, chunks: list[Chunk], pool: Pool) -> None:
        """Spares later questions the work. A small library's is too little to matter."""
        if len(chunks) not in WORTH_READING_AHEAD:
            return
        for chunk in chunks:  # one by one, so that other upkeep gets its turn
            vectors = await pool.run(self._embedder.embed, [chunk.passage])
            self._ahead[chunk.id] = vectors[0]

    def of(self, scores: dict[Chunk, float], query: str, tenant: str) -> dict[Chunk, float]:
        """New scores on the same scale, the best first."""
        read = list(scores)[:READ]
        texts = [query, *(chunk.passage for chunk in read)]
        if len(read) < 2 or not all(map(self._embedder.knows_script, texts)):
            return scores
        asked = self._embedder.vector(query, tenant=tenant)
        cosines = {chunk: float(asked @ self._vector_of(chunk, tenant)) for chunk in read}
        highest, lowest = max(cosines.values()), min(cosines.values())
        if highest < LOST:
            return scores
        best = scores[read[0]]
        behind = {
            chunk: best - score + WEIGHT * (highest - cosines.get(chunk, lowest))
            for chunk, score in scores.items()
        }
        return {c: best - behind[c] / (1 + WEIGHT) for c in sorted(behind, key=behind.__getitem__)}

    def _vector_of(self, chunk: Chunk, tenant: str) -> Vectors:
        known = self._ahead.get(chunk.id)
        return self._vector(chunk.passage, tenant=tenant) if known is None else known
