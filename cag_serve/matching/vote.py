"""Which entry a question's nearest wordings favour, and how clearly."""

import re
import zlib
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import strmm

from cag_serve.cache.entries import Entry, Wording
from cag_serve.encoders.base import Vectors
from cag_serve.text.words import stem

NEIGHBOURS = 64
BAG_BITS = 512
WORDS_WEIGHT = 0.2  # of shared words, beside the embedding
SHARPNESS, RIDGE = 2.0, 0.3


@dataclass(frozen=True, slots=True)
class Whitening:
    """Shrinks the directions in which wordings of one answer differ."""

    centre: Vectors
    triangle: Vectors  # lower; half the arithmetic of a full matrix

    @classmethod
    def fit(cls, groups: list[Vectors]) -> "Whitening":
        residual = np.concatenate([group - group.mean(0) for group in groups])
        spread = residual.T @ residual
        floor = 3 * np.trace(spread) / len(spread) + 1e-6
        triangle = np.linalg.inv(np.linalg.cholesky(spread + floor * np.eye(len(spread))))
        return cls(np.concatenate(groups).mean(0), np.asfortranarray(triangle, np.float32))

    def __call__(self, vectors: Vectors) -> Vectors:
        return _unit(strmm(1, self.triangle, (vectors - self.centre).T, lower=True).T)


@dataclass(frozen=True, slots=True)
class Ballot:
    ranking: list[Entry]  # the favourite first
    members: list[Wording]  # the favourite's wordings among the neighbours, nearest first
    evidence: list[float]


def vote(
    question: str,
    vector: Vectors,
    wordings: list[Wording],
    vectors: Vectors,
    whiten: Whitening | None,
) -> Ballot:
    """Kernel ridge regression on the neighbours, so that near-copies do not outvote a rival."""
    points = np.vstack([vectors, vector])
    points = whiten(points) if whiten else points
    bits = np.frombuffer(b"".join([*map(bag_of, wordings), _bag(question)]), np.uint8)
    bags = _unit(np.unpackbits(bits).reshape(-1, BAG_BITS).astype(np.float32))
    likeness = (1 - WORDS_WEIGHT) * (points @ points.T) + WORDS_WEIGHT * (bags @ bags.T)
    kernel, scores = np.exp(SHARPNESS * (likeness - 1)), likeness[-1, :-1]
    weights = np.linalg.solve(kernel[:-1, :-1] + RIDGE * np.eye(len(wordings)), kernel[-1, :-1])

    places: dict[Entry, int] = {}
    owner = np.array([places.setdefault(wording.entry, len(places)) for wording in wordings])
    entries, votes = list(places), np.bincount(owner, weights)
    order = np.argsort(-votes)
    mine = owner == order[0]
    nearest_first = np.argsort(-scores)
    own = nearest_first[mine[nearest_first]]
    sharp, broad = (np.exp((scores - scores.max()) / width) for width in (0.05, 0.15))
    evidence = [
        votes[order[0]],
        max(votes[order[1]], 0) if len(order) > 1 else 0,
        1 - weights @ kernel[-1, :-1],  # how far it lies from all that is known
        scores[own[0]],
        scores[own[:3]].mean(),
        scores[~mine].max() if len(order) > 1 else scores.min() - 0.05,
        -np.log(1.001 - sharp[mine].sum() / sharp.sum()) / 7,
        broad[mine].sum() / broad.sum(),
        np.log(max(len(entries[order[0]].wordings), 1)) / 5,
    ]
    ranking, members = [entries[i] for i in order.tolist()], [wordings[i] for i in own.tolist()]
    return Ballot(ranking, members, [round(float(x), 4) for x in evidence])


def bag_of(wording: Wording) -> bytes:
    wording.bag = wording.bag or _bag(wording.question)
    return wording.bag


def _bag(text: str) -> bytes:
    bits = 1
    for word in re.findall(r"[\u3400-\u9fff]|\w+", text.lower()):
        bits |= 1 << zlib.crc32(stem(word).encode()) % BAG_BITS
    return bits.to_bytes(BAG_BITS // 8)


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-18)[:, None]
