import random

import pytest

from cag_serve.core.deltas import Usage
from cag_serve.core.reply import Answer, Grounding
from cag_serve.matching.proofs import (
    Variety,
    disproven_for,
    hold_other_facts,
    holds_for,
    proven_for,
)

NAMES = [f"customer {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


def after(held, failed=()):
    answer, variety = Answer(["It costs $5."], Usage(), Grounding(0)), Variety()
    for values in held:
        answer = proven_for(answer, values, variety.note("prompt", values))
    for values in failed:
        answer = disproven_for(answer, values)
    return answer


def test_a_variable_with_few_values_is_proven_for_each():
    answer = after([{"plan": plan} for plan in "abcdefgh"])
    assert holds_for(answer, {"plan": "a"}) and not holds_for(answer, {"plan": "z"})


def test_two_such_variables_are_proven_together():
    pairs = [("basic", "France"), ("gold", "France"), ("basic", "Japan")]
    answer = after([{"plan": plan, "country": country} for plan, country in pairs])
    assert not holds_for(answer, {"plan": "gold", "country": "Japan"})


@pytest.mark.parametrize("form", ["2027-01-{:02}", "{} January", "Jan {}", "{}/1", "1月{}日"])
def test_a_day_is_never_let_go(form):
    answer = after([{"today": form.format(day)} for day in range(1, 20)])
    assert not holds_for(answer, {"today": form.format(20)})


def test_the_time_of_day_is_let_go_within_its_day():
    answer = after([{"now": f"2027-01-04T10:{minute}:00Z"} for minute in range(10, 30)])
    assert holds_for(answer, {"now": "2027-01-04T11:00:00Z"})
    assert not holds_for(answer, {"now": "2027-01-05T10:10:00Z"})


def test_a_failure_that_the_plan_explains_leaves_the_names_free():
    held = [{"name": name, "plan": "basic"} for name in NAMES[:12]]
    answer = after(held, failed=[{"name": NAMES[20], "plan": "gold"}])
    assert holds_for(answer, {"name": NAMES[25], "plan": "basic"})
    assert not holds_for(answer, {"name": NAMES[0], "plan": "gold"})


@pytest.mark.parametrize("seed", range(20))
def test_one_failure_among_many_values_ties_the_answer_to_those_that_held(seed):
    failed, unseen, *held = random.Random(seed).sample(NAMES, 20)
    answer = after([{"name": name} for name in held], failed=[{"name": failed}])
    assert all(holds_for(answer, {"name": name}) for name in held)
    assert not any(holds_for(answer, {"name": name}) for name in (failed, unseen))


@pytest.mark.parametrize(
    "a, b",
    [
        ("A transfer costs $5.", "A transfer costs $1."),
        ("Transfers cost $5 each.", "Transfers are free."),
        ("It arrives on Wednesday.", "It arrives on Sunday."),
        ("Llega el lunes.", "Llega el martes."),
        ("A transfer costs nothing.", "A transfer costs a small fee."),
        ("It is $2 at home and $5 abroad.", "It is $5 at home and $2 abroad."),
    ],
)
def test_a_form_that_was_filled_in_otherwise_disagrees(a, b):
    assert hold_other_facts(a, b)


def test_a_country_is_never_let_go_however_many_have_agreed():
    answer = Answer(["You may open an account."], Usage(), Grounding())
    for name in NAMES[:12]:
        answer = proven_for(answer, {"country": name}, ["country"])
    assert holds_for(answer, {"country": NAMES[0]})
    assert not holds_for(answer, {"country": NAMES[12]})
