"""What batching across requests gains, and what a check costs beside a generation.

python -m benchmarks.batching DATA [--clients 128] [--only encoders lookups check] [--config FILE]

It runs the torch encoders, which are a GPU's, on whatever device there is. The part `encoders` needs
neither Ray, FAISS nor pydantic. `lookups` goes through the whole cache, and `check` uses the
config's local model.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from cag_serve.core.device import torch_device
from cag_serve.core.request import Request
from cag_serve.encoders.cuda import TorchClassifier, TorchEmbedder
from cag_serve.encoders.embedder import Embedder

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
STORED = 200
EXCERPT = 200  # characters
PASSAGE = 600
CHECKS = 6


def column(path, name):
    rows = path.read_text(encoding="utf-8").splitlines()
    return [json.loads(row)[name] for row in rows]


async def rate(work, items, clients):
    waiting = iter(items)

    async def client():
        for item in waiting:
            await work(item)

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return len(items) / (time.perf_counter() - began)


async def compare(name, work, items, clients):
    """Each item is used once, so that none is remembered."""
    await rate(work, items[:clients], clients)  # warms up
    alone = await rate(work, items[clients::2], 1)
    together = await rate(work, items[clients + 1 :: 2], clients)
    print(
        f"{name} a second: {alone:.0f} one at a time, {together:.0f} from {clients} clients"
        f" ({together / alone:.1f} times)",
        flush=True,
    )


def questions(args, count):
    texts = list(dict.fromkeys(column(args.data / "banking77.jsonl", "text")))
    return texts[:: len(texts) // count][:count]


async def encoders(args):
    asked = questions(args, args.clients + 2 * args.count)
    passages = [text[:EXCERPT] for text in column(args.data / "xquad_en.docs.jsonl", "text")]
    pairs = [(text, passages[n % len(passages)]) for n, text in enumerate(asked)]
    for name, encoder, items in (
        ("embeddings", TorchEmbedder(EMBEDDER), asked),
        ("reranked pairs", TorchClassifier(RERANKER), pairs),
    ):

        async def work(item, batcher=encoder.batcher):
            await asyncio.wrap_future(batcher.submit([item]))

        await compare(name, work, items, args.clients)


async def lookups(args):
    from cag_serve.commands.stand_ins import LoggedAnswers
    from cag_serve.service import Service
    from cag_serve.settings import Settings

    asked = questions(args, STORED + args.clients + 2 * args.count)
    step = len(asked) // STORED
    engine = LoggedAnswers()
    engine.answers = {text: f"This is answer {n}." for n, text in enumerate(asked[::step])}
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            data_dir=folder, knowledge={"sources": []}, cache={"lookup_deadline": 60}, checker=False
        )
        embedder = Embedder(TorchEmbedder(EMBEDDER), EMBEDDER)
        service = await Service(settings, engine, embedder=embedder).start()
        for text in engine.answers:
            await service.router.answer(Request.asking(text))
        await service.settle()
        new = [text for text in asked if text not in engine.answers]
        await compare(
            "lookups", lambda text: service.finder.find(Request.asking(text)), new, args.clients
        )
        await service.close()


async def check(args):
    """Each stored answer is checked for one question, cold, and then for another."""
    from cag_serve.cli import settings_from
    from cag_serve.engines.base import complete
    from cag_serve.engines.loading import load_engine
    from cag_serve.matching.checker import Checker
    from cag_serve.matching.prompt import Case
    from cag_serve.store.counters import Counters

    model = settings_from(args.config).model
    engine = load_engine(model)
    checker = Checker(engine, model.prices, Counters(None, time.time))
    log = args.data / "helpdesk/cards/log.jsonl"
    asked = column(log, "question")
    answers = list(dict.fromkeys(column(log, "answer")))
    pages = [page.read_text() for page in sorted(log.with_name("docs").glob("*.md"))]
    figures = defaultdict(list)

    async def time_check(name, question, shown, passages=()):
        read, cached = checker.prompt_tokens, checker.cached_tokens
        case = Case(question, shown, "default", passages=passages)
        seconds = (await checker.ask(case, "benchmark", None)).seconds
        read, cached = checker.prompt_tokens - read, checker.cached_tokens - cached
        figures[name].append((seconds, read - cached, read))

    for n in range(CHECKS + 1):  # the first warms the engine up
        first, second, third, fourth = asked[4 * n :][:4]
        one, three = answers[4 * n :][:1], answers[4 * n + 1 :][:3]
        await time_check("a check of 1 cold answer", first, one)
        await time_check("a check of 1 warm answer", second, one)
        await time_check("the same, with a new passage", third, one, [pages[n][:PASSAGE]])
        await time_check("a check of 3 cold answers", first, three)
        await time_check("a check of 3 warm answers", second, three)
        documents = "\n\n".join((pages * 2)[n : n + 3])
        began = time.perf_counter()
        request = Request.asking(f"{documents}\n\n{fourth}", max_tokens=128)
        _, usage = await complete(engine, request)
        figures["a generation"].append((time.perf_counter() - began, usage.total, usage.total))
    for name, (_, *rows) in figures.items():
        seconds, computed, read = zip(*rows)
        tokens = f"{statistics.mean(computed):.0f} of {statistics.mean(read):.0f} tokens computed"
        print(f"{name}: {1000 * statistics.median(seconds):.0f} ms, {tokens}")
    await engine.close()


PARTS = {"encoders": encoders, "lookups": lookups, "check": check}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clients", type=int, default=128)
    parser.add_argument("--count", type=int, default=2000, help="items for each rate")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--config", type=Path)
    arguments = parser.parse_args()
    print(f"on the {torch_device()}")
    for part in arguments.only:
        asyncio.run(PARTS[part](arguments))
