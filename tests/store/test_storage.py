import sqlite3
from contextlib import closing

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, event, select

from cag_serve.core.errors import StartError
from cag_serve.settings.cache import CacheSettings
from cag_serve.store import changelog
from cag_serve.store import vectors as indexes
from cag_serve.store.database import connect
from cag_serve.store.schema import head, metadata
from cag_serve.store.store import Store
from tests.harness import last_message, until

VECTORS = np.random.default_rng(0).normal(size=(3000, 16)).astype("f4")
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)


def test_the_migrations_build_the_schema(tmp_path):
    with connect(f"sqlite:///{tmp_path}/cag.db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_labels_of_the_first_schema_are_migrated(serve, tmp_path):
    file = tmp_path / "data" / "cag.db"
    file.parent.mkdir()
    engine = create_engine(f"sqlite:///{file}")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "cag_serve.store:migrations")
        command.upgrade(config, "0001")
    engine.dispose()
    with sqlite3.connect(file) as database:
        database.executemany(
            "INSERT INTO labels (tenant, created, kind, models, agreed, evidence)"
            " VALUES ('default', 1, 'crowded', ?, 0, '[0.1, 0.2, 0.3, 1.1, false, true]')",
            [[CacheSettings().embedder]] * 10,
        )
    database.close()
    server = serve()
    evidence = [0.1, 0.2, 0.3, 1.1, 0.5, False, True]
    learned = server.service.matching.labels.calibration("default")
    assert [label.features for label in learned.labels["crowded"]] == [evidence] * 10


def test_a_corrupt_or_newer_database_stops_the_start_and_is_left_alone(serve, tmp_path):
    serve().stop()
    file = tmp_path / "data" / "cag.db"
    with sqlite3.connect(file) as database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    database.close()
    with pytest.raises(StartError, match="newer"):
        serve()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "cag.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StartError, match="not a database"):
        serve(data_dir=tmp_path / "broken")
    assert (tmp_path / "broken" / "cag.db").read_bytes() == b"not a database" * 100


def test_a_locked_database_gives_uncached_answers_and_then_recovers(server, tmp_path, monkeypatch):
    monkeypatch.setattr(changelog, "LEASE", 1.5)
    text = server.ask("What is a llama?").text
    server.call("POST", "/cag/invalidate", {"source": "none"})
    database = sqlite3.connect(tmp_path / "data" / "cag.db")
    database.execute("BEGIN IMMEDIATE")
    status, reply, _ = server.http("PUT", "/cag/documents/a", {"text": "A"})
    assert (status, reply["error"]["code"]) == (503, "database_unavailable")
    uncached = server.ask("What is a llama?")
    assert (uncached.cache, uncached.text) == ("bypass", text)
    database.close()
    until(lambda: server.ask("What is a llama?").cache == "exact")


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 200), st.integers(1, 100)), max_size=12))
def test_the_index_agrees_with_a_plain_scan_through_adds_and_deletes(steps):
    index = indexes.VectorIndex()
    present = set()
    for adding, start, count in steps:
        items = range(start, start + count)
        if adding:
            index.add(items, VECTORS[items])
            present.update(items)
        else:
            present.difference_update(items)
            for item in items:
                index.remove(item)
        nearest = sorted(present, key=lambda item: -VECTORS[item] @ VECTORS[-1])[:5]
        assert [item for item, _ in index.search(VECTORS[-1], 5)] == nearest


def test_the_index_changes_type_as_it_grows(monkeypatch):
    monkeypatch.setattr(indexes, "CLUSTERED_FROM", 1000)
    index = indexes.VectorIndex()
    for item, vector in enumerate(VECTORS):
        index.add([item], vector[None])
    until(lambda: "IVF" in type(index._faiss).__name__ and not index._rebuilding)
    assert all(index.search(VECTORS[item], 1)[0][0] == item for item in range(0, 3000, 50))


def test_a_large_index_that_is_loaded_from_a_small_first_batch_keeps_its_cosines(monkeypatch):
    monkeypatch.setattr(indexes, "CLUSTERED_FROM", 1000)
    index = indexes.VectorIndex(expected=3000)
    index.add([0, 1], VECTORS[:2])
    index.add(range(2, 3000), VECTORS[2:])
    assert index.search(VECTORS[7], 1) == [(7, pytest.approx(1, abs=0.01))]


@pytest.mark.parametrize("policy, kept", [("lru", "recent"), ("lfu", "popular"), ("svc", "costly")])
def test_each_policy_keeps_what_it_values(serve, upstream, policy, kept):
    upstream.answer = lambda body: (
        upstream.distinct(body) + " word" * 300 * ("costly" in last_message(body))
    )
    server = serve(cache={"eviction": policy, "semantic": False})
    for question in ("costly", "popular", "popular", "popular", "recent"):
        server.ask(question)
        server.skip(1)
    server.stop()
    server = serve(cache={"eviction": policy, "semantic": False, "max_entries": 1})
    assert [entry["question"] for entry in server.call("GET", "/cag/entries")["data"]] == [kept]
    assert server.ask(kept).cache == "exact"


def test_eviction_by_bytes_keeps_the_index_and_the_store_in_step(serve, tmp_path):
    server = serve(cache={"max_bytes": 2000})
    for number in range(20):
        server.ask(f"What is item {number}?")
    stats = server.call("GET", "/cag/stats")
    indexed = sum(map(len, server.service.table.indexes.values()))
    stored = (
        sqlite3.connect(tmp_path / "data" / "cag.db")
        .execute("SELECT count(*) FROM answers")
        .fetchone()[0]
    )
    assert stats["bytes"] <= 2000
    assert 1 < stats["wordings"] == stored == indexed


def test_admission_by_frequency_and_cost(serve):
    server = serve(cache={"admit_after": 2})
    assert [server.ask("Why?").cache for _ in range(3)] == ["miss", "miss", "exact"]
    server.stop()
    server = serve(cache={"admit_cost": 1})
    assert [server.ask("Who?").cache for _ in range(2)] == ["miss", "miss"]


async def test_a_write_after_a_select_is_not_refused_for_another_replicas_write(tmp_path):
    store = Store(f"sqlite:///{tmp_path / 'cag.db'}")

    @event.listens_for(store._database.engine, "before_cursor_execute")
    def write_elsewhere(connection, cursor, statement, *_):
        if statement.startswith("UPDATE head"):
            with closing(sqlite3.connect(tmp_path / "cag.db")) as other, other:
                other.execute("UPDATE head SET position = position + 1")

    await store.execute(select(head), head.update().values(position=head.c.position + 1))
    assert (await store.row(head, 1)).position == 2
    await store.close()
