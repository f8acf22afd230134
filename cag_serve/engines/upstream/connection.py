"""HTTP to one upstream: its address, key, headers and proxy, and how that can fail."""

import re
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import parse_qsl

import aiohttp
import orjson
from yarl import URL

from cag_serve.core import tracing
from cag_serve.core.deltas import Usage
from cag_serve.core.errors import ModelDown, NotFound
from cag_serve.engines.base import RawResponse
from cag_serve.engines.upstream.patience import holds_something, timed_out, while_it_advances
from cag_serve.engines.upstream.reading import cut_off, is_streamed
from cag_serve.engines.upstream.refusals import DENYING, denial
from cag_serve.engines.upstream.usage import UsageWatcher
from cag_serve.settings.model import ANTHROPIC, ModelSettings

CONNECT_SECONDS = 10
IDLE_SECONDS = 4  # below the 5 after which common servers close a connection
LONGEST_LINE = 1 << 22
ANTHROPIC_VERSION = "2023-06-01"
_FREE_ROUTES = ("messages/count_tokens", "responses/input_tokens", "moderations")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_SEGMENT = re.compile(r"(?!\.+$)[\w.:@~+=,-]+")
_TO_PASS_ON = re.compile(r"(x-|apim-)?request-id|(x|anthropic)-ratelimit-.*|openai-processing-ms")
_OF_A_BODY = ("content-type", "content-disposition", "retry-after")
# No other header of a client's goes upstream: some hold its key, or choose who is billed.
_FROM_A_CLIENT = (
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "content-encoding",
    "content-type",
    "idempotency-key",
    "openai-beta",
)


class UpstreamConnection:
    def __init__(self, settings: ModelSettings) -> None:
        self._base = URL(settings.base_url or "")
        self._settings = settings
        # Sent with each request, since a session's own headers would go to the proxy too.
        self._key = settings.api_key()
        self._headers = _lowered(settings.headers | settings.secret_headers())
        self._session = aiohttp.ClientSession(
            proxy=_proxy_for(self._base),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=settings.timeout),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=LONGEST_LINE,
        )

    @asynccontextmanager
    async def post(
        self, route: str, body: bytes, purpose: str, betas: str | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"content-type": "application/json", "x-cag-purpose": purpose}
        headers |= {"anthropic-beta": betas} if betas else {}
        with _as_failures():
            async with await self._send("POST", route, "", body, headers) as response:
                yield response

    async def forward(
        self, method: str, route: str, query: str, body: bytes, headers: Mapping[str, str]
    ) -> RawResponse:
        route = route.removeprefix("/")
        if not all(map(_SEGMENT.fullmatch, route.split("/"))):
            raise NotFound("The upstream has no such route.")
        sent = {name: value for name, value in _lowered(headers).items() if name in _FROM_A_CLIENT}
        sent["x-cag-purpose"] = "forward"
        with _as_failures():
            response = await self._send(method, route, query, body, sent)
        if response.status in DENYING:
            response.close()
            raise denial(response.status)
        given = response.headers
        described = {name: given[name] for name in _OF_A_BODY if name in given}
        passed = described | headers_to_pass_on(response)
        watcher = UsageWatcher(
            len(body), is_streamed(response), self._settings.prices_of(_model_in(body))
        )
        pieces = while_it_advances(
            _pieces(response, watcher), holds_something, self._settings.timeout
        )
        is_billed = response.ok and method == "POST" and route not in _FREE_ROUTES
        usage = watcher.usage if is_billed else Usage
        return RawResponse(response.status, passed, pieces, response.close, usage)

    async def close(self) -> None:
        await self._session.close()

    async def _send(
        self, method: str, route: str, query: str, body: bytes, headers: dict[str, str]
    ) -> aiohttp.ClientResponse:
        configured = self._base.query
        asked = parse_qsl(query, keep_blank_values=True)
        added = [(name, value) for name, value in asked if name not in configured]
        return await self._session.request(
            method,
            (self._base / route).with_query([*configured.items(), *added]),
            data=body or None,
            headers=self._access(route) | headers | tracing.upstream_headers() | self._headers,
            allow_redirects=False,  # the key must reach no other address
        )

    def _access(self, route: str) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {self._key}"} if self._key else {}
        if not route.startswith("messages"):
            return bearer
        own = {"anthropic-version": ANTHROPIC_VERSION}
        own |= {"x-api-key": self._key} if self._key else {}
        return own if self._settings.host == ANTHROPIC else own | bearer  # gateways differ


def headers_to_pass_on(response: aiohttp.ClientResponse) -> dict[str, str]:
    given = _lowered(response.headers)
    return {name: value for name, value in given.items() if _TO_PASS_ON.fullmatch(name)}


def _lowered(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _proxy_for(url: URL) -> str | None:
    """Read once: aiohttp's `trust_env` would read it, and `.netrc`, in a thread for each call."""
    if url.host in _THIS_MACHINE or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _model_in(body: bytes) -> str | None:
    with suppress(ValueError, LookupError, TypeError):
        return str(orjson.loads(body)["model"])
    return None


async def _pieces(
    response: aiohttp.ClientResponse, watcher: UsageWatcher
) -> AsyncGenerator[bytes, None]:
    with _as_failures():
        async for piece in response.content.iter_any():
            watcher.watch(piece)
            yield piece


@contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise timed_out() from None
    except aiohttp.ClientPayloadError:
        raise cut_off() from None
    except aiohttp.ClientError as error:
        message = f"The connection to the upstream model failed ({type(error).__name__})."
        raise ModelDown(message, code="upstream_unreachable") from None
