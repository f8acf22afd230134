"""P(right) for a would-be hit, and the cut-off that keeps the error budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import betaincinv, expit

Array = NDArray[np.float64]

SAFETY = 0.45  # the share of the budget that predicted errors may fill
WORST_HIT = 8.0  # no single hit is riskier than this many budgets


@dataclass(frozen=True, slots=True)
class RiskModel:
    """Bayesian logistic regression; the last weight is the intercept."""

    weights: Array
    covariance: Array

    @classmethod
    def prior(cls, weights: Sequence[float], spreads: Sequence[float]) -> "RiskModel":
        return cls(np.array(weights, float), np.diag(np.square(np.array(spreads, float))))

    def chance(self, evidence: Sequence[float] | Array, lowered_by: float = 0.0) -> Array:
        """Drawn towards a half where the labels say little."""
        rows = _with_intercept(evidence)
        doubt = ((rows @ self.covariance) * rows).sum(1)
        return np.asarray(
            expit(rows @ self.weights / np.sqrt(1 + math.pi * doubt / 8) - lowered_by)
        )

    def updated(self, evidence: Array, agreed: NDArray[np.bool_], floor: float) -> "RiskModel":
        """The posterior, for a judge that misses the share `floor` of true matches."""
        rows, precision = _with_intercept(evidence), np.linalg.inv(self.covariance)

        def loss(weights: Array) -> tuple[float, Array]:
            right = expit(rows @ weights)
            seen = np.clip(right * (1 - floor), 1e-12, 1 - 1e-12)
            slope = np.where(agreed, right - 1, seen * (1 - right) / (1 - seen))
            pull = precision @ (weights - self.weights)
            misfit = -np.log(np.where(agreed, seen, 1 - seen)).sum()
            return misfit + (weights - self.weights) @ pull / 2, rows.T @ slope + pull

        weights = minimize(loss, self.weights, jac=True, method="BFGS").x
        right = expit(rows @ weights)
        information = (1 - floor) * right * (1 - right) ** 2 / (1 - right * (1 - floor) + 1e-12)
        return RiskModel(weights, np.linalg.inv(precision + (rows.T * information) @ rows))


def overconfidence(chances: Array, right: int) -> float:
    """By how many logits `chances` were too high, if `right` is fewer than luck can explain."""
    spread = math.sqrt((chances * (1 - chances)).sum())
    if chances.sum() - right <= 3 * spread + 1:
        return 0.0
    logits = np.array([logit(chance) for chance in chances])
    return float(brentq(lambda shift: expit(logits - shift).sum() - right - 0.5, 0, 30))


def predictable(budget: float) -> float:
    """The predicted error to allow. Some errors come unforeseen, however sure the model is."""
    return max(min(SAFETY * budget, 0.65 * budget - 0.002), 0.1 * budget)


def lowest_cutoff(chances: Sequence[float], budget: float) -> float:
    """The lowest P(right) such that the hits above it are, on average, within the budget."""
    risks = np.sort(1 - np.asarray(chances))
    affordable = risks[np.cumsum(risks) <= predictable(budget) * np.arange(1, len(risks) + 1)]
    worst = affordable[-1] if len(affordable) else 0.0
    return 1 - min(max(float(worst), predictable(budget)), WORST_HIT * budget, 0.4)


def interval(wrong: float, total: float, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper-Pearson."""
    tail = (1 - confidence) / 2
    low = betaincinv(wrong, total - wrong + 1, tail) if wrong else 0.0
    high = betaincinv(wrong + 1, total - wrong, 1 - tail) if wrong < total else 1.0
    return float(low), float(high)


def logit(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))


def _with_intercept(evidence: Sequence[float] | Array) -> Array:
    rows = np.atleast_2d(evidence)
    return np.hstack([rows, np.ones((len(rows), 1))])
