"""Times each interface on a small input and on one ten times larger, beside a baseline.

python -m benchmarks.interfaces DATA [server commands langchain training]
"""

import argparse
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.data import banking, lines, write_documents
from cag_serve.settings import Settings
from tests import harness
from tests.harness import Calls, RayServer, Upstream, scripted

CHAT = "/v1/chat/completions"
command = partial(harness.command, check=True)


def report(name, work, inputs=(None,)):
    """Prints the median time of `work` over `inputs`."""
    times = []
    for each in inputs:
        began = time.perf_counter()
        work(each)
        times.append(1000 * (time.perf_counter() - began))
    print(f"{name:64}{statistics.median(times):10.1f} ms", flush=True)


def log_of(size):
    records = ({"question": row.question, "answer": row.answer} for row in rows[:size])
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder / "log.jsonl"


def streams(server, words):
    def stream(through):
        def ask(question):
            body = {"messages": [{"role": "user", "content": question}], "stream": True}
            through.call("POST", CHAT, body)

        return ask

    direct, questions = Calls(), [f"Write text {words}-{number}" for number in range(20)]
    direct.port, upstream.answer = (
        upstream.port,
        lambda body: Upstream.distinct(body) * (words // 5),
    )
    report(f"Stream of {words} words, the upstream alone", stream(direct), questions)
    report(f"Stream of {words} words, a miss", stream(server), questions)
    report(f"Stream of {words} words, a hit", stream(server), questions)
    upstream.answer = Upstream.distinct


def embeddings(server, size):
    batches = [[row.question for row in rows[at : at + size]] for at in range(0, 20 * size, size)]
    report(f"Embed {size}", lambda b: server.call("POST", "/v1/embeddings", {"input": b}), batches)
    report(f"Embed {size}, sentence-transformers in process", baseline.encode, batches)


def filled(server, size):
    log = log_of(size)
    report(
        f"warm, {size} questions",
        lambda _: command("warm", log, "--limit", size, "--url", server.url),
    )
    for path in ("/cag/stats", "/cag/entries?q=card", "/metrics"):
        report(f"{path} after {size}", lambda path: server.call("GET", path), [path] * 10)


def updates(server, size):
    def put(start):
        text = "\n\n".join(document["text"] for document in documents[start : start + size])
        server.call("PUT", "/cag/documents/page", {"text": text})

    report(f"PUT a document of {size} paragraphs", put, range(0, 5 * size, size))


def indexing(size):
    write_documents(documents[:size], docs := folder / f"{size}" / "docs")
    given = scripted(upstream, knowledge={"sources": [str(docs)]})
    for name in ("Start and index", "Restart with"):
        server = RayServer(given, docs.parent)
        report(f"{name} {size} documents", lambda server: server.__enter__(), [server])
        server.__exit__()
    texts = [document["text"] for document in documents[:size]]
    report(f"Only embed {size} documents, sentence-transformers", baseline.encode, [texts])


def server():
    global baseline
    from sentence_transformers import SentenceTransformer

    baseline = SentenceTransformer(Settings().cache.embedder)
    with RayServer(scripted(upstream), folder) as running:
        for timed, small in ((streams, 100), (embeddings, 10), (filled, 300)):
            timed(running, small), timed(running, 10 * small)
        report(
            "ask, a hit", lambda q: command("ask", q, "--url", running.url), [rows[0].question] * 5
        )
        updates(running, 5), updates(running, 50)
        report("Invalidate all", lambda _: running.call("POST", "/cag/invalidate", {"all": True}))
    indexing(100), indexing(1000)


def commands():
    report("Python alone", lambda _: command(program=("-c", "pass")), range(5))
    report("--help", lambda _: command("--help"), range(5))
    for size in (300, 3000):
        for name, out in (("replay", "--plot"), ("analyze", "--out")):
            arguments = (name, log_of(size), out, folder / "out.png")
            report(f"{name}, {size} questions", lambda given: command(*given), [arguments])


def langchain():
    from langchain_core.caches import InMemoryCache
    from langchain_core.language_models import FakeListChatModel

    from cag_serve.langchain import CagCache

    for size in (300, 3000):
        questions, ours = (
            [row.question for row in rows[:size]],
            CagCache(data_dir=folder / f"l{size}"),
        )
        for name, cache in (("CagCache", ours), ("InMemoryCache", InMemoryCache())):
            model = FakeListChatModel(responses=[row.answer for row in rows[:size]], cache=cache)
            report(f"LangChain {name}, {size} new questions, each", model.invoke, questions)
            report(f"LangChain {name}, {size} repeats, each", model.invoke, questions)
        ours.close()


def training():
    script = [Path(__file__).parents[1] / "scripts" / "train_verifier.py"]
    for size in (200, 2000):
        options = ("--data", log_of(size), "--out", folder / "verifier")
        report(f"Train on {size} rows", lambda given: command(*given, program=script), [options])
        print("   ", json.loads((folder / "verifier" / "report.json").read_text()), flush=True)


PARTS = {part.__name__: part for part in (server, commands, langchain, training)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("parts", nargs="*", default=list(PARTS))
args = parser.parse_args()
rows, documents = banking(args.data), lines(args.data / "musique.docs.jsonl")
with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for part in args.parts:
        PARTS[part]()
