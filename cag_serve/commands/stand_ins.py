"""A log in the place of the model, of the checker, and of the truth."""

import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator

from cag_serve.cache.scope import normalise
from cag_serve.commands.logs import Row
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.request import Request, text_of
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import TextEngine
from cag_serve.engines.upstream.usage import BYTES_A_TOKEN

TENANT = "default"
PLACEHOLDER = "See article "  # begins the answer that stands in for a bare label
USUAL_ANSWER_TOKENS = 120  # what a placeholder is taken to cost
ALIKE_COSINE = 0.6  # of two answers
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")


class Truth:
    """Labels decide what is right. Without them, an answer is if it is like the logged one."""

    def __init__(self, rows: list[Row], embedder: Embedder) -> None:
        self._embedder = embedder
        self._answers: defaultdict[str | None, set[str | None]] = defaultdict(set)
        self._rows: defaultdict[str, dict[str | None, Row]] = defaultdict(dict)
        for row in rows:
            self._answers[row.label].add(row.answer)
            self._rows[normalise(row.question)][row.label or row.answer] = row

    def __call__(self, row: Row, served: str) -> bool:
        if row.label:
            return served in self._answers[row.label]
        return served == row.answer or self._are_alike(served, row.answer or "")

    def serves(self, question: str, answer: str) -> bool:
        """Whether it is right for any row with this question."""
        return any(self(row, answer) for row in self._rows[normalise(question)].values())

    def _are_alike(self, one: str, other: str) -> bool:
        ours, theirs = set(_NUMBER.findall(one)), set(_NUMBER.findall(other))
        if ours - theirs and theirs - ours:
            return False
        a, b = (self._embedder.vector(text, tenant=TENANT) for text in (one, other))
        return bool(a @ b >= ALIKE_COSINE)


class LoggedAnswers(TextEngine):
    """An engine that answers as the log does, and checks by the log's truth."""

    def __init__(self, truth: Truth | None = None, name: str = "replay") -> None:
        super().__init__(name)
        self.answers: dict[str, str] = {}
        self.calls = 0  # other than checks
        self._truth = truth

    async def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        if request.purpose == "check":
            yield _reply(request, self._verdicts(request))
        else:
            self.calls += 1
            yield _reply(request, self.answers[request.question])

    def _verdicts(self, request: Request) -> str:
        if self._truth is None:
            return ""
        case = json.loads(request.question)
        serving = (self._truth.serves(case["question"], text) for text in case["answers"])
        return "".join("Y" if serves else "N" for serves in serving)


def _reply(request: Request, text: str) -> Delta:
    read = sum(len(text_of(message)) for message in request.messages)
    written = len(text) // BYTES_A_TOKEN + 1
    if text.startswith(PLACEHOLDER):
        written = USUAL_ANSWER_TOKENS
    usage = Usage(read // BYTES_A_TOKEN + 1, written)
    return Delta(text, finish="stop", usage=usage)
