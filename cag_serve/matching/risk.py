"""P(right) for a would-be hit, and the cut-off that keeps the error budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import betaincinv, expit

Array = NDArray[np.float64]

# The share of the budget that predicted errors may fill. The rest is for a checker's own, and for
# those that come however sure the model is.
SAFETY = 0.54
WORST_RISK = 0.4  # whatever the budget


@dataclass(frozen=True, slots=True)
class RiskModel:
    """Bayesian logistic regression over named features; the last weight is the intercept."""

    weights: Array
    covariance: Array

    @classmethod
    def prior(cls, weights: Sequence[float], spreads: Sequence[float]) -> "RiskModel":
        return cls(np.array(weights, float), np.diag(np.square(np.array(spreads, float))))

    def chance(self, features: Sequence[float] | Array) -> Array:
        """Drawn towards a half where the labels say little."""
        rows = _with_intercept(features)
        doubt = ((rows @ self.covariance) * rows).sum(1)
        return np.asarray(expit(rows @ self.weights / np.sqrt(1 + math.pi * doubt / 8)))

    def updated(self, features: Array, outcomes: NDArray[np.bool_]) -> "RiskModel":
        """The posterior."""
        rows = _with_intercept(features)
        precision = np.linalg.inv(self.covariance)

        def loss(weights: Array) -> tuple[float, Array]:
            logits = rows @ weights
            pull = precision @ (weights - self.weights)
            misfit = np.logaddexp(0, np.where(outcomes, -logits, logits)).sum()
            slope = rows.T @ (expit(logits) - outcomes) + pull
            return misfit + (weights - self.weights) @ pull / 2, slope

        weights = minimize(loss, self.weights, jac=True, method="BFGS").x
        right = expit(rows @ weights)
        return RiskModel(weights, np.linalg.inv(precision + (rows.T * right * (1 - right)) @ rows))


def lowest_cutoff(
    confidences: Sequence[float], budget: float, riskiest: float, checked_hits: float = 0
) -> float:
    """The lowest confidence at which all hits are, on average, within the budget."""
    risks = np.sort(1 - np.asarray(confidences))
    # A contender that falls short goes to the checker, if there is one, and mostly hits there.
    hits = np.arange(1.0, len(risks) + 1) + checked_hits
    allowed = SAFETY * budget
    affordable = risks[np.cumsum(risks) <= allowed * hits]
    worst = float(affordable[-1]) if len(affordable) else 0.0
    return 1 - min(max(worst, allowed), riskiest, WORST_RISK)


def interval(wrong: float, total: float, confidence: float = 0.95) -> tuple[float, float]:
    """Clopper-Pearson."""
    tail = (1 - confidence) / 2
    low = betaincinv(wrong, total - wrong + 1, tail) if wrong else 0.0
    high = betaincinv(wrong + 1, total - wrong, 1 - tail) if wrong < total else 1.0
    return float(low), float(high)


def logit(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))


def _with_intercept(features: Sequence[float] | Array) -> Array:
    rows = np.atleast_2d(features)
    return np.hstack([rows, np.ones((len(rows), 1))])
