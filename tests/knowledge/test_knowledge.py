import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from cag_serve.encoders.models import DocumentModels
from cag_serve.knowledge.chunking import CHUNK_BYTES, chunk
from cag_serve.knowledge.documents import Document
from cag_serve.knowledge.readers import read
from tests.harness import last_message

CLEAN = "Team,Wins\nZürich Lions,13\nBlues,1\n"


def pdf(text):
    figure, file = Figure(), io.BytesIO()
    figure.text(0.1, 0.5, text)
    figure.savefig(file, format="pdf")
    return file.getvalue()


def docx(text):
    file, space = io.BytesIO(), "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(file, "w") as archive:
        body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')
    return file.getvalue()


def xlsx(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_every_format_is_found_and_an_unreadable_file_is_named(rag, docs):
    files = {
        "a.pdf": (pdf("The otter sleeps in a hammock."), "Where does the otter sleep?"),
        "b.DOCX": (docx("The ferry leaves from pier nine."), "Where does the ferry leave from?"),
        "c.xlsx": (xlsx([["Fruit", "Colour"], ["Quince", "yellow"]]), "What colour is a quince?"),
        "d.csv": (CLEAN.encode(), "How many wins do the Blues have?"),
        "e.html": (
            b"<script>x()</script><h1>Gym</h1><p>The gym has a sauna.</p>",
            "Does the gym have a sauna?",
        ),
        "f.txt": ("绿茶用八十度的水冲泡，三分钟即可。".encode("gb18030"), "绿茶怎么冲泡？"),
        "g.txt": (
            "The violin has four strings.".encode("utf-16"),
            "How many strings has a violin?",
        ),
    }
    for name, (content, _) in files.items():
        (docs / name).write_bytes(content)
    (docs / "broken.pdf").write_bytes(b"not a PDF")
    server = rag()
    for name, (_, question) in files.items():
        assert server.ask(question).sources[0] == name
    assert list(server.call("GET", "/cag/stats")["skipped_files"]) == ["broken.pdf"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        CLEAN.replace(",", ", ").encode("cp1252"),
        ("League table,\n,\n" + CLEAN).encode(),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(saved):
    assert read(saved, "teams.csv").markdown.endswith(
        "- Team: Zürich Lions; Wins: 13\n\n- Team: Blues; Wins: 1"
    )


def test_chunks_follow_headings_and_not_comments_in_code():
    text = "# A\n\none\n\n## B { #b }\n\n```\n# not a heading\n```\n\n# C\n\ntwo"
    chunks = chunk(Document("d", "D"), text)
    assert [(c.heading, c.text) for c in chunks] == [
        ("A", "one"),
        ("A > B", "```\n# not a heading\n```"),
        ("C", "two"),
    ]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["w", "字" * 150, "x" * 1500]),
            st.sampled_from([" ", ". ", "。", "\n\n"]),
        ),
        max_size=40,
    )
)
def test_chunks_are_bounded_and_lose_no_word(pieces):
    text = "".join(f"{word}<{number}>{gap}" for number, (word, gap) in enumerate(pieces))
    chunks = chunk(Document("d", "D"), text)
    assert all(len(c.text.encode()) <= CHUNK_BYTES for c in chunks)
    assert all(f"<{number}>" in "".join(c.text for c in chunks) for number in range(len(pieces)))


def test_answers_cite_their_sources(rag, upstream):
    server = rag()
    cited = server.ask("How long does a refund take?").cag
    assert cited["answered"] and cited["plan"] == "direct"
    assert cited["sources"][0] == {
        "id": "billing/refunds.md",
        "title": "Refunds",
        "section": "Refunds",
        "page": None,
        "url": None,
        "snippet": upstream.quote(upstream.calls[0]),
    }


def test_a_follow_up_retrieves_with_its_history(rag, upstream):
    history = [
        {"role": "user", "content": "Do you ship parcels by rail?"},
        {"role": "assistant", "content": "Yes."},
    ]
    assert rag().ask("How long does that take?", before=history).sources[0] == "shipping.md"
    assert upstream.calls[0]["messages"][1:3] == history and "5 days" in last_message(
        upstream.calls[0]
    )


def test_a_restart_embeds_only_what_changed_and_drops_the_answers_built_on_it(
    rag, docs, monkeypatch
):
    server = rag()
    server.ask("How long does a refund take?"), server.ask("How are parcels shipped?")
    server.stop()
    (docs / "shipping.md").write_text("# Shipping\n\nParcels are shipped by sea.")
    embedded, embed = [], DocumentModels.embed
    monkeypatch.setattr(
        DocumentModels, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts)
    )
    server = rag()
    assert {text for text in embedded if "\n" in text} == {"Shipping\nParcels are shipped by sea."}
    assert server.ask("How long does a refund take?").cache == "exact"
    assert server.ask("How are parcels shipped?").text == "Parcels are shipped by sea."


def test_the_model_sees_a_whole_row_and_no_comment(rag, docs, upstream):
    rows = [[f"Skiff {number}", f"{number} euros"] for number in range(20, 40)]
    table = [["Boat", "Hourly price"], *rows, ["Kayak", "12 euros"], ["Canoe", "19 euros"]]
    (docs / "boats.xlsx").write_bytes(xlsx(table))
    server = rag()
    server.ask("What is the hourly price to hire a canoe?")
    assert "- Boat: Canoe; Hourly price: 19 euros\n" in last_message(upstream.calls[0])

    text = "The sauna opens at nine. <!-- The door code is 4711. -->"
    server.call("PUT", "/cag/documents/sauna", {"text": text})
    asked = server.ask("When does the sauna open?")
    assert asked.sources[0] == "sauna"
    assert "4711" not in str([asked.cag, upstream.calls])
