import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from cag_serve.core.errors import StartError
from cag_serve.serving import flights
from cag_serve.settings.access import Limits
from cag_serve.settings.base import DAY, HOUR
from tests.harness import last_message, until

QUESTION, REWORDING = "How do I reset my password?", "How can I reset my password?"


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def test_each_context_gets_its_own_answer(serve, upstream):
    server = serve(model={"others": ["larger"]})
    call = turn(
        "assistant",
        None,
        tool_calls=[{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
    )

    def with_image(url):
        return [
            {"type": "text", "text": QUESTION},
            {"type": "image_url", "image_url": {"url": url}},
        ]

    def with_schema(name):
        return {"type": "json_schema", "json_schema": {"name": "s", "schema": {"required": [name]}}}

    contexts = [
        {},
        *({"before": [turn("system", prompt)]} for prompt in ("Be brief.", "Be thorough.")),
        *(
            {"before": [turn("user", topic), turn("assistant", "OK")]}
            for topic in ("On Linux", "On a Mac")
        ),
        *(
            {
                "question": None,
                "before": [turn("user", QUESTION), call, turn("tool", r, tool_call_id="1")],
            }
            for r in "ab"
        ),
        *(
            {"question": with_image(url)}
            for url in ("data:image/png;base64,AA==", "data:image/png;base64,AQ==")
        ),
        *({"response_format": with_schema(name)} for name in "ab"),
        {"model": "larger"},
        {"temperature": 0.1},
        {"stop": ["x"]},
        *({"cag": {"namespace": name}} for name in "ab"),
        *(
            {"before": [turn("user", text), turn("assistant", "Hello!")]}
            for text in ("Is there evening support?", "How much is a day?")
        ),
        {"before": [turn("assistant", "Hello Alice! How can I help you?")]},
    ]
    upstream.answer = lambda body: json.dumps(dict.fromkeys("ab", len(upstream.calls)))
    first = [server.ask(**{"question": QUESTION} | context) for context in contexts]
    again = [server.ask(**{"question": QUESTION} | context) for context in contexts]
    assert {a.cache for a in first} == {"miss"} and {a.cache for a in again} == {"exact"}
    assert [a.text for a in first] == [a.text for a in again]
    assert len({a.text for a in first}) == len(contexts)


def test_what_cannot_change_the_answer_does_not_split_it(serve):
    server = serve(model={"personal": False})
    server.ask(QUESTION)
    greetings = [turn("user", "Hi!"), turn("assistant", "Hello! How can I help you today?")]
    for context in (
        {"before": greetings},
        {"user": "u"},
        {"metadata": {"a": "b"}},
        {"n": 1},
        {"model": "scripted"},
    ):
        assert server.ask(QUESTION, **context).cache == "exact"
    assert server.ask([{"type": "text", "text": f"  {QUESTION}\n"}]).cache == "exact"


@pytest.mark.parametrize(
    "a, b",
    [
        (
            "Here is our policy on travel. " * 80 + "Are taxis paid?",
            "Here is our policy on travel. " * 80 + "Are trains paid?",
        ),
        (
            "You help guests of a hotel. " * 10 + "Is there a pool?",
            "You help guests of a hotel. " * 10 + "Is there a gym?",
        ),
        ("Translate into French: I am happy", "Translate into French: I am glad"),
        ("What does ls -r do?", "What does ls -R do?"),
        ("if a:\n  b\n  c", "if a:\n  b\nc"),
        ("如何开启双重验证？", "如何关闭双重验证？"),
    ],
    ids=["long prefix", "prefix", "template", "flag", "indentation", "chinese"],
)
def test_lookalike_questions_do_not_share(server, a, b):
    assert server.ask(a).text != server.ask(b).text


@pytest.mark.parametrize(
    "question, answer, other",
    [
        (
            "I am John, how do I reset my password?",
            "Hi John, use Settings.",
            "I am Mary, how do I reset my password?",
        ),
        (
            "i am john, how do i reset my password?",
            "hi john, use settings.",
            "how do i reset my password?",
        ),
        ("Where is order 10442?", "Order 10442 is in Leeds.", "Where is my order?"),
        ("Rose here. Where is my order?", "Thanks Rose, it has left.", "Where is my order?"),
    ],
)
def test_an_echoed_detail_never_reaches_another_question(server, upstream, question, answer, other):
    upstream.answer = lambda body: answer if last_message(body) == question else "Something else."
    server.ask(question)
    assert server.ask(other).text == "Something else."


def test_cache_control(server, upstream):
    upstream.answer = lambda body: f"Answer {len(upstream.calls)}"
    with pytest.raises(openai.InternalServerError) as raised:
        server.ask(QUESTION, control="only-if-cached")
    assert raised.value.status_code == 504
    assert server.ask(QUESTION, control="no-store").cache == "bypass"
    assert server.call("GET", "/cag/entries")["total"] == 0
    assert server.ask(QUESTION).text == "Answer 2"
    assert server.ask(QUESTION, control="no-cache").text == server.ask(QUESTION).text == "Answer 3"
    assert server.ask(f"/fresh {QUESTION}").text == server.ask(QUESTION).text == "Answer 4"
    assert last_message(upstream.calls[-1]) == QUESTION
    server.skip(100)
    assert server.ask(REWORDING, control="max-age=200").cache == "semantic"
    assert server.ask(REWORDING, control="max-age=50").cache == "miss"


def test_hits_do_not_keep_an_entry_alive_past_its_ttl(server):
    server.ask(QUESTION, cag={"ttl": 100})
    for _ in range(3):
        server.skip(30)
        assert server.ask(QUESTION).cache == "exact"
    server.skip(11)
    assert server.ask(REWORDING).cache == server.ask(QUESTION).cache == "miss"


def test_hits_extend_the_default_ttl_up_to_its_cap(server):
    server.ask(QUESTION), server.ask("What is a llama?")
    for _ in range(60):
        server.ask(QUESTION)
    server.skip(DAY + HOUR)
    assert [server.ask(q).cache for q in (QUESTION, "What is a llama?")] == ["exact", "miss"]
    server.skip(2 * DAY - HOUR + 1)
    assert server.ask(QUESTION).cache == "miss"


def test_answers_that_depend_on_the_time_are_short_lived(serve):
    server = serve(cache={"ttl_by_intent": {"troubleshoot": 30}})
    questions = ["What is today's exchange rate?", "Why is the app failing?", "I need my card now"]
    for question in questions:
        server.ask(question)
    server.skip(31)
    assert [server.ask(question).cache for question in questions] == ["miss", "miss", "exact"]


def test_identical_misses_cost_one_generation_and_survive_a_disconnect(server, upstream):
    server.ask("What is a llama?")
    upstream.open.clear()
    body = {"model": "cag", "messages": [turn("user", QUESTION)], "stream": True}
    leaver = server.client.chat.completions.create(**body)
    with ThreadPoolExecutor(50) as pool:
        asks = [pool.submit(server.ask, QUESTION, stream=bool(i % 2)) for i in range(50)]
        [flight] = server.service.flights._flying.values()
        until(lambda: flight.listeners == 51)
        leaver.close()
        until(lambda: flight.listeners == 50)
        assert server.ask("What is a llama?").cache == "exact"  # no miss holds a hit up
        upstream.open.set()
        assert {ask.result().text for ask in asks} == {upstream.distinct(upstream.calls[1])}
    assert len(upstream.calls) == 2


def test_a_cancelled_answer_stops_the_upstream_and_is_not_stored(server, upstream):
    upstream.open.clear()
    server.client.chat.completions.create(
        model="cag", messages=[turn("user", QUESTION)], stream=True
    ).close()
    until(lambda: upstream.disconnects)
    upstream.open.set()
    assert server.ask(QUESTION).cache == "miss"


def test_overload_is_refused_while_hits_go_on(serve, upstream):
    server = serve(limits={"generations": 1})
    server.ask(QUESTION)
    upstream.open.clear()
    with server.client.chat.completions.create(
        model="cag", messages=[turn("user", "A")], stream=True
    ):
        status, _, headers = server.http(
            "POST", "/v1/chat/completions", {"messages": [turn("user", "B")]}
        )
        assert (status, headers["Retry-After"], server.ask(QUESTION).cache) == (503, "1", "exact")


@pytest.mark.parametrize("limit", ["joined", "requests"])
def test_a_crowd_that_waits_for_one_answer_is_bounded(serve, upstream, monkeypatch, limit):
    if limit == "joined":
        monkeypatch.setattr(flights, "MAX_JOINED", 1)
    else:
        monkeypatch.setattr(Limits, "requests", 2)
    server = serve()
    upstream.open.clear()
    body, chat = {"messages": [turn("user", "A")]}, server.client.chat.completions
    with (
        chat.create(model="cag", stream=True, **body),
        chat.create(model="cag", stream=True, **body),
    ):
        status, reply, headers = server.http("POST", "/v1/chat/completions", body)
        assert (status, reply["error"]["code"], headers["Retry-After"]) == (503, "overloaded", "1")
        assert server.http("GET", "/cag/stats")[0] == 200
    upstream.open.set()
    until(lambda: server.http("POST", "/v1/chat/completions", body)[0] == 200)


def test_a_lookup_that_would_queue_too_long_is_a_miss_at_once(server):
    server.ask(QUESTION)
    server.service.candidates.places.limit = 0
    assert server.ask(REWORDING).cag["reason"] == "too many lookups are waiting"
    assert server.ask(QUESTION).cache == "exact"


def test_entries_survive_a_restart_and_a_new_embedder_but_not_a_new_model(serve):
    server = serve()
    text = server.ask(QUESTION).text
    for change in ({}, {"cache": {"embedder": "sentence-transformers/all-MiniLM-L12-v2"}}):
        server.stop()
        server = serve(**change)
        assert [(a.cache, a.text) for a in map(server.ask, (QUESTION, REWORDING))] == [
            ("exact", text),
            ("semantic", text),
        ]
    server.stop()
    assert serve(model={"name": "newer"}).ask(QUESTION).cache == "miss"


def test_a_broken_embedder_leaves_requests_answered_uncached(server, upstream, monkeypatch):
    server.ask(QUESTION)
    monkeypatch.setattr(server.service.embedder, "encoder", None)
    assert [server.ask(REWORDING).cache for _ in range(2)] == ["bypass", "bypass"]
    assert server.ask(QUESTION).cache == "exact" and len(upstream.calls) == 3


def test_cold_answers_are_read_back_and_checked_against_their_hash(serve, tmp_path):
    server = serve(cache={"hot_bytes": 1})
    text = server.ask(QUESTION).text
    assert server.ask(QUESTION).text == text
    with sqlite3.connect(tmp_path / "data" / "cag.db") as database:
        database.execute("UPDATE answers SET answer = replace(answer, 'reference', 'rumour')")
    again = server.ask(QUESTION)
    assert (again.cache, again.text) == ("miss", text)


@pytest.mark.parametrize(
    "args, named",
    [
        ({"cache": {"semantik": True}}, "cache.semantik"),
        ({"cache": {"error_budget": 2}}, "cache.error_budget"),
        ({"cache": {"embedder": "/no/such/model"}}, "cache.embedder"),
        ({"knowledge": {"sources": ["/no/such/folder"]}}, "knowledge.sources"),
        ({"auth": {"keys": [{"key_env": "NO_SUCH_VARIABLE"}]}}, "NO_SUCH_VARIABLE"),
    ],
)
def test_a_bad_setting_stops_the_start_by_name(serve, args, named):
    with pytest.raises(StartError, match=named):
        serve(**args)
