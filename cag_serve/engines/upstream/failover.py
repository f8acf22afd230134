"""Asks the upstreams in turn, and again after a pause, until one of them begins to answer."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from time import monotonic, time

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import (
    ModelFailed,
    ModelTimedOut,
    ModelUnavailable,
    UpstreamRefused,
    is_outage,
)
from cag_serve.core.request import Request
from cag_serve.engines.base import OnFailure
from cag_serve.engines.upstream.adapter import Adapter

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.25  # seconds; it doubles with each retry
LONGEST_PAUSE = 5.0  # a longer Retry-After is the client's to wait out
FAILURES_TO_REST = 3
REST = 15.0  # seconds
_OF_THE_ACCOUNT = (HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.NOT_FOUND)  # no credit, no such model


@dataclass(eq=False)
class _Upstream:
    """One that keeps failing rests: it is asked last, but for one request now and then."""

    adapter: Adapter
    is_fallback: bool
    on_failure: OnFailure | None
    failures: int = 0  # in a row
    rests_until: float = 0.0

    def is_resting(self) -> bool:
        return monotonic() < self.rests_until

    async def ask(self, request: Request) -> AsyncGenerator[Delta, None]:
        self._rest_if_failing()  # while this request finds out, the others stay away
        is_first_delta = True
        try:
            async with aclosing(self.adapter.generate(request)) as deltas:
                async for delta in deltas:
                    if is_first_delta:
                        is_first_delta = False
                        self.failures = 0
                        self.rests_until = 0.0
                        if self.is_fallback:
                            delta = replace(delta, model=self.adapter.model_for(request))
                    yield delta
        except ModelFailed as error:
            self.report(request, error)
            # One of `others` may be down, or misspelt, while the main model is well.
            if not _blames_the_request(error) and request.model is None:
                self.failures += 1
                self._rest_if_failing()
            raise

    def report(self, request: Request, error: ModelFailed) -> None:
        """The error's message stays out of the log, since it may quote the prompt."""
        model = self.adapter.model_for(request)
        if isinstance(error, UpstreamRefused):
            kind = str(error.upstream_status)
        else:
            kind = (error.code or "failed").removeprefix("upstream_")
        host = self.adapter.settings.host
        log.warning("The upstream %s at %s failed (%s): %s", model, host, request.purpose, kind)
        if self.on_failure:
            self.on_failure(model, kind)

    def _rest_if_failing(self) -> None:
        if self.failures >= FAILURES_TO_REST:
            self.rests_until = monotonic() + REST


class Failover:
    def __init__(self, adapters: list[Adapter], on_failure: OnFailure | None) -> None:
        self._upstreams = [
            _Upstream(each, each is not adapters[0], on_failure) for each in adapters
        ]

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        return self._once(request) if request.purpose == "check" else self._persistently(request)

    async def _once(self, request: Request) -> AsyncGenerator[Delta, None]:
        """A check has a deadline, and only the first model has sat the exam."""
        examined = filter(self._has_the_first_model, self._upstreams)
        upstream = min(examined, key=_Upstream.is_resting)
        if len(self._upstreams) > 1 and upstream.is_resting():
            raise ModelUnavailable("The upstream model keeps failing.")
        try:
            async with aclosing(upstream.adapter.generate(request)) as deltas:
                async for delta in deltas:
                    yield delta
        except ModelFailed as error:
            upstream.report(request, error)
            raise

    async def _persistently(self, request: Request) -> AsyncGenerator[Delta, None]:
        first = self._upstreams[0]
        candidates = [each for each in self._upstreams if self._can_answer(each, request)]
        errors: dict[_Upstream, ModelFailed] = {}
        retried = 0
        while True:
            for upstream in sorted(candidates, key=_Upstream.is_resting):
                has_begun = False
                try:
                    async with aclosing(upstream.ask(request)) as deltas:
                        async for delta in deltas:
                            has_begun = True
                            yield delta
                    return
                except ModelFailed as error:
                    if has_begun or (upstream is first and _blames_the_request(error)):
                        raise
                    errors[upstream] = error
            candidates = [each for each in candidates if _may_retry(each, errors[each], retried)]
            if not candidates:
                raise errors[first]
            asked_for = max(_retry_after(errors[each]) for each in candidates)
            await asyncio.sleep(max(asked_for, _backoff(retried)))
            retried += 1

    def _can_answer(self, upstream: _Upstream, request: Request) -> bool:
        if not upstream.is_fallback:
            return True
        settings = upstream.adapter.settings
        if request.model:
            return request.model == settings.name or request.model in settings.others
        # Token ids mean other words to another model.
        return self._has_the_first_model(upstream) or "logit_bias" not in request.options

    def _has_the_first_model(self, upstream: _Upstream) -> bool:
        return upstream.adapter.settings.name == self._upstreams[0].adapter.settings.name


def _blames_the_request(error: ModelFailed) -> bool:
    if not isinstance(error, UpstreamRefused):
        return False
    return not is_outage(error) and error.upstream_status not in _OF_THE_ACCOUNT


def _may_retry(upstream: _Upstream, error: ModelFailed, retried: int) -> bool:
    if retried >= upstream.adapter.settings.retries or isinstance(error, ModelTimedOut):
        return False
    if error.code == "insufficient_quota":  # OpenAI's 429 for an account with no credit
        return False
    return is_outage(error) and _retry_after(error) <= LONGEST_PAUSE


def _retry_after(error: ModelFailed) -> float:
    given = error.retry_after or ""
    with suppress(ValueError):
        return float(given)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(given).timestamp() - time()
    return 0.0


def _backoff(retried: int) -> float:
    longest = min(FIRST_PAUSE * 2**retried, LONGEST_PAUSE)
    return random.uniform(longest / 2, longest)
