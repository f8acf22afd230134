"""What one tenant's labels have shown, and whether its semantic hits are held back.

All of it follows from the labels in their order, so every replica and restart agrees. Only the
event loop changes it.
"""

from collections import defaultdict, deque
from itertools import islice

from cag_serve.matching.errors import GRADE, TRIAL, Label, count_wrong
from cag_serve.matching.fit import PRIORS, Contender, Fit
from cag_serve.matching.risk import interval

LABELS_KEPT = 4000  # of each kind
AUDITS_COUNTED = 1000
RECENT = 1500  # lookups that the cut-off is set on
LATEST_GRADES = 30  # they show a sudden change long before all the grades do
ERRORS_TO_HOLD = 3
WATCHED = 20  # hits that are all graded, after a wrong one
TRIALS_TO_RESUME = 100  # in a row, with none wrong
SOONEST_REFIT = 5  # labels
LATEST_REFIT = 100
REFIT_GROWTH = 0.1


class Calibration:
    def __init__(self, budget: float) -> None:
        self.fit = Fit.unlearned(budget)
        self.labels: defaultdict[str, deque[Label]] = defaultdict(lambda: deque(maxlen=LABELS_KEPT))
        self.recent: deque[Contender] = deque(maxlen=RECENT)
        self.count = 0
        self.fitted_at = 0
        self.whitened_at = 0
        self.is_over_budget = False  # beyond doubt, so that semantic hits are held back
        self.watched = 0  # hits that are yet to be graded one by one
        self.clean_trials = 0

    @property
    def is_due(self) -> bool:
        step = min(LATEST_REFIT, SOONEST_REFIT + REFIT_GROWTH * self.count)
        return self.count - self.fitted_at >= step

    @property
    def has_erred(self) -> bool:
        return any(count_wrong(self.latest(kind)) for kind in (GRADE, TRIAL))

    def add(self, label: Label) -> None:
        self.labels[label.kind].append(label)
        self.count += 1
        if label.kind == GRADE and label.agreed is False:
            self._after_a_wrong_hit()
        elif label.kind == TRIAL and self.is_over_budget:
            self._after_a_trial(label)

    def forget(self, *kinds: str) -> None:
        for kind in kinds:
            self.labels.pop(kind, None)
        self.fit = Fit.unlearned(self.fit.budget)
        self.recent.clear()
        self.fitted_at = 0

    def latest(self, kind: str, count: int = AUDITS_COUNTED) -> list[Label]:
        return list(islice(reversed(self.labels[kind]), count))

    def _after_a_wrong_hit(self) -> None:
        self.watched = WATCHED
        for grades in (self.latest(GRADE, LATEST_GRADES), self.latest(GRADE)):
            wrong = count_wrong(grades)
            if wrong >= ERRORS_TO_HOLD and interval(wrong, len(grades))[0] > self.fit.budget:
                self.is_over_budget = True
                self.clean_trials = 0
                self.forget(*PRIORS)  # the verdicts that led here are not to be trusted

    def _after_a_trial(self, label: Label) -> None:
        self.clean_trials = 0 if label.agreed is False else self.clean_trials + 1
        if self.clean_trials >= TRIALS_TO_RESUME:
            # These trials tell of the cache as it is now, and the grades before them do not.
            self.labels[GRADE] = deque(self.latest(TRIAL, TRIALS_TO_RESUME)[::-1], LABELS_KEPT)
            self.is_over_budget = False
            self.watched = WATCHED
