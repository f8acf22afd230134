"""The baseline: a cache that serves its nearest question above a fixed cosine."""

from collections.abc import Callable
from pathlib import Path

from cag_serve.commands.forecast import vectors_of
from cag_serve.commands.logs import Row
from cag_serve.commands.replay import Tally
from cag_serve.core.vectors import leaders
from cag_serve.encoders.embedder import Embedder

THRESHOLDS = (0.7, 0.75, 0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99)


def fixed_thresholds(
    rows: list[Row], embedder: Embedder, truth: Callable[[Row, str], bool]
) -> dict[float, Tally]:
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(row.question, row)
    stored = list(first.values())
    place = {question: i for i, question in enumerate(first)}
    tallies = {}
    for threshold, leader in leaders(vectors_of(list(first), embedder), THRESHOLDS).items():
        tally = Tally()
        tallies[threshold] = tally
        for row in rows:
            served = stored[leader[place[row.question]]]
            if served is row:
                tally.count("miss", right=True)
            else:
                tier = "exact" if served.question == row.question else "semantic"
                tally.count(tier, truth(row, served.answer or ""))
        tally.generations = tally.requests - tally.hits
    return tallies


def plot(ours: dict[float, Tally], fixed: dict[float, Tally], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, tallies, text in (
        ("fixed cosine threshold", fixed, "{:g}"),
        ("cag_serve", ours, "budget {:.1%}"),
    ):
        points = {key: (100 * tally.error, 100 * tally.saved) for key, tally in tallies.items()}
        axes.plot(*zip(*points.values()), "o-", label=name)
        for key, point in points.items():
            axes.annotate(
                text.format(key), point, xytext=(5, -10), textcoords="offset points", fontsize=8
            )
    axes.set(
        xlabel="wrong answers, % of hits",
        ylabel="generations saved, %",
        xlim=(0, None),
        ylim=(0, 100),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=130)
