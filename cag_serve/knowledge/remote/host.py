"""Requests to one web host. Only its robots.txt may be had from another."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

import aiohttp
from bs4 import BeautifulSoup
from multidict import CIMultiDictProxy
from protego import Protego
from yarl import URL

from cag_serve.knowledge.readers.formats import PAGE_FORMATS, UNKNOWN_FORMAT, format_of
from cag_serve.knowledge.remote.findings import SourceDown, Validators, too_large

AGENT = "cag-serve"
TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10, sock_read=30)
MAX_REDIRECTS = 5
MAX_ROBOTS_BYTES = 1 << 20
MAX_REMEMBERED_BYTES = 1 << 20
MAX_FAILURES_IN_A_ROW = 10
HEAD_BYTES = 16_384  # of a page, in which a redirect is looked for
LONGEST_DELAY = 10  # seconds; a page that waits longer is there to be read
REDIRECTS = (301, 302, 303, 307, 308)
OVERLOADED = (429, 502, 503, 504)
ELSEWHERE = "it is on another host"
DISALLOWED = "robots.txt disallows it"

_REFRESH = re.compile(
    r"""\s*(?P<delay>\d+)[\d.]*[;,\s]+(?:url\s*=\s*)?['"]?(?P<url>[^'"]+)""", re.I
)

Wanted = Callable[[str | None], bool]  # by content type


class Unreached(Exception):
    """Why one URL could not be had."""


@dataclass(frozen=True, slots=True)
class Download:
    url: URL
    status: int
    location: URL | None = None
    validators: Validators = field(default_factory=dict)
    content_type: str | None = None
    data: bytes = b""
    problem: str | None = None  # why its bytes were not taken


class Host:
    """For one poll. Every request passes `get`, which follows no redirect."""

    def __init__(self, start: URL, remembered: dict[URL, Download]) -> None:
        """`remembered` holds earlier replies of `follow`, and outlives the poll."""
        self._start = start
        self._remembered = remembered
        self._robots = Protego.parse("")
        self._failures = 0
        self._credentials = {}
        if start.user:
            basic = aiohttp.encode_basic_auth(start.user, start.password or "")
            self._credentials = {"Authorization": basic}
        self._session = aiohttp.ClientSession(headers={"User-Agent": AGENT}, timeout=TIMEOUT)

    async def aclose(self) -> None:
        await self._session.close()

    def has(self, url: URL) -> bool:
        start = self._start
        is_same = (url.scheme, url.port) == (start.scheme, start.port)
        is_upgrade = url.scheme == "https" and url.is_default_port() and start.is_default_port()
        return url.raw_host == start.raw_host and (is_same or is_upgrade)

    def refusal(self, url: URL) -> str | None:
        if not self.has(url):
            return ELSEWHERE
        return None if self._robots.can_fetch(str(url), AGENT) else DISALLOWED

    async def read_robots(self) -> None:
        """A missing file allows everything, and one that cannot be had allows nothing."""
        try:
            reply = await self._follow_anywhere(self._start.origin().with_path("/robots.txt"))
        except Unreached as error:
            raise SourceDown(f"robots.txt: {error}") from None
        if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR or reply.status in OVERLOADED:
            raise SourceDown(f"robots.txt: HTTP {reply.status}")
        if reply.problem:
            raise SourceDown(f"robots.txt: {reply.problem}")
        self._robots = Protego.parse(reply.data.decode("utf-8-sig", errors="replace"))

    async def _follow_anywhere(self, url: URL) -> Download:
        """As RFC 9309 asks. A public site may not point this server at a private address."""
        for _ in range(MAX_REDIRECTS + 1):
            if not self.has(url) and await _is_private(url) and not await _is_private(self._start):
                raise Unreached("it redirects to a private address")
            reply = await self._request(url, {}, MAX_ROBOTS_BYTES, lambda _: True)
            if not reply.location:
                return reply
            url = reply.location
        raise Unreached("it redirects too often")

    async def follow(self, url: URL, max_bytes: int) -> Download:
        """Through redirects, for what lists other pages."""
        for _ in range(MAX_REDIRECTS + 1):
            earlier = self._remembered.get(url)
            reply = await self.get(url, earlier.validators if earlier else {}, max_bytes)
            if earlier and reply.status == HTTPStatus.NOT_MODIFIED:
                return earlier
            if not reply.location:
                if reply.validators and len(reply.data) <= MAX_REMEMBERED_BYTES:
                    self._remembered[url] = reply
                return reply
            url = reply.location
            if not self.has(url):
                raise Unreached(f"it redirects to another host, {url.scheme}://{url.raw_host}")
        raise Unreached("it redirects too often")

    async def get(
        self, url: URL, validators: Validators, max_bytes: int, wanted: Wanted = lambda _: True
    ) -> Download:
        if refusal := self.refusal(url):
            raise Unreached(refusal)
        if self._failures >= MAX_FAILURES_IN_A_ROW:
            raise SourceDown(f"{self._failures} requests in a row have failed")
        await asyncio.sleep(self._robots.crawl_delay(AGENT) or 0)
        return _as_refreshed(await self._request(url, validators, max_bytes, wanted))

    async def _request(
        self, url: URL, validators: Validators, max_bytes: int, wanted: Wanted
    ) -> Download:
        headers = validators | (self._credentials if self.has(url) else {})
        try:
            async with self._session.get(
                url, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            ) as response:
                reply = await _reply(url, response, max_bytes, wanted)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self._failures += 1
            raise Unreached(type(error).__name__) from None  # its message may quote the query
        self._failures = self._failures + 1 if reply.status in OVERLOADED else 0
        return reply


def resolve(base: URL, reference: str) -> URL | None:
    """One spelling for each URL. None for one that is malformed or has no host."""
    try:
        url = base.join(URL(reference.strip()))
        # It drops the fragment, and gives a bare host its slash.
        return url.with_user(None).with_path(url.raw_path, encoded=True, keep_query=True)
    except ValueError:
        return None


def _proxy_for(url: URL) -> str | None:
    """aiohttp's `trust_env` would also sign in with the passwords in ~/.netrc."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _is_private(url: URL) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None)
    except (OSError, UnicodeError):
        return False  # only a proxy may know it
    return any(not ip_address(address[0]).is_global for *_, address in found)


def _as_refreshed(reply: Download) -> Download:
    """A host of static files redirects with <meta http-equiv="refresh">."""
    head = reply.data[:HEAD_BYTES]
    if format_of(reply.url.path, reply.content_type) not in PAGE_FORMATS:
        return reply
    if b"refresh" not in head.lower():
        return reply
    page = BeautifulSoup(head, "html.parser")
    meta = page.select_one('meta[http-equiv="refresh" i]:not(noscript *)')
    found = meta and _REFRESH.match(str(meta.get("content")))
    target = found and resolve(reply.url, found["url"])
    if not found or not target or target == reply.url or float(found["delay"]) > LONGEST_DELAY:
        return reply
    return Download(reply.url, HTTPStatus.MOVED_PERMANENTLY, location=target)


async def _reply(
    url: URL, response: aiohttp.ClientResponse, max_bytes: int, wanted: Wanted
) -> Download:
    headers = response.headers
    status = response.status
    if status in REDIRECTS and "Location" in headers:
        return Download(url, status, location=resolve(url, headers["Location"]))
    if status != HTTPStatus.OK:
        return Download(url, status)
    validators = _validators(headers)
    content_type = headers.get("Content-Type", "").encode("ascii", errors="replace").decode()
    if not wanted(content_type):
        return Download(url, status, validators=validators, problem=UNKNOWN_FORMAT)
    data = bytearray()
    async for piece in response.content.iter_any():
        data += piece
        if len(data) > max_bytes:
            return Download(url, status, validators=validators, problem=too_large(max_bytes))
    return Download(url, status, validators=validators, content_type=content_type, data=bytes(data))


def _validators(headers: CIMultiDictProxy[str]) -> Validators:
    validators = {"If-None-Match": headers.get("ETag", "")}
    if _is_settled(headers):
        validators["If-Modified-Since"] = headers["Last-Modified"]
    return {name: value for name, value in validators.items() if value and value.isascii()}


def _is_settled(headers: CIMultiDictProxy[str]) -> bool:
    """A date counts in seconds, so it would hide a second edit within the one that has begun."""
    try:
        modified = parsedate_to_datetime(headers["Last-Modified"])
        return modified < parsedate_to_datetime(headers["Date"])
    except (KeyError, ValueError, TypeError):
        return False
