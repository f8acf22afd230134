"""The counters, summed over replicas and restarts, and the figures that follow from them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from cag_serve.store.counters import BUCKETS, IN_SHADOW, Name


@dataclass(frozen=True, slots=True)
class Totals:
    values: dict[Name, float]

    @classmethod
    def summing(cls, parts: Iterable[dict[Name, float]]) -> "Totals":
        summed: defaultdict[Name, float] = defaultdict(float)
        for part in parts:
            for name, value in part.items():
                summed[name] += value
        return cls(dict(summed))

    def of_mode(self, is_shadow: bool) -> "Totals":
        """Only counts by the hour tell the two apart."""
        shadow = {name[1:]: value for name, value in self.values.items() if name[0] == IN_SHADOW}
        if is_shadow:
            return Totals(shadow)
        live = {name: round(value - shadow.get(name, 0), 12) for name, value in self.values.items()}
        return Totals({name: n for name, n in live.items() if n and name[0] != IN_SHADOW})

    def of(self, *name: str) -> float:
        return self.values.get(name, 0)

    def count(self, family: str) -> int:
        return int(sum(value for name, value in self.values.items() if name[0] == family))

    def by_label(self, family: str, position: int = 1) -> dict[str, float]:
        summed: defaultdict[str, float] = defaultdict(float)
        for name, value in self.values.items():
            if name[0] == family:
                summed[name[position]] += value
        return dict(sorted(summed.items(), key=lambda pair: -pair[1]))

    def counts(self, family: str, position: int = 1) -> dict[str, int]:
        return {label: int(value) for label, value in self.by_label(family, position).items()}

    def cumulative_buckets(self, stage: str) -> list[float]:
        return list(accumulate(self.of("bucket", stage, str(i)) for i in range(len(BUCKETS) + 1)))

    def net_saving(self, unit: str) -> float:
        """Less all that was spent on anything but the misses themselves."""
        spent = self.by_label(f"{unit}_spent")
        return self.of(f"{unit}_saved") - sum(spent.values()) + spent.get("miss", 0)

    def latency(self, stage: str) -> dict[str, float | None]:
        """Percentiles are the upper edges of their buckets."""
        running = self.cumulative_buckets(stage)
        count = running[-1]

        def within(share: float) -> float | None:
            edges = (edge for edge, seen in zip(BUCKETS, running) if seen >= share * count)
            return next(edges, None)

        mean = self.of("seconds", stage) / max(count, 1)
        return {"count": int(count), "mean": mean, "p50": within(0.5), "p95": within(0.95)}
