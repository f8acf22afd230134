import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from cag_serve.core.errors import StartError
from cag_serve.snapshot import export as exporting
from cag_serve.snapshot.export import export
from cag_serve.snapshot.lines import CARRIED
from cag_serve.snapshot.merge import import_snapshot
from cag_serve.store import schema
from cag_serve.store.database import connect, engine_for
from tests.harness import Server, Upstream, command, patient
from tests.minio import Bucket
from tests.store import test_released_store as released

REFUND = "How long does a refund take?"
SHIPPING = "How are parcels shipped?"
CLOSING = "How do I close my account?"
PINNED = "Who are you?"
DOCUMENTS = {
    "refunds": "# Refunds\n\nA refund reaches your account within 14 days of the return.",
    "shipping": "# Shipping\n\nParcels are shipped by rail and take 5 days.",
    "closing": "# Closing\n\nClose your account under Settings, then Profile.",
}
# Why a snapshot does not hold each of the other tables.
LEFT_BEHIND = {
    "head": "the store's own change log",
    "changes": "the store's own change log",
    "replicas": "the servers that are running",
    "claims": "the servers that are running",
    "counters": "statistics, which a second import would double",
    "keys": "an import must not open a server, or bring a revoked key back",
    "spending": "statistics, which a second import would double",
    "hits": "a log of traffic",
    "requests": "a log of traffic",
    "erasures": "what they erased is not in it; an import obeys those of the store",
    "dismissals": "they answer fixes that are proposed from the statistics",
    "edits": "an edit is undone only in the store where it was made",
    "replaced": "an edit is undone only in the store where it was made",
    "archived": "its objects belong to one store, which deletes them",
}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    with Upstream() as upstream:
        upstream.answer = upstream.quote
        cache = {"refresh": False, "audit_rate": 0}
        args = patient(upstream, model={"personal": False}, checker=False, cache=cache)
        yield lambda database: Server(
            args | {"database_url": database, "data_dir": tmp_path_factory.mktemp("data")}
        )


@pytest.fixture(scope="module")
def snapshot(start, tmp_path_factory):
    """Taken while its server runs."""
    folder = tmp_path_factory.mktemp("source")
    with start(sqlite(folder)) as server:
        for id, content in DOCUMENTS.items():
            put(server, id, content)
        server.run(server.service.knowledge.embedding.run())
        for question, user in ((REFUND, "ana"), (SHIPPING, "ben"), (CLOSING, "cy")):
            server.ask(question, user=user)
        pin(server, PINNED, "The help desk.")
        done = command("export", folder / "new" / "snapshot", "--data-dir", folder)
        assert "3 answers, 1 pin and 3 documents" in done.stdout, done.stderr
    return str(folder / "new" / "snapshot")


def sqlite(folder):
    return f"sqlite:///{folder}/cag.db"


def put(server, id, content):
    server.call("PUT", f"/cag/documents/{id}", {"text": content})


def pin(server, question, answer):
    request = {"messages": [{"role": "user", "content": question}]}
    server.call("POST", "/cag/entries", {"request": request, "answer": answer})


def contents(database):
    engine = connect(database)
    with engine.connect() as connection:
        rows = {name: connection.execute(text(f"SELECT * FROM {name}")).all() for name in CARRIED}
    engine.dispose()
    return rows


def rewritten(snapshot, path, change):
    with gzip.open(snapshot) as file:
        lines = [json.loads(line) for line in file]
    change(lines)
    path.write_bytes(gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode()))
    return str(path)


def test_each_table_is_carried_or_knowingly_left_behind():
    assert sorted([*CARRIED, *LEFT_BEHIND]) == sorted(schema.metadata.tables)


def test_from_sqlite_to_postgres_and_back_through_a_bucket(
    snapshot, start, shared_postgres, minio, tmp_path
):
    postgres = shared_postgres.new_database()
    address = f"s3://{Bucket().name}/backups/cache.jsonl.gz"
    with start(postgres) as running:
        import_snapshot(snapshot, postgres)
        assert [running.ask(question).cache for question in (REFUND, PINNED)] == ["exact"] * 2
        export(postgres, address)
    done = command("import", address, "--data-dir", tmp_path)
    assert "3 answers, 1 pin and 3 documents" in done.stdout, done.stderr
    with start(sqlite(tmp_path)) as server:
        asked = server.ask(REFUND)
        assert (asked.cache, asked.sources[0]) == ("exact", "refunds")
        assert server.ask("How can I close my account?").cache == "semantic"
        assert server.ask(PINNED).text == "The help desk."
        put(server, "refunds", DOCUMENTS["refunds"].replace("14", "30"))
        assert "30 days" in server.ask(REFUND).text
        put(server, "air", "# How parcels are shipped\n\nParcels are now shipped by air.")
        assert server.ask(SHIPPING).cache == "miss"
    for absent, cause in ((f"{address}.old", "NoSuchKey"), ("s3://bucket/", "names no object")):
        with pytest.raises(StartError, match=cause):
            import_snapshot(absent, postgres)
    with pytest.raises(StartError, match="NoSuchBucket"):
        export(postgres, "s3://no-such-bucket/cache")


def test_the_store_keeps_its_own_and_its_documents_outdate_what_comes(snapshot, start, tmp_path):
    with start(sqlite(tmp_path)) as server:
        put(server, "refunds", DOCUMENTS["refunds"].replace("14", "30"))
        put(server, "air", "# How parcels are shipped\n\nParcels are now shipped by air.")
        pin(server, PINNED, "The night desk.")
        pin(server, "How can I close my account?", "Write to us.")
    before = contents(sqlite(tmp_path))
    import_snapshot(snapshot, sqlite(tmp_path))
    after = contents(sqlite(tmp_path))
    assert all(set(before[name]) <= set(after[name]) for name in CARRIED)
    import_snapshot(snapshot, sqlite(tmp_path))
    assert contents(sqlite(tmp_path)) == after
    with start(sqlite(tmp_path)) as server:
        assert server.ask(PINNED).text == "The night desk."
        assert server.ask(CLOSING).text == "Write to us."
        assert "30 days" in server.ask(REFUND).text
        assert server.ask(SHIPPING).cache == "miss"


def test_later_erasures_and_invalidations_hold(snapshot, start, tmp_path):
    with start(sqlite(tmp_path)) as server:
        server.call("POST", "/cag/erase", {"tenant": "default", "user": "ana"})
        server.call("POST", "/cag/invalidate", {"source": "shipping"})
        counts = import_snapshot(snapshot, sqlite(tmp_path))
        assert (counts["erased"], counts["invalidated"]) == (1, 1)
        assert REFUND not in repr(contents(sqlite(tmp_path)))
        assert [server.ask(question).cache for question in (SHIPPING, CLOSING)] == ["miss", "exact"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_snapshot_is_of_one_moment(snapshot, tmp_path, request, monkeypatch, kind):
    database = sqlite(tmp_path)
    if kind == "postgres":
        database = request.getfixturevalue("shared_postgres").new_database()
    import_snapshot(snapshot, database)
    rows = exporting._rows

    def with_a_writer(*arguments):
        writer = engine_for(database)
        for batch in rows(*arguments):
            yield batch
            with writer.begin() as connection:
                connection.execute(schema.wordings.delete())
        writer.dispose()

    monkeypatch.setattr(exporting, "_rows", with_a_writer)
    assert export(database, str(tmp_path / "snapshot"))["answers"] == 3


def test_a_released_store_is_exported_untouched_and_imported_whole(upstream, tmp_path):
    released.write_released_store("0002", f"sqlite:///{tmp_path}/old.db")
    export(f"sqlite:///{tmp_path}/old.db", str(tmp_path / "snapshot"))
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        assert old.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]
    import_snapshot(str(tmp_path / "snapshot"), sqlite(tmp_path))
    with released.server_for("0002", sqlite(tmp_path), upstream, tmp_path) as server:
        released.assert_whole("0002", server)


def test_a_bad_snapshot_is_named_and_changes_nothing(snapshot, tmp_path):
    with open(snapshot, "rb") as file:
        whole = file.read()
    flipped = whole[:-300] + bytes([whole[-300] ^ 1]) + whole[-299:]
    cases = {str(tmp_path / "absent"): "cannot read"}
    for name, data in {"cut": whole[:-3], "flipped": flipped, "empty": b"", "text": b"hi"}.items():
        (tmp_path / name).write_bytes(data)
        cases[str(tmp_path / name)] = "is damaged"

    def spoil_an_answer(lines):
        lines[lines.index({"table": "answers", "columns": ["id", "answer", "request"]}) + 3][1] = [
            7
        ]

    for number, (change, cause) in enumerate(
        [
            (lambda lines: lines[0].update(format=2), "newer cag_serve"),
            (lambda lines: lines[0].update(schema="9999"), "newer cag_serve"),
            (lambda lines: lines.pop(2), "is damaged"),
            (lambda lines: lines.pop(), "is damaged"),
            (spoil_an_answer, "is damaged"),
        ]
    ):
        cases[rewritten(snapshot, tmp_path / str(number), change)] = cause
    for place, cause in cases.items():
        with pytest.raises(StartError, match=cause):
            import_snapshot(place, sqlite(tmp_path))
    assert not any(contents(sqlite(tmp_path)).values())


def test_export_overwrites_only_a_snapshot(snapshot, tmp_path):
    with pytest.raises(StartError, match="no store"):
        export(sqlite(tmp_path), str(tmp_path / "snapshot"))
    import_snapshot(snapshot, sqlite(tmp_path))
    for _ in range(2):
        export(sqlite(tmp_path), str(tmp_path / "snapshot"))
    assert (tmp_path / "snapshot").stat().st_mode & 0o077 == 0
    for place, cause in ((tmp_path / "cag.db", "not overwritten"), (tmp_path, "is a folder")):
        with pytest.raises(StartError, match=cause):
            export(sqlite(tmp_path), str(place))
