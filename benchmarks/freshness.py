"""Moves FastAPI's manual on by a year under load, over HTTP, and counts what is served and kept.

python -m benchmarks.freshness DATA
"""

import re
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

from benchmarks.data import shuffled
from cag_serve.knowledge.files import SourceFiles
from cag_serve.settings import Settings
from tests.harness import RayServer, Upstream, last_message, scripted

MANUAL = Path(sys.argv[1]) / "docs_fastapi"
QUESTIONS = 150  # about sections that change, and as many about those that do not


def chunks_in(folder):
    files = SourceFiles(Settings.from_args({"knowledge": {"sources": [folder]}}))
    chunks = (c for id, file in files.list().items() for c in files.read(id, file).chunks)
    return {(c.label, c.text): c for c in chunks}


def questions_about(chunks):
    asked = {f"{c.document.title}: what about {c.heading.rpartition(' > ')[2]}?" for c in chunks}
    return shuffled(sorted(asked))[:QUESTIONS]


def answer(body):
    text, prompt = Upstream.distinct(body), last_message(body)
    generated[prompt.rpartition("Question: ")[2]].append(text)
    evidence = prompt.rpartition("\n\nQuestion: ")[0]
    passages = [tuple(part.split("\n", 1)) for part in re.split(r"\n\n\[\d\] ", evidence)[1:]]
    assert all(passage in old or passage in new for passage in passages)
    rests_on_old_text[text] = not all(passage in new for passage in passages)
    return text


def load(questions, seconds):
    """Asks 100 times a second, for hits only. Returns when each came, its time and its text."""
    hits, end = [], time.perf_counter() + seconds
    for question in cycle(questions):
        time.sleep(0.01)
        began, body = time.perf_counter(), {"messages": [{"role": "user", "content": question}]}
        if began > end:
            return hits
        status, reply, _ = server.http(
            "POST", "/v1/chat/completions", body, Cache_Control="only-if-cached"
        )
        if status == 200:
            text = reply["choices"][0]["message"]["content"]
            hits.append((began, 1000 * (time.perf_counter() - began), text))


def p95(hits):
    return statistics.quantiles([milliseconds for _, milliseconds, _ in hits], n=20)[-1]


def move(docs):
    shutil.copytree(MANUAL / "new", docs, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for path in list(docs.rglob("*.md")):
        if not (MANUAL / "new" / path.relative_to(docs)).exists():
            path.unlink()


old, new = chunks_in(MANUAL / "old"), chunks_in(MANUAL / "new")
gone = [old[id] for id in old.keys() - new.keys()]
staying = [old[id] for id in old.keys() & new.keys()]
questions = shuffled(sorted({*questions_about(gone), *questions_about(staying)}))
generated, rests_on_old_text = defaultdict(list), {}

with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
    docs, upstream.answer = Path(scratch) / "docs", answer
    shutil.copytree(MANUAL / "old", docs, copy_function=shutil.copyfile)
    args = scripted(upstream, knowledge={"sources": [str(docs)]}, agent={"planning": False})
    with RayServer(args, Path(scratch)) as server:
        first = {q: asked.text for q in questions if (asked := server.ask(q)).cache == "miss"}
        idle = load(questions, 5)
        move(docs)
        saved, during = time.perf_counter(), load(questions, 90)

        outdated = [at - saved for at, _, text in during if rests_on_old_text.get(text)]
        intact = [q for q, text in first.items() if rests_on_old_text.get(text) is False]
        kept = {q for q in intact if server.ask(q).cache == "exact" and len(generated[q]) == 1}
        same = {q for q in intact if server.ask(q, control="no-cache, no-store").text == first[q]}

print(f"{len(gone)} of {len(old)} chunks changed, under {len(first)} answers")
print(f"The last outdated hit came {max(outdated, default=0):.1f} s after the save")
print(f"Kept {len(kept)} of the {len(intact)} answers whose chunks are all still there")
print(f"Kept {len(kept & same)} of the {len(same)} whose search still finds the same chunks")
print(f"Kept {len(kept - same)} whose search now finds others")
print(f"Hits' p95: {p95(idle):.1f} ms before, {p95(during):.1f} ms during ({len(during)} hits)")
