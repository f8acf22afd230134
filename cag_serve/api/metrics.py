"""The statistics as Prometheus text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from cag_serve.core.errors import DatabaseDown
from cag_serve.operating.load import Load
from cag_serve.operating.statistics import Statistics
from cag_serve.operating.totals import Totals
from cag_serve.store.counters import BUCKETS

COUNTERS = {
    "requests": ("Requests, by how they were answered.", ["cache", "intent"]),
    "failed": ("Requests that got an error instead of an answer.", []),
    "misses": ("Requests that were generated, by why.", ["reason"]),
    "not_stored": ("Answers that were not stored, by why.", ["reason"]),
    "semantic_hits": ("Semantic hits, free or checked.", ["kind"]),
    "checks": ("Calls to the checker.", ["use", "outcome"]),
    "generations": ("Answers generated.", ["purpose"]),
    "upstream_failures": ("Calls to an upstream that failed.", ["model", "kind"]),
    "money_spent": ("Money spent, at the configured prices.", ["purpose"]),
    "tokens_spent": ("Tokens generated and read.", ["purpose"]),
    "money_forwarded": ("Money spent on requests that passed through.", []),
    "tokens_forwarded": ("Tokens of requests that passed through.", []),
    "audits": ("Hits that were graded.", ["cache", "verdict"]),
    "would_hit": ("Requests that shadow mode would have served.", ["cache"]),
    "fidelity": ("Hits, by how they were delivered.", ["mode"]),
    "drift": ("Hits on which the decoder left the stored text.", []),
    "stale": ("Entries outdated by a change.", []),
    "served_stale": ("Outdated answers served with a notice.", []),
    "invalidated": ("Entries invalidated on request.", []),
    "archive": ("Entries sent to cache.archive or asked of it.", ["outcome"]),
    "plans": ("Planned misses, by where the plan came from.", ["plan"]),
    "splits": ("Misses of a known question, by the part of the scope that differed.", ["part"]),
    "refused": ("Work that was turned away at a limit.", ["limit"]),
    "dropped": ("Background work and writes that found no room.", ["backlog"]),
}
# Of the replica that answers.
LOADS = {
    "under_way": ("Work that clients are waiting for.", "limit"),
    "backlog": ("Background work and writes that are waiting.", "backlog"),
    "jobs_waiting": ("Jobs that are waiting for a thread.", "pool"),
}


class _Collected(NamedTuple):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def exposition(statistics: Statistics) -> bytes:
    """The counters are in the database. While that is away, the load is all that is known."""
    load = statistics.load
    metrics = list(_of_this_replica(load))
    await load.count_losses()
    if load.changes.is_current:
        with suppress(DatabaseDown):
            totals = await statistics.totals()
            metrics += [*_counted(totals), *_gauges(statistics, totals)]
    return generate_latest(_Collected(metrics))


def _of_this_replica(load: Load) -> Iterator[Metric]:
    meaning = "Whether the replica is in step with the database."
    yield GaugeMetricFamily("cag_lease", meaning, load.changes.is_current)
    for family, counts in load.report().items():
        meaning, label = LOADS[family]
        gauge = GaugeMetricFamily(f"cag_{family}", meaning, labels=[label])
        for name, count in counts.items():
            gauge.add_metric([name], count)
        yield gauge


def _counted(totals: Totals) -> Iterator[Metric]:
    for family, (meaning, labels) in COUNTERS.items():
        counter = CounterMetricFamily(f"cag_{family}", meaning, labels=labels)
        samples = {name[1:]: value for name, value in totals.values.items() if name[0] == family}
        for values, total in (samples or ({} if labels else {(): 0})).items():
            counter.add_metric(values, total)
        yield counter

    stages = HistogramMetricFamily("cag_stage_seconds", "Time by stage.", labels=["stage"])
    for stage, seconds in totals.by_label("seconds").items():
        buckets = zip([*map(str, BUCKETS), "+Inf"], totals.cumulative_buckets(stage))
        stages.add_metric([stage], list(buckets), seconds)
    yield stages


def _gauges(statistics: Statistics, totals: Totals) -> Iterator[Metric]:
    error = statistics.measured_error()
    has_checker = statistics.checker_standing()["working"]
    fresh = error["fresh_answers"]
    table = statistics.table
    gauges = {
        "tokens_saved": (
            "Tokens saved, net of checks, audits and refreshes.",
            totals.net_saving("tokens"),
        ),
        "money_saved": (
            "Money saved, net of checks, audits and refreshes.",
            totals.net_saving("money"),
        ),
        "error_rate": ("Audited semantic hits that were wrong.", error["rate"] or 0),
        "error_rate_low": ("Its 95% interval's low end.", error["interval"][0]),
        "error_rate_high": ("Its 95% interval's high end.", error["interval"][1]),
        "incomplete_rate": ("Those that were right but incomplete.", _share(error, "incomplete")),
        "fresh_error_rate": ("Graded fresh answers that were wrong.", _share(fresh, "wrong")),
        "fresh_incomplete_rate": ("Those that were incomplete.", _share(fresh, "incomplete")),
        "checker_working": ("Whether there is a checker that works.", has_checker),
        "error_budget": ("cache.error_budget.", error["budget"]),
        "entries": ("Entries.", len(table.entries)),
        "wordings": ("Wordings.", len(table.wordings)),
        "stale_entries": ("Entries waiting for a refresh.", len(table.stale)),
    }
    for name, (meaning, value) in gauges.items():
        yield GaugeMetricFamily(f"cag_{name}", meaning, value)


def _share(sampled: dict[str, Any], grade: str) -> float:
    return float(sampled[grade] / max(sampled["audits"], 1))
