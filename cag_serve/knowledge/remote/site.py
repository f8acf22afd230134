"""A web site, read by its sitemap or by the links under one URL."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from http import HTTPStatus

from yarl import URL

from cag_serve.knowledge.readers import format_of
from cag_serve.knowledge.remote.findings import (
    Failed,
    Fetched,
    Finding,
    Gone,
    SourceDown,
    Unchanged,
    Validators,
)
from cag_serve.knowledge.remote.host import Download, Host, Unreached, resolve
from cag_serve.knowledge.remote.listings import (
    MAX_SITEMAP_BYTES,
    SITEMAP_SUFFIXES,
    is_sitemap,
    links_of,
    read_sitemap,
)
from cag_serve.settings.knowledge import Address

MAX_PAGES = 10_000
MAX_SITEMAPS = 1000
MOVED_FOR_GOOD = (HTTPStatus.MOVED_PERMANENTLY, HTTPStatus.PERMANENT_REDIRECT)
# A page that is closed while its site answers has been taken from the public.
NOT_THERE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Site:
    def __init__(self, address: Address, max_bytes: int) -> None:
        self.name = address.name
        self.start = URL(address.url.get_secret_value())
        self.collection = self.start.host or ""
        self.max_bytes = max_bytes
        self._listings: dict[URL, Download] = {}
        self.links: dict[URL, list[URL]] = {}  # by page, since an unchanged one is not sent again

    async def poll(self, known: Mapping[str, Validators]) -> AsyncGenerator[Finding]:
        async with aclosing(Host(self.start, self._listings)) as host:
            await host.read_robots()
            async for finding in _Visit(self, host, known).findings():
                yield finding


class _Visit:
    """One poll of a site."""

    def __init__(self, site: Site, host: Host, known: Mapping[str, Validators]) -> None:
        self._site = site
        self._host = host
        self._known = known
        self._start = resolve(site.start, "") or site.start
        self._folder = _folder_of(site.start)
        self._follows_links = False
        self._seen: set[URL] = set()
        self._redirecting: set[URL] = set()
        self._due: deque[URL] = deque()

    async def findings(self) -> AsyncGenerator[Finding]:
        try:
            first = await self._listing(self._start)
            self._follows_links = not is_sitemap(self._start, first)
            begin = self._from_page if self._follows_links else self._from_sitemap
            findings = await begin(first)
        except Unreached as error:
            raise SourceDown(str(error)) from None
        for finding in findings:
            yield finding
        is_partial = any(map(_hides_others, findings))
        asked = 0
        # Where the listing is partial, each known page is asked for itself.
        while self._due or (is_partial and self._add(map(URL, self._known))):
            asked += 1
            if asked > MAX_PAGES:
                raise SourceDown(f"only its first {MAX_PAGES} pages are read")
            finding = await self._page(self._due.popleft())
            is_partial |= _hides_others(finding)
            yield finding
        for url in self._site.links.keys() - self._seen:
            del self._site.links[url]

    async def _listing(self, url: URL) -> Download:
        reply = await self._host.follow(url, max(MAX_SITEMAP_BYTES, self._site.max_bytes))
        if reply.status != HTTPStatus.OK or reply.problem:
            raise Unreached(reply.problem or f"HTTP {reply.status}")
        return reply

    async def _from_page(self, first: Download) -> list[Finding]:
        url = first.url.with_query(None)
        if not self._is_under_start(url):  # such as a page to sign in at
            raise Unreached(f"it redirects to {url}, which is not under it")
        self._seen |= {url, self._start.with_query(None)}
        findings: list[Finding] = [self._fetched(url, first)]
        has_links = self._add(await self._links_in(first))
        if not has_links and self._known.keys() - {str(url)}:  # such as a notice of maintenance
            findings.append(Failed(_shown(self._start), "it has no links", hides_others=True))
        return findings

    async def _from_sitemap(self, first: Download) -> list[Finding]:
        sitemap = await asyncio.to_thread(read_sitemap, first)
        self._add(sitemap.pages)
        failures: list[Finding] = []
        due = deque(sitemap.sitemaps)
        read = {first.url}
        while due and len(self._due) <= MAX_PAGES:
            url = due.popleft()
            if url in read:
                continue
            read.add(url)
            if len(read) > MAX_SITEMAPS:
                problem = f"only the first {MAX_SITEMAPS} sitemaps are read"
                return [*failures, Failed(_shown(url), problem, hides_others=True)]
            try:
                sitemap = await asyncio.to_thread(read_sitemap, await self._listing(url))
            except Unreached as error:
                failures.append(Failed(_shown(url), str(error), self._host.has(url)))
                continue
            self._add(sitemap.pages)
            due += sitemap.sitemaps
        return failures

    async def _page(self, url: URL) -> Finding:
        id = str(url)
        if refusal := self._host.refusal(url):
            return Gone(id, refusal)
        needs_links = self._follows_links and url not in self._site.links
        validators = {} if needs_links else self._known.get(id, {})
        try:
            reply = await self._host.get(
                url, validators, self._site.max_bytes, lambda kind: bool(format_of(url.path, kind))
            )
        except Unreached as error:
            return Failed(id, str(error), self._follows_links)
        if reply.location:
            return self._redirected(reply, reply.location)
        if reply.status in NOT_THERE:
            return Gone(id, f"HTTP {reply.status}")
        if reply.status == HTTPStatus.NOT_MODIFIED:
            self._add(self._site.links.get(url, []))
            return Unchanged(id)
        if reply.status != HTTPStatus.OK:
            is_server_error = reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR
            may_pass = is_server_error or reply.status == HTTPStatus.TOO_MANY_REQUESTS
            may_hold_links = self._follows_links and (may_pass or id in self._known)
            return Failed(id, f"HTTP {reply.status}", may_hold_links)
        if self._follows_links:
            self._site.links[url] = await self._links_in(reply)
            self._add(self._site.links[url])
        return self._fetched(url, reply)

    def _redirected(self, reply: Download, target: URL) -> Finding:
        id = str(reply.url)
        if reply.status not in MOVED_FOR_GOOD and id in self._known:
            # Perhaps to a notice of maintenance, or to a page to sign in at.
            return Failed(id, f"it redirects for now to {_shown(target)}", self._follows_links)
        is_ours = self._is_under_start(target) if self._follows_links else self._host.has(target)
        if not is_ours:
            return Gone(id, f"it redirects out of the source, to {_shown(target)}")
        self._add([target])
        self._redirecting.add(reply.url)
        return Gone(id, "it redirects to a redirect" if target in self._redirecting else None)

    def _fetched(self, url: URL, reply: Download) -> Fetched:
        paths = (url.path.removeprefix(self._folder).lstrip("/"), url.path.lstrip("/"))
        return Fetched(
            str(url), paths, reply.validators, reply.content_type, reply.data, reply.problem
        )

    async def _links_in(self, reply: Download) -> list[URL]:
        """Not those with a query, of which a calendar or a search has no end."""
        links = await asyncio.to_thread(links_of, reply)
        return [url for url in links if self._is_under_start(url) and not url.query_string]

    def _is_under_start(self, url: URL) -> bool:
        return self._host.has(url) and f"{url.path}/".startswith(self._folder)

    def _add(self, urls: Iterable[URL]) -> bool:
        """Whether any was new."""
        new = [url for url in dict.fromkeys(urls) if url not in self._seen]
        self._seen.update(new)
        self._due += new
        return bool(new)


def _folder_of(start: URL) -> str:
    names_a_file = format_of(start.name) or start.suffix in (*SITEMAP_SUFFIXES, ".php", ".aspx")
    folder = start.parent if names_a_file else start
    return folder.path.rstrip("/") + "/"


def _hides_others(finding: Finding) -> bool:
    return isinstance(finding, Failed) and finding.hides_others


def _shown(url: URL) -> str:
    return str(url.with_query(None))
