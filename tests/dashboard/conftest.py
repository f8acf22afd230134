"""Two replicas on PostgreSQL, and Chromium in front of them.

Each test takes tenants of its own, so that none sees what another has left.
"""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.cluster import Cluster
from tests.harness import Upstream, patient
from tests.postgres import running_postgres

TENANTS = [f"shop-{number:02}" for number in range(60)]  # each one's key is its name
expect.set_options(timeout=30_000)  # the page refreshes every 5 seconds


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    docs = folder / "docs"
    docs.mkdir()
    (docs / "refunds.md").write_text(
        "# Refunds\n\nA refund reaches your account within 14 days of the return."
    )
    keys = [{"key": name, "tenant": name} for name in TENANTS] + [{"key": "root", "admin": True}]
    with Upstream() as upstream, running_postgres() as postgres:
        args = patient(
            upstream,
            replicas=2,
            data_dir=folder / "data",
            database_url=postgres.url,
            auth={"keys": keys},
            knowledge={"sources": [str(docs)]},
            model={"prices": {"input": 1000, "output": 1000}},  # so that sums show in cents
            checker={"qualify": False, "prices": {"input": 1, "output": 1}},
            cache={"audit_rate": 0},
        )
        with Cluster(args, size=2) as server:
            server.key, server.unused_tenants = "root", iter(TENANTS)
            server.upstream, server.postgres, server.docs = upstream, postgres, docs
            yield server


@pytest.fixture
def site(cluster):
    """Its model quotes the first passage that it is given, and its checker says yes."""
    cluster.upstream.answer = Upstream.quote
    cluster.upstream.check = lambda case: "Y" * len(case["answers"])
    return cluster


@pytest.fixture
def tenant(site):
    return next(site.unused_tenants)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed (apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, or a request to another machine."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        own = ("http://127.0.0.1:", "file:", "data:", "blob:")
        page.on("request", lambda call: call.url.startswith(own) or faults.append(call.url))
        yield page
    assert not faults


@pytest.fixture
def visit(page, site):
    """Signs in, and gives a function that opens an address such as `entries?tenant=acme`."""
    page.goto(f"{site.url}/dashboard")
    page.get_by_label("Admin key").fill("root")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return lambda address: page.goto(f"{site.url}/dashboard#/{address}")
