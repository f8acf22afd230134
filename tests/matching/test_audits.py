"""The main model grades what the checker passed; hits stop, and resume, on that evidence."""

from tests import support_desk
from tests.harness import last_message
from tests.support_desk import QUESTIONS, serves

QUESTION, REWORDING = "How do I reset my password?", "How can I reset my password?"


def ask_all(server, questions):
    return [(server.ask(question), server.settle())[0] for question in questions]


def error_of(server):
    return server.call("GET", "/cag/stats")["error"]


def is_a_grade(case):
    return case["body"]["model"] != "cheap"


def test_a_lenient_checker_is_stopped_and_hits_return_once_it_is_mended(
    checked, upstream, monkeypatch
):
    server = checked(checker={"name": "cheap"}, cache={"audit_rate": 0.02})
    support_desk.script(upstream)
    truthful = upstream.check
    upstream.check = lambda case: truthful(case) if is_a_grade(case) else "Y" * len(case["answers"])
    server.ask(QUESTIONS[0])
    on_one_subject = [f"customer support question about my order: {q}" for q in QUESTIONS[:60]]
    for longer, question in zip(on_one_subject, QUESTIONS):
        monkeypatch.setitem(support_desk.ANSWERS, longer, support_desk.ANSWERS[question])
    asked = ask_all(server, on_one_subject)
    wrong = [not serves(question, a.text) for question, a in zip(on_one_subject, asked)]
    assert 0 < sum(wrong) < 20 and not any(wrong[40:])
    error = error_of(server)
    assert error["verdict"] == "over" and error["tenants"]["default"]["stopped"]

    server.stop()
    server = checked(checker={"name": "cheap"}, cache={"audit_rate": 0.02})
    upstream.check = truthful
    asked = ask_all(server, QUESTIONS[1:140])
    assert [a.cache for a in asked[:50]] == ["miss"] * 50
    assert [a.cache for a in asked[-10:]] == ["semantic"] * 10
    assert error_of(server)["verdict"] != "over"


def test_after_a_wrong_hit_a_surprising_yes_must_be_given_twice(checked, upstream):
    server = checked(checker={"name": "cheap"}, cache={"audit_rate": 1})
    upstream.check = lambda case: "YN"[is_a_grade(case) and "reference" in case]
    assert ask_all(server, [QUESTION, "I forgot my password"])[1].cache == "semantic"
    assert error_of(server)["wrong"] == 1

    letters = iter("YN")
    upstream.check = lambda case: "Y" if is_a_grade(case) else next(letters) * len(case["answers"])
    assert server.ask("Why did my password expire?").cache == "miss"
    assert list(letters) == []


def test_incomplete_hits_are_counted_apart_and_stop_nothing(checked, upstream):
    server = checked(checker={"name": "cheap"}, cache={"audit_rate": 1})
    support_desk.script(upstream)
    truthful = upstream.check
    upstream.check = lambda case: "P" if is_a_grade(case) else truthful(case)
    asked = ask_all(server, QUESTIONS[:25])
    error = error_of(server)
    assert (error["wrong"], error["incomplete"]) == (0, error["audits"]) and error["audits"] > 10
    assert error["fresh_answers"]["incomplete"] > 0 and asked[-1].cache == "semantic"


def test_a_wrong_grade_counts_only_once_a_fresh_answer_confirms_it(checked, upstream, docs):
    upstream.answer = lambda body: f"{upstream.quote(body)} ({len(upstream.calls)})"
    settings = {"checker": {"name": "cheap"}, "cache": {"audit_rate": 1}}
    server = checked(knowledge={"sources": [docs]}, **settings)
    ask_all(server, ["How long does a refund take?"])
    upstream.check = lambda case: "YN"[is_a_grade(case) and "reference" not in case]
    ask_all(server, ["When is my refund paid?"])
    assert (error_of(server)["audits"], error_of(server)["wrong"]) == (1, 0)
    assert upstream.purposes.count("audit") == 1

    upstream.check = lambda case: "YN"[is_a_grade(case)] * len(case["answers"])
    [hit] = ask_all(server, ["How soon do refunds arrive?"])
    assert error_of(server)["wrong"] == 1
    assert server.call("GET", "/cag/review")["data"][0]["answer"] == hit.text
    assert server.ask("How soon do refunds arrive?").text != hit.text


def test_audits_go_on_while_misses_are_under_way(checked, upstream, docs):
    server = checked(knowledge={"sources": [docs]}, cache={"audit_rate": 1})
    upstream.answer = upstream.quote
    ask_all(server, ["How long does a refund take?"])
    upstream.open.clear()
    slow = [{"role": "user", "content": "Slow"}]
    with server.client.chat.completions.create(model="cag", messages=slow, stream=True):
        assert ask_all(server, ["When is my refund paid?"])[0].cache == "semantic"
        assert error_of(server)["audits"] == 1
    upstream.open.set()


def test_without_a_checker_only_a_model_that_repeats_itself_shows_a_wrong_hit(serve, upstream):
    server = serve(cache={"audit_rate": 1})
    ask_all(server, [QUESTION, REWORDING])
    assert (error_of(server)["audits"], error_of(server)["undecided"]) == (0, 1)

    fixed = "Parcels arrive within three working days."
    upstream.answer = lambda body: "Call us now." if "please" in last_message(body) else fixed
    ask_all(
        server, ["When is my parcel due?", "My parcel is late", "When is my parcel due, please?"]
    )
    assert error_of(server)["wrong"] == 1


def test_shadow_mode_checks_and_grades_behind_the_answer(checked, upstream):
    server = checked(cache={"shadow": True})
    support_desk.script(upstream)
    asked = ask_all(server, QUESTIONS[:30] + QUESTIONS[:1])
    assert {each.cache for each in asked} == {"miss"}
    assert asked[-1].cag["reason"] == "shadow mode: it would have hit (exact)"
    shadow = server.call("GET", "/cag/stats")["shadow"]
    assert shadow["would_hit"]["semantic"] > 20 and shadow["would_hit"]["exact"] == 1
    assert shadow["wrong"] == {"exact": 0, "semantic": 0}
    assert upstream.purposes[:3] == ["answer", "answer", "check"]
