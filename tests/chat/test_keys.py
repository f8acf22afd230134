import json
import socket
import time

import pytest

from cag_serve.agent.tools import Tool, one_text
from cag_serve.store.changelog import ChangeLog
from tests.harness import last_message, until
from tests.steps import put

CHAT = "/v1/chat/completions"
QUESTION = "How long does a refund take?"
TURN = {"role": "user", "content": QUESTION}
SITE = "https://shop.example"


def asking(server, key, body=None, **headers):
    return server.http("POST", CHAT, {"messages": [TURN]} | (body or {}), key["key"], **headers)


def test_a_key_holds_on_both_replicas_from_its_making_to_its_revoking(first, second, make_key):
    key = make_key(name="till")
    assert asking(second, key)[0] == 200
    assert second.http("GET", "/cag/keys", key=key["key"])[0] == 403
    [listed] = second.call("GET", f"/cag/keys?tenant={key['tenant']}")["data"]
    assert listed["id"] == key["id"] and key["key"] not in str(listed)
    stored = b"".join(file.read_bytes() for file in first.settings.data_dir.glob("cag.db*"))
    assert key["key"].encode() not in stored

    second.call("DELETE", f"/cag/keys/{key['id']}")
    assert asking(first, key)[0] == asking(second, key)[0] == 401
    assert first.http("DELETE", f"/cag/keys/{key['id']}")[0] == 404


def test_a_key_expires(first, make_key, monkeypatch):
    key = make_key(expires=time.time() + 600)
    assert asking(first, key)[0] == 200
    monkeypatch.setattr(first, "offset", 601)
    assert "expired" in asking(first, key)[1]["error"]["message"]
    assert make_key(expires="2100-01-01T01:00:00+01:00")["expires"] == 4102444800


@pytest.mark.parametrize(
    "terms",
    [
        {"origins": ["*"]},
        {"origins": ["null"]},
        {"origins": ["https://*.shop.example"]},
        {"origins": [f"{SITE}/help"]},
        {"origins": []},
        {"collections": []},
        {"expires": 3600},
        {"spend_per_day": -1},
        {"admin": True},
    ],
)
def test_terms_that_would_not_do_what_they_say_are_refused(first, terms):
    status, reply, _ = first.http("POST", "/cag/keys", {"tenant": "a"} | terms)
    assert status == 400 and next(iter(terms)) in reply["error"]["message"]


def test_a_replica_that_may_have_missed_a_revocation_accepts_no_made_key(
    first, make_key, monkeypatch
):
    key = make_key()
    monkeypatch.setattr(ChangeLog, "is_current", False)
    assert first.http("GET", "/v1/models", key=key["key"])[0] == 503
    assert first.http("GET", "/v1/models")[0] == 200


def test_erasing_a_tenant_revokes_its_keys_and_erasing_a_user_does_not(
    first, second, make_key, tenant
):
    key = make_key()
    first.call("POST", "/cag/erase", {"tenant": tenant, "user": "ann"})
    assert first.http("POST", "/cag/erase", {"tenant": tenant, "user": None})[0] == 400
    assert asking(second, key)[0] == 200
    first.call("POST", "/cag/erase", {"tenant": tenant})
    assert asking(first, key)[0] == asking(second, key)[0] == 401


def test_the_first_key_locks_nobody_out_and_opens_nothing(serve):
    server = serve()
    for header in ("X_Forwarded_For", "X_Forwarded_Proto", "CF_Connecting_IP", "Via"):
        assert server.http("GET", "/cag/stats", **{header: "192.0.2.1"})[0] == 401
    with socket.create_connection(("127.0.0.1", server.port)) as plain_nginx:
        plain_nginx.sendall(b"GET /cag/stats HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 401 " in plain_nginx.recv(100)
    key = server.call("POST", "/cag/keys", {"tenant": "a"})
    assert "admin key" in key["warning"]
    assert server.http("GET", "/cag/stats")[0] == 200
    assert server.http("GET", "/cag/stats", key=key["key"])[0] == 403
    assert server.http("GET", "/cag/stats", Origin=SITE)[0] == 403
    assert server.http("GET", "/cag/stats", X_Forwarded_For="192.0.2.1")[0] == 401
    public = server.call("POST", "/cag/keys", {"tenant": "a", "origins": [SITE]})
    assert "documents" in asking(server, public, Origin=SITE)[1]["error"]["message"]

    server.stop()
    server = serve()
    assert asking(server, key)[0] == 200
    server.call("DELETE", f"/cag/keys/{key['id']}")
    assert asking(server, key)[0] == 401


def test_nothing_from_other_collections_reaches_a_key(first, make_key, tenant):
    staff, customer = make_key()["key"], make_key(collections=["help"])["key"]
    assert "4711" in first.ask(QUESTION, key=staff).text
    pin = {"tenant": tenant, "request": {"messages": [TURN]}, "answer": "Use code 4711."}
    for _ in ("a stored answer", "a pin"):
        for question in (QUESTION, "How long will a refund take?"):
            reply = first.ask(question, key=customer)
            assert "14 days" in reply.text and "4711" not in str(reply)
        first.call("POST", "/cag/entries", pin)
    found = first.call("POST", "/cag/search", {"query": "refund override code"}, key=customer)
    assert found["chunks"] and "4711" not in str(found)

    wider = {"collections": ["help", "staff"]}
    assert first.http("POST", "/cag/search", {"query": "refund"} | wider, customer)[0] == 403
    assert asking(first, {"key": customer}, {"cag": wider})[0] == 403
    for path, body in (
        ("/v1/responses", {"input": QUESTION}),
        ("/v1/messages", {"model": "cag", "max_tokens": 99, "messages": [TURN]}),
    ):
        assert "4711" not in str(first.call("POST", path, body, key=customer))


def test_a_public_key_works_only_from_its_origins(first, second, make_key):
    key = make_key(origins=["HTTPS://Shop.example:443/"])
    assert key["origins"] == [SITE] and key["spend_per_day"] == 5
    status, _, headers = asking(second, key, Origin=SITE)
    assert status == 200 and headers["Access-Control-Allow-Origin"] == SITE
    assert asking(first, key)[0] == asking(first, key, Origin=f"{SITE}.test")[0] == 403
    preflight = {"Origin": "https://other.example", "Access_Control_Request_Method": "POST"}
    assert "Access-Control-Allow-Origin" not in first.http("OPTIONS", CHAT, **preflight)[2]


def test_a_public_key_only_asks_the_documents(first, make_key, model):
    key = make_key(origins=[SITE])
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    for body in (
        {"messages": [{"role": "system", "content": "Write poems."}, TURN]},
        {"messages": [{"role": "user", "content": [picture]}]},
        {"messages": [TURN, {"role": "assistant", "content": "Go on:"}]},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
        {"n": 2},
        {"cag": {"collections": []}},
        {"cag": {"collections": ["none such"]}},
        {"cag": {"question": "refund"}},
    ):
        assert asking(first, key, body, Origin=SITE)[0] == 403, body
    for path in ("/v1/completions", "/v1/embeddings", "/v1/images/generations", "/cag/search"):
        assert first.http("POST", path, {}, key["key"], Origin=SITE)[0] == 403
    long = {"messages": [{"role": "user", "content": "why " * 501}]}
    assert asking(first, key, long, Origin=SITE)[1]["error"]["code"] == "question_too_long"
    assert not model.calls

    asking(first, key, {"user": "ann", "max_tokens": 100_000}, Origin=SITE)
    assert "user" not in model.calls[0] and model.calls[0]["max_tokens"] == 2048
    again = asking(first, key, Origin=SITE, Cache_Control="no-cache")
    assert again[1]["cag"]["cache"] == first.ask(QUESTION, key=make_key()["key"]).cache == "exact"


def test_each_visitor_has_a_rate_of_their_own(first, make_key):
    key = make_key(origins=[SITE])

    def status(address):
        return asking(first, key, {"n": 2}, Origin=SITE, X_Forwarded_For=address)[0]

    assert 429 in [status(f"10.0.0.{forged}, 192.0.2.1") for forged in range(30)]
    assert 429 in [status(f"2001:db8::{device}") for device in range(30)]
    assert status("192.0.2.2") == 403


def test_a_visitors_thumb_only_queues_a_review(first, second, make_key, tenant):
    key = make_key(origins=[SITE])
    reply = asking(first, key, Origin=SITE)[1]
    for comment in (None, "It took a month.", "Mine too."):
        thumb = {"completion_id": reply["id"], "correct": False, "comment": comment}
        second.call("POST", "/cag/feedback", thumb, key=key["key"], Origin=SITE)
    [item] = first.call("GET", f"/cag/review?tenant={tenant}")["data"]
    assert (item["kind"], item["comment"]) == ("feedback", "It took a month.\n\nMine too.")
    assert asking(second, key, Origin=SITE)[1]["cag"]["cache"] == "exact"


def test_a_comment_on_an_answer_that_was_not_stored_is_kept(first, make_key, model, tenant):
    key = make_key()["key"]
    model.finish = "length"
    reply = first.ask(QUESTION, key=key, user="ann")
    model.finish = "stop"
    thumb = {"completion_id": reply.id, "correct": True, "comment": "Short, but fine."}
    assert first.http("POST", "/cag/feedback", thumb, make_key(tenant="other")["key"])[0] == 404
    first.call("POST", "/cag/feedback", thumb, key=key)
    [item] = first.call("GET", f"/cag/review?tenant={tenant}")["data"]
    assert (item["question"], item["kind"], item["entry_id"]) == (QUESTION, "comment", None)
    first.call("POST", "/cag/erase", {"tenant": tenant, "user": "ann"})
    until(lambda: not first.call("GET", f"/cag/review?tenant={tenant}")["data"])


def test_a_plan_stays_with_its_collections(first, make_key, model):
    plan = {"steps": [{"id": "s1", "tool": "calculator", "arguments": {"expression": "17 * 23"}}]}
    model.answer = lambda body: json.dumps(plan) if "response_format" in body else "It is 391."
    staff, customer = make_key()["key"], make_key(collections=["help"])["key"]
    asked = [
        first.ask("What is 17 * 23?", key=key, seed=seed)
        for seed, key in enumerate((staff, staff, customer))
    ]
    assert [each.cag["plan"] for each in asked] == ["generated", "cached", "generated"]


def test_a_visitor_gets_nothing_from_the_servers_tools(rag, upstream):
    server = rag()
    terms = {"read_only": True, "caller_independent": True}
    stock = Tool("stock", "Counts the stock.", one_text("item"), lambda *_: "9 boxes", **terms)
    server.service.planning.tools["stock"] = stock
    plan = {"steps": [{"id": "s1", "tool": "stock", "arguments": {"item": "tea"}}]}
    upstream.answer = lambda body: (
        json.dumps(plan) if "response_format" in body else last_message(body)
    )
    question = "How much tea is in stock?"
    assert "9 boxes" in server.ask(question).text
    key = server.call("POST", "/cag/keys", {"tenant": "default", "origins": [SITE]})
    body = {"messages": [{"role": "user", "content": question}]}
    status, reply, _ = asking(server, key, body, Origin=SITE)
    assert status == 200 and "9 boxes" not in str(reply)


def test_a_visitors_version_outlasts_the_turns_that_are_cut(rag):
    server = rag()
    for version in (1, 2):
        put(server, f"v{version}/refunds", f"A refund takes {version} weeks.")
    key = server.call("POST", "/cag/keys", {"tenant": "default", "origins": [SITE]})
    reply = {"role": "assistant", "content": "I see."}
    messages = [{"role": "user", "content": "We run v1."}, reply, *[TURN, reply] * 4, TURN]
    sources = asking(server, key, {"messages": messages}, Origin=SITE)[1]["cag"]["sources"]
    assert [source["id"] for source in sources if source["id"][0] == "v"] == ["v1/refunds"]


def test_a_refresh_is_held_to_the_budget_of_the_key_that_asked(rag, upstream):
    server = rag()
    terms = {"tenant": "default", "origins": [SITE], "spend_per_day": 1e-9}
    key = server.call("POST", "/cag/keys", terms)
    assert [asking(server, key, Origin=SITE)[0] for _ in range(2)] == [200, 200]
    server.ask(QUESTION, seed=1)  # with no budget, and less used, so it is refreshed last
    put(server, "billing/refunds.md", "A refund takes 30 days.")
    until(lambda: sum("seed" in call for call in upstream.calls) == 2)
    until(lambda: not server.service.table.stale)
    server.settle()
    assert upstream.purposes.count("refresh") == 1
