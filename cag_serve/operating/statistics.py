"""What the server has done, saved and got wrong."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from cag_serve.encoders.models import VerifierInUse
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.sources import Sources
from cag_serve.matching.calibration import AUDITS_COUNTED, Calibration
from cag_serve.matching.checks import Checks
from cag_serve.matching.errors import FEEDBACK, FRESH, GRADE, SPOT_CHECK, Label, error_report
from cag_serve.matching.exam import Exam
from cag_serve.matching.labels import Labels
from cag_serve.operating.load import Load
from cag_serve.operating.proposals import Proposals
from cag_serve.operating.totals import Totals
from cag_serve.settings import Settings
from cag_serve.store.counters import Counters

TIERS = ("exact", "semantic", "partial", "miss", "bypass")
HIT_TIERS = TIERS[:2]
# Who measures the error, and the kind of label that each leaves.
MEASURERS = {"second_opinion": GRADE, "people": FEEDBACK, "spot_checks": SPOT_CHECK}
TAIL = 0.025  # at each end of the 95% interval

Verdict = Literal["within", "over", "too few"]


@dataclass(eq=False)
class Statistics:
    settings: Settings
    counters: Counters
    table: EntryTable
    labels: Labels
    exam: Exam
    checks: Checks
    checker_name: str | None
    verifier: VerifierInUse
    knowledge: KnowledgeBase
    sources: Sources
    proposals: Proposals
    load: Load

    async def totals(self) -> Totals:
        return Totals(await self.counters.totals())

    def measured_error(self) -> dict[str, Any]:
        tenants = self.labels.tenants
        return self.error_of(None) | {
            "budget": self.settings.cache.error_budget,
            "window": AUDITS_COUNTED,
            "tenants": {tenant: _of_tenant(calibration) for tenant, calibration in tenants.items()},
        }

    def error_of(self, tenant: str | None) -> dict[str, Any]:
        """With a verdict in words. Without a tenant, of them all together."""
        calibrations = {n: each for n, each in self.labels.tenants.items() if tenant in (None, n)}
        measured = _measured(list(calibrations.values()))
        verdict, by = verdict_of(measured["measured_by"], self.settings.cache.error_budget)
        if any(each.is_over_budget for each in calibrations.values()):
            verdict, by = "over", "second_opinion"
        compared_by = "grader" if self.exam.is_passed else "equal texts"
        return measured | {"verdict": verdict, "verdict_by": by, "compared_by": compared_by}

    def checker_standing(self) -> dict[str, Any]:
        return {
            **self.exam.report(),
            "model": self.checker_name,
            "too_dear_for": self.checks.too_dear_for(),
        }

    async def report(self) -> dict[str, Any]:
        totals = await self.totals()
        tiers = dict.fromkeys(TIERS, 0) | totals.counts("requests")
        requests = sum(tiers.values())
        undecided = int(totals.of("audits", "semantic", "undecided"))
        return {
            "requests": requests,
            "cache": tiers,
            "failed": int(totals.of("failed")),
            "semantic_hits": {"free": 0, "checked": 0} | totals.counts("semantic_hits"),
            "hit_rate": (tiers["exact"] + tiers["semantic"]) / requests if requests else None,
            "generations": totals.counts("generations"),
            "upstream_failures": totals.counts("upstream_failures", position=2),
            "saved": {
                "tokens": int(totals.net_saving("tokens")),
                "money": round(totals.net_saving("money"), 6),
                "seconds": round(totals.of("seconds_saved"), 1),
            },
            "forwarded": {
                "tokens": int(totals.of("tokens_forwarded")),
                "money": round(totals.of("money_forwarded"), 6),
            },
            "checker": self._checker(totals),
            "error": self.measured_error() | {"undecided": undecided},
            "shadow": self._shadow(totals),
            "latency": {stage: totals.latency(stage) for stage in totals.by_label("seconds")},
            "miss_reasons": totals.counts("misses"),
            "not_stored": totals.counts("not_stored"),
            "scope_splits": totals.counts("splits"),
            "proposals": self.proposals.listed(),
            "plans": totals.counts("plans"),
            "load": self.load.report()
            | {name: totals.counts(name) for name in ("refused", "dropped")},
            "drift": int(totals.of("drift")),
            "stale": {
                "marked": int(totals.of("stale")),
                "waiting": len(self.table.stale),
                "served": int(totals.of("served_stale")),
            },
            "entries": len(self.table.entries),
            "wordings": len(self.table.wordings),
            "suspended_pins": len(self.table.suspended),
            "bytes": self.table.bytes,
            "documents": len(self.knowledge.corpus.documents),
            "skipped_files": self.sources.skipped,
            "verifier": self.verifier.name,
            "trainings": totals.counts("trainings"),
        }

    def _checker(self, totals: Totals) -> dict[str, Any]:
        uses = totals.counts("checks")
        return self.checker_standing() | {
            "checks": sum(uses.values()),
            "uses": uses,
            "outcomes": totals.counts("checks", position=2),
            "tokens": int(totals.of("tokens_spent", "check")),
            "money": round(totals.of("money_spent", "check"), 6),
        }

    def _shadow(self, totals: Totals) -> dict[str, Any]:
        verdicts = {
            verdict: {tier: int(totals.of("shadow", tier, verdict)) for tier in HIT_TIERS}
            for verdict in ("wrong", "incomplete", "undecided")
        }
        would_hit = dict.fromkeys(HIT_TIERS, 0) | totals.counts("would_hit")
        return {"on": self.settings.cache.shadow, "would_hit": would_hit, **verdicts}


def _measured(calibrations: list[Calibration]) -> dict[str, Any]:
    """The headline is the grader's, whose public name is `second_opinion`."""

    def latest(kind: str) -> list[Label]:
        return [label for calibration in calibrations for label in calibration.latest(kind)]

    # People also rate exact hits and misses, whose labels have no features.
    reports = {
        measurer: error_report([each for each in latest(kind) if kind == GRADE or each.features])
        for measurer, kind in MEASURERS.items()
    }
    others = {"measured_by": reports, "fresh_answers": error_report(latest(FRESH))}
    return reports["second_opinion"] | others


def _of_tenant(calibration: Calibration) -> dict[str, Any]:
    return _measured([calibration]) | {
        "cutoff": calibration.fit.cutoff,
        "stopped": calibration.is_over_budget,
    }


def verdict_of(reports: dict[str, Any], budget: float) -> tuple[Verdict, str]:
    """The verdict, and whose it is. Only those who sample all semantic hits evenly have a say."""
    measurers = ("spot_checks", "second_opinion")  # people come first
    for measurer in measurers:
        if reports[measurer]["interval"][0] > budget:
            return "over", measurer
    for measurer in measurers:
        if (reports[measurer]["rate"] or 0) > budget:
            return "too few", measurer  # whatever the other says
    surest = min(reversed(measurers), key=lambda measurer: reports[measurer]["interval"][1])
    is_within = reports[surest]["audits"] and reports[surest]["interval"][1] <= budget
    return "within" if is_within else "too few", surest


def samples_needed(budget: float) -> int:
    """To show that the error is within the budget, if none of them is wrong."""
    return math.ceil(math.log(TAIL) / math.log(1 - budget))
