"""Retrieval, citations and kinds of reply, as a client sees them."""

import re

import pytest

from cag_serve.agent.markers import Markers
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.request import Request
from cag_serve.knowledge.documents import Access
from cag_serve.service import Service
from cag_serve.settings import Settings
from tests.harness import Server, Upstream, last_message, patient

PAGES = {
    "refunds.md": "# Refunds\n\nA refund reaches your account within 14 days of the return.\n\n"
    "## Abroad\n\nA refund to a foreign bank is paid in euros, less a handling fee.",
    "shipping.md": "# Shipping\n\nParcels are shipped by rail and take 5 days.",
    "cluster.md": "# Kubernetes\n\nRun one process in each container.",
    "tea.md": "# 绿茶\n\n绿茶用八十度的水冲泡，三分钟即可。",
    "leave.md": "# 年假\n\n员工入职满一年后，每年享有十天带薪年假。",
    "acme/sauna.md": "# Sauna\n\nThe sauna opens at nine.",
}
LOG = "\n".join(f'INFO: 10.0.0.{n} - "GET /orders/{n} HTTP/1.1" 200 OK' for n in range(40))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "acme").mkdir()
    for name, text in PAGES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def running(pages, tmp_path_factory):
    args = {
        "data_dir": tmp_path_factory.mktemp("data"),
        "knowledge": {
            "sources": [pages],
            "about": "Teapost sells tea by mail.",
            "handover": "Call 555 0100.",
            "types": {"acme": {"paths": ["acme/*"], "tenants": ["acme"]}},
        },
        "auth": {
            "keys": [
                {"key": "admin-key", "tenant": "default", "admin": True},
                {"key": "acme-key", "tenant": "acme"},
            ]
        },
        "cache": {"semantic": False},
        "agent": {"planning": False},
        "checker": False,
    }
    with Upstream() as upstream, Server(patient(upstream, **args)) as server:
        server.key = "admin-key"
        yield server, upstream


@pytest.fixture
def model(running):
    _, upstream = running
    upstream.answer = upstream.quote
    upstream.calls.clear()
    return upstream


@pytest.fixture
def shop(running, model):
    server, _ = running
    server.call("POST", "/cag/invalidate", {"all": True})
    return server


def turns(*questions):
    return [{"role": "user", "content": question} for question in questions]


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("parcles shiped", {"shipping.md"}),
        ("k8s", {"cluster.md"}),
        (f"How are parcels shipped?\n{LOG}", {"shipping.md"}),
        ("When does my refund arrive? How is the tea brewed?", {"refunds.md", "tea.md"}),
        ("上班多久才可以休假？", {"leave.md"}),
        ("Wie werden die Pakete verschickt?", {"shipping.md"}),
    ],
)
def test_a_question_finds_its_pages_as_it_was_typed(shop, question, wanted):
    assert wanted <= set(shop.ask(question).sources)


def test_a_follow_up_keeps_its_topic_or_changes_it(shop):
    before = turns("How are parcels shipped?", "Interesting, I had no idea about trains")
    assert "shipping.md" in shop.ask("Is it slow?", before=before).sources
    assert shop.ask("How long does a refund take?", before=before).sources[0] == "refunds.md"


def test_a_source_shows_the_passage_that_the_answer_used(shop, model):
    model.answer = lambda body: "A refund to a foreign bank is paid in euros [1]."
    source = shop.ask("When and how is a refund paid to my account?").cag["sources"][0]
    assert source["section"] == "Refunds > Abroad"
    assert source["snippet"] == "A refund to a foreign bank is paid in euros, less a handling fee."


def test_search_shows_what_the_model_is_given(shop, model):
    question = "How long does a refund take? How are parcels shipped?"
    shown = shop.call("POST", "/cag/search", {"query": question})["chunks"]
    assert not model.calls
    shop.ask(question)
    given = re.findall(r"\n\[\d\] .*\n(.*)", last_message(model.calls[0]))
    assert [chunk["text"] for chunk in shown] == given
    assert {chunk["id"] for chunk in shown} >= {"refunds.md", "shipping.md"}


def test_search_keeps_to_the_callers_tenant_and_collections(shop):
    def found(key, **body):
        reply = shop.call("POST", "/cag/search", {"query": "suana opening"} | body, key=key)
        return [chunk["id"] for chunk in reply["chunks"]]

    assert found("acme-key")[0] == "acme/sauna.md"
    assert "acme/sauna.md" not in found("admin-key")
    assert found("acme-key", collections=["other"]) == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("said", "shown", "kind"),
    [
        ("[ASK] Which parcel?", "Which parcel?", "question"),
        ("\n**[CHAT]** Hello!", "Hello!", "chat"),
        ("[NONE]: Dazu steht hier nichts.", "Dazu steht hier nichts.", "none"),
        ("[HUMAN]\nCall 555 0100.", "Call 555 0100.", "handover"),
        ("[NONE]", "The documents do not answer this question.", "none"),
        ("[1] The code does not contain any telemetry.", None, "answer"),
        ("None of them do.", None, "answer"),
        ("[Chat](https://example.com) is open.", None, "answer"),
        ("A", None, "answer"),
    ],
)
def test_the_model_says_what_kind_of_reply_it_gives(shop, model, said, shown, kind, stream):
    model.answer = lambda body: said
    asked = shop.ask("Can I come visit?", stream=stream, control="no-cache, no-store")
    assert (asked.text, asked.cag["kind"]) == (shown or said, kind)
    assert asked.cag["answered"] == (kind not in ("none", "handover"))


async def test_a_marker_is_found_however_it_is_cut_and_the_rest_is_not_held_back():
    async def letters():
        for letter in "[ASK] Why?":
            yield Delta(letter)

    markers = Markers("")
    assert [delta.text async for delta in markers.strip(letters())] == list("Why?")
    assert markers.kinds == {0: "question"}


def test_every_prompt_starts_alike_and_says_whose_bot_it_is(shop, model):
    shop.ask("Who painted the Mona Lisa?")
    shop.ask("Hola", before=[{"role": "system", "content": "Be merry."}])
    ours, joined = (call["messages"][0]["content"] for call in model.calls)
    assert "Teapost sells tea by mail." in ours and "Call 555 0100." in ours
    assert joined == f"{ours}\n\nBe merry."


@pytest.mark.parametrize("stream", [False, True])
def test_in_a_large_library_the_model_may_search_once(shop, model, monkeypatch, stream):
    monkeypatch.setattr("cag_serve.agent.gathering.LARGE_LIBRARY", 1)
    monkeypatch.setattr(shop.service.planning.settings, "planning", True)
    replies = ["[SEARCH] parcels shipped by rail", "They go by rail [1]."]
    model.answer = lambda body: replies.pop(0)
    asked = shop.ask("Choo choo?", stream=stream)
    assert (asked.text, asked.sources[0]) == ("They go by rail [1].", "shipping.md")
    assert asked.usage.prompt_tokens == 20 and asked.cag["kind"] == "answer"
    assert ["[SEARCH]" in last_message(call) for call in model.calls] == [True, False]

    model.answer = lambda body: "[SEARCH] once more"
    asked = shop.ask("Who painted the Mona Lisa?", stream=stream)
    assert asked.cag["kind"] == "none" and "once more" not in asked.text and len(model.calls) == 4


def test_json_is_neither_asked_for_a_marker_nor_held_back(shop, model):
    model.answer = lambda body: '["NONE"]'
    asked = shop.ask("How are parcels shipped?", response_format={"type": "json_object"})
    assert asked.text == '["NONE"]' and "[NONE]" not in str(model.calls)


def test_a_tool_call_passes_through(shop, model):
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    model.answer = lambda body: {"content": None, "tool_calls": [call | {"index": 0}]}
    tools = [{"type": "function", "function": {"name": "track"}}]
    asked = shop.ask("Where is my parcel?", tools=tools, stream=True)
    assert (asked.text, asked.finish) == ("", "tool_calls")


def test_a_search_calls_no_model_and_the_miss_does_not_repeat_it(shop, model, monkeypatch):
    service = shop.service
    request = Request.asking("When is my money paid back abroad?")
    found = shop.run(service.agent.search(request))
    assert service.knowledge.corpus.chunks[found.chunks[0]].heading == "Refunds > Abroad"
    assert found.searches and found.version == service.knowledge.version and not model.calls
    monkeypatch.setattr(service.library.retriever, "search", None)
    assert shop.ask(request.question).sources[0] == "refunds.md"


def test_an_opening_keeps_its_citations_and_only_the_rest_is_written(shop, model):
    async def write(question, opening=None):
        grounding = Grounding(shop.service.knowledge.version)
        deltas = shop.service.agent.run(Request.asking(question), grounding, opening)
        return Answer(["".join([delta.text async for delta in deltas])], Usage(), grounding)

    model.answer = lambda body: "Parcels go by rail [1]."
    first = shop.run(write("How are parcels shipped?"))
    model.answer = lambda body: "[NONE] A refund takes 14 days [2]."
    rest = shop.run(write("How long does a refund take?", first))
    prompt = last_message(model.calls[1])
    assert first.text in prompt and "[2] Refunds" in prompt
    assert (rest.text, rest.grounding.kind) == ("A refund takes 14 days [2].", "answer")
    assert [source["id"] for source in rest.grounding.sources[:2]] == ["shipping.md", "refunds.md"]
    chunks = shop.service.knowledge.corpus.chunks
    assert [chunks[id].heading for id in rest.grounding.cited] == ["Shipping", "Refunds"]
    assert set(first.grounding.searches) < set(rest.grounding.searches)


def test_no_collections_means_no_retrieval(shop, model):
    asked = shop.ask("How long does a refund take?", cag={"collections": []})
    assert asked.cag["answered"] and not asked.sources
    assert last_message(model.calls[0]) == "How long does a refund take?"


def test_a_new_page_outdates_an_answer_to_what_was_taken_for_a_typo(shop):
    assert shop.ask("parcells by rail").sources[0] == "shipping.md"
    since = shop.service.knowledge.version
    text = "Bill Parcells, the coach, wrote many books about football and liked to go by rail."
    shop.call("PUT", "/cag/documents/coach", {"text": text})
    try:
        assert "coach" in shop.ask("parcells by rail").sources
        # However well the word that it was taken for had matched.
        retriever = shop.service.library.retriever
        new = retriever.newcomers("parcells by rail", Access("default"), floor=100, since=since)
        assert [chunk.document.id for chunk in new] == ["coach"]
    finally:
        shop.call("DELETE", "/cag/documents/coach")


def test_the_prompt_and_the_refusal_are_settings(rag, upstream):
    server = rag(knowledge={"prompt": "Be brief {or not}. Else: {refusal}", "refusal": "Ask Ana."})
    upstream.answer = lambda body: "Ask Ana."
    assert server.ask("Who pays for a refund?").cag["kind"] == "none"
    assert upstream.calls[0]["messages"][0]["content"].startswith(
        "Be brief {or not}. Else: Ask Ana."
    )


class SmallModel:
    name = "small"
    is_local = True
    says = ""

    async def generate(self, request):
        for piece in re.findall(r"\s*\S+", self.says):
            yield Delta(piece)
        yield Delta(finish="stop", usage=Usage(10, 10))

    def is_dead(self):
        return False

    async def close(self):
        pass


async def test_a_small_model_cites_and_is_stopped_where_it_strays(docs, tmp_path, monkeypatch):
    monkeypatch.setattr("cag_serve.agent.quoting.has_cuda", lambda: False)
    args = {"data_dir": tmp_path / "data", "knowledge": {"sources": [docs]}, "checker": False}
    engine = SmallModel()
    service = await Service(Settings.from_args(args), engine).start()

    async def reply(question, says):
        engine.says = says
        given = await service.router.answer(Request.asking(question))
        return "".join(delta.text for delta in given.ready), given.outcome.grounding.answered

    true = "Parcels are shipped by rail and take 5 days."
    quoted = f"**Shipping** [1]\n\n{true}"
    try:
        assert await reply("How are parcels shipped?", true) == (f"{true} [1]", True)
        assert await reply("Are parcels shipped in 9 days?", "Yes. They take 9 days.") == (
            quoted,
            True,
        )
        assert await reply("Do parcels go by rail?", f"{true} Drones too.") == (quoted, True)
        assert await reply("Who painted the Mona Lisa?", "Leonardo.") == (
            "The documents do not answer this question.",
            False,
        )
    finally:
        await service.close()


def test_a_quotation_keeps_its_order_and_marks_what_it_leaves_out(serve, upstream, tmp_path):
    fillers = [
        f"Remark {n}. " + "Our shop sells many kinds of tea and cups. " * 16 for n in range(4)
    ]
    wanted = "Kettles are descaled with vinegar. " + "Boil it once and rinse it well. " * 14
    (tmp_path / "manual").mkdir()
    (tmp_path / "manual" / "care.md").write_text("\n\n".join(["# Care", *fillers, wanted]))
    server = serve(knowledge={"sources": [tmp_path / "manual"], "quote": True}, checker=False)
    text = server.ask("How do I descale a kettle?").text
    assert text.index("Remark 0") < text.index("[…]") < text.index("descaled with vinegar")
    assert "Remark 2" not in text and not upstream.calls
