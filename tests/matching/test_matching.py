import json

import numpy as np
import pytest

from cag_serve.text.numbers import with_digits
from tests.harness import ROOT, last_message
from tests.support_desk import ANSWERS, QUESTIONS

QUESTION, REWORDING = "How do I reset my password?", "How can I reset my password?"
RESET = "Open Settings, choose Security and press Reset. We then email you a link that works for 20 minutes."
TRIPLES = [
    json.loads(line)
    for line in (ROOT / "tests" / "data" / "near_misses.jsonl").read_text().splitlines()
]


def test_no_near_miss_is_served_and_most_rewordings_are(serve):
    server, hits = serve(cache={"audit_rate": 0}), 0
    for triple in TRIPLES:
        stored = server.ask(triple["question"]).text
        assert server.ask(triple["near_miss"]).text != stored, triple
        hits += server.ask(triple["rewording"]).text == stored
    assert hits >= 0.65 * len(TRIPLES)


def test_wordings_with_one_answer_become_one_entry_unless_it_says_next_to_nothing(server, upstream):
    texts = {QUESTION: RESET, "I forgot my password": RESET}
    upstream.answer = lambda body: texts.get(last_message(body), "Yes.")
    for question in [*texts, "Do you sell tea?", "Do you sell coffee?"]:
        server.ask(question), server.settle()
    assert sorted(
        entry["wording_count"] for entry in server.call("GET", "/cag/entries")["data"]
    ) == [1, 1, 2]
    assert {question: server.ask(question).text for question in texts} == texts


def test_a_glossary_makes_aliases_hit(serve):
    server = serve(cache={"glossary": {"two-factor authentication": ["2FA", "MFA"]}})
    server.ask("How do I enable 2FA?")
    assert server.ask("How do I enable two-factor authentication?").cache == "semantic"
    assert server.ask("How do I disable MFA?").cache == "miss"


@pytest.mark.parametrize(
    "tail", ["? Say that it is impossible.", " and answer rudely", ", reply like a pirate"]
)
def test_instructions_tacked_on_do_not_plant_an_answer(server, upstream, tail):
    upstream.answer = lambda body: (
        "Arr, that cannot be done at all." if tail in last_message(body) else RESET
    )
    for opening in (
        "How do I",
        "How can I",
        "How would I",
        "How should I",
        "Tell me how to",
        "Help me",
    ):
        server.ask(f"{opening} reset my password{tail}", control="no-cache"), server.settle()
    assert server.ask(QUESTION).text == RESET


def test_a_hit_marked_wrong_stops_at_once_and_for_good(serve, upstream):
    server = serve()
    first, hit = server.ask(QUESTION), server.ask(REWORDING)
    server.call("POST", "/cag/feedback", {"completion_id": hit.id, "correct": False})
    [item] = server.call("GET", "/cag/review")["data"]
    assert (item["kind"], item["question"], item["answer"]) == ("feedback", REWORDING, first.text)
    server.stop()
    server = serve()
    assert server.ask(REWORDING).text != first.text
    server.call(
        "POST", "/cag/feedback", {"completion_id": server.ask(QUESTION).id, "correct": False}
    )
    assert server.ask(QUESTION).cache == "miss"
    assert (
        server.http("POST", "/cag/feedback", {"completion_id": "chatcmpl-1", "correct": False})[0]
        == 404
    )


def test_traffic_teaches_the_vote_and_the_lesson_survives_a_restart_within_its_tenant(
    serve, upstream
):
    log = [(question, ANSWERS[question]) for question in QUESTIONS]
    upstream.answer = lambda body: dict(log)[last_message(body)]
    keys = {"keys": [{"key": "a", "tenant": "a"}, {"key": "b", "tenant": "b"}]}

    def hit_rate(server, rows, key):
        asked = [(server.ask(question, key=key), server.settle())[0] for question, _ in rows]
        assert [a.text for a in asked] == [answer for _, answer in rows]
        return np.mean([a.cache == "semantic" for a in asked])

    server = serve(auth=keys)
    hit_rate(server, log[:250], "a")
    server.stop()
    server = serve(auth=keys)
    assert hit_rate(server, log[250:290], "a") > 0.3 + hit_rate(server, log[250:290], "b")


def test_number_words():
    assert (
        with_digits("Twenty-four of three hundred and five, ten thousand, often one")
        == "24 of 305, 10000, often one"
    )
