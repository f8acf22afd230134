"""The `replay` command: runs a log at each budget and prints the outcome."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from cag_serve.commands.logs import Row
from cag_serve.commands.replay import Tally, embedder_for, replay
from cag_serve.commands.thresholds import fixed_thresholds, plot
from cag_serve.settings import Settings


def report(
    rows: list[Row], budgets: list[Settings], per_day: float | None, picture: Path, as_json: bool
) -> None:
    ours: dict[float, Tally] = {}
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Replaying", total=len(rows) * len(budgets))
        embedder = embedder_for(rows, budgets[0])
        for settings in budgets:
            run = replay(rows, settings, embedder, per_day, lambda: progress.advance(task))
            ours[settings.cache.error_budget], truth = asyncio.run(run)
        progress.add_task("Fixed thresholds", total=None)
        fixed = fixed_thresholds(rows, embedder.vector, truth)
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
