import pytest
from aiohttp import web
from sqlalchemy import select

from cag_serve.matching.errors import Label, error_report
from cag_serve.operating.statistics import samples_needed, verdict_of
from cag_serve.store.schema import counters
from tests import support_desk
from tests.steps import review

HOUR = 3600
DAY = 24 * HOUR
KEYS = [{"key": name, "tenant": name} for name in ("acme", "Acme")] + [
    {"key": "root", "admin": True}
]


def sampled(wrong, of):
    return error_report([Label("audit", number >= wrong, [1]) for number in range(of)])


@pytest.mark.parametrize(
    ("audits", "spot_checks", "expected"),
    [
        ((0, 0), (0, 0), ("too few", "second_opinion")),
        ((0, samples_needed(0.01) - 1), (0, 0), ("too few", "second_opinion")),
        ((0, samples_needed(0.01)), (0, 5), ("within", "second_opinion")),
        ((0, 20), (0, 400), ("within", "spot_checks")),
        ((10, 100), (0, 0), ("over", "second_opinion")),
        ((0, 1000), (1, 10), ("too few", "spot_checks")),
        ((0, 1000), (3, 10), ("over", "spot_checks")),
    ],
)
def test_the_verdict(audits, spot_checks, expected):
    reports = {"second_opinion": sampled(*audits), "spot_checks": sampled(*spot_checks)}
    assert verdict_of(reports, 0.01) == expected


def test_figures_by_tenant_and_period_outlast_a_restart_and_stay_small(checked):
    def start():
        server = checked(auth={"keys": KEYS}, cache={"preset": "faq"})
        server.key = "root"
        return server

    def overview(query=""):
        return server.call("GET", f"/cag/overview?{query}")

    def rows():
        return server.run(server.service.store.rows(select(counters)))

    server = start()
    server.skip(-5 * DAY - server.service.clock() % DAY)
    for _ in range(6):
        server.skip(HOUR)
        server.ask("How do I reset my password?", key="acme")
        overview()
    server.stop()
    server = start()
    assert server.ask("How can my password be changed?", key="acme").cag["checked"]
    server.ask("How do I reset my password?", key="Acme")
    server.settle()

    week = overview("tenant=acme&hours=168")
    assert week["cache"] == {
        "exact": 5,
        "free": 0,
        "checked": 1,
        "partial": 0,
        "miss": 1,
        "bypass": 0,
    }
    assert [day["requests"] for day in week["series"]] == [0, 6, 0, 0, 0, 0, 1]
    money = week["money"]
    assert money["saved"] == pytest.approx(6 * money["paid_for_misses"])
    assert 0 < money["spent"]["check"] == pytest.approx(money["saved"] - money["net"])
    assert {row["tenant"]: row["requests"] for row in overview()["tenants"]} == {
        "acme": 1,
        "Acme": 1,
    }
    saved = server.call("GET", "/cag/stats")["saved"]["money"]
    assert overview("hours=168")["money"]["net"] == pytest.approx(saved, abs=1e-6)

    server.run(server.service.tidy())
    two_days_ago = server.service.counters.hour() - 48
    assert len({row.hour for row in rows() if 0 < row.hour < two_days_ago}) == 1
    assert overview("tenant=acme&hours=168")["cache"] == week["cache"]

    server.call("POST", "/cag/erase", {"tenant": "acme"})
    assert not [row for row in rows() if "acme" in row.name]
    assert overview("tenant=Acme")["requests"] == 1
    assert server.http("GET", "/cag/overview?hours=0")[0] == 400


def test_shadows_figures_agree_and_stay_apart_from_those_after_it(checked, upstream):
    support_desk.script(upstream)
    server = checked(cache={"shadow": True})
    for question in support_desk.QUESTIONS[:15]:
        server.ask(question)
        server.settle()
    shadow = server.call("GET", "/cag/overview")
    would_hit = shadow["shadow"]["semantic"]["would_hit"]
    assert would_hit > 2 and sum(shadow["miss_reasons"].values()) == 15 - would_hit
    assert not [
        reason for reason in shadow["miss_reasons"] if "shadow" in reason or "yet" in reason
    ]

    waiting = server.call("GET", "/cag/spot-checks")
    assert waiting["total"] == would_hit
    wrong, incomplete, *_ = waiting["data"]
    assert wrong["would_send"] not in (None, wrong["answer"])
    server.call("POST", f"/cag/spot-checks/{wrong['id']}", {"correct": False})
    server.call(
        "POST", f"/cag/spot-checks/{incomplete['id']}", {"correct": True, "incomplete": True}
    )
    error = server.call("GET", "/cag/spot-checks")["error"]
    assert (error["audits"], error["wrong"], error["incomplete"]) == (2, 1, 1)
    assert [item["answer"] for item in review(server)] == [wrong["would_send"]]

    server.stop()
    server = checked(model={"retries": 0})
    again = server.ask(incomplete["question"])
    assert (again.cache, again.cag["reason"]) == ("exact", None)
    upstream.answer = lambda body: web.Response(status=503)
    asking = {"model": "cag", "messages": [{"role": "user", "content": "Who wrote Hamlet?"}]}
    assert server.http("POST", "/v1/chat/completions", asking)[0] >= 500
    live = server.call("GET", "/cag/overview")
    assert (live["requests"], live["cache"]["exact"], live["failed"]) == (1, 1, 1)
    assert live["money"]["net"] > 0 > live["other_mode"]["net"]
    assert (live["other_mode"]["requests"], live["miss_reasons"]) == (15, {})
