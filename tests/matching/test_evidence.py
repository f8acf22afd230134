"""A rewording is judged on its own evidence, and may be answered in part."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import last_message, until

REFUNDS = "How long does a refund take?"
BOTH = "How long does a refund take, and how are parcels shipped?"
REST = "Parcels go by rail [2]."


@pytest.fixture
def server(checked, upstream, docs):
    upstream.answer = lambda body: REST if "<sent>" in last_message(body) else upstream.quote(body)
    return checked(knowledge={"sources": [docs]})


def says_p_for(question):
    return lambda case: "YP"[case["question"] == question] * len(case["answers"])


@pytest.mark.parametrize("stream", [False, True])
def test_a_partial_hit_sends_the_stored_answer_and_stores_the_whole(server, upstream, stream):
    upstream.check = says_p_for(BOTH)
    first = server.ask(REFUNDS)
    partial = server.ask(BOTH, stream=stream)
    assert (partial.cache, partial.text) == ("partial", f"{first.text}\n\n{REST}")
    assert first.text in last_message(upstream.calls[-1])
    again = server.ask(BOTH)
    assert (again.cache, again.text, len(upstream.calls)) == ("exact", partial.text, 2)
    assert server.call("GET", "/cag/stats")["cache"]["partial"] == 1


def test_the_stored_part_does_not_wait_for_the_model(server, upstream):
    upstream.check = says_p_for(BOTH)
    first = server.ask(REFUNDS)
    upstream.open.clear()
    messages = [{"role": "user", "content": BOTH}]
    with server.client.chat.completions.create(model="cag", messages=messages, stream=True) as sent:
        texts = (chunk.choices[0].delta.content for chunk in sent)
        assert next(filter(None, texts)) == first.text
    upstream.open.set()


@pytest.mark.parametrize(
    "fields",
    [
        {"cag": {"collections": []}},
        {"tools": [{"type": "function", "function": {"name": "track"}}]},
    ],
)
def test_without_documents_or_with_tools_an_incomplete_answer_is_a_miss(server, upstream, fields):
    upstream.answer = upstream.distinct
    upstream.check = says_p_for(BOTH)
    server.ask(REFUNDS, **fields)
    assert server.ask(BOTH, **fields).cache == "miss" and upstream.checks


def test_the_checker_sees_the_best_passage_that_the_answer_does_not_cite(server, upstream):
    page = {"text": "# Gift cards\n\nA refund for a gift card is never paid in cash."}
    server.call("PUT", "/cag/documents/gifts.md", page)
    upstream.answer = lambda body: "A refund reaches your account within 14 days of the return."
    server.ask(REFUNDS), server.ask(REFUNDS)
    upstream.check = lambda case: "YN"["never paid in cash" in str(case.get("passages"))]
    assert server.ask("Can I have a cash refund for a gift card?").cache == "miss"


def test_a_new_page_outdates_a_wording_that_it_ranks_first_for(server, upstream):
    abroad = "When do I get a refund on a purchase in Norway?"
    server.ask(REFUNDS)
    assert server.ask(abroad).cag["checked"] and not server.ask(abroad).cag["checked"]
    page = {"text": "# Norway\n\nA purchase in Norway is paid back after customs clearance."}
    server.call("PUT", "/cag/documents/norway.md", page)
    upstream.check = lambda case: "YN"["customs" in str(case.get("passages"))]
    assert server.ask(abroad).cache == "miss"


def test_no_verdict_carries_an_answer_to_another_version(checked, upstream, tmp_path):
    for version, port in (("v1", 7001), ("v2", 7002)):
        (tmp_path / "manual" / version).mkdir(parents=True)
        text = f"# Ports\n\nThe agent listens on port {port}."
        (tmp_path / "manual" / version / "ports.md").write_text(text)
    upstream.answer = upstream.quote
    server = checked(knowledge={"sources": [tmp_path / "manual"]})
    assert "7001" in server.ask("Which port does the agent use in v1?").text
    assert "7002" in server.ask("Which port does the agent use in v2?").text


def test_a_decline_and_a_question_back_are_reused(server, upstream):
    for tag, first, second in (
        ("[NONE]", "Do you sell violins?", "Have you got any violins?"),
        ("[ASK]", "It is broken", "This is broken"),
    ):
        upstream.answer = lambda body, tag=tag: f"{tag} Tell us more at the desk {len(tag)}."
        written, hit = server.ask(first), server.ask(second)
        assert (hit.cache, hit.text) == ("semantic", written.text)
        assert hit.cag["kind"] == written.cag["kind"] != "answer"


def test_a_page_that_keeps_changing_can_be_answered_from(server, upstream):
    def edit():
        text = f"# Queue\n\nThe phone queue is {len(upstream.calls)} minutes long."
        server.call("PUT", "/cag/documents/queue.md", {"text": text})

    edit()
    upstream.open.clear()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(server.ask, "How long is the phone queue?")
        until(lambda: upstream.calls)
        for minutes in range(3):
            text = f"# Queue\n\nThe phone queue is {minutes + 10} minutes long."
            server.call("PUT", "/cag/documents/queue.md", {"text": text})
        upstream.open.set()
        assert "0 minutes" in asking.result().text and len(upstream.calls) == 1
    assert "12 minutes" in server.ask("How long is the phone queue?").text
