"""Two runs side by side: which replies changed, and whether that is more than noise."""

import math
from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

from cag_serve.commands.evaluation.results import Grade, Graded, Run

_UNHELPED = {Grade.wrong, Grade.failed, Grade.needlessly_declined}
# Each is tested by itself, so that more good replies cannot hide more wrong ones.
FAULTS = {
    "wrong": {Grade.wrong},
    "wrong, failed or needlessly declined": _UNHELPED,
    "any fault": _UNHELPED | {Grade.incomplete},
}
DEVIATIONS = 2  # chance alone exceeds them about once in forty
# A short log, or one answer that is served often, cannot reach that. There a loss counts
# if it is this large a share of the replies, and this many times the gain.
LARGE_SHARE = 0.05
ONE_SIDED = 3


class Change(BaseModel):
    before: Graded
    after: Graded


class Movement(BaseModel):
    """Of one kind of fault."""

    worse: int
    better: int
    is_regression: bool


class RunComparison(BaseModel):
    against: str
    compared: int
    faults: dict[str, Movement]
    regression: bool
    changes: list[Change]  # the greatest loss first


def compare(earlier: Run, later: Run, name: str) -> RunComparison:
    before, after = _by_asking(earlier.replies), _by_asking(later.replies)
    pairs = [Change(before=before[key], after=after[key]) for key in after if key in before]
    pairs = [pair for pair in pairs if Grade.ungraded not in (pair.before.grade, pair.after.grade)]
    faults = {fault: _movement(pairs, grades) for fault, grades in FAULTS.items()}
    changes = [pair for pair in pairs if pair.before.grade is not pair.after.grade]
    return RunComparison(
        against=name,
        compared=len(pairs),
        faults=faults,
        regression=any(movement.is_regression for movement in faults.values()),
        changes=sorted(changes, key=lambda pair: pair.after.grade.rank - pair.before.grade.rank),
    )


def _by_asking(replies: Iterable[Graded]) -> dict[tuple[object, ...], Graded]:
    """The third asking of a question is set beside its third, wherever each is in its log."""
    asked: Counter[tuple[str, ...]] = Counter()
    found: dict[tuple[object, ...], Graded] = {}
    for reply in sorted(replies, key=lambda reply: reply.number):
        conversation = (*reply.history, reply.question)
        asked[conversation] += 1
        found[conversation, asked[conversation]] = reply
    return found


def _movement(pairs: list[Change], faulty: set[Grade]) -> Movement:
    """A sign test. Hits on one answer rise and fall together, so they are one observation."""
    steps: Counter[int] = Counter()
    by_answer: Counter[tuple[str, str]] = Counter()
    for pair in pairs:
        step = (pair.after.grade in faulty) - (pair.before.grade in faulty)
        steps[step] += 1
        by_answer[pair.before.reply, pair.after.reply] += step
    worse, better = steps[1], steps[-1]
    loss = worse - better
    noise = DEVIATIONS * math.hypot(*by_answer.values())
    is_large = loss >= LARGE_SHARE * len(pairs) and worse >= ONE_SIDED * better
    is_regression = loss > 0 and (loss >= noise or is_large)
    return Movement(worse=worse, better=better, is_regression=is_regression)
