import pytest
from sqlalchemy.exc import OperationalError

from tests.steps import (
    QUESTION,
    REWORDED,
    REWORDED_AGAIN,
    STEPS,
    TRUSTED,
    agreeable,
    correct,
    entries,
    flag,
    pin,
    put,
    review,
)

WORDINGS = (QUESTION, REWORDED, REWORDED_AGAIN)
RIGHT = "Call us."


@pytest.fixture
def server(serve, upstream):
    """One answer with three wordings."""
    agreeable(upstream)
    server = serve(checker=TRUSTED)
    assert [server.ask(each).cache for each in WORDINGS] == ["miss", "semantic", "semantic"]
    return server


def answers(server):
    return [server.ask(question).text for question in WORDINGS]


def flagged(server, question):
    flag(server, server.ask(question))
    return next(item for item in review(server) if item["question"] == question)


def test_a_correction_reaches_the_flagged_question_alone(server, serve):
    first = server.ask(QUESTION).text
    correct(server, flagged(server, REWORDED)["entry_id"], RIGHT)
    assert answers(server) == [first, RIGHT, first]
    server.stop()
    assert answers(serve(checker=TRUSTED)) == [first, RIGHT, first]


def test_a_correction_of_the_first_wording_is_not_given_to_the_others(server):
    correct(server, flagged(server, QUESTION)["entry_id"], RIGHT)
    assert [answer == RIGHT for answer in answers(server)] == [True, False, False]


def test_a_correction_replaces_what_was_generated_since_the_flag(server):
    first = server.ask(QUESTION).text
    item = flagged(server, REWORDED)
    assert server.ask(REWORDED).text != first
    server.settle()
    correct(server, item["entry_id"], RIGHT)
    assert answers(server) == [first, RIGHT, first]


@pytest.mark.parametrize("question", [QUESTION, REWORDED])
def test_all_wordings_are_corrected_when_the_operator_says_so(server, serve, question):
    correct(server, flagged(server, question)["entry_id"], RIGHT, all_wordings=True)
    assert answers(server) == [RIGHT] * 3
    server.stop()
    assert answers(serve(checker=TRUSTED)) == [RIGHT] * 3


def test_all_wordings_are_corrected_after_the_flagged_one_was_answered_anew(server):
    item = flagged(server, QUESTION)
    server.ask(QUESTION)
    server.settle()
    correct(server, item["entry_id"], RIGHT, all_wordings=True)
    assert answers(server) == [RIGHT] * 3


def test_an_entrys_own_id_corrects_all_its_wordings(server):
    correct(server, server.ask(QUESTION).cag["entry_id"], RIGHT)
    assert answers(server) == [RIGHT] * 3


def test_a_rewording_of_a_pin_is_corrected_and_the_others_keep_the_pin(server):
    correct(server, server.ask(QUESTION).cag["entry_id"], "Write to us.")
    correct(server, flagged(server, REWORDED)["entry_id"], RIGHT)
    assert answers(server) == ["Write to us.", RIGHT, "Write to us."]


def test_a_question_that_is_pinned_again_takes_its_rewordings_along(server, serve):
    pin(server, QUESTION, "See the settings page; it costs 5 euros.")
    assert all("5 euros" in answer for answer in answers(server))
    pin(server, QUESTION, "See the settings page; it costs 7 euros.")
    assert all("7 euros" in answer for answer in answers(server))
    assert len(entries(server)) == 1
    server.stop()
    assert all("7 euros" in answer for answer in answers(serve(checker=TRUSTED)))


def test_a_corrected_question_is_matched_by_meaning(server):
    correct(server, flagged(server, QUESTION)["entry_id"], "Ask us to unlock the settings page.")
    assert "unlock" in server.ask("How could I reset my password?").text


def test_a_correction_reaches_a_rewording_that_had_an_answer_of_its_own(server):
    own = "How could I reset my password?"
    server.ask(own, control="no-cache")
    reply = correct(server, server.ask(QUESTION).cag["entry_id"], "Unlock the settings page.")
    assert reply["cleared"] == [own]
    assert server.ask(own).text == "Unlock the settings page."


def test_a_correction_can_be_corrected(server):
    first = server.ask(QUESTION).text
    item = flagged(server, REWORDED)
    correct(server, item["entry_id"], "Cal us.")
    correct(server, item["entry_id"], RIGHT)
    assert answers(server) == [first, RIGHT, first]


def test_a_correction_stays_in_the_scope_that_was_flagged(serve):
    server = serve()
    for user in ("ana", "bo"):
        server.ask(QUESTION, user=user)
    flag(server, server.ask(QUESTION, user="ana"))
    correct(server, review(server)[0]["entry_id"], RIGHT, all_wordings=True)
    corrected = [server.ask(QUESTION, user=user).text == RIGHT for user in ("ana", "bo")]
    assert corrected == [True, False]


def test_a_correction_of_a_flagged_hit_is_tied_to_the_documents_behind_it(serve, upstream):
    agreeable(upstream)
    upstream.answer = lambda body: STEPS
    server = serve(checker=TRUSTED)
    put(server, "help", f"To reset your password: {STEPS[:76]}")
    server.ask(QUESTION)
    hit = server.ask(REWORDED)
    assert hit.cache == "semantic"
    flag(server, hit)
    correct(server, review(server)[0]["entry_id"], RIGHT)
    put(server, "help", "To reset your password, visit a branch.")
    assert server.ask(REWORDED).text != RIGHT


def test_a_hit_in_a_conversation_that_is_marked_wrong_is_not_served_again(serve, upstream):
    agreeable(upstream)
    server = serve(checker=TRUSTED)
    before = [
        {"role": "user", "content": "When do you close?"},
        {"role": "assistant", "content": "At six."},
    ]
    first = server.ask(QUESTION, before=before)
    hit = server.ask(REWORDED, before=before)
    assert hit.text == first.text
    flag(server, hit)
    assert server.ask(REWORDED, before=before).text != first.text


def test_a_new_pin_clears_only_the_answers_that_it_can_replace(serve):
    server = serve()
    fenced = [{"user": "bo"}, {"cag": {"namespace": "beta"}}]
    for asker in [*fenced, {"temperature": 0.5}]:
        server.ask(QUESTION, **asker)
    pin(server, QUESTION, RIGHT)
    assert [server.ask(QUESTION, **asker).cache for asker in fenced] == ["exact"] * 2
    assert len(entries(server)) == 3


def prompt(text):
    return [{"role": "system", "content": text}]


CHAT = [
    {"role": "user", "content": "When do you close?"},
    {"role": "assistant", "content": "At 6."},
]
ANA = prompt("The customer is Ana, who holds 12 euros.")
BO = prompt("The customer is Bo, who holds 90 euros.")
ASKERS = {"plain": [], "chat": CHAT, "ana": ANA, "ana's chat": ANA + CHAT, "bo": BO}


@pytest.mark.parametrize(
    ("asker", "width", "reached"),
    [
        ("plain", {}, list(ASKERS)),
        ("plain", {"narrow": True}, ["plain"]),
        ("ana", {}, ["ana", "ana's chat"]),
        ("ana's chat", {}, ["ana's chat"]),
        ("ana's chat", {"wide": True}, list(ASKERS)),
    ],
)
def test_a_correction_stays_with_its_prompt_and_history_at_any_temperature(
    serve, asker, width, reached
):
    server = serve(cache={"semantic": False})
    asked = server.ask(QUESTION, before=ASKERS[asker], temperature=0.3)
    correct(server, asked.cag["entry_id"], RIGHT, **width)
    replies = {name: server.ask(QUESTION, before=before, seed=7) for name, before in ASKERS.items()}
    assert [name for name, reply in replies.items() if reply.text == RIGHT] == reached


def test_one_end_users_correction_holds_at_any_temperature(serve):
    server = serve(model={"personal": True})
    correct(server, server.ask(QUESTION, user="ana", temperature=0.3).cag["entry_id"], RIGHT)
    assert [server.ask(QUESTION, user=u).text == RIGHT for u in ("ana", "bo")] == [True, False]


def test_a_pin_is_widened_after_a_preview_of_whom_that_reaches(serve):
    server = serve()
    server.ask(REWORDED, before=BO)
    id = correct(server, server.ask(QUESTION, before=ANA).cag["entry_id"], RIGHT)["id"]

    def preview(**width):
        effect = server.call("POST", f"/cag/entries/{id}/preview", {"answer": RIGHT} | width)
        return [effect[name] for name in ("reach", "scoped_by", "can_widen", "cleared")]

    assert preview() == ["scope", ["system prompt"], True, []]
    assert preview(wide=True) == ["tenant", [], False, [REWORDED]]
    assert server.ask(REWORDED, before=BO).cache == "exact"
    correct(server, id, RIGHT, wide=True)
    assert server.ask(QUESTION, before=BO).text == RIGHT
    assert [entry["id"] for entry in entries(server)] == [id]


def test_a_pin_that_could_not_be_stored_is_not_served(server, serve, monkeypatch):
    first = server.ask(QUESTION).text
    store = server.service.store
    write = store._store

    def on_a_full_disk(connection, writes):
        if any(each.table.name == "edits" for each in writes):
            raise OperationalError("INSERT", None, OSError("database or disk is full"))
        write(connection, writes)

    with monkeypatch.context() as patch:
        patch.setattr(store, "_store", on_a_full_disk)
        path = f"/cag/entries/{server.ask(QUESTION).cag['entry_id']}"
        assert server.http("PUT", path, {"answer": RIGHT})[0] == 503
    assert answers(server) == [first] * 3
    assert server.call("GET", "/cag/edits")["total"] == 0
    server.stop()
    assert answers(serve(checker=TRUSTED)) == [first] * 3
