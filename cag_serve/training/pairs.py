"""Turns rows into pairs to learn from: each question with an answer that fits, and one that nearly does."""

import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from cag_serve.core.vectors import Vectors, leaders
from cag_serve.text.lexicon import AUXILIARIES, CONTRASTS
from cag_serve.training.rows import Example

HARDEST = 3  # a negative is one of this many nearest wrong answers
VARIED = 5  # in training, a cached question is one of this many nearest right ones
EDITED = 0.2  # the share of questions that also get a minimal edit
MIN_PAIRS = 800  # an epoch
ONE_FAMILY = 0.97  # cosine

Embed = Callable[[str], Vectors]
Contrast = tuple[Example, Example]


def split(
    examples: list[Example], vector: Embed, chance: random.Random, by_time: bool
) -> dict[str, list[Example]]:
    """Into train, tune and test: by question, with near-copies on one side, before pairs are made.

    `by_time`: the latest are held out, since traffic drifts.
    """
    questions = list(dict.fromkeys(example.question for example in examples))
    leader = leaders(np.array([vector(question) for question in questions]), [ONE_FAMILY])[
        ONE_FAMILY
    ]
    families = sorted(set(leader), reverse=True)
    if not by_time:
        chance.shuffle(families)
    held = max(1, min(len(families) // 8, 600))
    side = dict.fromkeys(families[:held], "test") | dict.fromkeys(families[held : 2 * held], "tune")
    side_of = {question: side.get(leader[i], "train") for i, question in enumerate(questions)}
    parts: dict[str, list[Example]] = {"train": [], "tune": [], "test": []}
    for example in examples:
        # A held-out question must not reach training as another row's cached question.
        leaks = side_of.get(example.cached_question, "train") != "train"
        parts[side_of[example.question]].append(
            replace(example, cached_question="") if leaks else example
        )
    return parts


class Miner:
    """Pairs questions with what a cache of the training rows would offer them."""

    def __init__(self, train: list[Example], vector: Embed, chance: random.Random) -> None:
        self._stored = [example for example in train if example.fits]
        self._vectors = np.array([vector(example.question) for example in self._stored])
        self._vector = vector
        self._chance = chance
        self._neighbours = cache(self._find_neighbours)

    def for_an_epoch(self, examples: list[Example]) -> list[Contrast]:
        """Few rows are gone over several times, each time with other offers and edits."""
        pairs: list[Contrast] = []
        while len(pairs) < MIN_PAIRS and (more := self._pairs(examples, VARIED)):
            pairs += more + self._edits(examples)
        return pairs

    def held_out(self, examples: list[Example]) -> list[Contrast]:
        return self._pairs(examples, 1)

    def _pairs(self, examples: list[Example], nearest: int) -> list[Contrast]:
        """A fitting and an unfitting example for each question that has both."""
        given = defaultdict(list)
        fitting = defaultdict(set)
        for example in examples:
            if example.fits:
                fitting[example.question].add(example.topic)
            else:
                given[example.question].append(example)
        pairs = []
        positives = [example for example in examples if example.fits]
        for example in positives:
            right, wrong = self._neighbours(example, frozenset(fitting[example.question]))
            cached = example.cached_question or self._chance.choice(right[:nearest] or [""])
            if mined := given.pop(example.question, None) or wrong:
                negative = self._chance.choice(mined)
                if not cached:  # or having a cached question at all would give the label away
                    negative = replace(negative, cached_question="")
                pairs.append((replace(example, cached_question=cached), negative))
        # A negative whose question has no known answer is set against its answer's own question.
        for negative in (example for left in given.values() for example in left):
            if own := [example for example in positives if example.topic == negative.topic]:
                cached = negative.cached_question
                pairs.append((replace(self._chance.choice(own), cached_question=cached), negative))
        return pairs

    def _edits(self, examples: list[Example]) -> list[Contrast]:
        pairs = []
        for example in examples:
            chosen = example.fits and self._chance.random() < EDITED
            if chosen and (edit := minimal_edit(example.question, self._chance)):
                same = replace(example, cached_question=example.question)
                pairs.append((same, replace(same, question=edit, fits=False)))
        return pairs

    def _find_neighbours(
        self, example: Example, fitting: frozenset[str]
    ) -> tuple[list[str], list[Example]]:
        """The nearest questions with its answer, and the nearest offers of other answers."""
        right = list[str]()
        wrong = dict[str, Example]()
        for place in np.argsort(-(self._vectors @ self._vector(example.question)))[:500]:
            other = self._stored[place]
            if other.question == example.question:
                continue
            if other.topic == example.topic:
                right.append(other.question)
            elif other.topic not in fitting and other.answer != example.answer:
                offer = Example(example.question, other.answer, other.question, False, other.group)
                wrong.setdefault(other.topic, offer)
            if len(right) >= VARIED and len(wrong) >= HARDEST:
                break
        return right[:VARIED], list(wrong.values())[:HARDEST]


def minimal_edit(question: str, chance: random.Random) -> str | None:
    """The question with its number, polarity or order changed, if it has one to change."""
    words = question.split()
    edits = []
    for i, word in enumerate(words):
        before = words[:i]
        after = words[i + 1 :]
        lower = word.lower()
        if re.search(r"\d", word):
            other = re.sub(r"\d+", lambda m: str(int(m[0]) + chance.randint(1, 90)), word, count=1)
            edits.append([*before, other, *after])
        if lower == "not":
            edits.append(before + after)
        elif lower in AUXILIARIES and i and not re.search(r"\bnot\b|n['’]t", question):
            edits.append([*before, word, "not", *after])
        for group in CONTRASTS:
            if lower in group and lower not in ("to", "in", "on", "and"):
                edits.append([*before, chance.choice(sorted(group - {lower})), *after])
        if lower == "from" and len(after) > 2 and after[1] == "to":
            edits.append([*before, word, after[2].rstrip("?."), "to", after[0], *after[3:]])
    return " ".join(chance.choice(edits)) if edits else None
