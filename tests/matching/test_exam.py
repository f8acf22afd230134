"""The exam, behind upstreams that misbehave as real ones do."""

import asyncio
import json
import time
from itertools import count

import pytest
from aiohttp import web

from cag_serve.engines.loading import load_engine
from cag_serve.matching import exam as exams
from cag_serve.matching.checker import Checker
from cag_serve.matching.exam import CASES, Exam
from cag_serve.matching.prompt import Case
from cag_serve.settings.model import ModelSettings, Prices
from cag_serve.store.counters import Counters
from tests.harness import until

TRUTHS = {case["question"]: case["verdicts"] for case in json.loads(CASES.read_bytes())}


def right(case):
    return TRUTHS[case["question"]]


def error(status, **headers):
    return web.json_response({"error": {"message": "Secret sk-1."}}, status=status, headers=headers)


def at_first(calls, check):
    made = count()
    return lambda case: check(case) if next(made) < calls else right(case)


async def slowly(case):
    await asyncio.sleep(0.7)
    return right(case)


def unsure(case):
    """Its letters are right, but a yes so unsure would never be a hit."""
    odds = [{"token": letter, "logprob": -0.5} for letter in right(case)]
    return {"message": {"content": right(case)}, "logprobs": {"content": odds}}


@pytest.fixture
async def checker(upstream):
    engine = load_engine(ModelSettings(base_url=upstream.url, name="scripted"))
    yield Checker(engine, Prices(), Counters(None, time.time))
    await engine.close()


@pytest.fixture
def sit(checker, upstream, monkeypatch):
    """The exam's report after its first try, or once it is passed."""
    monkeypatch.setattr(exams, "FIRST_PAUSE", {"waiting": 0.01, "failed": 0.01})

    async def report(check, deadline=20, to_the_end=False):
        upstream.check = check
        exam = Exam(checker, True, deadline)
        sitting = asyncio.create_task(exam.sit())
        await asyncio.wait_for(sitting if to_the_end else exam.first_try.wait(), 60)
        sitting.cancel()
        return exam.report()

    return report


@pytest.mark.parametrize(
    "check",
    [
        lambda case: ", ".join(right(case)),
        lambda case: right(case) + ".",
        lambda case: f"**{right(case)}**",
        at_first(1, lambda case: ""),
        at_first(1, lambda case: web.Response()),
        at_first(2, lambda case: error(500)),
    ],
    ids=["commas", "full stop", "bold", "no text", "no body", "errors"],
)
async def test_dress_and_slips_pass_at_the_first_try(sit, check):
    assert (await sit(check))["working"]


@pytest.mark.parametrize(
    "check, standing, cause",
    [
        (lambda case: "Y" * len(case["answers"]), "failed", "misjudges"),
        (lambda case: "P" * len(case["answers"]), "failed", "misjudges"),
        (lambda case: "N" * len(case["answers"]), "failed", "misjudges"),
        (lambda case: right(case).replace("N", "P"), "failed", "misjudges"),
        (unsure, "failed", "misjudges"),
        (lambda case: "Certainly!", "failed", "no_verdict"),
        (lambda case: error(404), "waiting", "not_found"),
        (lambda case: error(401), "waiting", "denied"),
        (lambda case: error(429), "waiting", "rate_limited"),
        (lambda case: error(503), "waiting", "unreachable"),
    ],
)
async def test_a_failure_is_named_in_our_own_words(sit, check, standing, cause):
    report = await sit(check)
    assert (report["working"], report["exam"], report["cause"]) == (False, standing, cause)
    assert "sk-1" not in report["finding"]


async def test_a_model_that_is_right_but_late_fails(sit, upstream):
    report = await sit(slowly, deadline=0.5)
    assert (report["cause"], len(upstream.checks)) == ("late", exams.SLIPS)
    assert "checker.deadline" in report["finding"]


async def test_a_slow_first_call_does_not_count(sit):
    assert (await sit(at_first(1, slowly), deadline=0.5, to_the_end=True))["working"]


async def test_a_server_that_takes_two_calls_at_once_passes(sit):
    places = asyncio.Semaphore(2)

    async def check(case):
        if places.locked():
            return error(429)
        async with places:
            await asyncio.sleep(0.05)
        return right(case)

    assert (await sit(check))["working"]


async def test_a_rate_limit_costs_no_answered_case(sit):
    made = count()
    answered = []

    def check(case):
        if next(made) % 9 > 2:
            return error(429, **{"Retry-After": "0.01"})
        answered.append(case["question"])
        return right(case)

    assert (await sit(check, to_the_end=True))["working"]
    assert sorted(answered) == sorted(TRUTHS)


@pytest.mark.parametrize("start", [lambda case: "Loading.", lambda case: error(404)])
async def test_after_a_bad_start_it_is_tried_again(sit, start):
    assert (await sit(at_first(7, start), to_the_end=True))["working"]


async def test_a_model_that_has_misjudged_must_pass_twice(sit, upstream):
    assert (await sit(at_first(1, lambda case: "YYY"), to_the_end=True))["working"]
    assert len(upstream.checks) == 1 + 2 * len(TRUTHS)


async def test_with_a_long_deadline_all_cases_are_sent_together(sit, upstream):
    async def check(case):
        while len(upstream.checks) < len(TRUTHS):
            await asyncio.sleep(0.01)
        return right(case)

    assert (await sit(check, deadline=600))["working"]


async def test_a_late_check_is_spent_and_in_a_row_they_are_reported(checker, upstream):
    upstream.check = slowly
    exam = Exam(checker, False, 0.05)
    case = Case(next(iter(TRUTHS)), ["Press Disable."], "shop")
    for _ in range(3):
        assert exam.report()["working"]
        late = await checker.ask(case, "hit", 0.05)
        assert (late.failure, late.cost) == ("late", checker.estimate(case))
    assert (exam.report()["cause"], checker.outage.allows_a_check()) == ("late", False)


def test_health_and_the_statistics_say_why_no_checker_works(serve, upstream):
    upstream.check = lambda case: error(404)
    server = serve()
    said = server.call("GET", "/health")["checker"]
    assert (said["working"], said["cause"]) == (False, "not_found") and "404" in said["finding"]
    assert server.call("GET", "/cag/stats")["checker"].items() >= said.items()
    upstream.check = right
    until(lambda: server.call("GET", "/health")["checker"]["working"])
