"""Text that was taken from its readers comes back by no side door."""

import pytest

WRAPPING = "What does gift wrapping cost?"
WITH_A_CARD = "What does gift wrapping cost, and is a card included?"


def test_a_pin_stops_when_its_page_moves_to_another_collection(first, make_key, tenant, model):
    page = {"text": "A tent costs 33 euros a night.", "tenants": [tenant]}
    key = make_key(collections=["help"])["key"]
    first.call("PUT", "/cag/documents/tents.md", page | {"collection": "help"})
    entry = first.ask("What does a tent cost?", key=key).cag["entry_id"]
    first.call("PUT", f"/cag/entries/{entry}", {"answer": "It is 33 euros."})
    assert "33 euros" in first.ask("What does a tent cost?", key=key).text

    first.call("PUT", "/cag/documents/tents.md", page | {"collection": "staff"})
    assert "33 euros" not in str(first.ask("What does a tent cost?", key=key))


@pytest.mark.parametrize("removal", ["drop", "invalidate"])
def test_a_removed_answer_does_not_live_on_in_a_partial_hit(first, make_key, model, removal):
    key = make_key()["key"]

    def ask(question, answer):
        model.answer = lambda body: answer
        reply = first.ask(question, key=key)
        first.settle()
        return reply

    def verdicts(case):
        return "".join(
            "Y" if case["question"] == WRAPPING or "Cards" in answer else "P"
            for answer in case["answers"]
        )

    model.check = verdicts
    entry = ask(WRAPPING, "Wrapping is two euros.").cag["entry_id"]
    assert [ask(WITH_A_CARD, "Cards are extra.").cache for _ in range(2)] == ["partial", "exact"]

    if removal == "drop":
        first.call("DELETE", f"/cag/entries/{entry}")
    else:
        first.call("POST", "/cag/invalidate", {"entry_id": entry})
    replies = [ask(WITH_A_CARD, "Cards and wrapping are free.") for _ in range(2)]
    assert [reply.text for reply in replies] == ["Cards and wrapping are free."] * 2
    assert replies[1].cache == "exact"


def test_an_end_user_is_not_told_that_another_has_asked_the_same(serve):
    server = serve(model={"personal": False}, checker=False)
    server.ask(WRAPPING, user="ann", temperature=0.1)
    assert "scope" in server.ask(WRAPPING, user="ann", temperature=0.2).cag["reason"]
    assert "scope" not in server.ask(WRAPPING, user="bob", temperature=0.3).cag["reason"]
