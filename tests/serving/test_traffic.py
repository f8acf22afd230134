"""What bots and agents send: varying prompts, later turns, pasted context, tool calls."""

import asyncio
import json
import random
import re
from datetime import date, timedelta

import pytest

from cag_serve.core.errors import StartError
from tests.harness import last_message

QUESTION, OTHER_WORDS = "How do I reset my password?", "I forgot my password and can't log in"
RESET = "Open Settings and press Reset."
NAMES = ["Ana", "Boris", "Chloé", "Dmitri", "Eun-ji", "Farid", "Greta", "Hugo", "Inés", "Jonas"]
NAMES += ["Kemal", "Lucia"]
PROMPT = "You help {name}, who is on the {plan} plan. Today is {today}."
FEES = {"basic": 3, "plus": 3, "gold": 0}


def turn(role, content):
    return {"role": role, "content": content}


def chat(topic):
    return [turn("user", f"Tell me about {topic}"), turn("assistant", f"All about {topic}.")]


def as_user(server, question, name, plan="basic", today="2027-01-04", describe=True):
    values = {"name": name, "plan": plan, "today": today}
    cag = {"variables": values} if describe else None
    asked = server.ask(question, before=[turn("system", PROMPT.format(**values))], cag=cag)
    server.settle()
    return asked


def values_in(body):
    return re.match(
        r"You help (.+), who is on the (\w+) plan. Today is (.+)\.", body["messages"][0]["content"]
    ).groups()


@pytest.mark.parametrize("by_the_operator", [False, True])
def test_an_answer_crosses_to_other_names_once_they_have_shown_themselves_many(
    checked, upstream, by_the_operator
):
    server = checked(cache={"variables": {"name": r"You help (.+?),"} if by_the_operator else {}})
    upstream.answer = lambda body: f"Hi {values_in(body)[0]}! {RESET}"
    asked = [as_user(server, QUESTION, name, describe=not by_the_operator) for name in NAMES]
    assert [a.cache for a in asked] == ["miss"] * 10 + ["semantic"] * 2
    assert asked[-1].text == RESET and asked[-1].cag["checked"]
    assert as_user(server, QUESTION, "Ana", describe=not by_the_operator).text == f"Hi Ana! {RESET}"
    assert (
        server.ask(
            QUESTION, before=[turn("system", PROMPT.format(name="Zed", plan="basic", today="x"))]
        ).cache
        == "miss"
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_no_answer_that_holds_or_depends_on_a_variable_reaches_another_value(
    checked, upstream, seed
):
    answers = {
        QUESTION: lambda name, plan, today: f"Hello, {name}. {RESET}",
        "Who owns this account?": lambda name, plan, today: f"The owner is {name.upper()}.",
        "Whose card is on file?": lambda name, plan, today: f"Das ist {name.lower()}s Karte.",
        "What is the transfer fee?": lambda name, plan, today: (
            f"A transfer costs {FEES[plan]} euros."
        ),
        "Is the lounge included?": lambda name, plan, today: (
            f"The airport lounge is {'' if plan == 'gold' else 'not '}included for you."
        ),
        "When would a new card arrive?": lambda name, plan, today: (
            f"A new card arrives on {date.fromisoformat(today) + timedelta(7):%A}."
        ),
    }
    upstream.answer = lambda body: answers[last_message(body)](*values_in(body))
    server, chance, crossed = checked(), random.Random(seed), 0
    given = {(QUESTION, RESET)}
    upstream.check = lambda case: "".join(
        "NY"[(case["question"], a) in given] for a in case["answers"]
    )
    for _ in range(130):
        question = chance.choice(list(answers))
        values = chance.choice(NAMES), chance.choice(list(FEES)), f"2027-01-0{chance.randint(4, 6)}"
        asked = as_user(server, question, *values)
        assert asked.text in (answers[question](*values), question == QUESTION and RESET), values
        given.add((question, asked.text))
        crossed += asked.cache == "semantic"
    assert crossed > 10


def test_prompts_that_differ_in_a_few_places_get_a_proposal_that_works(serve, checked, upstream):
    server = serve()
    upstream.answer = lambda body: RESET
    for name, day in zip(["Ana Lima", *NAMES[1:5]], "44556"):
        as_user(server, QUESTION, name, today=f"2027-01-0{day}", describe=False)
    [proposal] = server.call("GET", "/cag/stats")["proposals"]
    assert (proposal["misses"], proposal["hits_gained"]) == (5, 4) and "Ana" not in str(proposal)
    prompt = PROMPT.format(name="Li Wei", plan="basic", today="2028-03-09")
    assert [re.search(p, prompt)[1] for p in proposal["variables"].values()] == [
        "Li Wei",
        "2028-03-09",
    ]


def test_the_values_of_a_json_profile_get_a_regex_each(server):
    for name, plan in zip(NAMES, FEES):
        server.ask(QUESTION, before=[turn("system", json.dumps({"name": name, "plan": plan}))])
        server.settle()
    [proposal] = server.call("GET", "/cag/stats")["proposals"]
    prompt = json.dumps({"name": "Li", "plan": "free"})
    assert [re.search(p, prompt)[1] for p in proposal["variables"].values()] == ["Li", "free"]


def test_a_variables_regex_needs_one_group(serve):
    with pytest.raises(StartError, match="cache.variables.*one group"):
        serve(cache={"variables": {"name": r"You help \w+"}})


def test_a_history_free_answer_serves_a_later_turn_only_if_the_checker_agrees(checked, upstream):
    server = checked()
    upstream.check = lambda case: "N" if "routers" in str(case["context"]) else "Y"
    first = server.ask(QUESTION)
    later = server.ask(QUESTION, before=chat("fees"))
    assert (later.cache, later.cag["checked"], later.text) == ("semantic", True, first.text)
    assert "user: Tell me about fees" in upstream.checks[0]["context"]
    assert server.ask(OTHER_WORDS, before=chat("fees")).text == first.text
    # Neither yes holds in another conversation, or in none.
    assert server.ask(QUESTION, before=chat("routers")).text != first.text
    upstream.check = lambda case: "N" * len(case["answers"])
    assert server.ask(OTHER_WORDS).cache == "miss"


def test_an_answer_that_was_written_with_a_history_stays_with_it(checked, serve, upstream):
    server = checked()
    server.ask("How much is it?")
    upstream.answer = lambda body: f"About {body['messages'][0]['content']}."
    for question in ("How much is it?", "What are the side effects?"):
        for topic in (drugs := ("aspirin", "insulin", "statins")):
            text = server.ask(question, before=chat(topic)).text
            assert not any(other in text for other in drugs if other != topic)
            assert topic in text or "side effects" in question  # "it" never leaves its history


def test_a_later_turn_that_is_marked_wrong_is_not_served_again(checked):
    server = checked()
    first, hit = server.ask(QUESTION), server.ask(QUESTION, before=chat("routers"))
    server.call("POST", "/cag/feedback", {"completion_id": hit.id, "correct": False})
    assert (
        server.ask(QUESTION, before=chat("routers")).text != first.text == server.ask(QUESTION).text
    )


def test_questions_that_keep_coming_in_later_turns_are_answered_in_advance(checked, upstream):
    server = checked()
    upstream.answer = lambda body: RESET if last_message(body) == QUESTION else "All about fees."
    upstream.check = lambda case: "".join("NY"[answer == RESET] for answer in case["answers"])
    asked = [
        (server.ask(QUESTION, before=chat(topic)), server.settle())[0]
        for topic in ("tea", "rail", "fees")
    ]
    assert [a.cache for a in asked] == ["miss", "miss", "semantic"]
    assert upstream.purposes.count("foresight") == 1 and len(upstream.calls[2]["messages"]) == 1


def test_answers_in_advance_stop_when_hits_do_not_earn_them_back(checked, upstream, monkeypatch):
    server = checked()
    upstream.check = lambda case: "N" * len(case["answers"])
    for number in range(45):
        (
            server.ask(f"What does parcel {number} weigh?", before=chat(f"order {number}")),
            server.settle(),
        )
    assert upstream.purposes.count("foresight") == 25


def test_a_marked_question_matches_by_meaning_within_equal_context(server, upstream):
    def ask(context, question):
        return server.ask(f"{context}\n\nQuestion: {question}", cag={"question": question})

    manual = "Passwords are reset under Settings. " * 100
    first = ask(manual, QUESTION)
    assert ask(manual, "How can I reset my password?").text == first.text
    assert ask(manual + "Or by phone.", QUESTION).cache == "miss"
    assert manual in last_message(upstream.calls[0])
    body = {"messages": [turn("user", "A")], "cag": {"question": "B"}}
    status, reply, _ = server.http("POST", "/v1/chat/completions", body)
    assert (status, reply["error"]["param"]) == (400, "cag.question")


@pytest.mark.parametrize("stream", [False, True])
def test_an_agents_repeated_run_replays_its_tool_calls_under_new_ids(checked, upstream, stream):
    tools = [
        {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
    ]

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return f"It is {last_message(body)}."
        function = {"name": "weather", "arguments": json.dumps({"city": "Oslo"})}
        return {
            "tool_calls": [
                {"id": f"c{len(upstream.calls)}", "type": "function", "function": function}
            ]
        }

    def complete(messages):
        asking = {"model": "cag", "messages": messages, "tools": tools}
        if not stream:
            return server.client.chat.completions.create(**asking).choices[0]
        with server.client.chat.completions.stream(**asking | {"tools": strict}) as events:
            return events.get_final_completion().choices[0]

    def run(question, result):
        messages = [turn("user", question)]
        first = complete(messages)
        [call] = first.message.tool_calls
        assert first.finish_reason == "tool_calls"
        function = {"name": call.function.name, "arguments": call.function.arguments}
        messages.append(
            {
                "role": "assistant",
                "tool_calls": [{"id": call.id, "type": "function", "function": function}],
            }
        )
        messages.append(turn("tool", result) | {"tool_call_id": call.id})
        return call.id, complete(messages).message.content

    strict = [{"type": "function", "function": tools[0]["function"] | {"strict": True}}]
    server, upstream.answer = checked(), answer
    question = "What is the weather in Oslo today?"
    first_id, text = run(question, "sunny")
    server.skip(60)
    second_id, again = run(question, "sunny")
    assert first_id != second_id and text == again == "It is sunny." and len(upstream.calls) == 2
    assert run(question, "wet")[1] == "It is wet." and len(upstream.calls) == 3
    complete([turn("user", "what is the weather in Oslo today")])
    assert len(upstream.calls) == 4


def test_the_agents_sdk_makes_no_upstream_call_the_second_time(server, upstream):
    from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    @function_tool
    def stock(item: str) -> str:
        """Counts the stock of an item."""
        return "7"

    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": "stock", "arguments": '{"item": "tea"}'},
    }
    upstream.answer = lambda body: (
        "Seven." if body["messages"][-1]["role"] == "tool" else {"tool_calls": [call]}
    )
    for _ in range(2):
        model = OpenAIResponsesModel(
            "cag", AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none")
        )
        agent = Agent(name="shop", instructions="Use the tools.", tools=[stock], model=model)
        run = Runner.run(
            agent, "How much tea is left?", run_config=RunConfig(tracing_disabled=True)
        )
        assert asyncio.run(run).final_output == "Seven." and len(upstream.calls) == 2


def pin(server, answer="Call us.", **fields):
    request = {"messages": [turn("system", "Be kind."), turn("user", QUESTION)]}
    return server.call("POST", "/cag/entries", {"request": request, "answer": answer, **fields})


@pytest.mark.parametrize("by", ["curating", "correcting"])
def test_a_new_pin_holds_for_the_tenant_but_crosses_no_fence(server, by):
    if by == "curating":
        pin(server, wide=True)
    else:
        entry = server.ask(QUESTION, temperature=0.2).cag["entry_id"]
        assert server.call("PUT", f"/cag/entries/{entry}", {"answer": "Call us."})["id"] == entry
    for context in (
        {},
        {"temperature": 1},
        {"before": chat("tea")},
        {"before": [turn("system", "Be terse.")]},
    ):
        assert server.ask(QUESTION, **context).text == "Call us."
        assert server.ask("How can I reset my password?", **context).text == "Call us."
    for fenced in (
        {"cag": {"namespace": "a"}},
        {"cag": {"collections": ["hr"]}},
        {"user": "ann"},
        {"response_format": {"type": "json_object"}},
    ):
        assert server.ask(QUESTION, **fenced).text != "Call us."


def test_a_narrowed_pin_keeps_to_its_request(server):
    pin(server, narrow=True)
    assert server.ask(QUESTION, before=[turn("system", "Be kind.")]).text == "Call us."
    assert server.ask(QUESTION).text != "Call us."


@pytest.mark.parametrize("has_checker", [False, True])
def test_nearby_misses_cannot_outvote_a_pin(serve, checked, upstream, has_checker):
    server = checked() if has_checker else serve(checker=False)
    upstream.answer = lambda body: RESET
    for opening in (
        "How would I",
        "How should I",
        "Tell me how to",
        "Where do I",
        "Help me",
        "I must",
    ):
        for ending in ("", " please", " quickly"):
            server.ask(f"{opening} reset my password{ending}", control="no-cache"), server.settle()
    pin(server, wide=True)
    assert server.ask("How can I reset my password?").text == "Call us."


def test_full_width_punctuation_is_punctuation(server):
    assert server.ask("如何重置密码？").text == server.ask("如何重置密码").text


def test_a_new_pin_goes_before_the_stored_answers_near_it(checked, upstream):
    server = checked()
    rewording, unrelated = "How can I reset my password?", "What is the transfer fee?"
    for question in (rewording, unrelated):
        server.ask(question)
    server.call(
        "POST", "/cag/entries", {"request": {"messages": [turn("user", QUESTION)]}, "answer": RESET}
    )
    upstream.check = lambda case: "Y" * len(case["answers"])
    assert server.ask(rewording).text == RESET
    assert server.ask(unrelated).cache == "exact"
