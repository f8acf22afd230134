"""Whether the right passage reaches the model, for questions as people type them.

python -m benchmarks.retrieval DATA [--half odd] [--config FILE] [--only fastapi]

The questions in `questions/` are model-written and model-labelled. Rows count from 0, and only the
even ones were used for tuning. A question in two parts needs a right page for each.
Of `fastapi_questions.jsonl`, every second topic is a half, so that no need is in both.
"""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.data import lines, write_documents
from cag_serve.agent import synthesis
from cag_serve.agent.gathering import LARGE_LIBRARY
from cag_serve.cli import settings_from
from cag_serve.commands.stand_ins import LoggedAnswers
from cag_serve.core.request import Request, text_of
from cag_serve.service import Service

QUESTIONS = Path(__file__).with_name("questions")
HALVES = {"even": slice(0, None, 2), "odd": slice(1, None, 2), "both": slice(None)}


@asynccontextmanager
async def serving(source, config, engine):
    """With no plans, so that only retrieval is measured."""
    settings = settings_from(config)
    settings.knowledge.sources = [source]
    settings.agent.planning = False
    settings.checker = None
    with tempfile.TemporaryDirectory() as scratch:
        settings.data_dir = Path(scratch)
        service = await Service(settings, engine).start()
        try:
            yield service
        finally:
            await service.close()


async def cited(service, question, history=()):
    turns = [{"role": "user", "content": text} for text in (*history, question)]
    chunks, _ = await service.agent.given_for(Request(turns))
    return {chunk.document.id for chunk in chunks}


async def measure(service, name, half, ids=None):
    rows = lines(QUESTIONS / f"{name}.jsonl")[HALVES[half]]
    right = Counter()
    pages = 0
    began = time.process_time()
    for row in rows:
        found = await cited(service, row["question"], row.get("history", ()))
        found = {ids[file] for file in found} if ids else found
        pages += len(found)
        if all(found.intersection(part) for part in row["parts"]):
            right[row["kind"]] += 1
        else:
            print(f"  missed: {row['question'][:70]!r}")
    each = (time.process_time() - began) / len(rows)
    asked = Counter(row["kind"] for row in rows)
    print(
        f"{name}: {right.total()} of {len(rows)}; {pages / len(rows):.1f} pages, {each:.2f} CPU s"
    )
    print("  " + ", ".join(f"{kind} {right[kind]}/{count}" for kind, count in asked.items()))


async def measure_passages(service, name, rows):
    """`needs` holds phrases, of which one must reach the model. A token is four characters."""
    found = 0
    tokens = 0
    is_large = len(service.knowledge.corpus.chunks) >= LARGE_LIBRARY
    began = time.process_time()
    for row in rows:
        request = Request.asking(row["question"])
        chunks, notes = await service.agent.given_for(request)
        found += any(need in chunk.text for chunk in chunks for need in row["needs"])
        pages = [(1, chunk) for chunk in chunks]
        prompt = synthesis.prompt(request, pages, notes, service.settings.knowledge, "", is_large)
        tokens += sum(len(text_of(message)) for message in prompt.messages) / 4
    each = (time.process_time() - began) / len(rows)
    print(f"{name}: {found} of {len(rows)}; {tokens / len(rows):.0f} tokens, {each:.3f} CPU s")


async def main(args):
    half = HALVES[args.half]
    if args.only in (None, "store"):
        rows = [row for row in lines(args.data / "store/log.jsonl") if row["needs"]]
        async with serving(args.data / "store/docs", args.config, LoggedAnswers()) as service:
            await measure_passages(service, "store", rows[half])
    if args.only in (None, "fastapi"):
        rows = lines(args.data / "fastapi_questions.jsonl")
        topics = sorted({row["topic"] for row in rows})[half]
        rows = [row for row in rows if row["topic"] in topics]
        async with serving(args.data / "docs_fastapi/new", args.config, LoggedAnswers()) as service:
            await measure_passages(service, "developers' messages", rows)
            await measure(service, "fastapi", args.half)
            await measure(service, "follow_ups", args.half)
    if args.only in (None, "chinese"):
        with tempfile.TemporaryDirectory() as folder:
            ids = write_documents(lines(args.data / "xquad_zh.docs.jsonl"), Path(folder))
            async with serving(Path(folder), args.config, LoggedAnswers()) as service:
                await measure(service, "chinese", args.half, ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=HALVES, default="odd")
    parser.add_argument("--only", choices=["store", "fastapi", "chinese"])
    parser.add_argument("--config", type=Path)
    asyncio.run(main(parser.parse_args()))
