"""Restart time, memory, search time and recall for a large store.

python -m benchmarks.scale DATA WORDINGS [--scopes 1]
Vectors are blends of real questions' embeddings, since no public log has a million questions.
Recall is the share of an exact search's ten nearest that reach the vote.
"""

import argparse
import asyncio
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.data import lines
from cag_serve.commands.replay import LoggedAnswers
from cag_serve.core.vectors import pack
from cag_serve.encoders import models
from cag_serve.matching.votes import votes_of
from cag_serve.service import Service
from cag_serve.settings import Settings
from cag_serve.settings.base import DAY
from cag_serve.store import schema
from cag_serve.store.database import connect

BATCH, QUERIES, DOCUMENTS = 50_000, 1000, 1000
RECALLED = 10


def blends(real, count, seed):
    chance = np.random.default_rng(seed)
    mixed = sum(weight * real[chance.integers(len(real), size=count)] for weight in (1, 0.5, 0.3))
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def fill(folder, settings):
    embedder, now = models.load_embedder(settings), time.time()
    real = embedder.embed([row["text"] for row in lines(args.data / "clinc150.jsonl")[::8]])
    queries, best = blends(real, QUERIES, 10**6), []
    common = {
        "tenant": "default",
        "status": "live",
        "answered": True,
        "embedder": embedder.identity,
        "hits": 0,
    }
    common |= {
        "created": now,
        "used": now,
        "expires": now + DAY,
        "deadline": now + DAY,
        "cost": 1e-4,
        "size": 500,
        "digest": 0,
    }
    with connect(settings.database).begin() as connection:
        for start in range(0, args.wordings, BATCH):
            vectors = blends(real, min(BATCH, args.wordings - start), start)
            rows = [
                common
                | {
                    "id": id,
                    "entry": id - id % 10 + 1 if args.scopes == 1 else id,
                    "scope": f"s{id % args.scopes}",
                }
                | {
                    "question": f"A question of the usual length, number {id}?",
                    "vector": pack(vector),
                }
                | {"chunks": {f"d{id % DOCUMENTS}": ["gone"]} if id <= 100_000 else None}
                for id, vector in enumerate(vectors, start + 1)
            ]
            connection.execute(schema.wordings.insert(), rows)
            scores = queries @ vectors.T
            top = np.argpartition(-scores, RECALLED)[:, :RECALLED]
            best.append((np.take_along_axis(scores, top, 1), top + start + 1))
    scores, ids = (np.hstack(part) for part in zip(*best))
    nearest = np.take_along_axis(ids, np.argsort(-scores)[:, :RECALLED], 1)
    np.savez(folder / "truth.npz", queries=queries, nearest=nearest)


async def measure(folder, settings):
    began, service = time.perf_counter(), await Service(settings, LoggedAnswers()).start()
    ready = time.perf_counter() - began
    gc.freeze()  # as the replica does
    truth, times, found = np.load(folder / "truth.npz"), [], 0
    for number, (query, nearest) in enumerate(zip(truth["queries"], truth["nearest"])):
        began = time.perf_counter()
        scopes = [f"s{number % args.scopes}"]
        near = service.matching.matcher.neighbours("A question?", query, scopes, None, None)
        votes_of(near, {})
        times.append(1000 * (time.perf_counter() - began))
        found += len({wording.id for wording in near.wordings} & set(nearest)) / RECALLED
    began = time.perf_counter()
    affected = service.coherency.affected([f"d{number}" for number in range(12)])
    finding = 1000 * (time.perf_counter() - began)
    memory = psutil.Process().memory_info().rss / 1e9
    recall = f", recall {found / QUERIES:.3f}" if args.scopes == 1 else ""
    print(
        f"{args.wordings} wordings in {args.scopes} scopes: ready in {ready:.0f} s, {memory:.2f} GB;"
        f" search and vote p50 {statistics.median(times):.1f} ms, p99 {np.percentile(times, 99):.1f} ms{recall};"
        f" {len(affected)} entries of 12 documents found in {finding:.1f} ms"
    )
    await service.close()


def settings_in(folder):
    return Settings.from_args(
        {"data_dir": folder, "knowledge": {"sources": []}, "cache": {"max_entries": 10**7}}
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("wordings", type=int)
parser.add_argument("--scopes", type=int, default=1)
parser.add_argument("--filled", type=Path, help=argparse.SUPPRESS)
args = parser.parse_args()
if args.filled:
    asyncio.run(measure(args.filled, settings_in(args.filled)))
else:
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch), settings_in(scratch))
        subprocess.run([sys.executable, *sys.argv, "--filled", scratch], check=True)
