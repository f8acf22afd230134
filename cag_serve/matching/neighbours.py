"""A question's nearest wordings, and the weight that each has in a vote."""

from dataclasses import dataclass

import numpy as np

from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Wording
from cag_serve.matching.risk import Array

NEIGHBOURS = 64
SHARPNESS = 2.0  # of the kernel
RIDGE = 0.3
SHARP_WIDTH = 0.05  # of likeness, over which a neighbour's share falls by e
BROAD_WIDTH = 0.15
BEYOND = 0.05  # where there is no rival, one is taken to lie this far past the last neighbour


@dataclass(frozen=True, slots=True)
class Neighbours:
    """Everything is in one order, the most alike first."""

    wordings: list[Wording]
    cosines: list[float]
    likeness: Array
    weights: Array  # by kernel ridge regression, so that near-copies do not outvote a rival
    novelty: float  # how far the question lies from all that is known

    @classmethod
    def around(
        cls, asked: Vectors, points: dict[Wording, Vectors], cosines: dict[Wording, float]
    ) -> "Neighbours":
        unordered = list(points)
        matrix = np.array(list(points.values()))
        likeness = matrix @ asked
        order = np.argsort(-likeness)
        matrix = matrix[order]
        likeness = likeness[order]
        among_them = np.exp(SHARPNESS * (matrix @ matrix.T - 1))
        to_asked = np.exp(SHARPNESS * (likeness - 1))
        weights = np.linalg.solve(among_them + RIDGE * np.eye(len(order)), to_asked)
        wordings = [unordered[place] for place in order.tolist()]
        novelty = float(1 - weights @ to_asked)
        return cls(wordings, [cosines[w] for w in wordings], likeness, weights, novelty)

    @property
    def beyond(self) -> float:
        return float(self.likeness[-1]) - BEYOND

    def shares(self, width: float) -> Array:
        nearness: Array = np.exp((self.likeness - self.likeness[0]) / width)
        return nearness / nearness.sum()
