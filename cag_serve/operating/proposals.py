"""Notices system prompts that differ in a few places, and proposes `cache.variables` for them."""

import re
from collections import deque
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from cachetools import LRUCache

from cag_serve.cache.lookup import Lookup
from cag_serve.core.ids import digest_of
from cag_serve.core.request import text_of
from cag_serve.core.tasks import Backlog
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool

FAMILIES = 100
LONGEST_PROMPT = 4000  # tokens
MOST_PLACES = 6
LONGEST_VALUE = 8  # tokens
LEAST_ALIKE = 0.6
FEWEST_PROMPTS = 3
ANCHOR = 3  # tokens before a value, and as many more as make them unique
QUESTIONS = 300  # of each family
SAME_QUESTION = 0.8  # cosine
BACKLOG = 200
_TOKEN = re.compile(r"\s*(?:[\u3400-\u9fff]|\w+(?:[-/:.'@]\w+)*|\S)")

Span = tuple[int, int]


class Miss(NamedTuple):
    tenant: str
    prompt: str
    vector: Vectors
    cost: float


@dataclass(slots=True)
class Family:
    """Prompts that are one prompt, but for a few values."""

    tenant: str
    tokens: list[str]  # of the first
    varying: list[Span] = field(default_factory=list)
    prompts: set[str] = field(default_factory=set)
    questions: deque[tuple[str, Vectors]] = field(default_factory=lambda: deque(maxlen=QUESTIONS))
    misses: int = 0
    gained: int = 0
    money: float = 0.0  # that those cost

    def add(self, miss: Miss, varying: list[Span]) -> None:
        digest = digest_of(miss.prompt)
        others = (vector for prompt, vector in self.questions if prompt != digest)
        if any(vector @ miss.vector >= SAME_QUESTION for vector in others):
            self.gained += 1
            self.money += miss.cost
        self.misses += 1
        self.varying = varying
        self.questions.append((digest, miss.vector))
        if len(self.prompts) < FEWEST_PROMPTS:
            self.prompts.add(digest)

    def variables(self) -> dict[str, str]:
        """Each regex is the text before a value, and the token after it."""
        patterns = {}
        fixed_from = 0
        for number, (start, end) in enumerate(self.varying, 1):
            before = self._anchor(fixed_from, start)
            opening = _literal(before) + r"\s*" if before else "^"
            after = "".join(self.tokens[end : end + 1])
            patterns[f"value{number}"] = f"{opening}(.+?)" + (
                f"(?={_literal(after)})" if after else "$"
            )
            fixed_from = end
        return patterns

    def _anchor(self, fixed_from: int, start: int) -> str:
        prompt = "".join(self.tokens)
        for first in range(max(start - ANCHOR, fixed_from), fixed_from - 1, -1):
            before = "".join(self.tokens[first:start]).lstrip()
            if prompt.count(before) == 1:
                break
        return before


class Proposals:
    def __init__(self, pool: Pool) -> None:
        self.backlog = Backlog(self._study, BACKLOG)
        self._pool = pool
        self._families: LRUCache[str, Family] = LRUCache(FAMILIES)

    def missed(self, lookup: Lookup, vector: Vectors, cost: float) -> None:
        place = lookup.place
        if (prompts := place.parts.get("system prompt")) and not place.prompt.values:
            self.backlog.offer(Miss(lookup.tenant, text_of(prompts[0]), vector, cost))

    def forget(self, tenant: str) -> None:
        for key in [key for key, family in self._families.items() if family.tenant == tenant]:
            del self._families[key]

    def listed(self) -> list[dict[str, Any]]:
        """The most rewarding first. The gain counts misses that were near another prompt's question."""
        ripe = (
            f for f in self._families.values() if len(f.prompts) >= FEWEST_PROMPTS and f.varying
        )
        return [
            {
                "tenant": f.tenant,
                "variables": f.variables(),
                "misses": f.misses,
                "hits_gained": f.gained,
                "money": f.money,
            }
            for f in sorted(ripe, key=lambda family: -family.gained)
        ]

    async def _study(self, miss: Miss) -> None:
        tokens = _TOKEN.findall(miss.prompt[: 20 * LONGEST_PROMPT])
        if len(tokens) > LONGEST_PROMPT:
            return
        known = {key: f for key, f in self._families.items() if f.tenant == miss.tenant}
        key, varying = await self._pool.run(_family_of, tokens, known)
        if key not in self._families:
            key = digest_of([miss.tenant, tokens])
            self._families[key] = Family(miss.tenant, tokens)
            varying = []
        self._families[key].add(miss, varying)


def _family_of(tokens: list[str], families: dict[str, Family]) -> tuple[str, list[Span]]:
    for key, family in families.items():
        if family.tokens == tokens:
            return key, family.varying
        diff = SequenceMatcher(None, family.tokens, tokens, autojunk=False)
        if diff.quick_ratio() < LEAST_ALIKE:
            continue
        changes = [change[1:] for change in diff.get_opcodes() if change[0] != "equal"]
        varying = _joined(family.varying + [(start, end) for start, end, _, _ in changes])
        sizes = (max(end - start, to - since) for start, end, since, to in changes)
        if len(varying) <= MOST_PLACES and max(sizes) <= LONGEST_VALUE:
            return key, varying
    return "", []


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ").replace("\\\n", r"\n")
