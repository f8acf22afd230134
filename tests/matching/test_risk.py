import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from cag_serve.matching.calibration import TRIALS_TO_RESUME, Calibration
from cag_serve.matching.errors import GRADE, TRIAL, Label
from cag_serve.matching.risk import RiskModel, interval, lowest_cutoff


def test_the_risk_model_finds_the_true_chances():
    chance = np.random.default_rng(0)
    features = chance.normal(size=(4000, 1))
    outcomes = chance.random(4000) < expit(3 * features[:, 0] - 1)
    model = RiskModel.prior([0, 0], [5, 5]).updated(features, outcomes)
    assert np.allclose(model.chance([[0], [1]]), expit([-1, 2]), atol=0.03)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=60, unique=True), st.floats(0.001, 0.2))
def test_hits_above_the_cutoff_are_within_the_budget(chances, budget):
    served = [chance for chance in chances if chance >= lowest_cutoff(chances, budget, 0.1)]
    assert sum(1 - chance for chance in served) <= budget * len(served)


@given(st.integers(0, 50), st.integers(1, 50))
def test_the_interval_holds_the_measured_rate(wrong, right):
    low, high = interval(wrong, wrong + right)
    assert 0 <= low <= wrong / (wrong + right) <= high <= 1


def after(*runs):
    learned = Calibration(0.01)
    for kind, agreed, count in runs:
        for _ in range(count):
            learned.add(Label(kind, agreed))
    return learned


def test_neither_two_wrong_hits_nor_many_incomplete_ones_hold_hits_back():
    assert not after((GRADE, False, 2), (GRADE, None, 50)).is_over_budget


def test_a_sudden_run_of_wrong_hits_is_not_drowned_by_a_good_past():
    assert after((GRADE, True, 900), (GRADE, False, 3)).is_over_budget


def test_only_trials_in_a_row_that_are_right_let_hits_resume():
    held = (GRADE, False, 3)
    nearly = (TRIAL, True, TRIALS_TO_RESUME - 1)
    assert after(held, (GRADE, True, 500)).is_over_budget
    assert after(held, nearly, (TRIAL, False, 1), nearly).is_over_budget
    assert not after(held, nearly, (TRIAL, None, 1)).is_over_budget
