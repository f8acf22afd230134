"""Recent requests and spot checks."""

from urllib.parse import urlencode

import openai
import pytest
from aiohttp import web

from cag_serve.serving import recorder
from cag_serve.training.rows import from_cache
from tests.harness import until
from tests.steps import (
    QUESTION,
    REWORDED,
    REWORDED_AGAIN,
    TRUSTED,
    agreeable,
    correct,
    erase,
    on_disk,
    review,
)

KEYS = [{"key": "root", "admin": True}, {"key": "acme", "tenant": "acme"}]


@pytest.fixture
def start(serve, upstream):
    agreeable(upstream)

    def start(**cache):
        cache |= {"audit_rate": 0}
        server = serve(checker=TRUSTED, model={"personal": False}, auth={"keys": KEYS}, cache=cache)
        server.key = "root"
        return server

    return start


def found(server, **parameters):
    return server.call("GET", f"/cag/requests?{urlencode(parameters)}")["data"]


def record_of(server, asked):
    [listed] = until(lambda: found(server, q=asked.id))
    return server.call("GET", f"/cag/requests/{listed['id']}")


def test_each_request_tells_what_was_served_and_why_on_any_replica(start, upstream):
    server = start()
    other = start()
    missed = server.ask(QUESTION, stream=True)
    exact = server.ask(QUESTION)
    semantic = server.ask(REWORDED)
    upstream.check = lambda case: "N" * len(case["answers"])
    refused = server.ask("How do I reset my PIN?")
    server.ask("Wie groß ist ÖSTERREICH? 100%_\0", key="acme")
    correct(server, exact.cag["entry_id"], "Call us.")

    for asked in (missed, exact, semantic, refused):
        record = record_of(other, asked)
        assert (record["cache"], record["reason"]) == (asked.cache, asked.cag["reason"])
        assert record["answer"] == asked.text
        assert record["advice"] and asked.id.endswith(record["completion_id"])
    assert record_of(other, semantic)["written_for"] == QUESTION
    assert "checker" in record_of(other, semantic)["why"]
    [weighed] = record_of(other, refused)["considered"]
    assert weighed["finding"] == "the checker said no"
    assert weighed["entry_id"] == exact.cag["entry_id"]

    assert len(found(server, q="RESET MY")) == 4
    assert len(found(server, q="edition 1")) == 3
    for text in ("österreich", "%_"):
        assert [record["tenant"] for record in found(server, q=text)] == ["acme"]
    assert len(found(server, tenant="acme")) == 1
    assert not found(server, tenant="acme", q=exact.id)
    assert [record["question"] for record in found(server, cache="semantic")] == [REWORDED]
    assert found(server, limit=2, offset=3) == found(server)[3:]
    assert server.http("GET", "/cag/requests", key="acme")[0] == 403


def test_a_failure_is_recorded_and_a_private_answer_is_not(start, upstream):
    server = start()
    upstream.headers = {"Cache-Control": "private"}
    upstream.answer = lambda body: "Your balance is 4711 euros."
    assert record_of(server, server.ask("What is my balance?"))["answer"] is None
    assert b"4711 euros" not in on_disk(server)

    upstream.answer = lambda body: web.json_response({"error": {"message": "Busy"}}, status=400)
    with pytest.raises(openai.APIStatusError):
        server.ask(QUESTION)
    with pytest.raises(openai.APIStatusError):
        server.ask(QUESTION, control="only-if-cached")
    not_cached, failed = found(server, cache="failed")
    assert "Busy" in failed["error"] and "Not in the cache" in not_cached["error"]


def test_no_store_and_erasure_leave_no_record(start):
    server = start()
    server.ask(QUESTION, user="ana")
    server.ask(QUESTION, control="no-store")
    server.ask("Is my psoriasis covered?", control="no-store")
    theirs = server.ask(REWORDED, user="bo")
    assert len(found(server)) == 2
    server.ask(REWORDED, user="bo")  # these two are still waiting to be written
    server.ask("Is my eczema covered?", user="ana")
    erase(server, "ana")
    assert [record["question"] for record in found(server)] == [REWORDED] * 2
    assert record_of(server, theirs)["answer"] is None
    kept = on_disk(server)
    assert not [t for t in (QUESTION, "edition 1", "psoriasis", "eczema") if t.encode() in kept]


def test_records_are_bounded_and_a_busy_tenant_pushes_out_no_other(start, monkeypatch):
    server = start(recent_requests=6)
    retention = server.service.operator.retention
    server.ask(QUESTION, key="acme")
    for _ in range(12):
        last = server.ask(QUESTION)
    found(server)
    server.run(retention.trim_logs())
    assert [record["tenant"] for record in found(server)] == ["default"] * 5 + ["acme"]
    assert found(server, q=last.id)

    monkeypatch.setattr(recorder, "EXACT_HITS_A_BATCH", 0)
    unrecorded = server.ask(QUESTION)
    reply = server.call("GET", f"/cag/requests?q={unrecorded.id}")
    assert (reply["data"], reply["entry_id"]) == ([], unrecorded.cag["entry_id"])

    server.skip(server.settings.cache.retention + 1)
    server.run(retention.delete_the_old())
    assert not found(server)


def test_spot_checks_measure_the_error_and_teach(start):
    server = start()
    first = server.ask(QUESTION)
    for question in (QUESTION, REWORDED, REWORDED_AGAIN, REWORDED):
        server.ask(question)
    queue = server.call("GET", "/cag/spot-checks")["data"]
    assert sorted(item["question"] for item in queue) == [REWORDED, REWORDED, REWORDED_AGAIN]
    assert not server.call("GET", "/cag/spot-checks?tenant=acme")["data"]
    right, late = (item["id"] for item in queue if item["question"] == REWORDED)
    [wrong] = (item["id"] for item in queue if item["question"] == REWORDED_AGAIN)

    server.call("POST", f"/cag/spot-checks/{right}", {"correct": True})
    server.call("POST", f"/cag/spot-checks/{wrong}", {"correct": False})
    assert server.http("POST", f"/cag/spot-checks/{wrong}", {"correct": True})[0] == 409
    assert [(i["kind"], i["question"]) for i in review(server)] == [("spot check", REWORDED_AGAIN)]
    taught = {(row.question, row.fits) for row in from_cache(server.settings.database)}
    assert (REWORDED_AGAIN, False) in taught
    assert server.ask(REWORDED_AGAIN).text != first.text

    server.call("DELETE", f"/cag/entries/{first.cag['entry_id']}")
    server.call("POST", f"/cag/spot-checks/{late}", {"correct": False})
    left = server.call("GET", "/cag/spot-checks")
    assert (left["total"], left["error"]["audits"], left["error"]["wrong"]) == (0, 3, 2)
    assert server.call("GET", "/cag/stats")["error"]["measured_by"]["spot_checks"] == left["error"]


@pytest.mark.parametrize("route", ["spot check", "feedback"])
@pytest.mark.parametrize("is_the_same", [True, False])
def test_a_verdict_reaches_the_same_answer_generated_anew(start, upstream, route, is_the_same):
    server = start()
    first = server.ask(QUESTION)
    hit = server.ask(REWORDED)
    record = record_of(server, hit)
    upstream.answer = lambda body: first.text if is_the_same else "Ask the help desk."
    server.ask(f"/fresh {QUESTION}")

    if route == "feedback":
        verdict = {"completion_id": hit.id, "correct": False}
        server.call("POST", "/cag/feedback", verdict)
    else:
        server.call("POST", f"/cag/spot-checks/{record['id']}", {"correct": False})
    assert [item["question"] for item in review(server) if item["entry_id"]] == [
        REWORDED
    ] * is_the_same
    if is_the_same:
        assert server.ask(REWORDED).cache == "miss"


def test_a_search_finds_words_in_any_order(start, upstream):
    server = start()
    upstream.answer = lambda body: "It takes two weeks."
    server.ask("How long is the wait for a refund?")
    for route in ("requests", "entries"):
        for words, total in (("REFUND wait", 1), ("weeks  two", 1), ("refund parcel", 0)):
            assert server.call("GET", f"/cag/{route}?{urlencode({'q': words})}")["total"] == total
