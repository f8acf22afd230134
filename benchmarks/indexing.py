"""How indexing grows with size, and what an edit costs.

python -m benchmarks.indexing DATA [--files 1000 10000] [--megabytes 5 50] [--rows 50000] [--embed]

A document is searchable by its words before it has vectors, so the two are timed apart. Without
--embed the vectors are random, and their time is that of storing and indexing them alone. The real
embedder adds a fixed time for each chunk. The text is XQuAD's, with its sentences shuffled.
"""

import argparse
import asyncio
import random
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.data import lines
from cag_serve.core.workers import Workers
from cag_serve.encoders.models import DocumentModels
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.folders import Folders
from cag_serve.settings import Settings
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.store import Store
from cag_serve.text.words import sentences

FILE_BYTES = 2000


class RandomVectors:
    identity = "random"

    def knows_script(self, text):
        return True

    def embed(self, texts):
        vectors = np.random.default_rng().standard_normal((len(texts), 384), np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@contextmanager
def timed(figures, name):
    cpu = time.process_time()
    wall = time.monotonic()
    yield
    figures.append(f"{name} {time.process_time() - cpu:.2f} ({time.monotonic() - wall:.2f})")


@asynccontextmanager
async def empty_library(args):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "docs")
        folder.mkdir()
        settings = Settings(data_dir=Path(scratch, "data"), knowledge={"sources": [folder]})
        store = Store(settings.database)
        changes = ChangeLog(store)
        workers = Workers()
        embedder = DocumentModels(settings) if args.embed else RandomVectors()
        embedder.embed(["This loads the model."])
        knowledge = KnowledgeBase(settings.knowledge, store, changes, embedder, workers)
        folders = Folders(settings, knowledge)
        await changes.open([folder])
        await knowledge.load()
        await folders.sync()
        yield folder, knowledge, folders
        await store.close()
        workers.close()


async def measure(args, name, files):
    """Adds `files`, and then edits the middle of the first."""
    figures = []
    async with empty_library(args) as (folder, knowledge, folders):
        corpus = knowledge.corpus
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        with timed(figures, "searchable"):
            await folders.sync()
        with timed(figures, "vectors"):
            await knowledge.embedding.run()

        before = set(corpus.chunks)
        file, text = next(iter(files.items()))
        middle = text.index(" ", len(text) // 2)
        (folder / file).write_text(f"{text[:middle]} now edited{text[middle:]}", encoding="utf-8")
        absences = []
        knowledge.on_change.append(
            lambda *_: absences.append((time.monotonic(), file not in corpus.documents))
        )
        with timed(figures, "an edit"):
            await folders.sync()
            embedded = len(corpus.chunks) - len(corpus.vectors_of(corpus.chunks.values()))
            await knowledge.embedding.run()
        withheld = sum(b[0] - a[0] for a, b in zip(absences, absences[1:]) if a[1])
    print(
        f"{name}, {len(before):,} chunks: {', '.join(figures)}; "
        f"it embedded {embedded} chunks, and withheld the file for {withheld:.1f} s",
        flush=True,
    )


def prose(pool, size, draw):
    paragraphs = []
    while (size := size - len((paragraph := " ".join(draw.sample(pool, 3))).encode()) - 2) > 0:
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


async def main(args):
    pool = [s for row in lines(args.data / "xquad_en.docs.jsonl") for s in sentences(row["text"])]
    draw = random.Random(0)
    print("CPU seconds (wall seconds)")
    for count in args.files:
        files = {f"{n}.md": f"# Page {n}\n\n{prose(pool, FILE_BYTES, draw)}" for n in range(count)}
        await measure(args, f"{count:,} files", files)
    for size in args.megabytes:
        await measure(args, f"One text of {size} MB", {"a.txt": prose(pool, size * 10**6, draw)})
    for count in args.rows:
        rows = (f"A-{n},Blue widget {n},{draw.randrange(10_000) / 100}" for n in range(count))
        await measure(
            args, f"A CSV of {count:,} rows", {"a.csv": "\n".join(["Code,Name,Price", *rows])}
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--megabytes", type=int, nargs="*", default=[5, 50])
    parser.add_argument("--rows", type=int, nargs="*", default=[50_000])
    parser.add_argument("--embed", action="store_true", help="with the real embedder")
    asyncio.run(main(parser.parse_args()))
