import random
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from cag_serve.knowledge import folders
from cag_serve.knowledge.readers import READERS
from cag_serve.knowledge.retrieval import Retriever
from tests.harness import until

REFUND, SHIPPING = "How long does a refund take?", "How are parcels shipped?"
WARRANTY = "How long is the warranty on a kettle?"


def put(server, id, text, **fields):
    return server.call("PUT", f"/cag/documents/{id}", {"text": text, **fields})


def refunds(days):
    return f"# Refunds\n\nA refund reaches your account within {days} days of the return."


def test_an_update_outdates_only_the_answers_built_on_it(rag):
    server = rag(cache={"refresh": False})
    server.ask(REFUND), server.ask(SHIPPING)
    put(server, "billing/refunds.md", refunds(30))
    assert "30 days" in server.ask("How long will a refund take?").text
    assert "30 days" in server.ask(REFUND).text
    assert server.ask(SHIPPING).cache == "exact"
    server.call("DELETE", "/cag/documents/billing/refunds.md")
    assert "30 days" not in server.ask(REFUND).text
    assert server.http("DELETE", "/cag/documents/billing/refunds.md")[0] == 404


def test_a_new_document_outdates_the_answers_that_would_now_retrieve_it(rag, upstream):
    server = rag(cache={"refresh": False})
    upstream.answer = lambda body: "[NONE] We have no page on that."
    assert not server.ask(WARRANTY).cag["answered"]
    upstream.answer = upstream.quote
    server.ask(REFUND), server.ask(SHIPPING)
    put(server, "warranty", "The warranty on a kettle lasts two years.")
    put(server, "news", "Since May, a refund takes only 2 days.")
    assert "two years" in server.ask(WARRANTY).text
    assert "news" in server.ask(REFUND).sources
    assert server.ask(SHIPPING).cache == "exact"


def test_a_new_document_costs_a_search_only_to_its_readers(rag, monkeypatch):
    server = rag(cache={"refresh": False})
    server.ask(REFUND)
    searched_by = []
    newcomers = Retriever.newcomers

    def noting(retriever, query, access, *rest):
        searched_by.append(access.tenant)
        return newcomers(retriever, query, access, *rest)

    monkeypatch.setattr(Retriever, "newcomers", noting)
    news = "Since May, a refund takes only 2 days."
    put(server, "news", news, tenants=["other"])
    assert server.ask(REFUND).cache == "exact"
    assert not searched_by
    put(server, "news", news, tenants=["other", "default"])
    assert "news" in server.ask(REFUND).sources
    assert set(searched_by) == {"default"}


def test_the_first_document_outdates_answers_given_without_any(server):
    server.ask(WARRANTY)
    put(server, "warranty", "The warranty on a kettle lasts two years.")
    assert server.ask(WARRANTY).sources == ["warranty"]


def test_watched_folders_follow_edits_renames_and_deletes(rag, docs):
    server = rag()
    server.ask(REFUND)
    (docs / "billing" / "refunds.md").write_text(refunds(21))
    until(lambda: "21 days" in server.ask(REFUND).text)
    (docs / "billing").rename(docs / "money")
    until(lambda: server.ask(REFUND).sources[:1] == ["money/refunds.md"])
    (docs / "money" / "refunds.md").unlink()
    until(lambda: "21 days" not in server.ask(REFUND).text)


def test_a_slow_read_costs_only_the_answers_whose_text_changed(rag, docs, upstream, monkeypatch):
    warranty = "\n\n# Warranty\n\nThe warranty on a kettle lasts two years."
    file = docs / "billing" / "refunds.md"
    file.write_text(refunds(14) + warranty)
    server = rag(knowledge={"sources": [str(docs)], "top_k": 1})
    service = server.service
    server.ask(REFUND), server.ask(WARRANTY)
    may_read = threading.Event()
    read = READERS[".md"]
    monkeypatch.setattr(folders, "SLOW_READ", 0)
    monkeypatch.setitem(READERS, ".md", lambda data: may_read.wait(30) and read(data))
    version = service.knowledge.version
    file.write_text(refunds(21) + warranty)
    until(lambda: service.knowledge.version > version)
    with pytest.raises(openai.APIError, match="a source changed"):
        server.ask(REFUND, control="only-if-cached")
    server.run(service.refresher.run())
    assert len(service.table.stale) == 1  # it waits for the text, and is not refused meanwhile
    may_read.set()
    asking = {"request": {"messages": [{"role": "user", "content": REFUND}]}}
    until(lambda: server.call("POST", "/cag/explain", asking)["cache"] == "exact")  # refreshed
    assert "21 days" in server.ask(REFUND).text
    assert server.ask(WARRANTY).cache == "exact" and len(upstream.calls) == 3


def test_an_answer_under_way_is_not_served_once_its_source_changes(rag, upstream):
    server = rag()
    upstream.open.clear()
    stream = server.client.chat.completions.create(
        model="cag", messages=[{"role": "user", "content": REFUND}], stream=True
    )
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.ask, REFUND, temperature=0.5)
        until(lambda: len(upstream.calls) == 2)
        put(server, "billing/refunds.md", refunds(30))
        upstream.open.set()
        assert "30 days" in waiting.result().text
    with pytest.raises(openai.APIError, match="sources changed"):
        list(stream)
    assert "30 days" in server.ask(REFUND).text


def test_stale_entries_are_refreshed_and_split(rag, upstream):
    server, other = rag(), "When will my refund reach my account?"
    server.ask(REFUND), server.ask(other, control="no-cache"), server.settle()
    assert server.call("GET", "/cag/entries")["total"] == 1

    def cached(question, text):
        body = {"messages": [{"role": "user", "content": question}]}
        return text in str(
            server.http("POST", "/v1/chat/completions", body, Cache_Control="only-if-cached")[1]
        )

    put(server, "billing/refunds.md", refunds(30))
    until(lambda: cached(REFUND, "30 days") and cached(other, "30 days"))
    until(lambda: server.call("GET", "/cag/entries")["total"] == 1)
    upstream.answer = lambda body: (
        "On the 3rd of each month." if other in str(body) else upstream.quote(body)
    )
    put(server, "billing/refunds.md", refunds(40))
    until(lambda: cached(REFUND, "40 days") and cached(other, "3rd"))
    assert server.call("GET", "/cag/entries")["total"] == 2


@pytest.mark.parametrize(
    "order", [{"source": "billing/refunds.md"}, {"prefix": "billing/"}, {"all": True}, "entry"]
)
def test_invalidation_holds_across_a_restart(rag, order):
    server = rag()
    entry = server.ask(REFUND).cag["entry_id"]
    server.ask(SHIPPING)
    server.call("POST", "/cag/invalidate", {"entry_id": entry} if order == "entry" else order)
    server.stop()
    server = rag()
    assert server.ask(REFUND).cache == "miss"
    assert server.ask(SHIPPING).cache == ("miss" if "all" in order else "exact")


def test_debezium_events_may_repeat_and_come_out_of_order(rag):
    table = {
        "id": "products/{sku}",
        "title": "{name}",
        "text": "The warranty on a {name} lasts {years} years.",
    }
    server = rag(knowledge={"tables": {"public.products": table}})

    def send(op, lsn, years=None):
        row = {"sku": 7, "name": "kettle", "years": years}
        source = {"schema": "public", "table": "products", "lsn": lsn}
        event = {
            "op": op,
            "source": source,
            "before": {"sku": 7},
            "after": None if op == "d" else row,
        }
        server.call("POST", "/cag/changes", {"schema": {}, "payload": event})

    send("c", 10, 2), send("u", 30, 4)
    assert "4 years" in server.ask(WARRANTY).text
    send("u", 20, 3), send("u", 30, 4)
    assert server.ask(WARRANTY).cache == "exact"
    send("d", 40), send("u", 30, 4)
    assert "products/7" not in server.ask(WARRANTY).sources
    assert server.http("POST", "/cag/changes", {"hello": 1})[0] == 400


def test_source_types(rag):
    types = {"prices": {"max_age": 60}, "wiki": {"serve_stale": True}, "proposal": {"draft": True}}
    server = rag(knowledge={"types": types}, cache={"refresh": False})
    put(server, "w", "The warranty on a kettle lasts two years.", type="prices")
    put(server, "billing/refunds.md", refunds(30), type="wiki")
    put(server, "shipping.md", "Parcels are shipped by drone.", type="proposal")
    server.ask(WARRANTY), server.ask(REFUND), server.ask(SHIPPING)
    draft = server.ask(SHIPPING).cag
    assert draft["draft"] and draft["confidence"] < 1
    put(server, "billing/refunds.md", refunds(40), type="wiki")
    stale = server.ask(REFUND)
    assert stale.cag["stale"] and stale.text.startswith("Note:") and "30 days" in stale.text
    server.skip(61)
    assert server.ask(WARRANTY).cache == "miss"
    server.call("DELETE", "/cag/documents/billing/refunds.md")
    assert "30 days" not in server.ask(REFUND).text


def test_a_question_is_held_to_the_version_that_it_names(rag):
    server = rag()
    for version, port in (("1.9", 80), ("1.10", 8080)):
        put(
            server,
            f"v{version}",
            f"---\nversion: {version}\n---\nThe gateway listens on port {port}.",
        )
    assert server.ask("Which port does the gateway listen on in 1.10?").sources == ["v1.10"]
    assert server.ask("Which port does the gateway listen on in 1.9?").sources == ["v1.9"]


def test_a_partial_hit_is_as_old_as_its_opening(checked, docs, upstream):
    server = checked(knowledge={"sources": [docs]})
    both = "How long does a refund take, and how are parcels shipped?"
    upstream.check = lambda case: "YP"[case["question"] == both] * len(case["answers"])
    opening = server.ask(REFUND).text
    server.skip(3600)
    assert server.ask(both).cache == "partial"
    assert opening not in server.ask(both, control="max-age=60").text


def test_a_pinned_answer_goes_to_review_when_its_source_changes(rag):
    server = rag()
    entry = server.ask(REFUND).cag["entry_id"]
    server.call("PUT", f"/cag/entries/{entry}", {"answer": "Two weeks."})
    server.ask(REFUND, control="no-cache"), server.skip(10**7)
    assert (
        server.ask(REFUND).text == server.ask("How long will a refund take?").text == "Two weeks."
    )
    put(server, "billing/refunds.md", refunds(30))
    assert "30 days" in server.ask(REFUND).text
    assert until(lambda: server.call("GET", "/cag/review")["data"])[0]["answer"] == "Two weeks."


@pytest.mark.parametrize("seed", [1, 2])
def test_no_sequence_of_changes_serves_an_outdated_answer(rag, seed):
    chance, things, prices = (
        random.Random(seed),
        ["kettle", "toaster", "blender", "lamp", "sofa"],
        {},
    )
    server = rag(cache={"max_entries": 4})
    hits = 0
    for step in range(150):
        thing, action = (
            chance.choice(things),
            chance.choices("ask edit delete restart".split(), [20, 5, 1, 0.6])[0],
        )
        if action == "edit":
            prices[thing] = 1000 + step
            put(server, thing, f"The {thing} costs {prices[thing]} euros.")
        elif action == "delete" and prices.pop(thing, None):
            server.call("DELETE", f"/cag/documents/{thing}")
        elif action == "restart":
            server.stop()
            server = rag(cache={"max_entries": chance.choice([2, 4])})
        elif action == "ask":
            wording = chance.choice(["What does the {} cost?", "What will the {} cost?"])
            asked = server.ask(wording.format(thing), stream=chance.random() < 0.5)
            hits += asked.cache != "miss"
            if thing in prices:
                assert asked.text == f"The {thing} costs {prices[thing]} euros."
            else:
                assert thing not in asked.text + str(asked.sources)
    assert hits > 15
