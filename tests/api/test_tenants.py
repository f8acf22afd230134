import re
import sqlite3

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cag_serve.core.errors import StartError
from cag_serve.core.memory import remembered
from cag_serve.encoders.onnx import OnnxEncoder
from cag_serve.settings import Settings
from cag_serve.settings.access import require_keys_beyond_loopback
from cag_serve.settings.base import DAY

QUESTION, REWORDING = "How do I reset my password?", "How can I reset my password?"
KEYS = [{"key": "ka", "tenant": "a"}, {"key": "kb", "tenant": "b"}, {"key": "root", "admin": True}]
CHAT = {"messages": [{"role": "user", "content": QUESTION}]}


def test_every_route_with_no_key_a_tenants_key_and_an_admin_key(serve):
    server = serve(auth={"keys": KEYS})
    paths = server.call("GET", "/openapi.json", key="root")["paths"]
    routes = [
        (method.upper(), re.sub(r"\{\w+\}", "x", path)) for path in paths for method in paths[path]
    ]
    assert len(routes) > 20
    for method, path in routes:
        nobody, wrong, tenant, admin = (
            server.http(method, path, None if method == "GET" else {}, key)[0]
            for key in (None, "no", "ka", "root")
        )
        for_tenants = path.startswith("/v1/") or path in ("/health", "/cag/feedback", "/cag/search")
        assert nobody == wrong == (200 if path == "/health" else 401), path
        assert (tenant == 403) != for_tenants and admin in (200, 400, 404), path


def test_tenants_share_no_answer_document_or_feedback(rag):
    server = rag(auth={"keys": KEYS})
    server.call(
        "PUT",
        "/cag/documents/secret",
        {"text": "To reset a password, dial 4711.", "tenants": ["a"]},
        key="root",
    )
    ours, theirs = server.ask(QUESTION, key="ka"), server.ask(QUESTION, key="kb")
    assert "4711" in ours.text and theirs.cache == "miss" and "4711" not in str(theirs)
    assert (
        server.http("POST", "/cag/feedback", {"completion_id": ours.id, "correct": False}, "kb")[0]
        == 404
    )
    server.call(
        "PUT",
        "/cag/documents/secret",
        {"text": "To reset a password, dial 4711.", "tenants": ["b"]},
        key="root",
    )
    assert ["4711" in server.ask(QUESTION, key=key).text for key in ("ka", "kb")] == [False, True]


def test_one_tenants_questions_save_another_no_work(rag, monkeypatch):
    server, read, run = rag(auth={"keys": KEYS}), [], OnnxEncoder._run
    monkeypatch.setattr(OnnxEncoder, "_run", lambda *given: read.append(given) or run(*given))

    def work_for(key):
        read.clear()
        for question in ("How long does a refund take?", "How long do refunds need?", "And rail?"):
            server.ask(question, key=key), server.settle()
        return len(read)

    for key in ("ka", "kb"):  # what is embedded once, for everyone
        server.ask("Who carries parcels?", key=key), server.settle()
    assert work_for("ka") == work_for("kb") > work_for("ka")


def test_a_request_can_be_held_to_collections(rag):
    server = rag()
    server.call(
        "PUT",
        "/cag/documents/hr",
        {"text": "A refund of travel costs takes 3 days.", "collection": "staff"},
    )
    for collections, sources in ((["staff"], ["hr"]), (["docs"], ["billing/refunds.md"]), ([], [])):
        assert (
            server.ask("How long does a refund take?", cag={"collections": collections}).sources[:1]
            == sources
        )


def test_limits_are_per_tenant(serve):
    limits = {"a": {"requests_per_minute": 2}, "b": {"max_request_bytes": 200, "max_entries": 2}}
    server = serve(auth={"keys": KEYS, "limits": limits})
    replies = [server.http("POST", "/v1/chat/completions", CHAT, "ka") for _ in range(3)]
    assert [status for status, *_ in replies] == [200, 200, 429] and int(
        replies[2][2]["Retry-After"]
    ) > 0
    assert server.http("POST", "/v1/chat/completions", CHAT | {"user": "x" * 200}, "kb")[0] == 413
    for number in range(4):
        server.ask(f"What is {number}?", key="kb")
    assert [
        server.call("GET", f"/cag/entries?tenant={tenant}", key="root")["total"] for tenant in "ab"
    ] == [1, 2]


def stored_bytes(tmp_path):
    return b"".join(file.read_bytes() for file in (tmp_path / "data").glob("cag.db*"))


def test_erasing_a_user_or_a_tenant_leaves_nothing_on_disk(serve, tmp_path):
    server = serve(auth={"keys": KEYS})
    (
        server.ask("What is a wombat?", key="ka", user="ann"),
        server.ask("Tell me what a wombat is?", key="ka", user="ann"),
    )
    (
        server.ask("What is a quokka?", key="ka", user="bob"),
        server.ask("What is a numbat?", key="kb", user="ann"),
    )
    server.settle()
    for erased, left in (({"user": "ann"}, [False, True, True]), ({}, [False, False, True])):
        server.call("POST", "/cag/erase", {"tenant": "a"} | erased, key="root")
        assert [
            animal in stored_bytes(tmp_path) for animal in (b"wombat", b"quokka", b"numbat")
        ] == left
    assert server.ask("What is a quokka?", key="ka").cache == "miss"


def test_questions_are_kept_only_for_the_retention(server, tmp_path):
    server.ask(QUESTION), server.ask(REWORDING), server.skip(31 * DAY)
    server.run(server.service.tidy())
    with sqlite3.connect(tmp_path / "data" / "cag.db") as database:
        assert "password" not in "".join(database.iterdump())


def test_prompts_and_keys_stay_out_of_the_log(serve, upstream, caplog):
    caplog.set_level("DEBUG", "cag_serve")
    server = serve(auth={"keys": [{"key": "sk-hidden"}]})
    server.ask(QUESTION, key="sk-hidden"), upstream.stop()
    assert server.http("POST", "/v1/chat/completions", CHAT | {"seed": 1}, "sk-hidden")[0] == 502
    assert "password" not in caplog.text and "sk-hidden" not in caplog.text + repr(server.settings)


def test_without_keys_web_pages_and_other_hosts_are_refused(server):
    for headers in (
        {"Origin": "https://page.example"},
        {"Host": "rebound.example"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert server.http("POST", "/cag/invalidate", {"all": True}, **headers)[0] == 403
    assert server.http("GET", "/cag/stats", Origin=server.url)[0] == 200
    with pytest.raises(StartError, match="auth.keys"):
        require_keys_beyond_loopback("0.0.0.0", Settings().auth)


def test_a_split_is_counted_against_the_stored_answer_that_is_most_alike(server):
    server.ask(QUESTION)
    server.ask(QUESTION, temperature=0.3)
    server.ask(QUESTION, before=[{"role": "system", "content": "Monday"}])
    assert server.call("GET", "/cag/stats")["scope_splits"] == {
        "temperature": 1,
        "system prompt": 1,
    }


def test_prometheus_can_parse_the_metrics(serve):
    server = serve(checker=False)
    (
        server.ask(QUESTION),
        server.ask(QUESTION),
        server.ask(QUESTION, before=[{"role": "system", "content": "Monday"}]),
    )
    families = list(text_string_to_metric_families(server.call("GET", "/metrics")))
    values = {
        (s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples
    }
    assert all(family.name.startswith("cag_") for family in families)
    assert (
        values["cag_requests_total", "exact", "how_to"]
        == values["cag_splits_total", "system prompt"]
        == 1
    )
    assert values["cag_stage_seconds_count", "lookup"] == 3 and values["cag_tokens_saved",] > 0
    assert values["cag_error_rate_low",] < values["cag_error_budget",]


def test_long_texts_take_more_of_a_memory_than_short_ones():
    for length, forgotten in ((10, 0), (1000, 50)):
        worked = []
        recall = remembered(worked.append, places=100)
        for number in [*range(50)] * 2:
            recall(str(number).ljust(length), tenant="a")
        assert len(worked) == 50 + forgotten
