import ast
import asyncio

import pytest

from cag_serve.cache.advice import UNLISTED, advice_on
from tests.harness import ROOT
from tests.steps import QUESTION, REWORDED, TRUSTED, agreeable, put

PROMPT = {"role": "system", "content": "You work for Acme.\nBe brief.\n\nNever guess."}
TURNS = [
    {"role": "user", "content": "When do you close?"},
    {"role": "assistant", "content": "Six."},
]
STORED = {"before": [PROMPT], "temperature": 0.2}


def explain(server, question, before=(), control=None, check=False, **fields):
    messages = [*before, {"role": "user", "content": question}]
    body = {"request": {"model": "cag", "messages": messages} | fields, "check": check}
    return server.call("POST", "/cag/explain", body | {"cache_control": control})


def agreed(server, question, **request):
    """What Explain says, once the request itself has borne it out."""
    foreseen = explain(server, question, **request)
    asked = server.ask(question, **request)
    assert (foreseen["cache"], foreseen["reason"]) == (asked.cache, asked.cag["reason"])
    if foreseen["reason"]:
        assert foreseen["advice"] == asked.cag["advice"] != UNLISTED
    return foreseen


def test_a_request_that_differs_only_in_scope_is_told_where(serve):
    server = serve(checker=False)
    differing = {
        "temperature": STORED | {"temperature": 0.7},
        "system prompt": STORED | {"before": []},
        "history": STORED | {"before": [PROMPT, *TURNS]},
        "namespace": STORED | {"cag": {"namespace": "beta"}},
        "end user": STORED | {"user": "ana"},
    }
    assert agreed(server, QUESTION, **STORED)["reason"] == "nothing similar"
    assert agreed(server, QUESTION, **STORED)["cache"] == "exact"
    [near] = explain(server, REWORDED, before=[PROMPT])["elsewhere"]
    assert (near["question"], near["differs"]) == (QUESTION, ["temperature"])

    server.stop()
    server = serve(checker=False)
    for part, request in differing.items():
        reason = f"it differs only in scope ({part})"
        assert explain(server, QUESTION, **request)["reason"] == reason
        # One end user is never told what another has asked.
        is_a_setting = part in ("temperature", "system prompt")
        assert server.ask(QUESTION, **request).cag["reason"] == (
            reason if is_a_setting else "nothing similar"
        )
    assert "(temperature)" in server.ask(REWORDED, **STORED | {"temperature": 1.5}).cag["reason"]
    assert "model.personal" in explain(server, QUESTION, **STORED, user="bo")["advice"]
    assert server.call("GET", "/cag/stats")["miss_reasons"]["it differs only in scope"] == 6

    body = {"model": "cag", "messages": [{"role": "user", "content": QUESTION}]}
    stranger = server.call("POST", "/cag/explain", {"tenant": "acme", "request": body})
    assert (stranger["reason"], stranger["elsewhere"]) == ("nothing similar", [])
    assert "acme" not in server.call("GET", "/cag/stats")["error"]["tenants"]


def test_explain_agrees_with_the_lookup_and_changes_nothing(serve, upstream):
    agreeable(upstream)
    server = serve(checker=TRUSTED, cache={"refresh": False, "audit_rate": 0})
    server.ask(QUESTION)
    server.settle()
    calibration = server.service.matching.labels.calibration("default")

    def state():
        stats = server.call("GET", "/cag/stats")
        counts = [stats[name] for name in ("requests", "wordings", "miss_reasons")]
        recorded = server.call("GET", "/cag/requests")["total"]
        return counts, recorded, len(calibration.recent), calibration.count, len(upstream.calls)

    before, checks = state(), len(upstream.checks)
    assert explain(server, REWORDED)["needs_check"]
    assert len(upstream.checks) == checks
    assert explain(server, REWORDED, check=True)["cache"] == "semantic"
    assert state() == before

    assert agreed(server, QUESTION, logprobs=True)["reason"] == "logprobs need a fresh generation"
    assert agreed(server, QUESTION, control="no-cache")["cache"] == "bypass"
    server.skip(60)
    assert "max-age" in agreed(server, QUESTION, control="max-age=5")["reason"]
    server.skip(server.settings.cache.max_ttl)
    [lapsed] = agreed(server, QUESTION)["considered"]
    assert lapsed["finding"] == "its answer expired"


def test_explain_sees_that_an_answer_is_outdated_and_leaves_it_be(rag, monkeypatch):
    server = rag(cache={"refresh": False})
    monkeypatch.setattr(server.service.coherency, "_check_neighbours", lambda _: asyncio.sleep(0))
    question = "How long does a refund take?"
    server.ask(question)
    put(server, "news", "A refund now takes 3 days. That is how long a refund takes.")
    assert explain(server, question)["reason"] == "a new source applies"
    assert agreed(server, question)["reason"] == "a new source applies"


def test_explain_knows_of_shadow_mode(serve):
    server = serve(cache={"shadow": True})
    server.ask(QUESTION)
    assert "shadow mode" in agreed(server, QUESTION)["reason"]


def texts_in(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.IfExp):
        yield from texts_in(node.body)
        yield from texts_in(node.orelse)
    elif isinstance(node, (ast.Return, ast.keyword, ast.Assign)):
        yield from texts_in(node.value)
    elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        yield from (text for argument in node.exc.args for text in texts_in(argument))


@pytest.mark.parametrize(
    "module",
    """cache/finder cache/admission cache/usable agent/unstorable matching/checks matching/guards
    cache/freshness matching/rewordings matching/matcher matching/free_hits matching/absolutes""".split(),
)
def test_every_reason_has_advice(module):
    nodes = ast.walk(ast.parse((ROOT / "cag_serve" / f"{module}.py").read_text()))
    statements = (node for node in nodes if not isinstance(node, ast.Constant))
    reasons = {text for node in statements for text in texts_in(node) if " " in text}
    reasons = {text for text in reasons if "|" not in text}  # no regex
    assert reasons and [reason for reason in reasons if advice_on(reason) == UNLISTED] == []
