"""Charges every call to a model to the budgets of those whom it is made for."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, cast

import orjson

from cag_serve.core.budgets import Budget, key_budget
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.errors import ModelFailed, ModelTimedOut
from cag_serve.core.request import Request, attachments_of, text_of
from cag_serve.core.shares import NO_TENANT, working_for
from cag_serve.engines.base import AbsentEngine, Engine, Forwarder, RawResponse
from cag_serve.engines.upstream.usage import TOKENS_AN_ATTACHMENT, tokens_in
from cag_serve.settings.access import AuthSettings
from cag_serve.settings.model import ModelSettings, Prices
from cag_serve.store.spending import Call, Spending

MEDIA_ROUTES = ("audio/", "images/")  # whose prices are not those of the model's tokens


@dataclass(eq=False)
class Meter:
    auth: AuthSettings
    spending: Spending
    checker_prices: Prices  # which may be its own, even where the main model checks

    def around(self, engine: Engine, model: ModelSettings) -> Engine:
        if isinstance(engine, AbsentEngine):
            return engine
        kind = MeteredUpstream if isinstance(engine, Forwarder) else MeteredEngine
        return cast(Engine, kind(engine, model, self))

    def call_for(self, tenant: str) -> Call | None:
        """None if no budget applies, and then nothing is written."""
        budgets = []
        per_day = self.auth.limits_of(tenant).spend_per_day
        if tenant != NO_TENANT and per_day is not None:
            budgets.append(Budget.of_tenant(tenant, per_day))
        if of_key := key_budget.get():
            budgets.append(of_key)
        return Call(budgets, self.spending.today()) if budgets else None


class MeteredEngine:
    def __init__(self, engine: Any, model: ModelSettings, meter: Meter) -> None:
        self._engine = engine
        self._model = model
        self._meter = meter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        call = self._meter.call_for(working_for.get() or request.tenant)
        return self._charged(request, call) if call else self._engine.generate(request)

    async def _charged(self, request: Request, call: Call) -> AsyncGenerator[Delta, None]:
        prices = self._model.prices_of(request.model)
        is_repriced = request.purpose == "check" and prices != self._meter.checker_prices
        if is_repriced:
            prices = self._meter.checker_prices
        read = _prompt_tokens(request)
        longest = (request.max_tokens or self._model.max_tokens) * request.options.get("n", 1)
        usage = Usage()
        written = 0
        try:
            await self._meter.spending.hold(call, prices.of(read, longest))
            # The cost is kept current, since the call can be abandoned at any moment. A reply
            # that is not streamed may then be written and billed in full, unseen.
            call.cost = prices.of(read, 0 if request.stream else longest)
            async with aclosing(self._engine.generate(request)) as deltas:
                async for delta in deltas:
                    usage += delta.usage or Usage()
                    usage = replace(usage, cost=None) if is_repriced else usage
                    written += _written_in(delta)
                    call.cost = prices.paid_for(usage if usage.total else Usage(read, written))
                    yield delta
        except ModelFailed as failure:
            if not (written or usage.total or _may_be_billed(failure)):
                call.cost = 0
            raise
        finally:
            self._meter.spending.end(call)
        await self._meter.spending.settle()  # so that the client's next request meets it anywhere


class MeteredUpstream(MeteredEngine):
    async def forward(
        self, method: str, route: str, query: str, body: bytes, headers: Mapping[str, str]
    ) -> RawResponse:
        upstream: Forwarder = self._engine
        call = self._meter.call_for(working_for.get()) if method == "POST" else None
        if not call:
            return await upstream.forward(method, route, query, body, headers)
        spending = self._meter.spending
        prices = self._model.prices
        is_media = route.startswith(MEDIA_ROUTES)
        flat = self._meter.auth.media_price * _items_asked(body)
        estimate = flat if is_media else prices.of(tokens_in(len(body)), self._model.max_tokens)
        try:
            await spending.hold(call, estimate)
            call.cost = estimate
            response = await upstream.forward(method, route, query, body, headers)
        except BaseException as error:
            if isinstance(error, ModelFailed) and not _may_be_billed(error):
                call.cost = 0
            spending.end(call)
            raise

        def close() -> None:
            response.close()
            if response.status >= 400:
                call.cost = 0
            elif not is_media:
                call.cost = prices.paid_for(response.usage())
            spending.end(call)

        return replace(response, close=close)


def _may_be_billed(failure: ModelFailed) -> bool:
    """The upstream took the call, though no whole reply came."""
    is_broken = failure.code in ("upstream_cut_off", "upstream_malformed")
    return is_broken or isinstance(failure, ModelTimedOut)


def _prompt_tokens(request: Request) -> int:
    texts = [text_of(message) for message in request.messages]
    attachments = sum(len(attachments_of(message)) for message in request.messages)
    sent = orjson.dumps([texts, request.options.get("tools")])
    return tokens_in(len(sent)) + attachments * TOKENS_AN_ATTACHMENT


def _written_in(delta: Delta) -> int:
    others = delta.tool_calls or delta.extra
    return tokens_in(len(delta.text.encode()) + (len(orjson.dumps(others)) if others else 0))


def _items_asked(body: bytes) -> int:
    try:
        return max(int(orjson.loads(body)["n"]), 1)
    except (ValueError, TypeError, KeyError):
        return 1
