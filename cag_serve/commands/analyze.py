"""How repetitive is a log? A range of hits, the net saving, groups and top questions, on one page."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from sklearn.manifold import TSNE

from cag_serve.cache.scope import normalise
from cag_serve.commands.forecast import Range, forecast, usual_check_cost, vectors_of
from cag_serve.commands.logs import Row
from cag_serve.commands.outputs import write_page
from cag_serve.commands.replay import embedder_for
from cag_serve.core.vectors import Vectors, leaders
from cag_serve.settings import Settings

GROUPED = 0.75  # the cosine to a group's first question alone, so that groups do not chain
MAPPED = 1500
FEWEST_MAPPED = 10


def analyze(
    log: list[Row],
    name: str,
    settings: Settings,
    seconds: float,
    cost: float,
    limit: int,
    out: Path,
    check_cost: float | None = None,
) -> None:
    rows = log[:limit]
    counts = Counter(normalise(row.question) for row in rows)
    if check_cost is None:
        check_cost = usual_check_cost(settings, cost)
    with Console(stderr=True).status("Reading the questions"):
        embedder = embedder_for(rows, settings)
        predicted = forecast(rows, embedder, settings)
        questions = [question for question, _ in counts.most_common() if embedder.reads(question)]
        vectors = vectors_of(questions, embedder)
        numbers = leaders(vectors, [GROUPED])[GROUPED]
        points = _map(questions, vectors, numbers)
    saving = predicted.saving(cost, check_cost)
    write_page(
        out,
        "analysis.html",
        name=name,
        logged=len(log),
        distinct=len(counts),
        forecast=predicted,
        saving=_money(saving),
        seconds=seconds,
        cost=cost,
        check_cost=check_cost,
        top=counts.most_common(25),
        groups=_described(questions, numbers, counts),
        points=points,
    )
    low, high = predicted.hit_rate
    requests = f"The first {limit} requests" if len(log) > limit else f"{len(rows)} requests"
    repeats = predicted.repeats / len(rows)
    print(f"{requests}, {len(counts)} distinct. Exact repeats are {repeats:.1%} of them.")
    print(f"Predicted hit rate: {low:.0%} to {high:.0%}.")
    print(f"Net saving: {_money(saving)} of {len(rows) * cost:,.2f}, after paying for checks.")
    if predicted.unread:
        print(
            f"The embedder cannot read {predicted.unread} questions, which widens the range."
            " For other scripts than Latin, try --config configs/multilingual.yaml."
        )
    print(f"The report is in {out}. To measure, with your model and documents: cag-serve eval.")


def _money(amounts: Range) -> str:
    digits = 2 if max(map(abs, amounts)) >= 0.1 else 4
    return f"{amounts.low:z,.{digits}f} to {amounts.high:z,.{digits}f}"


def _described(
    questions: list[str], numbers: list[int], counts: Counter[str]
) -> list[dict[str, Any]]:
    members = defaultdict(list)
    for question, number in zip(questions, numbers):
        members[number].append(question)
    described: list[dict[str, Any]] = [
        {"id": number, "requests": sum(map(counts.__getitem__, wordings)), "wordings": wordings}
        for number, wordings in members.items()
        if len(wordings) > 1
    ]
    return sorted(described, key=lambda group: -group["requests"])


def _map(
    questions: list[str], vectors: Vectors, numbers: list[int]
) -> list[tuple[float, float, int, str]]:
    """A question that is in no group has the number -1."""
    if len(questions) < FEWEST_MAPPED:
        return []
    sizes = Counter(numbers)
    numbers = [number if sizes[number] > 1 else -1 for number in numbers]
    shown = np.random.default_rng(0).permutation(len(numbers))[:MAPPED]
    layout = TSNE(perplexity=min(30, len(shown) / 4), max_iter=500, random_state=0)
    places = layout.fit_transform(vectors[shown])
    places = (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-9)
    return [(x, y, numbers[i], questions[i]) for (x, y), i in zip(places.tolist(), shown)]
