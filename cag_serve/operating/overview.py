"""Whether the cache is safe and whether it pays, over a period, for one tenant or for all."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.matching.calibration import TRIALS_TO_RESUME
from cag_serve.operating.statistics import HIT_TIERS, TIERS, Statistics, samples_needed
from cag_serve.operating.totals import Totals
from cag_serve.store.counters import HOUR, HOURS_A_DAY, HOURS_KEPT_APART, Name

VERDICTS = ("right", "incomplete", "wrong", "undecided")


@dataclass(eq=False)
class Overview:
    statistics: Statistics
    with_made_keys: Callable[[], set[str]]

    async def report(self, tenant: str | None, hours: int) -> dict[str, Any]:
        """Up to two days are told by the hour, and more by the day, in UTC."""
        statistics = self.statistics
        settings = statistics.settings
        step = 1 if hours <= HOURS_KEPT_APART else HOURS_A_DAY
        last = statistics.counters.hour() // step * step
        first = last - (math.ceil(hours / step) - 1) * step
        by_hour = await statistics.counters.by_hour(first, tenant)
        steps: defaultdict[int, list[dict[Name, float]]] = defaultdict(list)
        for hour, values in by_hour.items():
            steps[hour // step * step].append(values)
        is_shadow = settings.cache.shadow
        both = Totals.summing(by_hour.values())
        totals = both.of_mode(is_shadow)
        other = both.of_mode(not is_shadow)
        tokens = int(totals.of("tokens_saved"))
        return _figures(totals) | {
            "tenant": tenant,
            "since": first * HOUR,
            "step": step * HOUR,
            "currency": settings.dashboard.currency,
            "prices_are_assumed": "prices" not in settings.model.model_fields_set,
            "shadow_is_on": settings.cache.shadow,
            "other_mode": {"requests": other.count("requests"), "net": other.net_saving("money")},
            "semantic_is_on": settings.cache.semantic,
            "error": self._error(tenant),
            "checker": statistics.checker_standing(),
            "tokens": {"saved": tokens, "spent": tokens - int(totals.net_saving("tokens"))},
            "seconds_saved": totals.of("seconds_saved"),
            "latency": {stage: totals.latency(stage) for stage in totals.by_label("seconds")},
            "miss_reasons": _would_miss(totals) if is_shadow else totals.counts("misses"),
            "scope_splits": totals.counts("splits"),
            "series": [
                {"start": start * HOUR} | _figures(Totals.summing(steps[start]).of_mode(is_shadow))
                for start in range(first, last + 1, step)
            ],
            "tenants": [] if tenant else await self._by_tenant(first),
        }

    def tenants(self) -> list[str]:
        """Those with a key, and those whose entries have outlived it."""
        stored = {name for name, entries in self.statistics.table.of_tenant.items() if entries}
        return sorted(self.statistics.settings.auth.tenants | self.with_made_keys() | stored)

    async def erase(self, order: Invalidation) -> None:
        tenant, user = order.erased
        if tenant and not user:
            await self.statistics.counters.forget(tenant)

    async def _by_tenant(self, since: int) -> list[dict[str, Any]]:
        is_shadow = self.statistics.settings.cache.shadow
        rows = [
            {"tenant": tenant, "error": self.statistics.error_of(tenant)}
            | _figures(Totals(values).of_mode(is_shadow))
            for tenant, values in (await self.statistics.counters.by_tenant(since)).items()
        ]
        return sorted(rows, key=lambda row: (-row["requests"], row["tenant"]))

    def _error(self, tenant: str | None) -> dict[str, Any]:
        statistics = self.statistics
        budget = statistics.settings.cache.error_budget
        held = {
            name: calibration.clean_trials
            for name, calibration in statistics.labels.tenants.items()
            if tenant in (None, name) and calibration.is_over_budget
        }
        return statistics.error_of(tenant) | {
            "budget": budget,
            "needed": samples_needed(budget),
            "is_audited": statistics.settings.cache.audit_rate > 0,
            "stopped": list(held),
            "trials_passed": held,
            "trials_needed": TRIALS_TO_RESUME,
        }


def _would_miss(totals: Totals) -> dict[str, int]:
    reasons = totals.counts("would_miss")
    told = sum(reasons.values()) + sum(totals.counts("would_hit").values())
    untold = totals.count("requests") - told
    return reasons | ({"its check was not made, or not yet": untold} if untold > 0 else {})


def _figures(totals: Totals) -> dict[str, Any]:
    tiers = dict.fromkeys(TIERS, 0) | totals.counts("requests")
    checked = int(totals.of("semantic_hits", "checked"))
    spent = totals.by_label("money_spent")
    paid = spent.pop("miss", 0)
    return {
        "requests": totals.count("requests"),
        "failed": int(totals.of("failed")),  # beside those
        "cache": {
            "exact": tiers["exact"],
            "free": tiers["semantic"] - checked,
            "checked": checked,
            "partial": tiers["partial"],
            "miss": tiers["miss"],
            "bypass": tiers["bypass"],
        },
        "money": {
            "saved": totals.of("money_saved"),
            "spent": spent,
            "net": totals.net_saving("money"),
            "paid_for_misses": paid,
            "would_save": totals.of("would_save"),
        },
        "shadow": {
            tier: {"would_hit": int(totals.of("would_hit", tier))}
            | {verdict: int(totals.of("shadow", tier, verdict)) for verdict in VERDICTS}
            for tier in HIT_TIERS
        },
    }
