import math
import random
from contextlib import contextmanager

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from cag_serve.core.errors import BadRequest, DatabaseDown
from cag_serve.store import writes
from cag_serve.store.counters import Counters
from cag_serve.store.schema import answers, changes, plans, reviews

LONG = "secret" + random.Random(0).randbytes(5000).hex()  # too random to be compressed
UNSTORABLE = [
    {"details": {"secret": 10**21}},
    {"details": {"secret": "\ud83d"}},
    {"details": {"secret": [math.nan]}},
    {"details": {"secret": object()}},
    {"tenant": "secret \ud83d"},
    {"tenant": object()},
    {"created": math.nan},
    {"id": 10**21},
]
UNSTORABLE_IN_POSTGRES = [{"tenant": "secret \0"}, {"tenant": LONG}]


@pytest.fixture
def bad_rows(address):
    faults = UNSTORABLE + (UNSTORABLE_IN_POSTGRES if address.startswith("postgres") else [])
    return [{"id": 7000 + number} | fault for number, fault in enumerate(faults)]


@contextmanager
def outage():
    def refuse(engine):
        raise OperationalError(None, None, ConnectionRefusedError())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sqlalchemy.Engine.connect", refuse)
        yield


async def ids_in(store, table):
    return [row.id for row in await store.rows(select(table).order_by(table.c.id))]


def assert_named_without_text(rows, log):
    assert [row["id"] for row in rows if f"table plans, id {row['id']} " not in log] == []
    assert "secret" not in log and "database" not in log


async def test_a_queued_row_that_cannot_be_stored_costs_only_itself(replica, bad_rows, caplog):
    store, _ = await replica()
    for id, bad in enumerate(bad_rows):
        store.insert(plans, id=id, details={"text": "a NUL \0 is fine here", "none": None})
        store.insert(plans, **bad)
    store.update(plans, 1, details={"secret": 10**21})
    store.delete(plans, 0)
    assert await ids_in(store, plans) == list(range(1, len(bad_rows)))
    [change] = await store.rows(select(changes))
    assert set(change.topics["plans"]) == set(range(len(bad_rows)))
    assert_named_without_text([*bad_rows, {"id": 1}], caplog.text)


async def test_a_transaction_with_such_a_row_is_a_bad_request(replica, bad_rows, caplog):
    store, _ = await replica()
    for bad in bad_rows:
        store.insert(reviews, id=bad["id"] % 10_000)
        with pytest.raises(BadRequest, match="cannot be stored") as raised:
            await store.run(lambda connection: connection.execute(plans.insert(), [bad]))  # noqa: B023
        assert "secret" not in str(raised.value)
    assert len(await ids_in(store, reviews)) == len(bad_rows)
    assert_named_without_text(bad_rows, caplog.text)


async def test_a_burst_beyond_the_backlog_is_stored_whole(replica, monkeypatch):
    monkeypatch.setattr(writes, "MAX_BACKLOG", 3)
    store, _ = await replica()
    for id in range(10):
        store.insert(reviews, id=id)
    assert await ids_in(store, reviews) == list(range(10))


async def test_in_an_outage_a_full_backlog_drops_only_new_rows_and_says_so(
    replica, monkeypatch, caplog
):
    monkeypatch.setattr(writes, "MAX_BACKLOG", 3)
    store, _ = await replica()
    with outage():
        store.insert(reviews, id=0)
        with pytest.raises(DatabaseDown):
            await store.execute()
        for id in range(1, 5):
            store.insert(reviews, id=id)
        store.delete(reviews, 1)
    assert "new rows are now dropped" in caplog.text
    assert await ids_in(store, reviews) == [0, 2]
    store.insert(reviews, id=5)
    assert "2 new rows were dropped" in caplog.text


async def test_counts_outlast_a_failed_save(replica):
    store, _ = await replica()
    counters = Counters(store, lambda: 7200.0)
    counters.add("requests", "miss", amount=2)
    with outage(), pytest.raises(DatabaseDown):
        await counters.save()
    counters.add("requests", "miss")
    counters.add("requests", "miss", amount=math.nan)
    assert await counters.totals() == {("requests", "miss"): 3}
    assert await counters.by_hour(1, None) == {2: {("requests", "miss"): 3}}


async def test_a_counters_label_may_hold_any_text(replica):
    store, _ = await replica()
    counters = Counters(store, lambda: 7200.0)
    labels = ["a|b", "a%7Cb", "", "\0", "\ud83d", "\ud83d\ude80", "账户", LONG + "1", LONG + "2"]
    for _ in range(2):
        for label in labels:
            counters.add("reasons", label, "last")
        await counters.save()
    assert await counters.totals() == {("reasons", label, "last"): 2 for label in labels}


def test_a_wording_whose_answer_cannot_be_stored_is_a_miss_after_a_restart(serve, monkeypatch):
    server = serve()
    with monkeypatch.context() as patch:
        insert = server.service.store.insert

        def spoil_answers(table, **row):
            insert(table, **row | ({"answer": 10**21} if table is answers else {}))

        patch.setattr(server.service.store, "insert", spoil_answers)
        server.ask("What is a llama?")
    server.ask("Why is the sky blue?")
    server.stop()
    server = serve()
    assert server.ask("Why is the sky blue?").cache == "exact"
    assert [server.ask("What is a llama?").cache for _ in range(2)] == ["miss", "exact"]
