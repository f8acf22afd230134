import pytest

from cag_serve.knowledge.chunking import chunk
from cag_serve.knowledge.documents import Document
from cag_serve.knowledge.readers import Content
from cag_serve.knowledge.revisions import MAX_FIELD, Revision

DOCUMENT = Document("d", "D")


@pytest.mark.parametrize("edge", ["|", ""])
@pytest.mark.parametrize("above", ["", "Rates. See below.\n", "word " * 215 + "\n\n"])
def test_a_table_that_is_cut_keeps_its_header_and_its_rows_whole(edge, above):
    head = f"{edge}Town | Fee{edge}\n{edge}--- | ---{edge}\n"
    rows = [f"{edge}St. Ives {number} | 4.90{edge}" for number in range(200)]
    texts = [each.text for each in chunk(DOCUMENT, above + head + "\n".join(rows))]
    for row in rows:
        [holding] = [text for text in texts if row in text.splitlines()]
        assert head in holding


def test_a_header_stays_with_its_own_table():
    text = "|A|B|\n|-|-|\n|1|2|\n\n" + "| a drawing |\n" * 200
    assert not chunk(DOCUMENT, text)[-1].text.startswith("|A|")


def test_chunks_are_numbered_by_page_only_where_there_are_pages():
    assert [each.page for each in chunk(DOCUMENT, "a\f\fc", has_pages=True)] == [1, 3]
    assert [each.page for each in chunk(DOCUMENT, "a\f\fc")] == [None]


def test_front_matter_that_every_chunk_repeats_is_cut_short():
    content = Content("Text.", {"version": "9" * 50_000, "url": "https://a.example/refunds"})
    document = Revision.of("d", "file", content, {}).document
    assert (document.version, document.url) == ("9" * MAX_FIELD, "https://a.example/refunds")


def test_code_that_fits_a_chunk_is_not_cut_and_longer_code_keeps_its_indents():
    def code(functions):
        body = "".join(f"    def f{n}():\n        return {n}\n\n" for n in range(functions))
        return f"```python\nclass A:\n{body}```"

    texts = [each.text for each in chunk(Document("d", "D"), f"{'Words. ' * 120}\n\n{code(20)}")]
    assert texts[1:] == [code(20)]
    assert chunk(Document("d", "D"), code(60))[1].text.startswith("    def ")
