"""Order, and not time: one tenant's work is held for as long as the other's takes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context

from cag_serve.core.shares import working_for
from tests.harness import until
from tests.steps import put

QUESTION = "How long does a refund take?"
REWORDING = "How long will a refund take?"
KEYS = [{"key": name, "tenant": name} for name in ("busy", "quiet")]
AUTH = {"keys": [*KEYS, {"key": "root", "admin": True}]}


@contextmanager
def occupied(pool, *tenants):
    free = threading.Event()

    def fill(tenant):
        working_for.set(tenant)
        for _ in range(50):
            pool.submit(free.wait)

    for tenant in tenants:
        Context().run(fill, tenant)
    try:
        yield
    finally:
        free.set()


def test_hits_edits_and_the_lease_do_not_wait_for_misses(rag, docs):
    server = rag(auth=AUTH, cache={"refresh": False})
    server.key = "root"
    server.client.timeout = 30
    workers = server.service.workers
    server.ask(QUESTION, key="quiet")
    server.settle()
    # With upkeep held too, a hit must itself check whether a new document outdates its answer.
    with occupied(workers.for_misses, "busy", "other"), occupied(workers.for_hits, "busy"):
        with occupied(workers.for_upkeep, "busy", "other"):
            (docs / "tea.md").write_text("# Tea\n\nTea costs 3 euros.")
            until(lambda: "tea.md" in server.service.knowledge.corpus.documents)
            server.run(server.service.changes.catch_up())
            asked = [server.ask(question, key="quiet") for question in (QUESTION, REWORDING)]
            assert [each.cache for each in asked] == ["exact", "semantic"]
        put(server, "billing/refunds.md", "A refund takes 30 days.")
        assert server.http("GET", "/health")[0] == 200
    with occupied(workers.for_misses, "busy"), occupied(workers.for_upkeep, "busy"):
        assert "30 days" in server.ask(QUESTION, key="quiet").text


def test_a_flood_gets_the_503s_itself_and_the_metrics_show_it(serve, upstream):
    server = serve(auth=AUTH, limits={"generations": 4})
    server.key = "root"
    limits = server.service.operator.load.limits

    def ask(tenant, number):
        messages = [{"role": "user", "content": f"What is item {number}?"}]
        body = {"model": "cag", "messages": messages}
        return server.http("POST", "/v1/chat/completions", body, tenant)[0]

    upstream.open.clear()
    with ThreadPoolExecutor(8) as pool:
        try:
            asked = [pool.submit(ask, "busy", number) for number in range(4)]
            until(lambda: len(upstream.calls) == 4)
            assert ask("busy", 4) == 503
            limits["requests"].limit = 4
            assert ask("busy", 5) == 503
            asked.append(pool.submit(ask, "quiet", 6))
            until(lambda: len(upstream.calls) == 5)
            server.service.matching.learner.backlog.places.limit = 0
            assert 'cag_under_way{limit="generations"} 5.0' in server.call("GET", "/metrics")
        finally:
            upstream.open.set()
    assert [each.result() for each in asked] == [200] * 5
    metrics = server.call("GET", "/metrics")
    for line in (
        'cag_refused_total{limit="generations"} 1.0',
        'cag_refused_total{limit="requests"} 1.0',
        'cag_dropped_total{backlog="learning"} 5.0',
        'cag_dropped_total{backlog="writes"} 0.0',
        'cag_under_way{limit="generations"} 0.0',
    ):
        assert line in metrics
    assert server.call("GET", "/cag/stats")["load"]["dropped"]["learning"] == 5
