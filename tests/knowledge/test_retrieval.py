"""What reaches the model: whole procedures, neighbours, matching rows and one version."""

import asyncio
import json
import re
import threading

import pytest

from cag_serve.knowledge import second_reading
from cag_serve.knowledge.chunking import chunk
from cag_serve.knowledge.documents import Document
from cag_serve.knowledge.procedures import procedure_around
from cag_serve.knowledge.second_reading import SecondReading
from cag_serve.knowledge.versions import other_editions, version_of
from tests.harness import Server, Upstream, last_message, patient

STEPS = [
    "Unplug the descaler's hose from the boiler.",
    "Put on gloves.",
    "Wait for the green lamp.",
    "Open a window.",
    "Pour the descaler into the boiler.",
    "Have a rest.",
    "Rinse the boiler twice to remove the descaler.",
]
SELLERS = ["Ana", "Ben", "Cleo", "Dev", "Eli", "Fay"]
MONTHS = ["January", "February", "March", "April", "June"]
PORT = "Which port does the gateway listen on"


def procedure(steps):
    sections = [f"### Step {number}\n\n{step}" for number, step in enumerate(steps, 1)]
    return "# Care\n\n## Descaling\n\n" + "\n\n".join(sections)


def table(what, count):
    rows = [f"{1000 + n},{SELLERS[n % 6]},{MONTHS[n % 5]},{what},{n + 7}" for n in range(count)]
    return "\n".join(["Order,Seller,Month,Item,Amount", *rows])


PAGES = {
    "care.md": procedure(STEPS),
    "help.md": "# Help\n\n## Lost luggage\n\nIf a suitcase is lost, call us.\n\n"
    "## Desk\n\nThe number is 555 0100.",
    "kites.csv": table("kite", 60),
    "drums.csv": table("drum", 900),
    "faults.md": "\n\n".join(
        f"# Fault HLP-{n}\n\nThe pump has stopped. Press key {n % 97}." for n in range(1200, 1240)
    ),
    "v1/gateway.md": "# Gateway\n\nThe gateway listens on port 80.",
    "v2/gateway.md": "# Gateway\n\nThe gateway listens on port 8080.",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, text in PAGES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    templates = tmp_path_factory.mktemp("plans") / "ports.yaml"
    steps = [{"id": "s1", "tool": "search", "arguments": {"query": "gateway port"}}]
    templates.write_text(json.dumps([{"aspects": ["firewall"], "steps": steps}]))
    args = {
        "data_dir": tmp_path_factory.mktemp("data"),
        "knowledge": {"sources": [folder]},
        "agent": {"templates": [templates]},
        "checker": False,
    }
    with Upstream() as upstream, Server(patient(upstream, **args)) as server:
        upstream.answer = last_message
        yield server


def given(server, question, *earlier):
    before = [{"role": "user", "content": text} for text in earlier]
    return server.ask(question, before=before, control="no-cache, no-store")


def test_a_procedure_comes_whole_and_in_order_after_an_edit_too(library):
    def steps_given():
        return re.findall(r"Step \d\n(.*)", given(library, "How do I descale the boiler?").text)

    assert steps_given() == STEPS
    edited = [STEPS[0], "Put on an apron.", *STEPS[2:]]
    library.call("PUT", "/cag/documents/care.md", {"text": procedure(edited)})
    assert steps_given() == edited


def test_numbered_questions_are_no_procedure():
    page = chunk(Document("faq", "FAQ"), "## 1. Why?\n\nSo.\n\n## 2. When?\n\nNow.")
    assert procedure_around(page[0], page) == []


def test_the_paragraph_next_door_comes_along(library):
    assert "555 0100" in given(library, "My suitcase is lost").text


@pytest.mark.parametrize(
    ("question", "wanted", "count"),
    [
        ("What is the total amount of Cleo's kite orders?", "Cleo; .* kite", 10),
        ("Which kite order has the highest amount?", "kite", 60),
        ("How many drums did Ben sell in March?", "Ben; Month: March; Item: drum", 30),
    ],
)
def test_all_matching_rows_come_with_no_plan(library, question, wanted, count):
    asked = given(library, question)
    assert len(re.findall(rf"{wanted}; Amount", asked.text)) == count
    assert "All rows of" in asked.text and asked.cag["plan"] == "direct"


def test_past_a_hundred_rows_the_model_is_told_that_it_has_only_some(library):
    prompt = given(library, "What is the total amount of Ben's drum orders?").text
    assert 100 <= len(re.findall(r"Ben; .* drum;", prompt)) < 150
    assert re.search(r'Only some of the rows of "drums', prompt)


@pytest.mark.parametrize("spelling", ["HLP{}", "what is hlp{}?", "HLP {}", "I get HLP-{}"])
def test_a_code_is_found_however_it_is_joined(library, spelling):
    for number in range(1201, 1240, 6):
        source = given(library, spelling.format(number)).text
        assert f"HLP-{number}" in source.rpartition("Question:")[0]


@pytest.mark.parametrize(
    ("turns", "version"),
    [
        ([f"{PORT} in v1?"], "1"),
        ([f"I'm on 1.3.1. {PORT}?"], "1"),
        ([f"{PORT}?", "We run version 1 here.", "Nice weather."], "1"),
        ([f"{PORT} in v2?", "We run version 1 here."], "2"),
        ([f"{PORT}?"], "2"),
        (["What must my firewall allow?", "I have v1."], "1"),
    ],
)
def test_versions_do_not_mix(library, turns, version):
    prompt = given(library, *turns).text
    assert re.findall(r"Gateway \(version (\d)\)", prompt) == [version]


def test_a_question_about_two_versions_gets_both_and_is_told_which_is_which(library):
    prompt = given(library, "How did the gateway's port change from v1 to v2?").text
    assert "(version 1)\nThe gateway listens on port 80." in prompt
    assert "(version 2)\nThe gateway listens on port 8080." in prompt


@pytest.mark.parametrize(
    ("id", "version"),
    [
        ("docs/v2/a.md", "2"),
        ("versioned_docs/version-1.4/a.md", "1.4"),
        ("https://example.com/en/3.x/a", "3.x"),
        ("blog/2024/a.md", None),
        ("v8.md", None),
    ],
)
def test_a_folder_names_a_version(id, version):
    assert version_of(Document(id, "A")) == version


def test_unrelated_pages_with_revisions_of_their_own_all_stay():
    pages = [Document("leave.md", "Leave", version="1"), Document("pay.md", "Pay", version="3")]
    assert not other_editions("Can I take 3 days of leave?", pages)


def test_the_start_does_not_wait_for_reading_ahead(serve, upstream, tmp_path, monkeypatch):
    may_go_on = threading.Event()
    read_ahead = SecondReading.read_ahead

    async def held_up(*args):
        await asyncio.to_thread(may_go_on.wait, 120)
        await read_ahead(*args)

    monkeypatch.setattr(SecondReading, "read_ahead", held_up)
    monkeypatch.setattr(second_reading, "WORTH_READING_AHEAD", range(100))
    (docs := tmp_path / "docs").mkdir()
    for name in ("care.md", "help.md"):
        (docs / name).write_text(PAGES[name])
    upstream.answer = last_message
    server = serve(knowledge={"sources": [docs]}, checker=False)
    before = given(server, "My suitcase is lost").text
    assert not server.service.library.reading_ahead.done()
    may_go_on.set()
    server.settle()
    assert "555 0100" in before
    assert given(server, "My suitcase is lost").text == before
