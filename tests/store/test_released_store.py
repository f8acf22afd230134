"""What earlier versions stored opens whole. Each folder of tests/data/released has its script."""

import base64
import json
import time

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import Boolean, column, create_engine, inspect, table

from cag_serve.cache.archive.parcels import unpack_entry
from cag_serve.cache.setups import setup_of
from cag_serve.entries.entry import Setup
from cag_serve.settings import Settings
from cag_serve.snapshot.merge import import_snapshot
from tests.harness import ROOT, Server, patient
from tests.steps import pin

RELEASED = ROOT / "tests/data/released"
SCHEMAS = ("0002", "0006")
KEYS = [{"key": "root", "admin": True}, {"key": "acme", "tenant": "acme"}]
PARROT = [{"role": "system", "content": "You are a parrot."}]
PINS = [
    ("Do you have a loyalty card?", {}, "Yes: ask at the till, it's €0."),
    ("Who is my account manager?", {"key": "acme"}, "Dana Reyes."),
    ("Who are you?", {"before": PARROT}, "A parrot."),
    ("How long does a refund take?", {}, "A refund takes two weeks at most."),
    ("How long will a refund take?", {}, "A refund takes two weeks at most."),
    ("How long do refunds take?", {}, "A refund takes two weeks at most."),
]


def read(schema, name):
    return json.loads((RELEASED / schema / f"{name}.json").read_text())


def decoded(value, column_type):
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    if isinstance(column_type, Boolean) and value is not None:
        return bool(value)
    return value


def write_released_store(schema, address):
    engine = create_engine(address.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "cag_serve.store:migrations")
        command.upgrade(config, schema)
        connection.execute(table("head").delete())
        for name, rows in read(schema, "rows").items():
            types = {each["name"]: each["type"] for each in inspect(connection).get_columns(name)}
            untyped = table(name, *map(column, types))  # so that JSON goes in as it was written
            for row in rows:
                values = {key: decoded(value, types[key]) for key, value in row.items()}
                connection.execute(untyped.insert(), values)
    engine.dispose()


def server_for(schema, address, upstream, tmp_path):
    """With the released store's files, and its clock at the time of writing."""
    for name, text in read(schema, "listed")["files"]:
        file = tmp_path / "docs" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    upstream.answer = upstream.quote
    args = patient(
        upstream,
        data_dir=tmp_path,
        knowledge={"sources": [tmp_path / "docs"]},
        auth={"keys": KEYS},
        cache={"refresh": False},
        model={"personal": False},
    )
    if address.startswith("postgres"):
        args["database_url"] = address
    server = Server(args)
    server.key = "root"
    server.skip(max(change["created"] for change in read(schema, "rows")["changes"]) - time.time())
    return server


@pytest.fixture(params=SCHEMAS)
def schema(request):
    return request.param


@pytest.fixture
def start(schema, address, upstream, tmp_path):
    write_released_store(schema, address)
    return lambda: server_for(schema, address, upstream, tmp_path)


def fields_of(items, *names):
    return sorted(json.dumps([item.get(name) for name in names]) for item in items)


def questions_of(entries):
    return {(entry["tenant"], question) for entry in entries for question in entry["wordings"]}


def assert_whole(schema, server):
    listed = read(schema, "listed")
    documents = server.call("GET", "/cag/documents")["data"]
    kept = ("id", "title", "collection", "tenants")
    assert fields_of(documents, *kept) == fields_of(listed["documents"], *kept)

    reviews = server.call("GET", "/cag/review")["data"]
    kept = ("id", "kind", "tenant", "question", "answer")
    assert fields_of(reviews, *kept) == fields_of(listed["review"], *kept)

    entries = server.call("GET", "/cag/entries")["data"]
    assert questions_of(entries) == questions_of(listed["entries"])
    answers = {entry["answer"] for entry in entries}
    assert answers >= {entry["answer"] for entry in listed["entries"] if entry["status"] == "live"}

    for question, asker, answer in PINS:
        asked = server.ask(question, **asker)
        assert asked.text == answer
        assert asked.cache in ("exact", "semantic")
    assert server.ask("How long do refunds take?").sources == ["billing/refunds.md"]
    assert server.ask("Who are you?").text != "A parrot."
    if schema == "0006":
        assert "ask at the till" in server.ask("Do you offer a loyalty card?").text
        assert server.ask("Is there a beta?", cag={"namespace": "beta"}).text == "You are in it."
        assert server.ask("Is there gluten in the tea?").text == "None at all."  # under a hash


def test_a_released_store_opens_whole_and_stays_so(schema, start):
    with start() as upgraded:
        assert_whole(schema, upgraded)
    with start() as server:
        assert_whole(schema, server)
        assert server.ask("When does the shop open?").text == "The shop opens at 10."
        assert server.ask("Who is my account manager?").text != "Dana Reyes."
        assert "12 percent" in server.ask("What is Acme's discount?", key="acme").text
        assert "12 percent" not in server.ask("What is Acme's discount?").text


@pytest.mark.parametrize("schema", ["0006"])
def test_a_released_stores_requests_pins_and_edits_can_still_be_used(schema, start):
    listed = read(schema, "listed")
    with start() as server:
        requests = server.call("GET", "/cag/requests")["data"]
        assert fields_of(requests, "id", "answer") == fields_of(listed["requests"], "id", "answer")
        for request in requests:
            server.call("GET", f"/cag/requests/{request['id']}")
        assert server.call("GET", "/cag/edits")["total"] == len(listed["edits"])
        assert server.call("GET", "/cag/overview")["requests"] > len(requests)

        [refund] = [edit for edit in listed["edits"] if "refund" in (edit["question"] or "")]
        server.call("DELETE", f"/cag/edits/{refund['id']}")
        assert "14 days" in server.ask("How long does a refund take?").text
        pin(server, "Do you have a loyalty card?", "No longer.")
        assert server.ask("Do you offer a loyalty card?").text == "No longer."
        pin(server, "", "A crow.", messages=[*PARROT, {"role": "user", "content": "Who are you?"}])
        assert server.ask("Who are you?", before=PARROT).text == "A crow."


def test_a_released_snapshot_is_imported_whole(address, upstream, tmp_path):
    import_snapshot(str(RELEASED / "0006" / "snapshot"), address)
    with server_for("0006", address, upstream, tmp_path) as server:
        assert_whole("0006", server)


def test_a_released_archives_object_is_read():
    parcel = (RELEASED / "0006" / "archived").read_bytes()
    maker = json.loads(parcel)[0]["maker"]
    assert unpack_entry(parcel, "any embedder", Setup("another", "another")) == []
    [item] = unpack_entry(parcel, "any embedder", Setup(maker, maker))
    assert item.wording.question == item.request.question == "What does tea cost?"
    assert item.answer.text == "Tea costs 3 euros."


def test_answers_in_plain_chat_keep_the_setup_that_they_were_released_under():
    model = {"base_url": "http://localhost:1/v1", "name": "m"}
    settings = Settings.from_args({"model": model, "knowledge": {"sources": []}})
    assert setup_of(settings, "m").plain == "5ac22f18f618275843a856dd9d2dad7f"
