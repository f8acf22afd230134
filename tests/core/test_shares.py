import asyncio
import threading
from collections import Counter

from cag_serve.core import turns as turns_module
from cag_serve.core.shares import OVERDRAFT, Shares, working_for, working_since
from cag_serve.core.turns import RecentTenants, Turns
from cag_serve.core.workers import SharedPool


def taken(shares, tenant, tries=100):
    return sum(shares.take(tenant) for _ in range(tries))


def test_one_tenant_may_use_up_a_limit_and_another_still_gets_its_share():
    shares = Shares(12)
    assert [taken(shares, tenant) for tenant in "abc"] == [12, 6, 4]
    shares.give_back("a", 8)
    assert taken(shares, "a") == 0  # it has its share, and the total is still past the limit
    shares.give_back("b", 6)
    assert taken(shares, "a") == 4


def test_no_number_of_tenants_passes_the_overdraft():
    shares = Shares(12)
    assert sum(taken(shares, str(tenant)) for tenant in range(50)) == OVERDRAFT * 12


def seconds_given(turns, costs, jobs):
    given = Counter()
    for tenant in costs:
        for _ in range(jobs):
            turns.add(tenant, costs[tenant])
    for _ in range(jobs):
        tenant, cost = turns.start()
        turns.finish(tenant, cost)
        given[tenant] += cost
    return given


def test_tenants_get_equal_time_whatever_their_jobs_cost():
    assert seconds_given(Turns(1, lambda tenant: 1), {"dear": 9, "cheap": 1}, 100) == {
        "dear": 90,
        "cheap": 90,
    }


def test_a_tenant_that_was_quiet_does_not_take_over():
    turns = Turns(1, lambda tenant: 1)
    seconds_given(turns, {"early": 1}, 1000)
    assert 49 <= seconds_given(turns, {"early": 1, "late": 1}, 100)["early"] <= 51


async def test_a_thread_is_kept_for_the_other_tenants_and_a_cancelled_job_is_skipped():
    pool = SharedPool("test", 2)
    free = threading.Event()
    ran = []
    working_for.set("busy")
    held = [pool.run(free.wait) for _ in range(10)]
    pool.submit(ran.append, "cancelled").cancel()
    working_for.set("quiet")
    try:
        [failure] = await asyncio.wait_for(
            asyncio.gather(pool.run(divmod, 1, 0), return_exceptions=True), 30
        )
        assert isinstance(failure, ZeroDivisionError) and pool.waiting == 9
    finally:
        free.set()
    assert all(await asyncio.gather(*held))
    pool.shutdown()
    assert not ran and not pool.waiting


async def test_among_others_a_tenant_leaves_a_core_and_its_oldest_work_goes_first(monkeypatch):
    monkeypatch.setattr(turns_module, "LATELY", 3600)
    recent_tenants = RecentTenants()
    pool = SharedPool("test", 2, recent_tenants=recent_tenants)
    for tenant in ("quiet", "busy", "busy"):
        recent_tenants.note_request(tenant)
    free = threading.Event()
    ran = []
    working_for.set("busy")
    jobs = [pool.run(free.wait)]
    for since in (3, 1, 2):
        working_since.set(since)
        jobs.append(pool.run(ran.append, since))
    waiting = pool.waiting
    free.set()
    await asyncio.gather(*jobs)
    assert waiting == 3 and ran == [1, 2, 3]
    monkeypatch.setattr(turns_module, "LATELY", 0)
    assert recent_tenants.is_alone("busy")
