import asyncio
import threading
import time

from cag_serve.knowledge import embedding
from cag_serve.knowledge.readers import Content
from cag_serve.knowledge.revisions import Revision


def put(opened, *texts):
    return opened.knowledge.revise([Revision.of(t, "api", Content(t), {}) for t in texts])


def embedded(opened):
    return {c.text for c in opened.corpus.chunks.values() if opened.corpus.vectors_of([c])}


async def test_a_failed_chunk_costs_only_itself_and_is_tried_again(library, monkeypatch):
    monkeypatch.setattr(embedding, "FIRST_PAUSE", 0)
    opened = await library()
    opened.embedder.fails_on = "bad"
    await put(opened, "bad")
    await opened.knowledge.embedding.run_if_due()
    opened.embedder.fails_on = None
    await opened.knowledge.embedding.run_if_due()
    assert embedded(opened) == {"bad"}

    opened.embedder.fails_on = "worse"
    await put(opened, "a", "b", "worse", "c", "d")
    await opened.knowledge.embedding.run_if_due()
    assert embedded(opened) == {"bad", "a", "b", "c", "d"}


async def test_chunks_that_are_slow_to_index_get_their_vectors(library, monkeypatch):
    opened = await library()
    began = threading.Event()
    may_go_on = threading.Event()
    replace = opened.corpus.replace

    def slowly(*args):
        began.set()
        may_go_on.wait()
        replace(*args)

    monkeypatch.setattr(opened.corpus, "replace", slowly)
    putting = asyncio.create_task(put(opened, "large"))
    await asyncio.to_thread(began.wait)
    await opened.knowledge.embedding.run_if_due()
    may_go_on.set()
    await putting
    await opened.knowledge.embedding.run_if_due()
    assert embedded(opened) == {"large"}


async def test_a_small_edit_does_not_wait_for_a_large_one_to_be_embedded(library, monkeypatch):
    opened = await library()
    done = []
    embed = opened.embedder.embed

    def slowly(texts):
        time.sleep(0.002 * len(texts))
        done.extend(texts)
        return embed(texts)

    monkeypatch.setattr(opened.embedder, "embed", slowly)
    text = "".join(f"# Part {number}\n\nText.\n" for number in range(1000))
    await opened.knowledge.revise([Revision.of("large", "api", Content(text), {})])
    await put(opened, "small")
    large = asyncio.create_task(opened.knowledge.embedding.run(["large"]))
    await opened.knowledge.embedding.run(["small"])
    assert "small" in embedded(opened)
    assert done.index("small\nsmall") < 100

    await opened.knowledge.revise([Revision("large", "api")])
    await large
    assert len(done) < 1000  # what was deleted meanwhile is left out
