from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from tests.harness import until
from tests.steps import QUESTION, REWORDED, correct, flag, pin, put, review

REFUND = "How long does a refund take?"
POLICY = "A refund reaches your account within 14 days of the return."
PINNED = "Two weeks at most."


@pytest.fixture
def pinned(serve, upstream):
    """A server with a pin that was written over the document `refunds`."""
    upstream.answer = upstream.quote
    server = serve()
    put(server, "refunds", POLICY)
    correct(server, server.ask(REFUND).cag["entry_id"], PINNED)
    return server


def manual(opening):
    rules = (f"Locker {n} is cleaned by team {n % 7} and repainted each spring." for n in range(90))
    return " ".join([opening, *rules, POLICY])


def test_a_thumbs_down_on_a_pin_goes_to_review_and_the_pin_stays(serve):
    server = serve()
    pin(server, QUESTION, "Call us.")
    for _ in range(3):
        flag(server, server.ask(QUESTION))
    [item] = review(server)
    assert (item["kind"], item["question"], item["answer"]) == ("feedback", QUESTION, "Call us.")
    server.stop()
    assert serve().ask(QUESTION).text == "Call us."


def test_a_client_cannot_regenerate_over_a_pin(server):
    pin(server, QUESTION, "Call us.")
    assert server.ask(QUESTION, control="no-cache").text != "Call us."
    assert server.ask(QUESTION).text == "Call us."


def test_a_pin_outlives_eviction(serve):
    server = serve(cache={"max_entries": 2})
    pin(server, QUESTION, "Call us.")
    for topic in ("owls", "tides", "bread", "chess"):
        for _ in range(2):
            server.ask(f"Tell me about {topic}")
    assert server.ask(QUESTION).text == "Call us."


def test_a_pin_comes_back_with_its_file(rag, docs):
    server = rag()
    correct(server, server.ask(REFUND).cag["entry_id"], PINNED)
    away = (docs / "billing" / "refunds.md").rename(docs.parent / "away.md")
    until(lambda: server.ask(REFUND).text != PINNED)
    away.rename(docs / "billing" / "refunds.md")
    until(lambda: server.ask(REFUND).text == PINNED)
    until(lambda: not review(server))


def test_a_pin_waits_in_review_while_its_passage_differs(pinned, serve):
    put(pinned, "refunds", POLICY.replace("14", "30"))
    assert "30 days" in pinned.ask(REFUND).text
    [item] = until(lambda: review(pinned))
    assert (item["kind"], item["answer"]) == ("unpinned", PINNED)
    pinned.stop()
    server = serve()
    assert "30 days" in server.ask(REFUND).text
    put(server, "refunds", POLICY)
    assert server.ask(REFUND).text == PINNED
    server.stop()
    assert serve().ask(REFUND).text == PINNED


def test_a_pin_is_withheld_from_a_tenant_that_loses_its_document(pinned):
    put(pinned, "refunds", POLICY, tenants=["acme"])
    assert pinned.ask(REFUND).text != PINNED
    put(pinned, "refunds", POLICY, tenants=["*"])
    assert pinned.ask(REFUND).text == PINNED


def test_a_pin_outlives_an_edit_elsewhere_in_a_large_file(server, upstream):
    upstream.answer = upstream.quote
    put(server, "manual", manual("Welcome."))
    correct(server, server.ask(REFUND).cag["entry_id"], PINNED)
    put(server, "manual", manual("Welcome to the depot, whose lockers we describe below. " * 3))
    assert server.ask(REFUND).text == PINNED
    put(server, "manual", manual("Welcome.").replace("14", "30"))
    assert server.ask(REFUND).text != PINNED


def test_a_new_document_does_not_take_a_pin_away_unseen(pinned):
    put(pinned, "cards", "A refund to a gift card takes 2 days.")
    assert pinned.ask(REFUND).text == PINNED


def test_a_pin_that_was_written_anew_is_not_replaced_by_the_old_one(pinned):
    put(pinned, "refunds", POLICY.replace("14", "30"))
    [item] = until(lambda: review(pinned))
    correct(pinned, item["entry_id"], "A month at most.")
    assert pinned.ask(REFUND).text == "A month at most."
    put(pinned, "refunds", POLICY)
    assert pinned.ask(REFUND).text != PINNED


def test_a_pin_that_was_written_anew_is_withdrawn_at_the_next_change(pinned):
    put(pinned, "refunds", POLICY.replace("14", "30"))
    [item] = until(lambda: review(pinned))
    correct(pinned, item["entry_id"], "A month at most.")
    put(pinned, "refunds", POLICY.replace("14", "90"))
    assert "90 days" in pinned.ask(REFUND).text


def test_a_withdrawn_pin_does_not_come_back_over_a_newer_one(server):
    put(server, "refunds", POLICY)
    flag(server, server.ask(REFUND, user="ana"))
    correct(server, review(server)[0]["entry_id"], PINNED)
    server.call("DELETE", "/cag/documents/refunds")
    pin(server, REFUND, "Call us.", user="ana")
    put(server, "refunds", POLICY)
    assert server.ask(REFUND, user="ana").text == "Call us."


def test_a_withdrawn_pin_that_is_dropped_does_not_come_back(pinned):
    pinned.call("DELETE", "/cag/documents/refunds")
    [item] = until(lambda: review(pinned))
    pinned.call("DELETE", f"/cag/entries/{item['entry_id']}")
    put(pinned, "refunds", POLICY)
    assert pinned.ask(REFUND).text == POLICY


def test_an_invalidated_pin_is_kept_for_review(pinned):
    pinned.call("POST", "/cag/invalidate", {"all": True})
    assert pinned.ask(REFUND).text == POLICY
    assert [(item["kind"], item["answer"]) for item in review(pinned)] == [("unpinned", PINNED)]


def test_a_pin_whose_file_changed_while_the_server_was_down_goes_to_review(rag, docs):
    server = rag()
    correct(server, server.ask(REFUND).cag["entry_id"], PINNED)
    server.stop()
    (docs / "billing" / "refunds.md").write_text(POLICY.replace("14", "30"))
    server = rag()
    assert "30 days" in server.ask(REFUND).text
    assert [item["answer"] for item in review(server)] == [PINNED]


PORT = "Which port does the gateway listen on?"
ON_V1 = [{"role": "user", "content": "We run v1."}, {"role": "assistant", "content": "Noted."}]


@pytest.fixture
def versioned(checked, upstream):
    upstream.answer = upstream.quote
    server = checked()
    for version in (1, 2):
        put(server, f"v{version}/ports", f"The gateway listens on port 800{version}.")
    return server


def test_a_correction_is_about_the_version_of_its_page(versioned):
    correct(versioned, versioned.ask(PORT).cag["entry_id"], "Use 8002.")
    assert versioned.ask("Which port does the gateway listen on in v2?").text == "Use 8002."
    assert "8001" in versioned.ask("Which port does the gateway listen on in v1?").text
    assert "8001" in versioned.ask(PORT, before=ON_V1).text
    put(versioned, "v3/ports", "The gateway listens on port 8003.")
    assert "8003" in versioned.ask(PORT).text
    assert versioned.ask(PORT).cache == "exact"


def test_a_pin_is_about_the_version_that_its_question_names(versioned):
    pin(versioned, "Which port does the gateway listen on in v1?", "Use 8001.")
    pin(versioned, QUESTION, "Call us.")
    assert versioned.ask(PORT, before=ON_V1).text == "Use 8001."
    assert "8002" in versioned.ask(PORT).text
    assert versioned.ask(QUESTION, before=ON_V1).text == "Call us."


def test_a_question_that_is_typed_differently_replaces_its_pin(server):
    pin(server, QUESTION, "Call us.")
    pin(server, "how do I reset my password", "Write to us.")
    assert server.ask(QUESTION).text == "Write to us."
    pin(server, "Do you ship to the uk?", "No.")
    pin(server, "Do you ship to the UK?", "We do now.")
    assert server.ask("Do you ship to the uk?").text == "We do now."
    for small, large in (("5 mW", "5 MW"), ("5 Mb", "5 MB"), ("5Mb", "5MB")):
        pin(server, f"Is {small} allowed?", "It is.")
        pin(server, f"Is {large} allowed?", "Never.")
        assert server.ask(f"Is {small} allowed?").text == "It is."


@pytest.mark.parametrize("change", [{"text": "A refund takes 30 days."}, {"tenants": ["staff"]}])
def test_a_correction_that_is_pinned_again_still_rests_on_its_page(pinned, change):
    pin(pinned, REFUND, "A fortnight at most.")
    assert pinned.ask(REFUND).text == "A fortnight at most."
    pinned.call("PUT", "/cag/documents/refunds", {"text": POLICY} | change)
    assert pinned.ask(REFUND).text != "A fortnight at most."
    assert until(lambda: review(pinned))[0]["kind"] == "unpinned"


def test_a_collection_that_is_named_twice_counts_once(server):
    pin(server, QUESTION, "Call us.", cag={"collections": ["help", "help"]})
    assert server.ask(QUESTION, cag={"collections": ["help"]}).text == "Call us."


def test_an_answer_under_way_does_not_hide_a_new_pin(checked, upstream):
    server = checked()
    upstream.open.clear()
    with ThreadPoolExecutor() as pool:
        pool.submit(server.ask, REWORDED)
        until(lambda: upstream.calls)
        pin(server, QUESTION, "Call us.")
        upstream.open.set()
    assert server.ask(REWORDED).text == "Call us."


def test_an_answer_that_was_not_checked_against_a_pin_does_not_hide_it(checked, upstream):
    server = checked()
    pin(server, QUESTION, "Call us.")
    asked = "I forgot my password, how do I get a new one?"
    server.ask(asked, control="no-cache")
    working, upstream.check = upstream.check, lambda case: web.Response(status=500)
    assert server.ask(asked).cache == "miss"
    upstream.check = working
    assert server.ask(asked).text == "Call us."


def test_a_pin_that_is_brought_back_answers_its_rewordings_again(checked):
    server = checked()
    dropped = server.call("DELETE", f"/cag/entries/{pin(server, QUESTION, 'Call us.')}")
    server.ask(REWORDED)
    server.call("DELETE", f"/cag/edits/{dropped['edit_id']}")
    assert server.ask(REWORDED).text == "Call us."


def test_a_correction_keeps_one_askers_details_from_others(checked):
    server = checked()
    entry = server.ask("When is the refund for my order 88231 paid?").cag["entry_id"]
    server.call("PUT", f"/cag/entries/{entry}", {"answer": "Order 88231 is refunded on Friday."})
    assert "88231" in server.ask("When will I get the refund for order 88231?").text
    assert "88231" not in server.ask("When is my refund paid?").text
