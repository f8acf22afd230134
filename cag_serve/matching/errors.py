"""Labels, and the error that they measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cag_serve.matching.risk import interval

# The kinds of label, beside each risk model's:
GRADE = "grade"  # the grader's, on a sampled semantic hit
TRIAL = "trial"  # the same, on one that was held back
FRESH = "fresh"  # the same, on a sampled answer that was just written
FEEDBACK = "feedback"  # a person's verdict
SPOT_CHECK = "spot check"  # the same, on a semantic hit that was drawn at random

AGREED = {"Y": True, "P": None, "N": False}


@dataclass(frozen=True, slots=True)
class Label:
    """One finding on whether an answer was right for a question."""

    kind: str
    agreed: bool | None  # None: right, but incomplete
    features: Sequence[float] = ()
    confidence: float | None = None
    wording: int = 0  # the wording that a fresh answer became
    candidate: int = 0  # the wording whose answer was weighed


def count_wrong(labels: Sequence[Label]) -> int:
    return sum(label.agreed is False for label in labels)


def error_report(sampled: Sequence[Label]) -> dict[str, Any]:
    wrong = count_wrong(sampled)
    return {
        "audits": len(sampled),
        "wrong": wrong,
        "incomplete": sum(label.agreed is None for label in sampled),
        "rate": wrong / len(sampled) if sampled else None,
        "interval": list(interval(wrong, len(sampled))),
    }
