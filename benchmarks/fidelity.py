"""Each mode's raw drift and latency on real answers, beside prompt-only and flat bias.

python -m benchmarks.fidelity DATA [--model NAME] [--answers 200] [--baselines 30]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.data import lines, shuffled
from cag_serve.core.request import Controls, Request
from cag_serve.engines.base import complete
from cag_serve.fidelity.upstream import END, repeating
from cag_serve.service import Service
from cag_serve.settings import Settings
from cag_serve.text.words import sentences


def real_answers(count):
    """Three in four are help answers in English; the rest are sentences from Chinese Wikipedia."""
    english = [
        text for row in lines(args.data / "banking_answers.jsonl") for text in row["answers"]
    ]
    chinese = [
        s
        for row in lines(args.data / "xquad_zh.docs.jsonl")
        for s in sentences(row["text"])
        if 15 < len(s) < 50
    ]
    return shuffled(shuffled(english)[: count - count // 4] + shuffled(chinese)[: count // 4])


def show(name, drifted, times, more=""):
    print(
        f"{name:12} raw drift {drifted} of {len(times)}, median {1000 * statistics.median(times):.1f} ms{more}",
        flush=True,
    )


async def main(folder):
    given = {"data_dir": folder, "knowledge": {"sources": []}, "model": {"name": args.model}}
    given["checker"] = False
    service, answers = await Service(Settings.from_args(given)).start(), real_answers(args.answers)
    for number, answer in enumerate(answers):
        lookup = service.finder.begin(Request.asking(f"Answer {number}?"))
        await service.operator.corrections.pin(lookup, answer, "as asked")

    for mode in ("replay", "logit_bias", "constrained"):
        counts, times = Counter(), {False: [], True: []}
        for stream in times:
            before = (await service.counters.totals()).get(("drift",), 0)
            for number, answer in enumerate(answers):
                began = time.perf_counter()
                request = Request.asking(
                    f"Answer {number}?", stream=stream, controls=Controls(fidelity=mode)
                )
                reply = await service.router.answer(request)
                counts["identical"] += (
                    "".join([delta.text async for delta in reply.deltas()]) == answer
                )
                times[stream].append(time.perf_counter() - began)
            drifted = (await service.counters.totals()).get(("drift",), 0) - before
        show(
            mode,
            int(drifted),
            times[True],
            f"; identical for the client {counts['identical']} of {2 * len(answers)}",
        )

    for name, strength in (("prompt only", 0), ("flat bias", 5)):
        drifted, times = 0, []
        for answer in answers[: args.baselines]:
            ids = service.engine.vocabulary.encode_exactly(answer + END)
            options = {
                "temperature": 0.1,
                "seed": 0,
                "stop": [END],
                "logit_bias": dict.fromkeys(map(str, ids), strength),
            }
            began = time.perf_counter()
            choice, _ = await complete(
                service.engine,
                repeating(answer, Request([]), options=options, max_tokens=len(ids) + 8),
            )
            times.append(time.perf_counter() - began)
            drifted += choice.text != answer
        show(name, drifted, times)
    await service.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--answers", type=int, default=200)
parser.add_argument("--baselines", type=int, default=30, help="they generate token by token")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))
