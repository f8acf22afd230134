import base64
import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sqlalchemy import select

from cag_serve.core.errors import StartError
from cag_serve.knowledge.readers import Content
from cag_serve.knowledge.remote import listings, site
from cag_serve.knowledge.revisions import Revision
from cag_serve.store import schema
from tests.harness import until

HTML = {"Content-Type": "text/html"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web = self.server
        page = web.pages.get(self.path, 404)
        status, headers, body = page if isinstance(page, tuple) else (200, HTML, page)
        if isinstance(body, int):
            status, body = body, ""
        if web.password and self.headers["Authorization"] != f"Basic {web.password}":
            status = 401
        data = body.encode() if isinstance(body, str) else body
        tag = f'"{hashlib.md5(data).hexdigest()}"'
        if "Last-Modified" in headers:
            is_same = self.headers["If-Modified-Since"] == headers["Last-Modified"]
        else:
            is_same = self.headers["If-None-Match"] == tag
            headers = headers | {"ETag": tag}
        if status == 200 and is_same:
            status, data = 304, b""
        web.requests.append((self.path, status))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}
        self.requests = []
        self.password = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def sitemap(self, *paths, kind="url"):
        root = "urlset" if kind == "url" else "sitemapindex"
        urls = [self.url + path if path.startswith("/") else path for path in paths]
        entries = "".join(f"<{kind}><loc> {url} </loc></{kind}>" for url in urls)
        return f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'

    def paths(self, by_url):
        return {url.removeprefix(self.url): value for url, value in by_url.items()}


def linking(text, *links):
    return f"<nav>{''.join(f'<a href={link}>x</a>' for link in links)}</nav><p>{text}</p>"


def redirect(to, status=301):
    return status, {"Location": to}, ""


@pytest.fixture
def web():
    with Web() as running:
        yield running


@pytest.fixture
def other_host():
    with Web() as running:
        yield running
        assert running.requests == []


@pytest.fixture
def mirror(library):
    async def start(*sources, **knowledge):
        opened = await library(*sources, **knowledge)
        await opened.sources.start(opened.tasks)
        return opened

    return start


async def poll(opened):
    await opened.sources.mirrors[0].poll()


@pytest.fixture
def mapped(web):
    web.pages = {
        "/sitemap.xml": web.sitemap("/one.xml", "/two.xml.gz", "/sitemap.xml", kind="sitemap"),
        "/one.xml": web.sitemap("/a"),
        "/two.xml.gz": gzip.compress(web.sitemap("/b.md").encode()),
        "/a": linking("Apples", "/unlisted"),
        "/b.md": (200, {"Last-Modified": "Mon, 15 Jan 2024 09:30:00 GMT"}, "Beans"),
        "/unlisted": "No",
    }
    return web.url + "/sitemap.xml"


@pytest.fixture
def linked(web):
    web.pages = {
        "/docs": redirect("/docs/"),
        "/docs/": linking("Start", "a#top", "../blog", "/docs-old", "a?sort=1", "mailto:a@b"),
        "/docs/a": linking("Apples", "b", "/docs/"),
        "/docs/b": "Beans",
    }
    return web.url + "/docs"


async def test_a_sitemap_is_followed_through_edits_and_deletions(web, mapped, mirror):
    opened = await mirror(mapped)
    assert web.paths(opened.texts()) == {"/a": "Apples", "/b.md": "Beans"}
    assert opened.corpus.documents[web.url + "/a"].url == web.url + "/a"
    web.pages |= {"/a": "Apricots", "/two.xml.gz": web.sitemap("/c"), "/c": "Corn"}
    await poll(opened)
    await opened.folders.sync()
    assert web.paths(opened.texts()) == {"/a": "Apricots", "/c": "Corn"}
    assert (await mirror()).texts() == {}


async def test_what_has_not_changed_is_not_sent_again(web, mapped, mirror):
    await mirror(mapped)
    web.requests.clear()
    opened = await mirror(mapped)
    assert web.requests[-2:] == [("/a", 304), ("/b.md", 304)]
    web.requests.clear()
    await poll(opened)
    assert {status for path, status in web.requests if path != "/robots.txt"} == {304}


async def test_a_date_that_has_not_passed_does_not_hide_an_edit(web, mapped, mirror):
    fresh = {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"}
    web.pages["/b.md"] = (200, fresh, "Beans")
    opened = await mirror(mapped)
    web.pages["/b.md"] = (200, fresh, "Beets")
    await poll(opened)
    assert opened.texts()[web.url + "/b.md"] == "Beets"


async def test_links_are_followed_under_the_url(web, linked, mirror):
    opened = await mirror(linked)
    texts = {"/docs/": "Start", "/docs/a": "Apples", "/docs/b": "Beans"}
    await poll(opened)
    assert web.requests[-1] == ("/docs/b", 304)
    assert (web.paths(opened.texts()), opened.sources.skipped) == (texts, {})
    web.pages["/docs/a"] = "Apples"
    await poll(opened)
    assert list(web.paths(opened.texts())) == ["/docs/", "/docs/a"]


@pytest.mark.parametrize(
    ("source", "path", "reply"),
    [
        ("mapped", "/robots.txt", 500),
        ("mapped", "/sitemap.xml", 404),
        ("mapped", "/sitemap.xml", "<html><p>Back soon</p></html>"),
        ("mapped", "/sitemap.xml", redirect("/unlisted", 302)),
        ("mapped", "/one.xml", 503),
        ("mapped", "/one.xml", "<urlset><url>"),
        ("mapped", "/a", 500),
        ("mapped", "/sitemap.xml", 403),
        ("mapped", "/a", redirect("/unlisted", 302)),
        ("linked", "/docs/", 503),
        ("linked", "/docs/", redirect("/login", 302)),
        ("linked", "/docs/", "<p>Back soon</p>"),
        ("linked", "/docs/a", 500),
    ],
)
async def test_an_outage_is_named_and_deletes_nothing(request, web, mirror, source, path, reply):
    url = request.getfixturevalue(source)
    before = set((await mirror(url)).texts())
    web.pages |= {path: reply, "/login": linking("Sign in", "/docs/login")}
    opened = await mirror(url)
    assert set(opened.texts()) == before
    assert len(opened.sources.skipped) == 1


@pytest.mark.parametrize("status", [410, 401, 403])
async def test_a_page_that_is_gone_is_deleted_though_another_fails(web, linked, mirror, status):
    opened = await mirror(linked)
    web.pages |= {"/docs/a": 500, "/docs/b": status}
    await poll(opened)
    assert set(web.paths(opened.texts())) == {"/docs/", "/docs/a"}


async def test_a_site_that_is_down_stops_only_the_first_start(web, mapped, mirror):
    await mirror(mapped)
    web.__exit__()
    assert len((await mirror(mapped)).texts()) == 2
    with pytest.raises(StartError, match="cannot read .*/other.xml"):
        await mirror(web.url + "/other.xml")


async def test_no_request_leaves_the_host(web, other_host, mapped, mirror):
    away = other_host.url
    web.pages |= {
        "/sitemap.xml": web.sitemap("/one.xml", "/moved.xml", f"{away}/map.xml", kind="sitemap"),
        "/moved.xml": redirect(f"{away}/map.xml"),
        "/one.xml": web.sitemap("/a", "/moved", f"{away}/page", f"http://127.0.0.1@{away[7:]}/x"),
        "/moved": redirect(f"{away}/page"),
        "/docs/": linking("Start", f"{away}/docs/page", "moved"),
        "/docs/moved": redirect(f"{away[5:]}/docs/page"),
    }
    opened = await mirror(mapped, web.url + "/docs/")
    assert set(web.paths(opened.texts())) == {"/a", "/docs/"}
    assert len(opened.sources.skipped) == 6


async def test_robots_txt_is_obeyed(web, linked, mirror):
    opened = await mirror(linked)
    web.pages["/robots.txt"] = "User-agent: cag-serve\nDisallow: /*/b$"
    web.requests.clear()
    await poll(opened)
    assert "/docs/b" not in dict(web.requests) | web.paths(opened.texts())
    assert web.paths(opened.sources.skipped) == {"/docs/b": "robots.txt disallows it"}


async def test_what_cannot_be_read_stays_named(web, mapped, mirror):
    unreadable = {
        "/bad.pdf": (200, {}, "%PDF"),
        "/film": (200, {"Content-Type": "video/mp4"}, "film"),
        "/app": "<script>render()</script>",
        "/loop": redirect("/loop"),
        "/missing": 404,
    }
    web.pages |= unreadable | {"/one.xml": web.sitemap(*unreadable)}
    for _ in range(2):
        opened = await mirror(mapped)
        assert web.paths(opened.sources.skipped).keys() == unreadable.keys()
        assert web.paths(opened.texts()) == {"/b.md": "Beans"}


async def test_an_archives_members_come_and_go_with_it(web, mapped, mirror):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("acme/a.md", "Apples")
        archive.writestr("bad.pdf", "%PDF")
    web.pages |= {"/one.xml": web.sitemap("/all.zip"), "/all.zip": (200, {}, packed.getvalue())}
    types = {"own": {"paths": ["all.zip/acme/*"], "tenants": ["acme"]}}
    for _ in range(2):
        opened = await mirror(mapped, types=types)
        assert opened.corpus.documents[web.url + "/all.zip/acme/a.md"].tenants == ("acme",)
        assert list(web.paths(opened.sources.skipped)) == ["/all.zip/bad.pdf"]
    web.pages["/one.xml"] = web.sitemap()
    await poll(opened)
    assert (web.paths(opened.texts()), opened.sources.skipped) == ({"/b.md": "Beans"}, {})


async def test_limits_are_named_and_delete_nothing(web, mapped, mirror, monkeypatch):
    opened = await mirror(mapped)
    monkeypatch.setattr(site, "MAX_PAGES", 1)
    await poll(opened)
    assert opened.sources.skipped == {mapped: "only its first 1 pages are read"}
    monkeypatch.undo()
    monkeypatch.setattr(listings, "MAX_SITEMAP_BYTES", 10)
    await poll(opened)
    assert "unpacks to more than 10" in opened.sources.skipped[web.url + "/two.xml.gz"]
    assert len(opened.texts()) == 2


async def test_source_types_hold_by_path_and_a_put_until_the_page_changes(web, linked, mirror):
    opened = await mirror(linked)
    id = web.url + "/docs/a"
    await opened.knowledge.revise([Revision.of(id, "api", Content("Put"), {})])
    opened = await mirror(linked, types={"own": {"paths": ["b"], "tenants": ["acme"]}})
    assert opened.corpus.documents[web.url + "/docs/b"].tenants == ("acme",)
    assert opened.texts()[id] == "Put"
    web.pages["/docs/a"] = "Apricots"
    await poll(opened)
    assert opened.texts()[id] == "Apricots"


async def test_secrets_are_sent_and_never_shown(web, linked, mirror, caplog):
    web.password = base64.b64encode(b"ann:hunter2").decode()
    web.pages["/docs/?key=hunter2"] = linking("Start", "a", "#top")
    opened = await mirror(linked.replace("//", "//ann:hunter2@") + "/?key=hunter2")
    assert len(opened.texts()) == 3
    web.__exit__()
    await poll(opened)
    stored = [await opened.store.rows(select(table)) for table in schema.metadata.sorted_tables]
    rows = [tuple(row) for table in stored for row in table]
    shown = [rows, opened.sources.skipped, opened.knowledge.settings, caplog.text]
    assert opened.sources.skipped and "hunter2" not in repr(shown)


def test_a_server_answers_from_a_site_and_follows_it(web, mapped, serve, upstream):
    upstream.answer = upstream.quote
    web.pages["/a"] = "<h1>Refunds</h1><p>A refund takes 14 days.</p>"
    server = serve(
        knowledge={"sources": [mapped], "poll_every": 0.1}, limits={"document_bytes": 1000}
    )
    asked = server.ask("How long does a refund take?")
    assert "14 days" in asked.text and asked.sources[0] == web.url + "/a"
    web.pages |= {"/a": web.pages["/a"].replace("14", "30"), "/b.md": "Beans " * 200}
    until(lambda: "30 days" in server.ask("How long does a refund take?").text)
    skipped = until(lambda: server.call("GET", "/cag/stats")["skipped_files"])
    assert web.paths(skipped) == {"/b.md": "it is larger than the limit of 1000 bytes"}


async def test_a_page_may_redirect_by_refreshing(web, mirror):
    web.pages |= {
        "/docs/": '<meta http-equiv="Refresh" content="0; URL=\'en/\'">',
        "/docs/en/": linking("Start", "old", "live"),
        "/docs/en/old": '<meta http-equiv=refresh content="0;url=new">Moved',
        "/docs/en/new": "New",
        "/docs/en/live": '<meta http-equiv=refresh content="900;url=new">Live',
    }
    texts = web.paths((await mirror(web.url + "/docs/")).texts())
    assert texts == {"/docs/en/": "Start", "/docs/en/new": "New", "/docs/en/live": "Live"}


async def test_robots_txt_may_be_on_another_host(web, other_host, linked, mirror):
    web.pages["/robots.txt"] = redirect(other_host.url + "/rules")
    other_host.pages["/rules"] = "User-agent: *\nDisallow: /docs/b"
    assert list(web.paths((await mirror(linked)).texts())) == ["/docs/", "/docs/a"]
    assert other_host.requests == [("/rules", 200)]
    other_host.requests.clear()


async def test_that_host_is_sent_no_password(web, other_host, linked, mirror):
    web.pages["/robots.txt"] = redirect(other_host.url + "/rules")
    other_host.password = base64.b64encode(b"ana:pin").decode()
    await mirror(linked.replace("//", "//ana:pin@"))
    assert other_host.requests == [("/rules", 401)]
    other_host.requests.clear()


async def test_nor_may_it_be_private(web, other_host, linked, mirror, monkeypatch):
    async def is_private(url):
        return url.port == other_host.server_port

    monkeypatch.setattr("cag_serve.knowledge.remote.host._is_private", is_private)
    web.pages["/robots.txt"] = redirect(other_host.url + "/rules")
    with pytest.raises(StartError, match="redirects to a private address"):
        await mirror(linked)


async def test_a_proxy_is_used_unless_the_host_is_exempt(web, linked, mirror, monkeypatch):
    with Web() as proxy:
        start = web.url + "/docs/"
        proxy.pages[start] = "Through the proxy"
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "elsewhere.example")
        opened = await mirror(start)
        assert opened.texts() == {start: "Through the proxy"}
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        await poll(opened)
        assert opened.texts()[start] == "Start"


async def test_an_excluded_page_is_named_and_its_links_are_followed(web, linked, mirror):
    assert web.url + "/docs/a" in (await mirror(linked)).texts()
    opened = await mirror(linked, exclude=["docs/a"])
    assert opened.texts().keys() == {web.url + "/docs/", web.url + "/docs/b"}
    assert "knowledge.exclude" in opened.sources.skipped[web.url + "/docs/a"]
