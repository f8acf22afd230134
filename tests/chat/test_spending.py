from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from cag_serve.core.budgets import Budget, key_budget
from cag_serve.core.tasks import Backlog
from cag_serve.settings import Settings
from cag_serve.settings.base import DAY
from tests.harness import until

CHAT = "/v1/chat/completions"
FOUR_WORDS = "That is the answer."  # 0.40


def chat(question, **fields):
    messages = [{"role": "user", "content": question}]
    return {"messages": messages, "cag": {"collections": []}} | fields


def spent(server, key):
    listing = server.call("GET", f"/cag/keys?tenant={key['tenant']}")
    return (listing["budgets"] or listing["data"])[0]["spent_today"]


@pytest.fixture
def capped(first, make_key, model):
    model.answer = lambda body: FOUR_WORDS
    return make_key(tenant=next(first.capped))


def test_a_budget_spans_replicas_spares_hits_and_returns_each_day(
    first, second, capped, make_key, model, monkeypatch
):
    key = capped["key"]
    first.call("POST", CHAT, chat("What is a wombat?"), key=key)
    first.call("POST", CHAT, chat("What is a wombat?"), key=key)
    second.call("POST", CHAT, chat("Name a river.", seed=1), key=key)
    first.call("POST", CHAT, chat("Who wrote Emma?", seed=2), key=key)
    assert spent(second, capped) == pytest.approx(3 * 0.4 + 0.1)  # and one check

    made = len(model.purposes)
    for server in (second, first):
        status, reply, headers = server.http("POST", CHAT, chat("Why?", stream=True), key)
        assert (status, reply["error"]["code"]) == (429, "insufficient_quota")
        assert headers["X-Should-Retry"] == "false" and 0 < int(headers["Retry-After"]) <= DAY
    assert first.http("POST", CHAT, chat("Tell me what a wombat is."), key)[0] == 429
    assert first.http("POST", "/v1/moderations", {"input": "Hello"}, key)[0] == 429
    assert first.call("POST", CHAT, chat("What is a wombat?"), key=key)["cag"]["cache"] == "exact"
    decoded = chat("What is a wombat?", cag={"collections": [], "fidelity": "constrained"})
    assert (
        first.call("POST", CHAT, decoded, key=key)["choices"][0]["message"]["content"] == FOUR_WORDS
    )
    assert not first.call("GET", f"/cag/review?tenant={capped['tenant']}")["data"]
    assert len(model.purposes) == made

    first.call("POST", CHAT, chat("Why?"), key=make_key()["key"])
    monkeypatch.setattr(first, "offset", DAY)
    first.call("POST", CHAT, chat("Why?"), key=key)


def test_calls_at_once_spend_no_more_than_calls_in_turn(first, second, capped, model):
    model.pause = 0.1

    def status(number):
        body = chat("Name a bird.", seed=number, max_tokens=4)
        return (first, second)[number % 2].http("POST", CHAT, body, capped["key"])[0]

    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(status, range(12))) == [200] * 3 + [429] * 9


def test_a_call_waits_for_one_that_turns_out_cheap(first, second, capped, model):
    model.pause = 0.2
    with ThreadPoolExecutor(2) as pool:
        asked = [
            pool.submit(server.http, "POST", CHAT, chat("Name a fish.", seed=seed), capped["key"])
            for seed, server in enumerate((first, second))
        ]
    assert [each.result()[0] for each in asked] == [200, 200]


def test_an_abandoned_stream_is_paid_for(first, capped, model):
    model.open.clear()
    client = first.new_client().with_options(api_key=capped["key"])
    body = chat("Name a tree.")
    extra = {"cag": body.pop("cag")}
    with client.chat.completions.create(model="cag", stream=True, extra_body=extra, **body) as got:
        next(got)
    assert until(lambda: spent(first, capped)) == pytest.approx(0.1)


@pytest.mark.parametrize("missing", [0, 100], ids=["malformed", "cut off"])
def test_a_broken_reply_is_paid_for(serve, upstream, missing):
    def broken(body):
        reply = web.Response(body=b'{"choices": [{"mess', content_type="application/json")
        reply.headers["Content-Length"] = str(len(reply.body) + missing)
        reply.force_close()
        return reply

    upstream.answer = broken
    model = {"prices": {"input": 0, "output": 100_000}, "retries": 0}
    auth = {"limits": {"default": {"spend_per_day": 1}}}
    server = serve(model=model, auth=auth, checker=False)
    statuses = [server.http("POST", CHAT, chat(f"Name tree {n}."))[0] for n in range(2)]
    assert statuses == [502, 429] and len(upstream.calls) == 1


def test_a_call_that_the_upstream_refuses_costs_nothing(first, capped):
    images = {"model": "voice", "n": 30}
    assert "No such route" in str(
        first.http("POST", "/v1/images/generations", images, capped["key"])
    )
    first.call("POST", CHAT, chat("Name a moth."), key=capped["key"])
    assert spent(first, capped) == pytest.approx(0.4)


def test_forwarded_calls_are_paid_for(first, capped):
    for route in ("rerank", "audio/speech"):
        first.call("POST", f"/v1/{route}", {"model": "voice"}, key=capped["key"])
    until(lambda: spent(first, capped) == pytest.approx(0.2 + 0.05))


def test_a_rate_counts_generations(first, make_key):
    key = make_key(tenant="slow")["key"]
    status, reply, headers = first.http("POST", CHAT, chat("Name a cat.", n=7), key)
    assert status == 429 and headers["X-Should-Retry"] == "false" and "7" in str(reply)
    assert first.http("POST", CHAT, chat("Name a cat.", n=3), key)[0] == 200
    assert first.http("POST", CHAT, chat("Name a dog.", n=5), key)[0] == 429


def test_a_keys_own_budget_leaves_its_tenant_alone(first, second, make_key, model):
    model.answer = lambda body: FOUR_WORDS
    small, other = make_key(spend_per_day=0.3), make_key()
    first.call("POST", CHAT, chat("Name a bee."), key=small["key"])
    assert second.http("POST", CHAT, chat("Name a lake.", seed=1), small["key"])[0] == 429
    second.call("POST", CHAT, chat("Name a lake.", seed=1), key=other["key"])


def test_background_work_is_charged_to_the_key_that_caused_it(first):
    budgets, seen = [Budget.of_key(1, 5), None], []

    async def note(_):
        seen.append(key_budget.get())

    async def work_off():
        backlog = Backlog(note, 10)
        running = first.service.tasks.spawn(backlog.run())
        for budget in budgets:
            key_budget.set(budget)
            backlog.offer("job")
        await backlog.caught_up()
        running.cancel()

    first.run(work_off())
    assert seen == budgets


def test_a_tenant_with_limits_of_its_own_keeps_the_common_budget():
    limits = {"*": {"spend_per_day": 2}, "a": {"max_entries": 5}, "b": {"spend_per_day": None}}
    auth = Settings.from_args({"auth": {"limits": limits}}).auth
    assert [auth.limits_of(name).spend_per_day for name in "abc"] == [2, None, 2]


def test_a_check_by_the_main_model_costs_the_checkers_prices(serve, upstream):
    upstream.check = lambda case: "Y"
    server = serve(
        model={"prices": {"input": 0, "output": 0}},
        checker={"qualify": False, "prices": {"input": 1000, "output": 0}},
        auth={"limits": {"default": {"spend_per_day": 100}}},
    )
    for question in ("How do I reset my password?", "How can I reset my password?"):
        server.ask(question), server.settle()
    assert upstream.checks
    until(
        lambda: spent(server, {"tenant": "default"}) == pytest.approx(0.01 * len(upstream.checks))
    )
