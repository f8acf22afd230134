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
        groups = {"budgets": ours, "thresholds": fixed}
        print(
            json.dumps(
                {name: {k: asdict(t) for k, t in group.items()} for name, group in groups.items()}
            )
        )
        return
    table = Table(
        "policy",
        "hits",
        "semantic",
        "checked",
        "generations\nsaved",
        "wrong",
        "of\nrequests",
        "of\nhits",
        "of semantic\nhits",
        box=None,
    )
    named = {f"budget {b:.1%}": t for b, t in ours.items()} | {
        f"cosine {c:g}": t for c, t in fixed.items()
    }
    for name, tally in named.items():
        shares = (
            tally.wrong / tally.requests,
            tally.error,
            tally.wrong_semantic / max(tally.semantic, 1),
        )
        hits = (
            f"{tally.hits / tally.requests:.1%}",
            str(tally.semantic),
            str(tally.checked),
            f"{tally.saved:.1%}",
            str(tally.wrong),
        )
        table.add_row(
            name,
            *hits,
            *(f"{share:.2%}" for share in shares),
            style="bold" * name.startswith("budget"),
        )
    Console(width=100).print(table)
    print(f"{len(rows)} requests. Audits count as generations. The plot is in {picture}.")
    print(_about_the_checker(stand_in, replayed.statistics))
    if not all(row.label for row in rows):
        print(
            "Without labels, wrong hits are only estimated. `cag-serve eval` has a model grade them."
        )


def _about_the_checker(stand_in: StandIn, statistics: dict[str, Any]) -> str:
    checker = statistics["checker"]
    if not checker["on"]:
        return (
            f"No checker was used: {checker['finding']}."
            if checker["model"] and checker["finding"]
            else "No checker was used."
        )
    who = "The labels stood in for the checker" if stand_in is StandIn.labels else checker["model"]
    spent = f"{checker['checks']} checks cost {checker['money']:.4f}"
    return f"{who}: {spent}, and {statistics['saved']['money']:.4f} was saved net of them."
