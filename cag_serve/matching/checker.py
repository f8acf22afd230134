"""Asks a language model to judge answers, and counts what that costs."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from cag_serve.core.deltas import Usage
from cag_serve.core.errors import BadRequest, Failure, OverBudget
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, LetterCall, complete
from cag_serve.matching.outage import Cause, Outage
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
    trouble: Cause | None = None  # why there is no verdict
    seconds: float = 0.0
    retry_after: float = 0.0


class Checker:
    def __init__(self, engine: Engine, prices: Prices, counters: Counters) -> None:
        self.engine = engine
        self.seconds: float | None = None  # that a check has lately taken
        self.outage = Outage()
        self.prompt_tokens = 0  # since the start
        self.cached_tokens = 0  # those of them that the engine had read before
        self._prices = prices
        self._counters = counters
        self._characters_a_token = CHARACTERS_A_TOKEN
        self._thinking = 0.0  # tokens, lately

    def estimate(self, case: Case) -> float:
        """What a check would cost."""
        usage = self._expected_usage(case)
        return self._prices.of(usage.prompt_tokens, usage.completion_tokens)

    async def ask(self, case: Case, use: str, deadline: float | None) -> Verdicts:
        """`use` names, for the statistics, what the verdicts are for. Raises only `OverBudget`."""
        asking = self.engine.asking_for_letters(self._request(case), LETTERS, len(case.answers))
        began = time.monotonic()
        try:
            async with asyncio.timeout(deadline):
                choice, usage = await complete(self.engine, asking)
        except OverBudget:
            raise
        except (TimeoutError, Failure) as error:
            return self._unanswered(case, use, error)
        seconds = time.monotonic() - began
        self._learn_from(case, usage, seconds)
        given = verdicts_in(choice, len(case.answers))
        trouble = None if given else Cause.NO_VERDICT
        self.outage.note(trouble)
        self._counters.add("checks", use, "answered" if given else "no verdict")
        self._counters.time("check", seconds)
        return Verdicts(given, self._spend(case, usage), trouble=trouble, seconds=seconds)

    def _request(self, case: Case) -> Request:
        """A local engine reads each answer apart: no letter then shares a token with another."""
        if not self.engine.is_local:
            return Request(case.messages, case.tenant, purpose="check")
        prompts = [replace(case, answers=[answer]).messages for answer in case.answers]
        return LetterCall(case.messages, case.tenant, purpose="check", prompts=prompts)

    def _unanswered(self, case: Case, use: str, error: Exception) -> Verdicts:
        trouble = Cause.of(error)
        if not isinstance(error, BadRequest):  # one case was too long, say
            self.outage.note(trouble)
        if trouble == Cause.LATE:  # the model goes on without us, and is paid
            self._counters.add("checks", use, "late")
            return Verdicts(None, self._spend(case, self._expected_usage(case)), "late", trouble)
        self._counters.add("checks", use, "failed")
        return Verdicts(None, failure="failed", trouble=trouble, retry_after=_retry_after(error))

    def _expected_usage(self, case: Case) -> Usage:
        read = _characters(case) / self._characters_a_token
        return Usage(round(read), len(case.answers) + round(self._thinking))

    def _learn_from(self, case: Case, usage: Usage, seconds: float) -> None:
        thinking = max(usage.completion_tokens - len(case.answers), 0)
        self._thinking = smoothed(None if self.seconds is None else self._thinking, thinking)
        self.seconds = smoothed(self.seconds, seconds)
        self.prompt_tokens += usage.prompt_tokens
        self.cached_tokens += _cached_tokens(usage)
        if usage.prompt_tokens:
            seen = _characters(case) / usage.prompt_tokens
            self._characters_a_token = smoothed(self._characters_a_token, seen)

    def _spend(self, case: Case, usage: Usage) -> float:
        cost = self._prices.of(usage.prompt_tokens, usage.completion_tokens, _cached_tokens(usage))
        self._counters.add("tokens_spent", "check", amount=usage.total, tenant=case.tenant)
        self._counters.add("money_spent", "check", amount=cost, tenant=case.tenant)
        return cost


def smoothed(mean: float | None, latest: float) -> float:
    return latest if mean is None else mean + SMOOTHING * (latest - mean)


def _characters(case: Case) -> int:
    return sum(len(message["content"]) for message in case.messages)


def _cached_tokens(usage: Usage) -> int:
    details = (usage.details or {}).get("prompt_tokens_details") or {}
    return details.get("cached_tokens") or 0


def _retry_after(error: Exception) -> float:
    if isinstance(error, Failure) and error.retry_after:
        with suppress(ValueError):  # a date: the caller's own pause will do
            return float(error.retry_after)
    return 0.0
