"""Citations and a small model's declines over XQuAD, and the sample files of each format.

python -m benchmarks.answers DATA [--generate 50] [--every 1] [--config FILE] [--only PART]
"""

import argparse
import asyncio
import csv
import re
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.data import lines, shuffled, write_documents
from benchmarks.retrieval import cited, serving
from cag_serve.commands.stand_ins import LoggedAnswers
from cag_serve.core.deltas import Delta, assemble
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request

REMOVED_DOCUMENTS = 60


class Scripted(LoggedAnswers):
    """Quotes its first passage, and so never declines by itself."""

    async def generate(self, request):
        self.calls += 1
        yield Delta(re.search(r"\n\[1\] .*\n(.*)|$", request.question)[1] or "Hello.")
        yield Delta(finish="stop")


async def ask(service, question, **fields):
    grounding = Grounding(service.knowledge.version)
    deltas = service.agent.run(Request.asking(question, **fields), grounding)
    choices, _ = assemble([delta async for delta in deltas])
    return choices[0].text, grounding


async def xquad(args, language):
    documents = lines(args.data / f"xquad_{language}.docs.jsonl")
    sample = lines(args.data / f"xquad_{language}.questions.jsonl")[args.every - 1 :: args.every]
    absent = {row["title"] for row in documents[:REMOVED_DOCUMENTS]}
    engine = Scripted()
    with tempfile.TemporaryDirectory() as scratch:
        ids = write_documents(documents, Path(scratch))
        async with serving(Path(scratch), args.config, engine) as service:
            right = 0
            for row in sample:
                right += row["doc_ids"][0] in map(ids.get, await cited(service, row["question"]))
            print(f"{language}: right document cited for {right} of {len(sample)}", flush=True)

            for file, id in ids.items():
                if id.rpartition("-")[0] in absent:
                    (Path(scratch) / file).unlink()
            await service.library.sources.folders.sync()
            orphans = [row for row in sample if row["doc_ids"][0].rpartition("-")[0] in absent]
            service.settings.knowledge.quote = True  # any other model decides for itself
            answered = [(await ask(service, row["question"]))[1].answered for row in orphans]
            print(
                f"{language}: with their articles removed, {answered.count(False)} of {len(orphans)}"
                " are declined in place of a quotation",
                flush=True,
            )


async def generated(args):
    rows = shuffled(lines(args.data / "xquad_en.questions.jsonl"))[: args.generate]
    seen = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        write_documents(lines(args.data / "xquad_en.docs.jsonl"), Path(scratch))
        async with serving(Path(scratch), args.config, None) as service:
            for row in rows:
                text, grounding = await ask(service, row["question"], max_tokens=128)
                seen["gold answer"] += any(gold.lower() in text.lower() for gold in row["answers"])
                seen["quoted"] += text.startswith("**")
                seen["cited"] += bool(re.search(r"\[\d\]", text))
                seen["answered"] += grounding.answered
    print(f"the local model, of {len(rows)}: {dict(seen)}", flush=True)


async def formats(args):
    with (args.data / "formats" / "EXPECTED.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    async with serving(args.data / "formats", args.config, Scripted()) as service:
        lost = [
            row["file"] for row in rows if row["file"] not in await cited(service, row["phrase"])
        ]
    print(f"formats: {len(rows) - len(lost)} of {len(rows)} found by their phrase", *lost)


PARTS = {
    "formats": formats,
    "zh": lambda args: xquad(args, "zh"),
    "en": lambda args: xquad(args, "en"),
    "generated": generated,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--generate", type=int, default=50, help="English answers to generate")
    parser.add_argument("--every", type=int, default=1, help="ask every Nth question")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--config", type=Path)
    arguments = parser.parse_args()
    for part in arguments.only:
        asyncio.run(PARTS[part](arguments))
