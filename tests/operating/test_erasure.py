import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select

from cag_serve.operating.erasure.learned import LearnedFrom
from cag_serve.snapshot.export import export
from cag_serve.snapshot.merge import import_snapshot
from cag_serve.store import schema
from tests.harness import until
from tests.steps import (
    QUESTION,
    REWORDED,
    TRUSTED,
    agreeable,
    correct,
    entries,
    erase,
    flag,
    on_disk,
    personalising,
    pin,
    put,
    review,
)

ANA = "ana@example.org"
SECRET = "Is my psoriasis covered?"


@pytest.fixture
def shared(serve, upstream):
    """A server whose end users share answers."""
    agreeable(upstream)
    return serve(checker=TRUSTED, model={"personal": False})


def traces(server, *texts):
    shown = str([entries(server), review(server), server.call("GET", "/cag/stats")]).encode()
    everything = shown + on_disk(server)
    return [text for text in texts if text.encode() in everything]


def test_a_user_is_erased_however_the_client_named_them(server, upstream):
    upstream.answer = personalising
    server.ask(QUESTION, user="bo")
    history = [{"role": "system", "content": "She lives on Larch Road."}]
    for named in ({"user": ANA}, {"safety_identifier": ANA}, {"metadata": {"user_id": ANA}}):
        flag(server, server.ask(SECRET, before=history, **named))
    assert traces(server, "psoriasis", "Larch") == ["psoriasis", "Larch"]
    erase(server, ANA)
    assert not traces(server, "psoriasis", "Larch", ANA)
    assert server.ask(QUESTION, user="bo").cache == "exact"


def test_a_user_is_erased_by_either_of_two_ids(server):
    server.ask(SECRET, user="session-7", safety_identifier=ANA)
    erase(server, ANA)
    assert not traces(server, "psoriasis")


def test_other_users_review_items_stop_quoting_the_user(shared):
    shared.ask(QUESTION, user=ANA)
    flag(shared, shared.ask(REWORDED, user="bo"))
    assert review(shared)[0]["cached_question"] == QUESTION
    erase(shared, ANA)
    assert not traces(shared, QUESTION, "edition 1")
    [item] = review(shared)
    correct(shared, item["entry_id"], "Call us.")
    assert shared.ask(REWORDED, user="bo").text == "Call us."


def test_another_users_own_item_about_the_same_question_is_left_whole(server, upstream):
    upstream.answer = personalising
    server.ask(QUESTION, user=ANA)
    flag(server, server.ask(QUESTION, user="bo"))
    erase(server, ANA)
    assert [item["answer"] for item in review(server)] == [f"For bo: {QUESTION}"]


def test_a_question_that_only_hit_is_erased(shared):
    shared.ask(QUESTION, user="bo")
    assert shared.ask(REWORDED, user=ANA).cache == "semantic"
    shared.settle()
    erase(shared, ANA)
    assert not traces(shared, REWORDED)
    assert shared.ask(QUESTION, user="bo").cache == "exact"


def test_a_corrected_entry_loses_the_question_and_keeps_the_operators_answer(shared, serve):
    correct(shared, shared.ask(SECRET, user=ANA).cag["entry_id"], "Yes, in full.")
    erase(shared, ANA)
    assert not traces(shared, "psoriasis")
    shared.stop()
    assert serve(model={"personal": False}).ask(SECRET, user="bo").text == "Yes, in full."


def test_a_pin_that_lost_its_question_can_be_flagged_and_corrected(shared):
    correct(shared, shared.ask(SECRET, user=ANA).cag["entry_id"], "Yes, in full.")
    erase(shared, ANA)
    flag(shared, shared.ask(SECRET, user="bo"))
    [item] = review(shared)
    correct(shared, item["entry_id"], "Only in part.")
    assert shared.ask(SECRET, user="bo").text == "Only in part."


def test_review_shows_no_hash_for_a_question(shared):
    correct(shared, shared.ask(SECRET, user=ANA).cag["entry_id"], "Yes, in full.")
    erase(shared, ANA)
    flag(shared, shared.ask(SECRET, user="bo"))
    assert review(shared)[0]["question"].isprintable()


def withdraw_a_pin_and_erase_its_asker(server, upstream):
    upstream.answer = upstream.quote
    put(server, "cover", "Psoriasis is covered in full.")
    correct(server, server.ask(SECRET, user=ANA).cag["entry_id"], "Yes, in full.")
    server.call("DELETE", "/cag/documents/cover")
    until(lambda: review(server))
    erase(server, ANA)


def test_a_withdrawn_pin_loses_the_question_and_still_comes_back(shared, upstream):
    withdraw_a_pin_and_erase_its_asker(shared, upstream)
    assert not traces(shared, SECRET)
    put(shared, "cover", "Psoriasis is covered in full.")
    assert shared.ask(SECRET, user="bo").text == "Yes, in full."


def test_its_review_item_goes_when_such_a_pin_comes_back(shared, upstream):
    withdraw_a_pin_and_erase_its_asker(shared, upstream)
    put(shared, "cover", "Psoriasis is covered in full.")
    assert not review(shared)


def test_a_question_that_the_documents_do_not_answer_is_erased(rag, upstream):
    server = rag()
    upstream.answer = lambda body: "[NONE] The pages do not say."
    assert not server.ask(SECRET, user=ANA).cag["answered"]
    server.settle()
    erase(server, ANA)
    assert not traces(server, "psoriasis")


def test_a_pin_for_the_user_alone_goes_with_them(server):
    correct(server, server.ask(SECRET, user=ANA).cag["entry_id"], "Yes, Ms Reyes.")
    erase(server, ANA)
    assert not traces(server, "psoriasis", "Reyes")


def test_an_invalidated_pin_for_the_user_alone_goes_with_them(server):
    correct(server, server.ask(SECRET, user=ANA).cag["entry_id"], "Yes, Ms Reyes.")
    server.call("POST", "/cag/invalidate", {"all": True})
    server.ask(SECRET, user=ANA)
    erase(server, ANA)
    assert not traces(server, "psoriasis", "Reyes")


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_under_way_leaves_nothing(server, upstream, stream):
    upstream.open.clear()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(server.ask, SECRET, user=ANA, stream=stream)
        until(lambda: upstream.calls)
        erase(server, ANA)
        upstream.open.set()
        assert asking.result().cag["reason"].endswith("its asker has been erased")
    server.settle()
    assert not traces(server, "psoriasis")
    server.ask(QUESTION, user=ANA)
    assert server.ask(QUESTION, user=ANA).cache == "exact"


def test_erasure_reaches_the_other_replica(serve):
    one = serve()
    other = serve()
    other.ask(SECRET, user=ANA)
    erase(one, ANA)
    assert not traces(other, "psoriasis")


def test_a_tenant_is_erased_with_its_pins_and_documents_and_no_other_is(server):
    pin(server, SECRET, "Yes, Ms Reyes.", tenant="acme")
    put(server, "staff", "The vault is on Larch Road.", tenants=["acme"])
    pin(server, QUESTION, "Call us.")
    erase(server, tenant="acme")
    assert not traces(server, "psoriasis", "Reyes", "Larch")
    assert server.ask(QUESTION).text == "Call us."


def test_an_erasure_is_not_called_done_while_a_reader_holds_the_journal(serve, monkeypatch):
    monkeypatch.setattr("cag_serve.store.database.LOCK_WAIT", 0.3)
    server = serve()
    for question in (QUESTION, SECRET, REWORDED):
        server.ask(question, user=ANA)
    server.run(server.service.store.execute())
    search = server.service.store.scan(select(schema.answers), 1)
    next(search)
    assert server.http("POST", "/cag/erase", {"tenant": "default", "user": ANA})[0] == 503
    list(search)
    erase(server, ANA)
    assert not traces(server, "psoriasis")


def test_an_erasure_reaches_copies_in_the_files_unused_space(serve):
    server = serve()
    server.ask(SECRET, user=ANA)
    server.run(server.service.store.execute())
    with closing(sqlite3.connect(server.settings.data_dir / "cag.db")) as file:
        # SQLite leaves such copies by chance, as it moves rows between pages.
        file.execute("PRAGMA secure_delete=OFF")
        file.execute("CREATE TABLE copies AS SELECT ? AS text", [SECRET * 5000])
        file.execute("DROP TABLE copies")
    erase(server, ANA)
    assert not traces(server, "psoriasis")


def test_a_misspelt_tenant_is_refused_and_an_unknown_user_is_not_found(server):
    pin(server, SECRET, "Yes.", tenant="acme")
    assert server.http("POST", "/cag/erase", {"tenant": "acne"})[0] == 404
    bodies = [{"tenant": "acme", "user": ANA}, {"tenant": "acme"}, {"tenant": "acme"}]
    assert [server.call("POST", "/cag/erase", b)["found"] for b in bodies] == [False, True, False]


@pytest.mark.parametrize("user", [ANA, None])
def test_one_request_is_deleted_with_its_answer_and_whatever_quotes_it(shared, user):
    asker = {"user": user} if user else {}
    first = shared.ask(QUESTION, **asker)
    shared.ask(SECRET, **asker)
    flag(shared, shared.ask(REWORDED, user="bo"))
    shared.settle()
    shared.call("DELETE", f"/cag/requests/{first.id}")
    assert traces(shared, QUESTION, "edition 1", SECRET, REWORDED) == [SECRET, REWORDED]
    assert shared.http("DELETE", f"/cag/requests/{first.id}")[0] == 404


def test_a_request_is_deleted_from_the_later_turns_of_its_conversation(server):
    first = server.ask(SECRET)
    said = [{"role": "user", "content": SECRET}, {"role": "assistant", "content": first.text}]
    server.ask(QUESTION, before=said)
    server.ask(REWORDED)
    server.settle()
    server.call("DELETE", f"/cag/requests/{first.id}")
    assert traces(server, "psoriasis", REWORDED) == [REWORDED]


def test_an_erased_answer_does_not_live_on_in_a_partial_hit(checked, docs, upstream):
    server = checked(knowledge={"sources": [docs]}, model={"personal": False})
    both = "How long does a refund take, and how are parcels shipped?"
    upstream.check = lambda case: "YP"[case["question"] == both] * len(case["answers"])
    opening = server.ask("How long does a refund take?", user=ANA).text
    assert server.ask(both, user="bo").cache == "partial"
    server.settle()
    erase(server, ANA)
    assert not traces(server, opening)


@pytest.mark.parametrize("erased", ["user", "tenant", "request"])
def test_a_restored_backup_is_erased_again(serve, tmp_path, erased):
    server = serve()
    asked = server.ask(SECRET, user=ANA)
    pin(server, QUESTION, "Call us.", tenant="acme")
    server.stop()
    database = server.settings.data_dir / "cag.db"
    shutil.copy(database, tmp_path / "backup")
    server = serve()
    if erased == "request":
        server.call("DELETE", f"/cag/requests/{asked.id}")
    else:
        erase(server, ANA if erased == "user" else None)
    server.stop()
    shutil.copy(tmp_path / "backup", database)
    server = serve()
    assert traces(server, "psoriasis", "Call us.") == ["Call us."]
    server.ask(SECRET, user=ANA)
    server.stop()
    assert serve().ask(SECRET, user=ANA).cache == "exact"


def test_a_tenant_is_not_erased_from_another_database_that_still_uses_it(serve, tmp_path):
    log = {"erasure_log": tmp_path / "log"}
    erase(serve(**log))
    other = serve(data_dir=tmp_path / "other")
    pin(other, QUESTION, "Call us.")
    other.stop()
    assert serve(data_dir=tmp_path / "other", **log).ask(QUESTION).text == "Call us."


def test_a_verifier_goes_with_a_user_that_it_learned_from(server):
    server.ask(SECRET, user=ANA)
    server.run(server.service.store.execute())
    server.run(server.service.tasks.cancel())  # so that the empty folder is not loaded as a model
    folder = server.settings.trained_verifier
    folder.mkdir()
    LearnedFrom.store(server.settings.database).write(folder)
    erase(server, "bo")
    assert folder.exists()
    erase(server, ANA)
    assert not folder.exists()


def test_an_import_into_a_new_database_leaves_out_only_what_was_erased(serve, tmp_path):
    server = serve(model={"personal": False})
    database = server.settings.database
    server.ask(SECRET, user=ANA)
    server.run(server.service.store.execute())
    export(database, str(tmp_path / "before"))
    erase(server, ANA)
    server.ask(QUESTION, user=ANA)
    server.stop()
    export(database, str(tmp_path / "after"))
    (server.settings.data_dir / "cag.db").unlink()
    server = serve(model={"personal": False})
    for snapshot in ("before", "after"):
        import_snapshot(str(tmp_path / snapshot), database)
    assert [entry["question"] for entry in entries(server)] == [QUESTION]


@pytest.mark.parametrize("control", [None, "no-store"])
def test_a_comment_on_an_exact_hit_is_erased_or_else_named(serve, control):
    server = serve(model={"personal": False})
    server.ask(QUESTION)
    hit = server.ask(QUESTION, user="ana", control=control)
    thumb = {"completion_id": hit.id, "correct": False, "comment": "Call me on 555-0199."}
    server.call("POST", "/cag/feedback", thumb)
    erased = server.call("POST", "/cag/erase", {"tenant": "default", "user": "ana"})
    assert hit.cache == "exact"
    if control:  # so that nothing says who asked
        [item] = review(server)
        assert [item["id"] in line for line in erased["not_reached"]] == [True]
    else:
        assert erased["not_reached"] == [] and b"555-0199" not in on_disk(server)
