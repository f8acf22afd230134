"""Predicts hit rates from questions alone, by replaying them with answers that are made up."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache

from cag_serve.cache.scope import normalise
from cag_serve.commands.logs import Row
from cag_serve.commands.options import StandIn
from cag_serve.commands.replay import Replayed, replay, with_answers
from cag_serve.commands.stand_ins import TENANT
from cag_serve.core.vectors import BLOCK, Vectors
from cag_serve.encoders.embedder import Embedder
from cag_serve.settings import Settings


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    meaning: str
    checker: StandIn
    cosine: float  # from which a question is given the answer of the nearest earlier one


# benchmarks/analysis.py sets each beside the replay that it predicts.
CASES = (
    Case(
        "With a checker",
        "The default. A cheap model passes or refuses each stored answer, and never errs.",
        StandIn.labels,
        cosine=0.6,
    ),
    Case(
        "No checker, fixed answers",
        "Questions that mean the same get the same text, as from an FAQ.",
        StandIn.none,
        cosine=0.7,
    ),
    Case(
        "No checker, free answers",
        "Each answer is worded anew, so only close rewordings hit.",
        StandIn.none,
        cosine=0.9,
    ),
)


@dataclass(frozen=True, slots=True)
class Groups:
    """Distinct questions, in the order in which they came."""

    questions: list[str]  # those that the embedder reads
    vectors: Vectors
    nearest: list[tuple[int, float]]  # for each, the place and cosine of the nearest earlier one

    @classmethod
    def of(cls, rows: list[Row], embedder: Embedder) -> "Groups":
        distinct = dict.fromkeys(normalise(row.question) for row in rows)
        questions = list(filter(embedder.reads, distinct))
        vectors = np.array([embedder.vector(question, tenant=TENANT) for question in questions])
        nearest: list[tuple[int, float]] = []
        for start in range(0, len(questions), BLOCK):
            block = np.tril(vectors[start : start + BLOCK] @ vectors[: start + BLOCK].T, start - 1)
            nearest += zip(block.argmax(1).tolist(), block.max(1).tolist())
        return cls(questions, vectors, nearest)

    def numbers(self, least: float) -> list[int]:
        """Each question's group, where a cosine of `least` joins two."""
        numbers: list[int] = []
        for place, (earlier, cosine) in enumerate(self.nearest):
            numbers.append(numbers[earlier] if cosine >= least else place)
        return numbers


@dataclass(frozen=True, slots=True)
class Forecast:
    case: Case
    rows: list[Row]
    replayed: Replayed

    @property
    def hit_rate(self) -> float:
        return self.replayed.tally.hits / len(self.rows)

    @property
    def miss_reasons(self) -> Counter[str]:
        return Counter(filter(None, self.replayed.misses))

    def hit_rate_within(self, capacity: int) -> float:
        """Of the hits whose answer is among those used last."""
        recent: LRUCache[str | None, bool] = LRUCache(capacity)
        hits = 0
        for row, miss in zip(self.rows, self.replayed.misses):
            hits += miss is None and (row.label in recent or len(recent) < capacity)
            recent[row.label] = True
        return hits / len(self.rows)


def forecast(
    rows: list[Row],
    groups: Groups,
    case: Case,
    settings: Settings,
    embedder: Embedder,
    advance: Callable[[], None] = lambda: None,
) -> Forecast:
    made_up = _with_made_up_answers(rows, groups, case)
    run = replay(made_up, settings, embedder, case.checker, advance=advance)
    return Forecast(case, made_up, asyncio.run(run))


def _with_made_up_answers(rows: list[Row], groups: Groups, case: Case) -> list[Row]:
    """Each repeats its asker's order number or address, as a real one would."""
    group_of = dict(zip(groups.questions, groups.numbers(case.cosine)))
    questions = [normalise(row.question) for row in rows]
    particulars = {question: _particulars(question) for question in set(questions)}
    labelled = [
        replace(
            row, answer=None, label=repr([group_of.get(question, question), particulars[question]])
        )
        for row, question in zip(rows, questions)
    ]
    return [
        replace(row, answer=" ".join([str(row.answer), *particulars[question]]))
        for row, question in zip(with_answers(labelled), questions)
    ]


def _particulars(question: str) -> list[str]:
    return sorted(set(re.findall(r"\d+|\S+@\w[\w.]*\w", question)))
