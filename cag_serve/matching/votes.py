"""What the verdicts on a question's neighbours say of each stored answer."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cag_serve.entries.entry import Entry, Wording
from cag_serve.matching.neighbours import BROAD_WIDTH, SHARP_WIDTH, Neighbours
from cag_serve.matching.risk import Array

COUNT_SCALE = 3  # brings a count's logarithm to about the range of the other features
_YES = 1
_NO = 255  # -1 as a byte; rows of bytes are much faster to fill than an array

_SIGNS = {True: _YES, False: _NO, None: 0}
FEATURES = (
    "yes_votes",
    "no_votes",
    "novelty",
    "sharp_yes_share",
    "broad_yes_share",
    "broad_no_share",
    "nearest_yes",
    "three_nearest_yeses",
    "nearest_no",
    "nearest_without_a_yes",
    "yeses",
    "noes",
)


@dataclass(frozen=True, slots=True)
class Votes:
    """A row for each entry that serves at least one neighbour."""

    entries: list[Entry]
    serves: np.ndarray  # by entry and neighbour
    features: Array  # by entry, in the order of FEATURES


def votes_of(near: Neighbours, wordings: Mapping[int, Wording], are_rivals: bool = False) -> Votes:
    """`are_rivals`: no question has two answers, so the strongest other entry votes against each."""
    entries, signs = _stances(near, wordings)
    yes = signs > 0
    no = signs < 0
    if are_rivals and len(entries) > 1:
        first, second = np.argsort(-(yes @ near.weights))[:2]
        no |= yes[np.where(np.arange(len(entries)) == first, second, first)] & ~yes

    def nearest(among: np.ndarray) -> Array:
        return np.asarray(np.where(among, near.likeness, near.beyond).max(1, initial=near.beyond))

    first_three = yes & (yes.cumsum(1) <= 3)
    broad = near.shares(BROAD_WIDTH)
    columns = {
        "yes_votes": yes @ near.weights,
        "no_votes": no @ near.weights,
        "novelty": np.full(len(entries), near.novelty),
        "sharp_yes_share": yes @ near.shares(SHARP_WIDTH),
        "broad_yes_share": yes @ broad,
        "broad_no_share": no @ broad,
        "nearest_yes": nearest(yes),
        "three_nearest_yeses": first_three @ near.likeness / first_three.sum(1),
        "nearest_no": nearest(no),
        "nearest_without_a_yes": nearest(~yes),
        "yeses": np.log(yes.sum(1)) / COUNT_SCALE,
        "noes": np.log1p(no.sum(1)) / COUNT_SCALE,
    }
    return Votes(entries, yes, np.column_stack([columns[name] for name in FEATURES]))


def _stances(near: Neighbours, wordings: Mapping[int, Wording]) -> tuple[list[Entry], np.ndarray]:
    """By entry and neighbour: 1 where it serves, -1 where it does not, and else 0."""
    width = len(near.wordings)
    rows: defaultdict[Entry, bytearray] = defaultdict(lambda: bytearray(width))
    for column, neighbour in enumerate(near.wordings):
        rows[neighbour.entry][column] = _YES
        for id, serves in (neighbour.verdicts or {}).items():
            if other := wordings.get(id):
                rows[other.entry][column] = _SIGNS[serves]
    entries = [entry for entry, row in rows.items() if _YES in row]
    signs = np.frombuffer(b"".join(rows[entry] for entry in entries), np.int8)
    return entries, signs.reshape(len(entries), width)
