"""An edit costs what it changed, and a large document comes in steps."""

import threading

import pytest

from cag_serve.knowledge import base, corpus, embedding, folders, storage
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.readers import READERS, Content
from cag_serve.knowledge.revisions import Revision

ANYONE = Access("default")


def table(rows, edited=None):
    lines = (f"item{n},{'a long and edited cell' * 3 if n == edited else n}" for n in range(rows))
    return "Item,Price\n" + "\n".join(lines)


def calls_of(monkeypatch, owner, name):
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


@pytest.mark.parametrize("is_slow_to_read", [False, True])
async def test_an_edited_cell_keeps_the_other_chunks_and_their_vectors(
    library, write, monkeypatch, is_slow_to_read
):
    opened = await library(write("docs/prices.csv", table(3000)).parent)
    await opened.knowledge.embedding.run()
    before = set(opened.corpus.chunks)
    read = READERS[".csv"]
    withheld = threading.Event()
    found_meanwhile = []

    def note(sources, new):
        if not opened.corpus.documents:
            found_meanwhile.append(opened.corpus.by_words(["item7"], ANYONE, 1))
            found_meanwhile.append(
                opened.corpus.by_vector(opened.embedder.embed("q")[0], ANYONE, 1)
            )
            withheld.set()

    opened.knowledge.on_change.append(note)
    monkeypatch.setattr(folders, "SLOW_READ", 0 if is_slow_to_read else 60)
    if is_slow_to_read:
        monkeypatch.setitem(READERS, ".csv", lambda data: withheld.wait(30) and read(data))
    indexed = calls_of(monkeypatch, corpus, "_row_of")
    version = opened.knowledge.version
    write("docs/prices.csv", table(3000, edited=400))
    await opened.folders.sync()

    chunks = opened.corpus.chunks
    assert len(before) > 80 and 0 < len(indexed) == len(chunks.keys() - before) <= 12
    assert {chunk.id for chunk in opened.corpus.vectors_of(chunks.values())} == before & set(chunks)
    [seventh] = opened.corpus.by_words(["item7"], ANYONE, 5)
    assert (seventh.version > version) == is_slow_to_read  # answers of the gap must see it as new
    assert found_meanwhile == ([{}, {}] if is_slow_to_read else [])


async def test_new_vectors_do_not_have_their_document_read_again(library, write, monkeypatch):
    monkeypatch.setattr(embedding, "EMBEDDED_AT_ONCE", 10)
    opened = await library(write("docs/prices.csv", table(1000)).parent)
    read = calls_of(monkeypatch, storage, "read_chunk")
    await opened.knowledge.embedding.run()
    assert not read
    assert len(opened.corpus.vectors_of(opened.corpus.chunks.values())) == len(opened.corpus.chunks)


async def test_a_large_change_removes_the_old_at_once_and_adds_in_steps(library, monkeypatch):
    def revision(id, *texts):
        return Revision.of(id, "api", Content("\n".join(f"# {t}\n{t}" for t in texts)), {})

    monkeypatch.setattr(base, "ADDED_AT_ONCE", 2)
    opened = await library()
    await opened.knowledge.revise([revision("a", "old"), revision("b", "older")])
    steps = []
    present = opened.corpus.chunks.values()
    opened.knowledge.on_change.append(lambda *_: steps.append(sorted(c.text for c in present)))
    batch = [revision("a", *"123"), revision("b", *"xy"), revision("b", *"45")]
    assert await opened.knowledge.revise(batch) == ["a", "b"]
    assert steps == [list("12"), list("1234"), list("12345")]


async def test_a_file_that_a_crash_left_unfinished_is_read_again(library, write, monkeypatch):
    docs = write("docs/small.md", "small").parent
    opened = await library(docs)
    write("docs/prices.csv", table(500))

    async def crash():
        raise SystemError

    monkeypatch.setattr(base, "ADDED_AT_ONCE", 2)
    monkeypatch.setattr(folders, "SLOW_READ", 60)
    monkeypatch.setattr(opened.changes, "everywhere", crash)
    with pytest.raises(SystemError):
        await opened.folders.sync()
    assert (await library(docs)).corpus.by_words(["item499"], ANYONE, 1)


async def test_a_document_that_moves_under_a_restricted_type_is_hidden_at_once(library):
    types = {"internal": {"paths": ["internal/*"], "tenants": ["acme"]}}
    opened = await library(types=types)
    for other_paths in ([], ["internal/a"]):
        rules = opened.knowledge.settings.types
        await opened.knowledge.revise(
            [Revision.of("a", "api", Content("secret"), rules, other_paths=other_paths)]
        )
        await opened.knowledge.embedding.run()
    assert not opened.corpus.by_words(["secret"], ANYONE, 1)
    [chunk] = opened.corpus.by_words(["secret"], Access("acme"), 1)
    assert opened.corpus.vectors_of([chunk])
