"""A FAISS index with deletes, which changes type as it grows.

FAISS's GPU indexes cannot remove or filter vectors, so on every device an index only grows:
a delete leaves a gap that searches skip, and a background rebuild closes the gaps.
"""

import logging
import math
import threading
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

import faiss
import numpy as np

from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import BEHIND_MISSES, lower_priority
from cag_serve.store import gpu_index

log = logging.getLogger(__name__)
T = TypeVar("T", bound=Hashable)

CLUSTERED_FROM = 20_000  # vectors; below this an exact scan takes about a millisecond
SCANNED = 24_000  # vectors that a clustered search reads, at most
GPU_FROM = 5_000  # smaller scopes are searched faster than a kernel launches
GPU_MAX_K = 2048
BATCH = 50_000
GROWTH_A_TIER = 4  # a clustered index is trained again when it has grown this many times
SAMPLES_A_CLUSTER = 40  # at least
SAMPLES_USED_A_CLUSTER = 50  # at most
TRAINABLE_SHARE = 0.25  # of CLUSTERED_FROM: a smaller first batch would blur every vector
FEWEST_PROBES = 8
PROBED_SHARE = 1 / 3  # of the clusters, at most
WIDENING = 4  # a search that found mostly gaps looks this many times further
GAPS_ALLOWED = 64
GAP_SHARE_ALLOWED = 0.25  # on top of those

_one_rebuild = threading.Lock()  # each holds a second copy of its index


def _tier(size: int) -> int:
    """Grows by one whenever an index of this size should be built differently."""
    if gpu_index.has_gpu():
        return int(size >= GPU_FROM)
    if size < CLUSTERED_FROM:
        return 0
    return 1 + int(math.log(size / CLUSTERED_FROM, GROWTH_A_TIER))


def _empty(sample: Vectors, size: int) -> Any:
    width = sample.shape[1]
    if _tier(size) == 0:
        return faiss.IndexFlatIP(width)
    if gpu_index.has_gpu():
        return gpu_index.GpuIndex(width)
    trainable = max(1, len(sample) // SAMPLES_A_CLUSTER)
    clusters = min(math.isqrt(size), trainable)
    index: Any = faiss.index_factory(width, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = SAMPLES_USED_A_CLUSTER
    index.train(sample)
    index.make_direct_map()
    return index


class VectorIndex(Generic[T]):
    def __init__(self, expected: int = 0) -> None:
        self._expected = expected
        self._tier = 0
        self._faiss: Any = None
        self._items: list[T | None] = []
        self._positions: dict[T, int] = {}
        self._lock = threading.RLock()
        self._rebuilding = False

    def __len__(self) -> int:
        return len(self._positions)

    def __contains__(self, item: T) -> bool:
        return item in self._positions

    def add(self, items: Sequence[T], vectors: Vectors) -> None:
        with self._lock:
            if self._faiss is None:
                can_train = len(vectors) >= CLUSTERED_FROM * TRAINABLE_SHARE
                is_ready = can_train or gpu_index.has_gpu()  # else start exact, and rebuild later
                size = self._expected if is_ready else 0
                self._faiss = _empty(vectors, size)
                self._tier = _tier(size)
            self._faiss.add(vectors)
            for item in items:
                self._forget(item)
                self._positions[item] = len(self._items)
                self._items.append(item)
            self._rebuild_if_due()

    def remove(self, item: T) -> None:
        with self._lock:
            self._forget(item)
            self._rebuild_if_due()

    def search(self, vector: Vectors, k: int) -> list[tuple[T, float]]:
        """The nearest items with their cosines, best first."""
        with self._lock:
            wanted = min(k, len(self))
            if not wanted:
                return []
            if isinstance(self._faiss, faiss.IndexIVF):
                share = min(PROBED_SHARE, SCANNED / len(self._items))
                self._faiss.nprobe = max(FEWEST_PROBES, int(self._faiss.nlist * share))
            reach = wanted * len(self._items) // len(self)  # allows for the gaps
            while True:
                scores, positions = self._faiss.search(vector[None], min(reach, GPU_MAX_K))
                found = [
                    (item, score)
                    for position, score in zip(positions[0].tolist(), scores[0].tolist())
                    if position >= 0 and (item := self._items[position]) is not None
                ]
                if len(found) >= wanted or reach >= min(len(self._items), GPU_MAX_K):
                    return found[:wanted]
                reach *= WIDENING

    def vectors(self, items: Sequence[T]) -> tuple[list[T], Vectors]:
        """Those of `items` that are still here, and their vectors."""
        with self._lock:
            present = [item for item in items if item in self._positions]
            positions = np.array([self._positions[item] for item in present], dtype=np.int64)
            return present, self._faiss.reconstruct_batch(positions)

    def _forget(self, item: T) -> None:
        if (position := self._positions.pop(item, None)) is not None:
            self._items[position] = None

    def _rebuild_if_due(self) -> None:
        gaps = len(self._items) - len(self)
        is_sparse = gaps > GAPS_ALLOWED + len(self) * GAP_SHARE_ALLOWED
        is_outgrown = _tier(len(self)) > self._tier
        if (is_sparse or is_outgrown) and not self._rebuilding:
            self._rebuilding = True
            threading.Thread(target=self._rebuild_quietly, name="index", daemon=True).start()

    def _rebuild_quietly(self) -> None:
        lower_priority(BEHIND_MISSES)
        try:
            with _one_rebuild:
                self._rebuild()
        except Exception:
            log.exception("An index could not be rebuilt; its next change tries again")
        finally:
            self._rebuilding = False

    def _rebuild(self) -> None:
        with self._lock:
            before = self._positions.copy()
        items = list(before)
        fresh = VectorIndex[T](len(items))
        fresh._rebuilding = True
        batches = math.ceil(len(items) / BATCH)
        for start in range(batches):  # strided, so that the first batch is a fair training sample
            present, vectors = self.vectors(items[start::batches])
            if present:
                fresh.add(present, vectors)
        with self._lock:
            for item in before.keys() - self._positions.keys():
                fresh._forget(item)
            if newer := [item for item, at in self._positions.items() if before.get(item) != at]:
                fresh.add(*self.vectors(newer))
            if fresh._faiss is not None:
                self._faiss = fresh._faiss
                self._items = fresh._items
                self._positions = fresh._positions
                self._tier = fresh._tier
