import orjson
import pytest
from sqlalchemy import select

from cag_serve.settings.base import DAY
from cag_serve.store import schema
from tests.harness import until
from tests.steps import (
    QUESTION,
    REWORDED,
    TRUSTED,
    agreeable,
    correct,
    entries,
    flag,
    pin,
    put,
    review,
)


def rows(server, table):
    server.run(server.service.store.execute())
    return server.run(server.service.store.rows(select(table)))


def age(server, days):
    server.skip(days * DAY)
    server.run(server.service.operator.retention.delete_the_old())


def test_old_questions_go_from_every_table_and_pins_stay(serve, upstream):
    agreeable(upstream)
    server = serve(checker=TRUSTED)
    server.ask(QUESTION)
    flag(server, server.ask(REWORDED))
    pin(server, "When do you close?", "At six.")
    logs = (schema.hits, schema.labels, schema.reviews)
    age(server, days=29)
    assert all(rows(server, log) for log in logs)
    age(server, days=2)
    assert not any(rows(server, log) for log in logs)
    assert [entry["answer"] for entry in entries(server)] == ["At six."]


def test_a_withdrawn_pin_waits_however_long_its_document_is_away(server):
    put(server, "hours", "We close at six.")
    correct(server, server.ask("When do you close?").cag["entry_id"], "At six sharp.")
    server.call("DELETE", "/cag/documents/hours")
    until(lambda: review(server))
    age(server, days=400)
    assert [item["answer"] for item in review(server)] == ["At six sharp."]
    put(server, "hours", "We close at six.")
    assert server.ask("When do you close?").text == "At six sharp."


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_complaints_and_large_requests_stay_within_max_bytes(serve, database, request):
    url = (
        request.getfixturevalue("shared_postgres").new_database() if database != "sqlite" else None
    )
    keys = [{"key": name, "tenant": name, "admin": True} for name in ("quiet", "loud")]
    server = serve(cache={"max_bytes": 200_000}, auth={"keys": keys}, database_url=url)
    server.key = "quiet"
    flag(server, server.ask(QUESTION))
    for number in range(30):
        prompt = [{"role": "system", "content": f"规则{number}。" * 1500}]
        flag(server, server.ask(f"问题{number}。" * 200, before=prompt, key="loud"))
    server.run(server.service.recorder.save())
    server.run(server.service.operator.retention.trim_logs())
    tables = (schema.answers, schema.requests, schema.reviews)
    assert sum(len(orjson.dumps(list(row))) for t in tables for row in rows(server, t)) < 200_000
    assert [item["tenant"] for item in review(server)] == ["loud", "quiet"]
    assert server.call("GET", "/cag/requests?tenant=quiet")["total"] == 1


@pytest.mark.parametrize("limit", [{"max_entries": 12}, {"max_bytes": 12_000}])
def test_one_tenants_flood_leaves_another_its_entries(serve, limit):
    keys = [{"key": name, "tenant": name} for name in ("quiet", "loud")]
    server = serve(cache=limit | {"eviction": "lru", "semantic": False}, auth={"keys": keys})
    for question in (QUESTION, REWORDED):
        server.ask(question, key="quiet")
    for number in range(40):
        server.ask(f"Tell me about locker {number}", key="loud")
    assert [server.ask(q, key="quiet").cache for q in (QUESTION, REWORDED)] == ["exact"] * 2
    assert server.ask("Tell me about locker 0", key="loud").cache == "miss"
