"""Asks a language model to judge answers, and counts what that costs."""

import asyncio
import time
from dataclasses import dataclass

from cag_serve.core.errors import Failure, OverBudget
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, complete
from cag_serve.matching.prompt import Case
from cag_serve.matching.verdicts import LETTERS, Verdict, verdicts_in
from cag_serve.settings.model import Prices
from cag_serve.store.counters import Counters

CHARACTERS_A_TOKEN = 4.0  # until replies say otherwise
SMOOTHING = 0.1


@dataclass(frozen=True, slots=True)
class Verdicts:
    given: list[Verdict] | None  # one for each answer; None if there is no verdict
    cost: float = 0.0
    failure: str | None = None  # "failed" or "late", where the checker did not reply


class Checker:
    def __init__(self, engine: Engine, prices: Prices, counters: Counters) -> None:
        self.engine = engine
        self.seconds: float | None = None  # that a check has lately taken
        self._prices = prices
        self._counters = counters
        self._characters_a_token = CHARACTERS_A_TOKEN

    def estimate(self, case: Case) -> float:
        """What a check would cost."""
        tokens = _characters(case) / self._characters_a_token
        return self._prices.of(round(tokens), len(case.answers))

    async def ask(self, case: Case, use: str, deadline: float | None) -> Verdicts:
        """`use` names, for the statistics, what the verdicts are for. Raises only `OverBudget`."""
        request = Request(case.messages, case.tenant, purpose="check")
        asking = self.engine.asking_for_letters(request, LETTERS, len(case.answers))
        began = time.monotonic()
        try:
            async with asyncio.timeout(deadline):
                choice, usage = await complete(self.engine, asking)
        except OverBudget:
            raise
        except (TimeoutError, Failure) as error:
            failure = "late" if isinstance(error, TimeoutError) else "failed"
            self._counters.add("checks", use, failure)
            return Verdicts(None, failure=failure)
        seconds = time.monotonic() - began
        self.seconds = smoothed(self.seconds, seconds)
        if usage.prompt_tokens:
            seen = _characters(case) / usage.prompt_tokens
            self._characters_a_token = smoothed(self._characters_a_token, seen)
        given = verdicts_in(choice, len(case.answers))
        cost = self._prices.of(usage.prompt_tokens, usage.completion_tokens)
        self._counters.add("checks", use, "answered" if given else "no verdict")
        self._counters.add("tokens_spent", "check", amount=usage.total, tenant=case.tenant)
        self._counters.add("money_spent", "check", amount=cost, tenant=case.tenant)
        self._counters.time("check", seconds)
        return Verdicts(given, cost)


def smoothed(mean: float | None, latest: float) -> float:
    return latest if mean is None else mean + SMOOTHING * (latest - mean)


def _characters(case: Case) -> int:
    return sum(len(message["content"]) for message in case.messages)
