"""The `replay` command: runs a log at each budget and prints the outcome."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from cag_serve.commands.logs import Row
from cag_serve.commands.options import StandIn
from cag_serve.commands.replay import Tally, embedder_for, replay
from cag_serve.commands.thresholds import fixed_thresholds, plot
from cag_serve.settings import Settings

COLUMNS = (
    *("policy", "hits", "semantic", "checked", "generations\nsaved"),
    *("wrong", "of\nrequests", "of\nhits", "of semantic\nhits"),
)


def report(
    rows: list[Row],
    budgets: list[Settings],
    stand_in: StandIn,
    per_day: float | None,
    picture: Path,
    as_json: bool,
) -> None:
    ours: dict[float, Tally] = {}
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Replaying", total=len(rows) * len(budgets))
        embedder = embedder_for(rows, budgets[0])
        for settings in budgets:
            run = replay(
                rows, settings, embedder, stand_in, per_day, lambda: progress.advance(task)
            )
            replayed = asyncio.run(run)
            ours[settings.cache.error_budget] = replayed.tally
        progress.add_task("Fixed thresholds", total=None)
        fixed = fixed_thresholds(rows, embedder, replayed.truth)
    plot(ours, fixed, picture)
    if as_json:
        print(json.dumps({"budgets": ours, "thresholds": fixed}, default=asdict))
        return
    table = Table(*COLUMNS, box=None)
    for budget, tally in ours.items():
        table.add_row(f"budget {budget:.1%}", *_cells(tally), style="bold")
    for cosine, tally in fixed.items():
        table.add_row(f"cosine {cosine:g}", *_cells(tally))
    Console(width=100).print(table)
    print(f"{len(rows)} requests. Audits count as generations. The plot is in {picture}.")
    print(_about_the_checker(stand_in, replayed.statistics))
    if not all(row.label for row in rows):
        print(
            "Without labels, wrong hits are only estimated. `cag-serve eval` has a model grade them."
        )


def _cells(tally: Tally) -> list[str]:
    hits = [f"{tally.hits / tally.requests:.1%}", str(tally.semantic), str(tally.checked)]
    of_semantic = tally.wrong_semantic / max(tally.semantic, 1)
    wrong = [f"{share:.2%}" for share in (tally.wrong / tally.requests, tally.error, of_semantic)]
    return [*hits, f"{tally.saved:.1%}", str(tally.wrong), *wrong]


def _about_the_checker(stand_in: StandIn, statistics: dict[str, Any]) -> str:
    checker = statistics["checker"]
    if not checker["on"]:
        why = checker["model"] and checker["finding"]
        return f"No checker was used: {why}." if why else "No checker was used."
    who = "The labels stood in for the checker" if stand_in is StandIn.labels else checker["model"]
    spent = f"{checker['checks']} checks cost {checker['money']:.4f}"
    return f"{who}: {spent}, and {statistics['saved']['money']:.4f} was saved net of them."
