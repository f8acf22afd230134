"""A model in this process as the checker."""

import math
import time

import pytest

from cag_serve.core.request import Request
from cag_serve.engines.base import LetterCall, complete
from cag_serve.engines.decoder import NextToken
from cag_serve.engines.local import LocalEngine
from cag_serve.matching.checker import Checker
from cag_serve.matching.exam import Exam
from cag_serve.matching.prompt import Case
from cag_serve.settings.model import Prices
from cag_serve.store.counters import Counters

ANSWERS = [
    "Parcels reach Norway in five working days, and we email a tracking link once yours has left.",
    "We open at 9.",
    "Refunds take 14 days from the day on which the return arrives.",
]


def checker_on(engine):
    return Checker(engine, Prices(), Counters(None, time.time))


async def letters(engine, question, answers, tenant):
    prompts = [Case(question, [answer], tenant).messages for answer in answers]
    call = LetterCall(prompts[0], tenant, prompts=prompts)
    choice, usage = await complete(engine, engine.asking_for_letters(call, "YPN", len(answers)))
    odds = [each["logprob"] for letter in choice.logprobs for each in letter["top_logprobs"]]
    return odds, usage.details["prompt_tokens_details"]["cached_tokens"] / usage.prompt_tokens


class Knowing:
    """Knows each answer's letter, and would rather write it in one token with the next."""

    context = 4096

    def __init__(self, vocabulary):
        self._vocabulary = vocabulary
        self.batches = []

    async def weigh(self, prompts, ids, tenant):
        self.batches.append(len(prompts))
        return [NextToken({id: self._logprob(prompt, id) for id in ids}, 0) for prompt in prompts]

    def _logprob(self, prompt, id):
        letter = self._vocabulary.join(prompt).partition(b"This gets ")[2][:1]
        token = self._vocabulary.bytes[id].strip()
        return math.log(0.3 if len(token) > 1 else 0.2 if token == letter else 0.001)


@pytest.mark.parametrize("right", ["NY", "YN", "NN", "YY", "PNY", "NYPN"])
async def test_no_vocabulary_changes_a_verdict(engine, right):
    vocabulary = engine.vocabulary
    assert len(vocabulary.encode_exactly("NY")) == 1
    decoder = Knowing(vocabulary)
    checker = checker_on(LocalEngine("knowing", vocabulary, decoder, 8))
    case = Case("Which?", [f"This gets {letter}." for letter in right], "shop")
    given = (await checker.ask(case, "hit", None)).given
    assert "".join(verdict.letter for verdict in given) == right
    assert [round(verdict.wrong, 1) for verdict in given] == [letter == "N" for letter in right]
    assert decoder.batches == [len(right)]


async def test_a_model_that_means_no_letter_gives_no_verdict(smol):
    checker = checker_on(LocalEngine("knowing", smol.vocabulary, Knowing(smol.vocabulary), 8))
    case = Case("Which?", ["This gets Y.", "This gets a speech."], "shop")
    assert (await checker.ask(case, "hit", None)).given is None


async def test_a_batch_on_cached_prefixes_gives_the_models_own_odds(engine):
    question = "Do you ship to Oslo?"
    assert (await letters(engine, "Is Norway far?", ANSWERS[:2], "first"))[1] == 0
    odds, cached = await letters(engine, question, ANSWERS, "first")
    assert cached > 0.7

    plain = []
    for answer in ANSWERS:
        prompt = await engine.encode(Request(Case(question, [answer], "").messages))
        [first] = await engine.decoder.score(prompt, [0], len(engine.vocabulary), "")
        shares = {engine.vocabulary.bytes[id]: math.exp(logprob) for id, logprob in first.top}
        plain += [math.log(shares[each] + shares[b" " + each]) for each in (b"Y", b"P", b"N")]
    assert odds == pytest.approx(plain, abs=0.4)  # the weights may be 16 bits wide


async def test_a_warm_answer_is_not_read_again_except_for_another_tenant(qwen):
    await letters(qwen, "Is Norway far?", ANSWERS[:1], "warm")
    assert (await letters(qwen, "Do you ship to Oslo?", ANSWERS[:1], "warm"))[1] > 0.8
    assert (await letters(qwen, "Do you ship to Oslo?", ANSWERS[:1], "cold"))[1] == 0


async def test_the_exam_turns_a_small_model_away_for_good(smol):
    exam = Exam(checker_on(smol), qualify=True, deadline=25)
    await exam.sit()
    assert (exam.standing, exam.report()["cause"]) == ("failed", "misjudges")
