"""Passes upstream, uncached, the routes that we do not serve and what we cannot translate."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
from starlette.requests import Request as Http
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from cag_serve.api import rights
from cag_serve.api.errors import ApiError
from cag_serve.api.formats import wire
from cag_serve.api.formats.render import cag_object
from cag_serve.api.gate import Visit
from cag_serve.api.payloads import parse_json, validate
from cag_serve.core.cache_control import directives_of
from cag_serve.core.errors import BadRequest, NotCached, NotFound
from cag_serve.core.reply import Grounding, Outcome
from cag_serve.core.request import without
from cag_serve.engines.base import Forwarder, RawResponse
from cag_serve.engines.metered import MEDIA_ROUTES
from cag_serve.engines.upstream.end_users import with_tenants_ids
from cag_serve.settings.model import ModelSettings
from cag_serve.store.counters import Counters

# All tenants are one account to the upstream, so they may call only what neither keeps anything
# there nor reads what is kept. `images/edits` and the token counts can name a stored file.
STATELESS = {
    "audio/speech",
    "audio/transcriptions",
    "audio/translations",
    "embeddings",
    "images/generations",
    "images/variations",
    "moderations",
    "rerank",
}
PASSED_THROUGH = "it passed through to the upstream"
NO_SUCH_ROUTE = (404, 405, 501)
_LAST_EVENTS = (b'"message_delta"', b'"response.completed"', b'"response.incomplete"')


class Forwarding:
    def __init__(self, upstream: Forwarder, settings: ModelSettings, counters: Counters) -> None:
        self._upstream = upstream
        self._settings = settings
        self._counters = counters

    async def forward(self, http: Http) -> Response:
        body = await http.body()
        if Visit.of(http).sender.admin:
            return _Relay(await self._send(http, body))
        if http.method != "POST" or _route_of(http) not in STATELESS:
            raise ApiError(
                403,
                "This route needs an admin key, since tenants share the upstream's account. "
                f"Their keys may POST to: {', '.join(sorted(STATELESS))}.",
            )
        if http.headers.get("content-type", "").startswith("multipart/form-data"):
            self._require_allowed(http, await _form_of(http))
            return _Relay(await self._send(http, body))
        given = parse_json(body)
        validate(wire.Open, given)
        self._require_allowed(http, given)
        return _Relay(await self._send_json(http, given))

    async def pass_through(
        self, http: Http, given: dict[str, Any], why: str | None, unless: Collection[int]
    ) -> Response | None:
        """A body for one of our own routes. None if the upstream's status is among `unless`.

        `why` goes into a completion's `cag` object.
        """
        sender = Visit.of(http).sender
        if not sender.admin:
            rights.require_own(given, self._settings)
        if "only-if-cached" in directives_of(",".join(http.headers.getlist("cache-control"))):
            raise NotCached(f"Not in the cache: {why}")
        Visit.of(http).count_generations(given)
        response = await self._send_json(http, without(given, "cag"))
        if response.status in unless:
            response.close()
            return None
        if why and response.status < 300:
            self._counters.add("requests", "bypass", "unknown", tenant=sender.tenant)
            self._counters.add("misses", PASSED_THROUGH, tenant=sender.tenant)
            cag = cag_object(Outcome("bypass", Grounding())) | {"reason": why}
            response = replace(response, body=_described(response, cag))
        return _Relay(response)

    def _close_and_count(self, response: RawResponse, route: str, tenant: str) -> None:
        response.close()
        if not route.startswith(MEDIA_ROUTES) and (usage := response.usage()).total:
            cost = self._settings.prices.paid_for(usage)
            self._counters.add("tokens_forwarded", amount=usage.total, tenant=tenant)
            self._counters.add("money_forwarded", amount=cost, tenant=tenant)

    def _require_allowed(self, http: Http, fields: dict[str, Any]) -> None:
        allowed = [str(self._settings.name), *self._settings.others]
        model = fields.get("model")
        # Elsewhere, no name means whichever model the upstream likes, at its price.
        if model not in allowed and (model or _route_of(http) != "moderations"):
            message = (
                f"A tenant's key must name one of these models: {', '.join(allowed)}. "
                "The operator can list more in model.others."
            )
            raise NotFound(message, code="model_not_found", param="model")
        rights.require_own(fields, self._settings)
        prompt = fields.get("prompt")
        Visit.of(http).count_generations(fields, len(prompt) if isinstance(prompt, list) else 1)

    async def _send_json(self, http: Http, given: dict[str, Any]) -> RawResponse:
        """Written anew, so that the upstream reads just what was checked."""
        if self._settings.is_personal:
            given = with_tenants_ids(given, Visit.of(http).sender.tenant)
        return await self._send(http, orjson.dumps(given), {"content-type": "application/json"})

    async def _send(
        self, http: Http, body: bytes, own: dict[str, str] | None = None
    ) -> RawResponse:
        headers = dict(http.headers) | (own or {})
        query = http.scope["query_string"].decode("latin-1")
        if not Visit.of(http).sender.admin:
            query = ""  # some servers read fields from it
            headers.pop("idempotency-key", None)  # it could replay another tenant's response
            headers.pop("content-encoding", None)
        route = _route_of(http)
        response = await self._upstream.forward(http.method, route, query, body, headers)
        close = partial(self._close_and_count, response, route, Visit.of(http).sender.tenant)
        return replace(response, close=close)


def _route_of(http: Http) -> str:
    path: str = http.scope["path"]
    return path.removeprefix("/v1/")


async def _form_of(http: Http) -> dict[str, Any]:
    """Its fields, without the uploads."""
    fields: dict[str, Any] = {}
    listed: dict[str, list[Any]] = {}  # written as name[] or name[key]
    async with http.form() as form:
        for written, value in form.multi_items():
            name, bracket, key = written.partition("[")
            if name in fields or (name in listed and not bracket):
                raise BadRequest(f"The form gives {name[:100]!r} twice.")
            if not isinstance(value, str):
                if name not in ("file", "image"):
                    raise BadRequest("A form's upload must be named `file` or `image`.")
            elif bracket:
                listed.setdefault(name, []).append({key.removesuffix("]"): value})
            else:
                fields[name] = _typed(value)
    return fields | listed


def _typed(text: str) -> Any:
    """A form has only text, where JSON has numbers and truth values."""
    with suppress(ValueError):
        return orjson.loads(text)
    return text


async def _described(response: RawResponse, cag: dict[str, Any]) -> AsyncIterator[bytes]:
    """The body with the `cag` object, which in a stream is in the last event that has usage."""
    is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
    unread = bytearray()
    async for piece in response.body:
        unread += piece
        if is_stream and b"\n" in piece:
            *lines, unread = unread.split(b"\n")
            yield b"".join(_described_line(bytes(line), cag) + b"\n" for line in lines)
    yield bytes(unread) if is_stream else _with(cag, bytes(unread))


def _described_line(line: bytes, cag: dict[str, Any]) -> bytes:
    if line.startswith(b"data:") and any(kind in line for kind in _LAST_EVENTS):
        return b"data: " + _with(cag, line.removeprefix(b"data:"))
    return line


def _with(cag: dict[str, Any], data: bytes) -> bytes:
    with suppress(ValueError, TypeError, AttributeError):
        given = orjson.loads(data)
        given.get("response", given)["cag"] = cag
        return orjson.dumps(given)
    return data


class _Relay(StreamingResponse):
    """Ends the upstream's response however ours ends."""

    def __init__(self, response: RawResponse) -> None:
        super().__init__(response.body, response.status, response.headers)
        self.headers["Cache-Status"] = "cag; fwd=bypass"
        self._close = response.close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._close()
