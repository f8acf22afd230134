"""Nothing is reused before the checker has seen it."""

import openai
import pytest
from aiohttp import web

from cag_serve.matching import outage

QUESTION = "How do I reset my password?"
SECRET = "Make up a recovery phrase for my new vault"
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"pin": "7291"}'}}
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


def test_an_answer_is_checked_once_and_only_when_it_is_asked_for_again(checked, upstream):
    server = checked()
    first = server.ask(QUESTION)
    server.settle()
    assert not upstream.checks
    with pytest.raises(openai.InternalServerError):
        server.ask(QUESTION, control="only-if-cached")
    again = server.ask(QUESTION)
    assert (again.cache, again.cag["checked"], again.text) == ("exact", True, first.text)
    [check] = upstream.checks
    assert (check["question"], check["answers"]) == (QUESTION, [first.text])

    server.stop()
    later = checked().ask(QUESTION, control="only-if-cached")
    assert (later.cache, later.cag["checked"], len(upstream.checks)) == ("exact", False, 1)


def test_what_the_checker_refuses_is_never_sent_again_and_is_deleted(checked, upstream):
    server = checked()
    upstream.answer = lambda body: f"Your phrase is apple river {len(upstream.calls)} stone."
    upstream.check = lambda case: "N"
    texts = [server.ask(SECRET).text for _ in range(3)]
    assert len(set(texts)) == 3
    assert texts[0] not in str(server.call("GET", "/cag/entries"))


def test_a_tool_call_is_shown_with_its_arguments(checked, upstream):
    server = checked()
    upstream.answer = lambda body: {"content": None, "tool_calls": [CALL]}
    upstream.check = lambda case: "YN"["7291" in case["answers"][0]]
    assert [server.ask("Add a user", tools=[TOOL]).cache for _ in range(2)] == ["miss", "miss"]


def test_the_checker_and_no_word_list_decides_what_is_a_secret(checked, upstream):
    server = checked()
    questions = ["Generate a random password", "I need the API key documentation"]
    upstream.check = lambda case: "NY"[questions.index(case["question"])]
    repeats = [(server.ask(question), server.ask(question))[1] for question in questions]
    assert [asked.cache for asked in repeats] == ["miss", "exact"]


def test_while_the_checker_is_down_the_rules_decide_on_exact_repeats(checked, upstream):
    server = checked()
    questions = [QUESTION, "Generate a random password", "What time is it in Oslo?"]
    for question in questions:
        server.ask(question, control="no-cache")
    upstream.check = lambda case: web.Response(status=500)
    for _ in range(outage.FAILURES_IN_A_ROW):
        server.ask(QUESTION, control="no-store")
    assert [server.ask(question).cache for question in questions] == ["exact", "miss", "miss"]


@pytest.mark.parametrize("again", ["How long does a refund take?", "When do I get my money back?"])
def test_an_invention_is_caught_beside_its_passages(checked, upstream, docs, again):
    server = checked(knowledge={"sources": [docs]})
    upstream.answer = lambda body: f"A refund takes 14 days, less fee {len(upstream.calls)} [1]."

    def reads_the_passages(case):
        is_asked = "invents" in case["body"]["messages"][0]["content"]
        sees = is_asked and "within 14 days" in str(case.get("passages"))
        return "YN"[sees] * len(case["answers"])

    upstream.check = reads_the_passages
    assert server.ask("How long does a refund take?").text != server.ask(again).text
