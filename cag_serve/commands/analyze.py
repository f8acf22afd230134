"""How repetitive is a log? Predicted hit rates, savings, groups and top questions, on one page."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from rich.console import Console
from rich.progress import Progress
from sklearn.manifold import TSNE

from cag_serve.cache.scope import normalise
from cag_serve.commands.forecast import CASES, Groups, forecast
from cag_serve.commands.logs import Row
from cag_serve.commands.replay import embedder_for
from cag_serve.settings import Settings

MAPPED = 1500
FEWEST_MAPPED = 10
CAPACITIES = (10, 100, 1000, 10_000)


def analyze(
    log: list[Row],
    name: str,
    settings: Settings,
    seconds: float,
    cost: float,
    limit: int,
    out: Path,
) -> None:
    rows = log[:limit]
    cases = [case for case in CASES if settings.checker or case.checker == "none"]
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Predicting", total=len(rows) * len(cases))
        embedder = embedder_for(rows, settings)
        groups = Groups.of(rows, embedder)
        forecasts = [
            forecast(rows, groups, case, settings, embedder, lambda: progress.advance(task))
            for case in cases
        ]
    numbers = groups.numbers(cases[0].cosine)
    counts = Counter(normalise(row.question) for row in log)
    repeats = 1 - len({repr((row.before, normalise(row.question))) for row in log}) / len(log)
    pages = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = pages.get_template("analysis.html").render(
        name=name,
        requests=len(log),
        distinct=len(counts),
        repeats=repeats,
        replayed=len(rows),
        unread=len({normalise(row.question) for row in rows}) - len(groups.questions),
        forecasts=forecasts,
        capacities=[size for size in CAPACITIES if size < len(rows)],
        seconds=seconds,
        cost=cost,
        top=counts.most_common(25),
        groups=_described(groups.questions, numbers, counts),
        points=_map(groups, numbers),
    )
    out.write_text(page, encoding="utf-8")
    print(f"{len(log)} requests, {len(counts)} distinct. Exact repeats are {repeats:.1%} of them.")
    print("Predicted hit rate" + (f" of the first {limit}:" if len(log) > limit else ":"))
    for each in forecasts:
        print(f"  {each.case.name:<28}{each.hit_rate:6.1%}")
    print(f"The report is in {out}.")


def _described(
    questions: list[str], numbers: list[int], counts: Counter[str]
) -> list[dict[str, Any]]:
    members = defaultdict(list)
    for question, number in zip(questions, numbers):
        members[number].append(question)
    described: list[dict[str, Any]] = [
        {
            "id": number,
            "requests": sum(counts[question] for question in wordings),
            "wordings": sorted(wordings, key=lambda question: -counts[question]),
        }
        for number, wordings in members.items()
        if len(wordings) > 1
    ]
    return sorted(described, key=lambda group: -group["requests"])


def _map(groups: Groups, numbers: list[int]) -> list[tuple[float, float, int, str]]:
    """A question that is in no group has the number -1."""
    if len(groups.questions) < FEWEST_MAPPED:
        return []
    sizes = Counter(numbers)
    numbers = [number if sizes[number] > 1 else -1 for number in numbers]
    shown = np.random.default_rng(0).permutation(len(numbers))[:MAPPED]
    layout = TSNE(perplexity=min(30, len(shown) / 4), max_iter=500, random_state=0)
    places = layout.fit_transform(groups.vectors[shown])
    places = (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-9)
    return [(x, y, numbers[i], groups.questions[i]) for (x, y), i in zip(places.tolist(), shown)]
