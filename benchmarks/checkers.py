"""How small models judge as checkers: in the exam, and against a large model's verdicts.

python -m benchmarks.checkers DATA MODEL... [--cases 60]
"""

import argparse
import asyncio
import time
from collections import Counter
from pathlib import Path

from benchmarks.data import lines, shuffled
from cag_serve.engines.loading import load_engine
from cag_serve.matching.checker import Checker
from cag_serve.matching.exam import Exam
from cag_serve.matching.prompt import Case
from cag_serve.settings.model import ModelSettings, Prices
from cag_serve.store.counters import Counters

DEADLINE = 600  # seconds; only its judgement is measured


async def score(checker, cases):
    counts = Counter()
    for case in cases:
        verdicts = await checker.ask(Case(case["question"], case["answers"], ""), "benchmark", None)
        passed = [verdict.letter == "Y" for verdict in verdicts.given or ()]
        counts.update(case["verdicts"])
        counts.update(zip(case["verdicts"], passed))
    return (
        f"yes to {counts['Y', True]} of {counts['Y']} good answers,"
        f" and to {counts['N', True]} of {counts['N']} bad ones"
    )


async def run(name, cases):
    engine = load_engine(ModelSettings(name=name))
    checker = Checker(engine, Prices(), Counters(None, time.time))
    exam = Exam(checker, True, DEADLINE)
    await exam.sit()
    print(f"{name} {exam.standing} the exam: {exam.finding}")
    print(f"  {len(cases)} checks:", await score(checker, cases), flush=True)
    await engine.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--cases", type=int, default=60, help="the first of a fixed shuffle")
    args = parser.parse_args()
    sample = shuffled(lines(args.data / "checks.jsonl"))[: args.cases]
    for model in args.models:
        asyncio.run(run(model, sample))
