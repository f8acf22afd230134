"""Single retrieval, planning every time, and the plan cache, with a real model and no answer cache.

python -m benchmarks.plans DATA [hotpotqa musique] [--half tune] [--limit N]
The even questions are for tuning; the odd ones are reported.
"""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.data import lines, write_documents
from cag_serve.agent.slots import slots_of
from cag_serve.core.deltas import assemble
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request
from cag_serve.service import Service
from cag_serve.settings import Settings

POLICIES = {
    "single retrieval": {"agent": {"planning": False}},
    "plan every time": {"agent": {"plan_cache": False}},
    "plan cache": {},
}


async def measure(policy, questions, folder, names):
    # Quotations would hide what the model is given.
    knowledge = {"sources": [folder / "docs"], "quote": False}
    given = policy | {"data_dir": folder / "data", "knowledge": knowledge, "checker": False}
    service, totals, earlier = await Service(Settings.from_args(given)).start(), Counter(), set()
    for row in questions:
        began, grounding = time.perf_counter(), Grounding(service.knowledge.version)
        request = Request.asking(row["question"], max_tokens=24)
        choices, usage = assemble([delta async for delta in service.agent.run(request, grounding)])
        trace = grounding.trace or {"planning": {"tokens": 0}, "steps": []}
        reused = grounding.plan in ("cached", "template")
        seconds = time.perf_counter() - began
        queries = " ".join(str(step["arguments"]) for step in trace["steps"])
        totals.update(
            {
                "seconds": seconds,
                "all documents": set(row["doc_ids"]) <= {names[s["id"]] for s in grounding.sources},
                "documents wanted": len(row["doc_ids"]),
                "documents found": len(
                    set(row["doc_ids"]) & {names[s["id"]] for s in grounding.sources}
                ),
                "right": any(gold.lower() in choices[0].text.lower() for gold in row["answers"]),
                "chunks": len(grounding.chunks),
                "planning tokens": trace["planning"]["tokens"],
                "tokens": usage.total,
                grounding.plan: 1,
                "learned template": grounding.plan == "template" and bool(trace["confidence"]),
                "comparisons": row["type"] == "comparison",
                "comparisons reused": row["type"] == "comparison" and reused,
                "carried an entity": reused
                and any(e in queries and e.lower() not in row["question"].lower() for e in earlier),
            }
        )
        earlier |= {entity for entity in slots_of(row["question"]).entities if len(entity) > 3}
        if args.verbose:
            print(
                row["question"],
                grounding.plan,
                queries,
                trace.get("notes"),
                repr(choices[0].text),
                flush=True,
            )
    await service.close()
    return {name: round(total, 1) for name, total in totals.items()}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("sets", nargs="*", default=["hotpotqa", "musique"])
parser.add_argument("--half", choices=["tune", "report"], default="report")
parser.add_argument("--limit", type=int)
parser.add_argument("--policy", choices=list(POLICIES), action="append")
parser.add_argument("--verbose", action="store_true")
args = parser.parse_args()
for name in args.sets:
    questions = lines(args.data / f"{name}.questions.jsonl")[args.half == "report" :: 2][
        : args.limit
    ]
    with tempfile.TemporaryDirectory() as scratch:
        names = write_documents(lines(args.data / f"{name}.docs.jsonl"), Path(scratch) / "docs")
        for policy in args.policy or POLICIES:
            totals = asyncio.run(measure(POLICIES[policy], questions, Path(scratch), names))
            print(f"{name}, {policy}, sums over {len(questions)} questions: {totals}", flush=True)
