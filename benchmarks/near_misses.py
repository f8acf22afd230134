"""Near misses served and rewordings hit, on an empty cache and after 3,000 banking questions.

Without a checker, so that every hit is a free one.

python -m benchmarks.near_misses DATA [--config FILE] [--cold]
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.data import banking, lines
from cag_serve.cli import settings_from
from cag_serve.commands.logs import Row
from cag_serve.commands.replay import LoggedAnswers, scratch_settings, with_answers
from cag_serve.core.request import Request
from cag_serve.service import Service

OUR_OWN = sorted((Path(__file__).parents[1] / "tests" / "data").glob("near_misses*.jsonl"))
UNSEEN = Path(__file__).with_name("questions") / "near_misses.jsonl"


async def started(settings, folder, engine):
    scratch = scratch_settings(settings, folder)
    scratch.checker = None
    return await Service(scratch, engine).start()


async def measure(triples, before, settings):
    engine, counts = LoggedAnswers(), Counter()

    async def ask(row):
        engine.answers[row.question] = row.answer
        reply = await service.router.answer(Request(row.messages))
        await service.settle()
        return reply.outcome.cache in ("exact", "semantic"), "".join(d.text for d in reply.ready)

    with tempfile.TemporaryDirectory() as folder:
        service = await started(settings, folder, engine)
        for row in before:
            await ask(row)
        for triple in triples:
            labels = {"question": "question", "near_miss": "near_miss", "rewording": "question"}
            question, near_miss, rewording = with_answers(
                [Row(triple[name], label=triple[label]) for name, label in labels.items()]
            )
            is_latin = question.question.isascii() or "€" in question.question
            language = "en" if triple.get("language", "en") == "en" and is_latin else "other"
            _, stored = await ask(question)
            counts[language, "pairs"] += 1
            if await ask(near_miss) == (True, stored):
                counts[language, "near misses served"] += 1
                print("  served:", near_miss.question, "<-", question.question)
            counts[language, "rewordings hit"] += await ask(rewording) == (True, stored)
        await service.close()
    return dict(counts)


async def paws(pairs, settings):
    """Each pair under a tenant of its own: how many of the same, and of the differing, hit."""
    engine, counts = LoggedAnswers(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        service = await started(settings, folder, engine)
        for tenant, pair in enumerate(pairs):
            for row in with_answers([Row(pair[side], label=pair[side]) for side in "ab"]):
                engine.answers[row.question] = row.answer
                reply = await service.router.answer(Request(row.messages, str(tenant)))
            counts["same" if pair["same"] else "differing", reply.outcome.cache] += 1
        await service.close()
    return dict(counts)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--config", type=Path)
parser.add_argument("--cold", action="store_true", help="only the empty cache")
args = parser.parse_args()
pairs = lines(args.data / "paws_wiki.jsonl")[:1000]
print("PAWS:", asyncio.run(paws(pairs, settings_from(args.config))), flush=True)
for path in (args.data / "near_misses.jsonl", *OUR_OWN, UNSEEN):
    for earlier in (0,) if args.cold else (0, 3000):
        run = measure(lines(path), banking(args.data)[:earlier], settings_from(args.config))
        print(f"{path.parent.name}/{path.name} after {earlier}:", asyncio.run(run), flush=True)
