"""What clients get, and what the operator sees, while parts of the server fail."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
from playwright.sync_api import expect

from tests.harness import until


def test_two_replicas_survive_a_kill_and_a_database_restart_under_load(site, page, visit):
    tenants = [next(site.unused_tenants) for _ in range(2)]
    acknowledged = dict.fromkeys(tenants, 0)
    served = []
    done = threading.Event()

    def publish(tenant):
        days = acknowledged[tenant] + 1
        document = {"text": f"For {tenant} a repair takes {days} days.", "tenants": [tenant]}
        with suppress(OSError):
            if site.http("PUT", f"/cag/documents/repairs-{tenant}", document)[0] == 200:
                acknowledged[tenant] = days
                return True

    def keep_asking(tenant):
        while not done.wait(0.1):
            least = acknowledged[tenant]
            with suppress(openai.APIError):
                served.append((tenant, least, site.ask("How long does a repair take?", key=tenant)))

    def recovers():
        for tenant in tenants:
            until(lambda: publish(tenant), 120)  # noqa: B023
        count = len(served)
        until(lambda: sum(asked.cache == "exact" for *_, asked in served[count:]) > 20, 120)

    assert all(map(publish, tenants))
    with ThreadPoolExecutor() as pool:
        load = [pool.submit(keep_asking, tenant) for tenant in tenants * 2]
        try:
            recovers()
            site.kill_a_replica()
            recovers()
            site.add_a_replica()
            visit(f"overview?tenant={tenants[0]}")
            expect(page.locator("#tiles")).to_be_visible()
            site.postgres.stop()
            try:
                until(lambda: site.http("GET", "/health")[0] == 503)
                expect(page.locator("#outage")).to_contain_text("database")
                expect(page.locator("main")).to_have_class("outdated")
            finally:
                site.postgres.start()
            recovers()
        finally:
            done.set()
        assert [each.result() for each in load] == [None] * 4
    expect(page.locator("#outage")).to_be_hidden()
    for replica in site.replicas:
        until(lambda: replica.http("GET", "/health")[0] == 200)  # noqa: B023
    for tenant, least, asked in served:
        owner = asked.text.split()[1]
        days = int(asked.text.split()[-2])
        assert owner == tenant and days >= least
