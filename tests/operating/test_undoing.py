"""What an entry shows, whom an edit affects, and taking the edit back."""

from urllib.parse import quote

import pytest

from tests.harness import until
from tests.steps import (
    QUESTION,
    REWORDED,
    REWORDED_AGAIN,
    STEPS,
    TRUSTED,
    agreeable,
    correct,
    entries,
    erase,
    flag,
    on_disk,
    put,
    review,
)

WORDINGS = (QUESTION, REWORDED, REWORDED_AGAIN)
PROMPT = [{"role": "system", "content": "You work for Acme."}]
HELP = "To reset your password, open the settings page, choose the security tab, and follow the link there."


@pytest.fixture
def start(serve, upstream):
    agreeable(upstream)
    upstream.answer = lambda body: f"{STEPS}Good luck."
    cache = {"audit_rate": 0, "refresh": False}
    return lambda: serve(checker=TRUSTED, model={"personal": False}, cache=cache)


@pytest.fixture
def server(start):
    """One answer from a document, with three wordings by three users."""
    server = start()
    put(server, "help", HELP)
    asked = [server.ask(q, before=PROMPT, user=u) for q, u in zip(WORDINGS, ("ana", "bo", "cy"))]
    assert [each.cache for each in asked] == ["miss", "semantic", "semantic"]
    server.text, server.entry = asked[0].text, asked[0].cag["entry_id"]
    return server


def served(server):
    """The answer that each wording would get from the cache."""
    requests = ([*PROMPT, {"role": "user", "content": question}] for question in WORDINGS)
    bodies = ({"request": {"model": "cag", "messages": messages}} for messages in requests)
    return [server.call("POST", "/cag/explain", body)["answer"] for body in bodies]


def drop(server, id):
    return server.call("DELETE", f"/cag/entries/{id}")


def undo(server, edit):
    return server.call("DELETE", f"/cag/edits/{edit['edit_id']}")


def test_an_entry_shows_its_scope_and_all_that_it_serves(server):
    path = f"/cag/entries/{server.entry}"
    entry = server.call("GET", path)
    assert entry["scope"]["parts"] == {"system prompt": "You work for Acme."}
    assert entry["sources"][0].keys() >= {"id", "section", "page", "url"}
    pages = [server.call("GET", f"{path}/wordings?limit=2&offset={n}")["data"] for n in (0, 2)]
    assert [wording["question"] for page in pages for wording in page] == list(WORDINGS)
    again = server.ask(REWORDED, before=PROMPT)
    by_meaning = server.call("GET", f"{path}/served")["data"]
    assert [(q["question"], q["hits"]) for q in by_meaning] == [(REWORDED, 2), (REWORDED_AGAIN, 1)]

    for text in ("GOOD LUCK", "the way to", server.entry, again.id, "help"):
        assert server.call("GET", f"/cag/entries?q={quote(text)}")["total"] == 1
        assert server.call("GET", f"/cag/entries?q={quote(text)}&tenant=acme")["total"] == 0
    assert server.call("GET", "/cag/entries?q=snippet")["total"] == 0

    def preview(id=server.entry, **body):
        effect = server.call("POST", f"/cag/entries/{id}/preview", body)
        return effect["questions"], effect["users"], effect["reach"]

    assert preview() == preview(answer="Call us.") == (3, 3, "scope")
    assert preview(answer="Call us.", wide=True) == (3, 3, "tenant")
    assert served(server) == [server.text] * 3
    flag(server, again)
    assert preview()[0] == 2
    assert preview(review(server)[0]["id"], answer="Call us.") == (1, None, "scope")
    for blank in (" ", "\n\t", "\u200b\u00a0"):
        assert server.http("PUT", path, {"answer": blank})[0] == 400


def test_edits_are_undone_latest_first_and_on_every_replica(server, start):
    other = start()
    first = correct(server, server.entry, "Call us.")
    second = correct(server, server.entry, "Write to us.")
    third = drop(server, server.entry)
    listed = other.call("GET", "/cag/edits")["data"]
    assert [edit["action"] for edit in listed] == ["drop", "correction", "correction"]
    assert other.http("DELETE", f"/cag/edits/{first['edit_id']}")[0] == 409

    for edit, answer in ((third, "Write to us."), (second, "Call us."), (first, server.text)):
        assert undo(other, edit)["restored"] == 3
        assert served(server) == served(other) == [answer] * 3
    assert other.http("DELETE", f"/cag/edits/{first['edit_id']}")[0] == 404
    assert [(entry["id"], entry["pinned"]) for entry in entries(server)] == [(server.entry, False)]
    assert served(start()) == [server.text] * 3


def test_a_new_pin_and_a_flagged_questions_correction_are_undone(server):
    request = {"model": "cag", "messages": [{"role": "user", "content": QUESTION}]}
    undo(server, server.call("POST", "/cag/entries", {"request": request, "answer": "Call us."}))
    assert served(server) == [server.text] * 3

    flag(server, server.ask(REWORDED, before=PROMPT))
    undo(server, correct(server, review(server)[0]["id"], "Call us.", all_wordings=True))
    assert served(server) == [server.text, None, server.text]

    too_late = drop(server, server.entry)
    server.skip(25 * 3600)
    assert server.http("DELETE", f"/cag/edits/{too_late['edit_id']}")[0] == 404


@pytest.mark.parametrize("edit", [drop, lambda server, id: correct(server, id, "Call us.")])
def test_an_undo_brings_back_nothing_of_an_erased_user(server, edit):
    edited = edit(server, server.entry)
    erase(server, "ana")
    undo(server, edited)
    assert served(server) == [None] * 3
    kept = on_disk(server)
    assert QUESTION.encode() not in kept and b"Good luck" not in kept


@pytest.mark.parametrize("change", ["a document", "all", "the entry"])
def test_an_undo_brings_back_no_outdated_answer(server, change):
    edited = correct(server, server.entry, "Call us.")
    if change == "a document":
        put(server, "help", "To reset your password, visit a branch.")
        until(lambda: review(server))
    else:
        order = {"all": True} if change == "all" else {"entry_id": server.entry}
        server.call("POST", "/cag/invalidate", order)
    assert undo(server, edited)["outdated"] == 1
    assert served(server) == [None] * 3
    assert [entry["answer"] for entry in entries(server)] == [None]
    assert not review(server)


@pytest.mark.parametrize("edit", [drop, lambda server, id: correct(server, id, "Call us.")])
def test_an_undo_restores_the_complaint_and_the_flagged_entry(server, edit):
    flag(server, server.ask(QUESTION, before=PROMPT))
    complaints = review(server)
    flagged = server.call("GET", f"/cag/entries/{server.entry}")
    assert flagged["answer"] and flagged["sources"] and flagged["hits"]
    edited = edit(server, complaints[0]["id"])
    assert not review(server)
    undo(server, edited)
    assert review(server) == complaints
    assert server.call("GET", f"/cag/entries/{server.entry}") == flagged


def test_lists_name_an_entry_by_its_own_question_and_scope(server):
    [listed] = server.call("GET", "/cag/entries")["data"]
    assert listed["scoped_by"] == ["system prompt"]
    server.call("DELETE", f"/cag/entries/{server.entry}")
    [edit] = server.call("GET", "/cag/edits")["data"]
    assert edit["question"] == QUESTION
