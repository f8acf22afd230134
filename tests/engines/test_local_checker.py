"""A model in this process as the checker."""

import math
import time

import pytest

from cag_serve.core.request import Request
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


async def prompts_for(engine, question, answers):
    return [await engine.encode(Request(Case(question, [each], "").messages)) for each in answers]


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
    ids = [id for letter in "YPN" for id in engine.vocabulary.spellings_of(letter)]
    earlier = await prompts_for(engine, "Is Norway far?", ANSWERS[:2])
    await engine.decoder.weigh(earlier, ids, "batch")
    prompts = await prompts_for(engine, "Do you ship to Oslo?", ANSWERS)
    weighed = await engine.decoder.weigh(prompts, ids, "batch")
    assert weighed[0].cached > weighed[1].cached > weighed[2].cached > 0

    for prompt, following in zip(prompts, weighed):
        [alone] = await engine.decoder.score(prompt, [0], len(engine.vocabulary), "")
        plain = {id: logprob for id, logprob in alone.top if id in ids}
        # Some CPUs run it in 16 bits, where the error grows with the value.
        assert following.logprobs == pytest.approx(plain, abs=0.3, rel=0.05)


async def test_a_warm_answer_is_not_read_again_except_for_another_tenant(qwen):
    async def cached_share(question, tenant):
        checker = checker_on(qwen)
        await checker.ask(Case(question, ANSWERS[:1], tenant), "hit", None)
        return checker.cached_tokens / checker.prompt_tokens

    assert await cached_share("Is Norway far?", "warm") == 0
    assert await cached_share("Do you ship to Oslo?", "warm") > 0.8
    assert await cached_share("Do you ship to Oslo?", "cold") == 0


async def test_the_exam_turns_a_small_model_away_for_good(smol):
    exam = Exam(checker_on(smol), qualify=True, deadline=25)
    await exam.sit()
    assert (exam.standing, exam.report()["cause"]) == ("failed", "misjudges")
