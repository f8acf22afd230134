"""One tenant's risk models and cut-off, fitted to its labels. Nothing here is shared state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cag_serve.matching.errors import Label
from cag_serve.matching.risk import SAFETY, Array, RiskModel, lowest_cutoff
from cag_serve.matching.space import Whitening

# The risk models, by where their labels come from.
CHECKED = "prospect"  # the checker
CROSSING = "crossing"  # the same, on answers of another scope
EQUAL = "equal texts"  # without a checker: whether the fresh answer was the stored one
VERIFIED = "verified"  # any of those, on a candidate that the trained verifier has read
BY_ANSWER = "by answer"  # the checker, on a doubtful candidate whose answer has been embedded

ENOUGH_TO_SET_A_CUTOFF = 50  # lookups
RISKIEST_HIT = 12  # budgets; a checker's N is often no wrong answer
RISKIEST_HIT_UNCHECKED = 6  # where there is no checker
LABELS_NEEDED = {EQUAL: 60, VERIFIED: 40}  # before a model's confidence counts


def _votes_prior() -> RiskModel:
    """As benchmarks/fit_priors.py has fitted it."""
    fitted = json.loads(Path(__file__).with_name("priors.json").read_bytes())
    return RiskModel(np.array(list(fitted["weights"].values())), np.array(fitted["covariance"]))


PRIORS = dict.fromkeys((CHECKED, CROSSING, EQUAL), _votes_prior()) | {
    VERIFIED: RiskModel.prior((1, 0, 0), (0.3, 0.5, 1)),  # the votes' logit, the verifier's, and 1
    BY_ANSWER: RiskModel.prior((0.7, 5, -2), (0.2, 1.5, 0.7)),  # the same, with the answer's cosine
}


class Contender(NamedTuple):
    """The likeliest answer of one lookup."""

    kind: str
    features: Sequence[float]
    adds_nothing: bool  # so that only its confidence keeps it from a free hit


class Models(NamedTuple):
    whole: RiskModel  # of a Y
    right: RiskModel  # of anything but an N


@dataclass(frozen=True, slots=True)
class Fit:
    budget: float
    cutoff: float
    models: Mapping[str, Models]
    whitening: Whitening | None = None
    common_words: frozenset[str] = frozenset()

    @classmethod
    def unlearned(cls, budget: float) -> "Fit":
        return cls(budget, 1 - SAFETY * budget, {})

    def rate(self, kind: str, rows: Array) -> tuple[Array, Array]:
        """The chances that each is whole, and that it is not wrong."""
        if models := self.models.get(kind):
            return models.whole.chance(rows), models.right.chance(rows)
        chances = PRIORS[kind].chance(rows)
        return chances, chances * (kind not in LABELS_NEEDED)

    def refitted(self, labels: Mapping[str, list[Label]], recent: list[Contender]) -> "Fit":
        models = {}
        for kind, prior in PRIORS.items():
            given = labels.get(kind, [])
            if len(given) >= LABELS_NEEDED.get(kind, 1):
                features = np.array([label.features for label in given])
                is_whole = np.array([label.agreed is True for label in given])
                is_right = np.array([label.agreed is not False for label in given])
                whole = prior.updated(features, is_whole)
                is_same = np.array_equal(is_whole, is_right)
                models[kind] = Models(
                    whole, whole if is_same else prior.updated(features, is_right)
                )
        fit = replace(self, models=models)
        return replace(fit, cutoff=fit._cutoff(recent))

    def _cutoff(self, recent: list[Contender]) -> float:
        recent = [each for each in recent if each.kind == recent[-1].kind]
        if len(recent) < ENOUGH_TO_SET_A_CUTOFF:
            return self.cutoff
        kind = recent[-1].kind
        whole, right = self.rate(kind, np.array([each.features for each in recent]))
        may_be_free = np.array([each.adds_nothing for each in recent])
        confidences = right[may_be_free].tolist()
        if kind != CHECKED:
            return lowest_cutoff(confidences, self.budget, RISKIEST_HIT_UNCHECKED * self.budget)
        checked_hits = float(whole[~may_be_free].sum())
        return lowest_cutoff(confidences, self.budget, RISKIEST_HIT * self.budget, checked_hits)
