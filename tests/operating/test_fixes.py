import re

from aiohttp import web
from sqlalchemy import select

from cag_serve.store.schema import replicas
from tests.harness import Upstream, last_message, until
from tests.steps import put

KEYS = [{"key": name, "tenant": name} for name in "ab"] + [{"key": "root", "admin": True}]


def quote_or_decline(body):
    """It declines unless the first passage has a long word of the question."""
    question = last_message(body).rpartition("Question: ")[2]
    passage = Upstream.quote(body)
    is_on_it = any(word in passage for word in re.findall(r"\w{6,}", question))
    return passage if is_on_it else "[NONE] The pages do not say."


def test_either_replica_ranks_what_both_have_seen(rag, docs, upstream):
    (docs / "warranty.pdf").write_bytes(b"not a PDF")
    args = {
        "auth": {"keys": KEYS},
        "model": {"retries": 0},
        "checker": False,
        "cache": {"refresh": False},
        "dashboard": {"currency": "EUR", "unanswered_cost": 2},
    }
    leader, other = rag(**args), rag(**args)
    leader.key = other.key = "root"
    upstream.answer = quote_or_decline

    def fixes(tenant="a"):
        leader.run(leader.service.operator.notes.publish())
        listed = other.call("GET", f"/cag/fixes?tenant={tenant}")["data"]
        return [(fix["kind"], fix["subject"], fix["money"]) for fix in listed]

    warranty, wrapping = "How long is the warranty?", "Do you offer gift wrapping?"
    for question in [wrapping] * 3 + ["Is gift wrapping available?", warranty, warranty]:
        assert not other.ask(question, key="a").cag["answered"]
    other.ask("Who is your chairman?", key="b")
    for name in ("Ana", "Bo", "Cy"):
        prompt = {
            "role": "system",
            "content": f"You are a shop's assistant. You help {name} today.",
        }
        leader.ask("How long does a refund take?", before=[prompt], key="a")
    leader.settle()
    upstream.answer = lambda body: web.Response(status=503)
    asking = {"model": "cag", "messages": [{"role": "user", "content": "How are parcels shipped?"}]}
    assert other.http("POST", "/v1/chat/completions", asking, "a")[0] >= 500

    *ranked, (kind, _, money), skipped = fixes()
    assert skipped == ("skipped", "warranty.pdf", None)
    assert ranked == [
        ("document", wrapping, 8),
        ("document", warranty, 4),
        ("upstream", "scripted", 2),
    ]
    assert kind == "variable" and 0 < money < 0.01
    assert ("document", "Who is your chairman?", 2) in fixes("b")

    # A document helps only those who may read it.
    gifts = {"text": "We offer gift wrapping for 2 euros a parcel."}
    leader.call("PUT", "/cag/documents/gifts", gifts | {"tenants": ["b"]})
    assert fixes()[0] == ("document", wrapping, 8)
    leader.call("PUT", "/cag/documents/gifts", gifts | {"tenants": ["*"]})
    (docs / "warranty.pdf").unlink()
    until(lambda: "skipped" not in [kind for kind, *_ in fixes()])
    assert [kind for kind, *_ in fixes()] == ["document", "upstream", "variable"]

    other.call("POST", "/cag/erase", {"tenant": "a", "user": "ana"})
    assert "You help" not in str(other.run(other.service.store.rows(select(replicas.c.notes))))
    assert "variable" not in [kind for kind, *_ in fixes()]


def test_a_fix_names_the_page_that_exists_and_can_be_dismissed(rag, upstream):
    server = rag(checker=False)
    server.ask("How long does a refund take?")
    upstream.answer = lambda body: "[NONE] The pages do not say."
    declined = "How long does a refund take to an account abroad?"
    assert not server.ask(declined).cag["answered"]
    [fix] = server.call("GET", "/cag/fixes")["data"]
    assert (fix["subject"], fix["details"]["pages"]) == (declined, ["billing/refunds.md"])

    server.call("PUT", f"/cag/fixes/{fix['id']}/dismissal")
    for _ in range(2):  # the topic takes the name of another wording
        server.ask("Is a refund to an account abroad slower?")
    assert server.call("GET", "/cag/fixes")["total"] == 0
    [dismissed] = server.call("GET", "/cag/fixes?dismissed=true")["data"]
    server.call("DELETE", f"/cag/fixes/{dismissed['id']}/dismissal")
    assert server.call("GET", "/cag/fixes")["total"] == 1


def test_a_refresh_is_not_an_asking(rag, upstream):
    server = rag(checker=False)
    upstream.answer = quote_or_decline
    for _ in range(2):
        server.ask("Do you offer gift wrapping?")
    put(server, "hours", "We offer tours until six.")
    until(lambda: len(upstream.calls) == 2 and not server.service.table.stale)
    assert until(lambda: server.call("GET", "/cag/fixes")["data"])[0]["count"] == 2
