"""Bounds the hits and the saving from questions alone, by how near each lies to earlier ones."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cag_serve.cache.scope import normalise
from cag_serve.commands.logs import Row
from cag_serve.commands.stand_ins import TENANT, USUAL_ANSWER_TOKENS
from cag_serve.core.vectors import BLOCK, Vectors
from cag_serve.encoders.embedder import Embedder
from cag_serve.settings import Settings

# Cosines. benchmarks/analysis.py sets the range that they give beside measured hit rates.
RELATED = 0.35  # to the nearest earlier question; a checker passes next to nothing below it
CLOSE = 0.75  # the same, where there is no checker
REWORDING = 0.9
CROWDED = 0.6  # to each of CROWD earlier questions, so that it is a common need
CROWD = 5
PASSED = 2 / 3  # the least share of rewordings and common needs that a real checker passes
LOOKALIKES = 0.06  # of new questions: as many seem so in a log that never repeats itself

CHECK_TOKENS = 500
PASSAGE_TOKENS = 1300  # in the prompt of an answer from documents
_PARTICULAR = re.compile(r"\d+|(?<!\S)[^\s@]+@\w[\w.]*\w")


class Range(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Forecast:
    requests: int
    repeats: int  # exact ones
    hits: Range
    checks: int  # at the most
    unread: int  # new questions that the embedder cannot read

    @property
    def hit_rate(self) -> Range:
        return Range(*(hits / self.requests for hits in self.hits))

    def saving(self, cost: float, check_cost: float) -> Range:
        """Net of checks."""
        return Range(*(hits * cost - self.checks * check_cost for hits in self.hits))


def forecast(rows: list[Row], embedder: Embedder, settings: Settings) -> Forecast:
    askings: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        askings[repr(row.before), normalise(row.question)].append(row)
    repeats = len(rows) - len(askings)
    if not settings.cache.semantic:
        return Forecast(len(rows), repeats, Range(repeats, repeats), checks=0, unread=0)

    new = [same[0] for same in askings.values() if embedder.reads(normalise(same[0].question))]
    unread = len(askings) - len(new)
    # An answer may or may not outlast its conversation, but never its system prompt.
    nearest, _ = _nearness(new, embedder, [repr(row.instructions) for row in new])
    twin, crowd = _nearness(new, embedder, [repr(row.before) for row in new])
    if settings.checker is None:
        most = repeats + int(np.sum(nearest >= CLOSE))
        return Forecast(len(rows), repeats, Range(repeats, most), checks=0, unread=unread)

    alike = int(np.sum((twin >= REWORDING) | (crowd >= CROWDED)))
    likely = max(alike - LOOKALIKES * len(new), 0)
    possible = int(np.sum(nearest >= RELATED)) + max(unread - 1, 0)
    first_reuses = sum(len(same) > 1 for same in askings.values())
    hits = Range(repeats + PASSED * likely, repeats + possible)
    audits = round(settings.cache.audit_rate * hits.high)
    return Forecast(len(rows), repeats, hits, possible + first_reuses + audits, unread)


def usual_check_cost(settings: Settings, cost: float) -> float:
    """By the two models' prices, where a generation costs `cost`."""
    read = PASSAGE_TOKENS if settings.knowledge.expects_documents else CHECK_TOKENS
    generation = settings.model.prices.of(read, USUAL_ANSWER_TOKENS)
    check = settings.checker_model().prices.of(CHECK_TOKENS, 1)
    return cost * check / generation if generation else 0


def vectors_of(questions: list[str], embedder: Embedder) -> Vectors:
    vectors = [embedder.vector(question, tenant=TENANT) for question in questions]
    return np.array(vectors, np.float32).reshape(len(questions), embedder.width)


def _nearness(rows: list[Row], embedder: Embedder, scopes: list[str]) -> tuple[Vectors, Vectors]:
    """For each row, its cosine to the nearest earlier one that may serve it, and to the CROWDth."""
    questions = [normalise(row.question) for row in rows]
    vectors = vectors_of(questions, embedder)
    found = np.zeros((len(rows), 2), np.float32)
    for start, may_serve in _eligible(questions, scopes):
        cosines = (vectors[start : start + BLOCK] @ vectors[: start + BLOCK].T) * may_serve
        cosines = np.pad(cosines, ((0, 0), (CROWD, 0)))
        found[start : start + BLOCK] = np.partition(cosines, (-1, -CROWD))[:, (-1, -CROWD)]
    return found[:, 0], found[:, 1]


def _eligible(questions: list[str], scopes: list[str]) -> Iterator[tuple[int, np.ndarray]]:
    """By blocks. An answer is likely to repeat its own question's order number or address."""
    particulars = [" ".join(sorted(set(_PARTICULAR.findall(each)))) for each in questions]
    is_general = np.array([not each for each in particulars], bool)
    particular, scope = _numbered(particulars), _numbered(scopes)
    for start in range(0, len(questions), BLOCK):
        asked, stored = slice(start, start + BLOCK), slice(start + BLOCK)
        fits = is_general[stored] | (particular[asked, None] == particular[stored])
        yield start, np.tril(fits & (scope[asked, None] == scope[stored]), start - 1)


def _numbered(texts: list[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts])
