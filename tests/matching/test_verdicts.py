"""A checker's reply, as a letter for each answer and the chance that it is right."""

import math

import pytest

from cag_serve.core.deltas import Choice
from cag_serve.matching.verdicts import verdicts_in


def chances_of_yes(choice, answers):
    verdicts = verdicts_in(choice, answers)
    return verdicts and [1 - verdict.wrong for verdict in verdicts]


def token(text, share, others=None):
    listed = [] if others is None else [(text, share), *others.items()]
    top = [{"token": other, "logprob": math.log(chance)} for other, chance in listed]
    return {"token": text, "logprob": math.log(share), "top_logprobs": top}


def read(answers, *tokens):
    text = "".join(each["token"] for each in tokens)
    return chances_of_yes(Choice(text, logprobs=list(tokens)), answers)


@pytest.mark.parametrize(
    "text", ["YNY", "Y N Y", " Y\nN\nY\n", "Y, N, Y.", "**YNY**", '["Y","N","Y"]']
)
def test_letters_alone_are_certain(text):
    assert chances_of_yes(Choice(text), 3) == [1, 0, 1]


@pytest.mark.parametrize("text", ["", "Y", "YNY", "yn", "1. Y", "Ye", "No", "是否", "ＹＮ"])
def test_anything_but_one_letter_an_answer_is_no_verdict(text):
    assert chances_of_yes(Choice(text), 2) is None


def test_a_letter_is_weighed_against_the_other_letter():
    yes = token("Y", 0.6, {"N": 0.2, "The": 0.2})
    no = token("N", 0.9, {"Y": 0.1})
    assert read(2, yes, no) == pytest.approx([0.75, 0.1])


def test_spaces_do_not_count():
    first = token("Y", 0.5, {" Y": 0.3, "\nN": 0.2})
    last = token(" N", 0.7, {" Y": 0.3})
    assert read(2, first, token(" ", 0.4), last) == pytest.approx([0.8, 0.3])


def test_letters_in_one_token_are_each_weighed_given_those_before():
    merged = token("YN", 0.6, {"YY": 0.2, "NY": 0.1, "N": 0.1})
    assert read(2, merged) == pytest.approx([0.8, 0.25])


def test_without_alternatives_all_the_rest_counts_as_the_other_letter():
    assert read(2, token("Y", 0.7), token("N", 0.8)) == pytest.approx([0.7, 0.2])
    assert read(2, token("YY", 0.8)) == pytest.approx([0.8, 0.8])


def test_a_sure_yes_stays_sure_when_no_is_not_listed():
    assert read(1, token("Y", 0.999, {"The": 0.0009}))[0] > 0.999


def test_a_forced_letter_that_the_model_would_not_write_is_not_sure():
    assert read(1, token("Y", 1e-6, {"The": 0.6, "I": 0.3})) == pytest.approx([0.5])


def test_of_whole_words_only_no_counts():
    others = {"Yes": 0.1, "no": 0.1, "N": 0.1, "Your": 0.4, "Note": 0.2}
    assert read(1, token("Y", 0.1, others)) == pytest.approx([1 / 3])


def test_an_incomplete_answer_is_not_a_wrong_one():
    partial = token("P", 0.6, {"Y": 0.3, "N": 0.1})
    assert verdicts_in(Choice("P", logprobs=[partial]), 1) == [("P", pytest.approx(0.1))]


def test_dress_around_the_letters_changes_no_probability():
    bold = [token("**", 0.5, {"N": 0.5}), token("Y", 0.8, {"N": 0.2}), token("**", 0.9)]
    assert read(1, *bold) == pytest.approx([0.8])


def test_letters_in_a_models_thinking_are_passed_over():
    tokens = [token("Y", 0.99), token("</think>", 0.9), token("Y", 0.6, {"N": 0.4})]
    assert chances_of_yes(Choice("Y", logprobs=tokens), 1) == pytest.approx([0.6])


@pytest.mark.parametrize(
    "logprobs",
    [
        [None],
        ["Y"],
        [{}],
        [{"token": None, "logprob": 0}],
        [{"token": "Y", "logprob": None}],
        [{"token": "Y", "logprob": "high"}],
        [{"token": "Y", "logprob": 0, "top_logprobs": {"Y": 0}}],
        [{"token": "token_id:56", "logprob": -0.1}],
        [{"token": "Y", "logprob": -0.1}],  # one letter of two
    ],
)
def test_unreadable_probabilities_leave_the_letters(logprobs):
    assert chances_of_yes(Choice("YN", logprobs=logprobs), 2) == [1, 0]


@pytest.mark.parametrize("logprob, chance", [(1000, 1), (-9999, 0.5), (math.nan, 0.5)])
def test_any_number_gives_a_probability(logprob, chance):
    assert read(1, {"token": "Y", "logprob": logprob}) == [chance]
