import io
import zipfile

import openpyxl
import pytest

from cag_serve.core.errors import BadRequest
from cag_serve.knowledge.readers import read, read_markdown
from cag_serve.knowledge.revisions import Revision


def words(suffix, data):
    data = data.encode() if isinstance(data, str) else data
    return read(data, f"a{suffix}").markdown.split()


HIDDEN_HTML = [
    "<!-- secret -->",
    "<!-- a ` secret\n\n```\nsecret\n```\n-->",
    "<div hidden>secret <div>secret</div>\n\nsecret</div>",
    '<span style="color: red; DISPLAY : none !important">secret</span>',
    "<p style='visibility:hidden'>secret</p>",
    "<style>a::before, .note b {display: none}</style><i class=note><b>secret</b></i>",
    "<style>#x {display: none} p {display: block}</style><p id=x>secret</p>",
    "<style>@media screen {.x {visibility: hidden}}</style><p class=x>secret</p>",
    "<script>secret</script><template>secret</template>",
]


@pytest.mark.parametrize(
    "hidden",
    [
        *HIDDEN_HTML,
        "[//]: # (secret (really))",
        "[comment]: <> (secret)",
        '[note]: secret "secret\nsecret"',
        "{/* secret\n\nsecret */}",
        "<div style={{display: 'none'}}>secret</div>",
        "- item <!-- secret -->",
        "> quote\n> <!-- secret\n> secret -->",
        "!!! note\n\n    Text <!-- secret -->",
        "Use the <script> tag. <b hidden>secret</b>",
        "<span hidden>secret",
        "<input hidden value=secret>",
    ],
)
def test_markdown_hides_what_its_page_hides(hidden):
    text = read_markdown(f"One `code`.\n\n{hidden}\n\nTwo `code`.").markdown
    assert "secret" not in text
    assert text.startswith("One `code`.") and text.endswith("Two `code`.")


@pytest.mark.parametrize(
    "text",
    [
        "```html\n<!-- shown -->\n<p hidden>shown</p>\n```",
        "- item\n\n  ~~~\n  [//]: # (shown)\n  ~~~",
        "Code:\n\n    <!-- shown -->",
        "Write `<!-- shown -->` or ``<p hidden>`shown`</p>``, or \\<!-- shown -->.",
        "A comment starts with <!-- and goes on.",
        "See [the guide][Guide].\n\n[guide]: /guide",
        'Some <div class="hidden-gems">shown</div>',
    ],
)
def test_markdown_keeps_code_and_all_else_as_it_is(text):
    assert read_markdown(text).markdown == text


def test_a_comment_splits_no_table_and_an_unclosed_one_hides_the_rest():
    assert read_markdown("|a|\n<!-- |b| -->\n|c|\n\n<!-- d\n\ne").markdown == "|a|\n|c|\n\n"


@pytest.mark.parametrize("hidden", [*HIDDEN_HTML, "<![CDATA[secret]]>", "<?php secret ?>"])
def test_html_hides_what_a_browser_hides(hidden):
    assert words(".html", f"<p>One</p>{hidden}<p>Two</p>") == ["One", "Two"]


@pytest.mark.parametrize(
    "page",
    [
        "<style>.a.on {display: block} .a {display: none}</style><p class='a on'>shown</p>",
        "<style>@media print {p {display: none}}</style><p>shown</p>",
        "<style>p {display: none}</style><p style='display: block'>shown</p>",
        "<style>body {display: none}</style><body>shown</body>",
        "<p hidden>secret<p>shown",
    ],
)
def test_html_keeps_what_a_browser_shows(page):
    assert words(".html", page) == ["shown"]


def test_restructured_text_hides_its_comments():
    text = "One\n\n.. secret\n   secret\n\n   secret\n\n..\n  secret\n\n.. note:: Two\n"
    assert words(".rst", text) == ["One", "Note", "Two"]


def test_a_workbook_hides_sheets_rows_and_columns():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append([])
    sheet.append([None, "Bike", "Cost", "Margin", "Price"])
    sheet.append([None, "Tandem", "secret", "secret", 21])
    sheet.append([None, "secret", 1, 2, 3])
    sheet.row_dimensions[4].hidden = True
    sheet.column_dimensions.group("C", "D", hidden=True)
    for state in ("hidden", "veryHidden"):
        other = book.create_sheet(state)
        other.append(["secret"])
        other.sheet_state = state
    file = io.BytesIO()
    book.save(file)
    assert read(file.getvalue(), "a.xlsx").markdown == "## Sheet\n\n- Bike: Tandem; Price: 21"


def test_word_hides_hidden_and_deleted_text():
    def run(text, properties=""):
        return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text} </w:t></w:r>"

    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    styles = (
        '<w:style w:type="character" w:styleId="Base"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:type="character" w:styleId="Aside"><w:basedOn w:val="Base"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
    )
    first = [
        run("One"),
        run("secret", "<w:vanish/>"),
        run("secret", '<w:rStyle w:val="Aside"/>'),
        f"<w:del>{run('secret')}</w:del><w:moveFrom>{run('secret')}</w:moveFrom>",
        f"<w:ins>{run('Two')}</w:ins>",
    ]
    second = [
        '<w:pPr><w:pStyle w:val="Note"/></w:pPr>',
        run("secret"),
        run("Three", '<w:vanish w:val="0"/>'),
    ]
    body = f"<w:body><w:p>{''.join(first)}</w:p><w:p>{''.join(second)}</w:p></w:body>"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("word/document.xml", f"<w:document {space}>{body}</w:document>")
        archive.writestr("word/styles.xml", f"<w:styles {space}>{styles}</w:styles>")
    assert words(".docx", file.getvalue()) == ["One", "Two", "Three"]


def test_a_pdf_hides_unseen_text_and_keeps_a_scans_text():
    def text(word, height, state=""):
        return f"q {state} BT /F 12 Tf 50 {height} Td ({word}) Tj ET Q"

    drawn = [
        text("One", 700),
        text("secret", 650, "3 Tr"),
        text("secret", 600, "1 g"),
        text("secret", 550, "/Clear gs"),
        text("secret", 900),
        "40 490 200 30 re f",
        text("Two", 500, "1 g"),
        "q 200 0 0 100 40 350 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q",
        text("Three", 400, "3 Tr"),
    ]
    stream = "\n".join(drawn)
    font = "/Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>"
    pdf = f"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R
/Resources <<{font} /ExtGState <</Clear <</ca 0>>>>>>>> endobj
4 0 obj <</Length {len(stream)}>> stream\n{stream}\nendstream endobj
trailer <</Root 1 0 R>>"""
    assert words(".pdf", pdf) == ["One", "Two", "Three"]


@pytest.mark.parametrize(
    "front_matter, title",
    [
        (r'title: "Launch \ud83d\ude80"', "Launch 🚀"),
        (r'title: "Launch \ud83d\0"', "Launch \ufffd\ufffd"),
        (r'title: "\UFFFFFFFF"', "a.md"),
        ("title: Launch: day one", "a.md"),
        ("title: &loop [*loop]", "a.md"),
        ("title: " + "[" * 600, "a.md"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_odd_front_matter_costs_no_more_than_itself(front_matter, title):
    revision = Revision.of("a.md", "file", read_markdown(f"---\n{front_matter}\n---\nText"), {})
    assert revision.document.title == title
    assert [chunk.text for chunk in revision.chunks] == ["Text"]


def test_a_type_in_front_matter_is_never_lost_silently():
    assert read_markdown("---\rtype: acme\r---\rText").fields == {"type": "acme"}
    with pytest.raises(BadRequest, match="front matter"):
        read_markdown("---\ntitle: Launch: day one\ntype: acme\n---\nText")


def test_a_chunk_keeps_the_id_that_stored_answers_know():
    content = read_markdown("---\ntype: faq\n---\n# Refunds\n\nWithin 14 days.")
    [chunk] = Revision.of("a.md", "file", content, {}, collection="docs").chunks
    assert chunk.id == "4169dfe64156a85f044a"


def test_markdown_that_never_closes_its_comments_is_refused():
    with pytest.raises(BadRequest, match="without closing"):
        read_markdown("a <!-- " * 300)


@pytest.mark.parametrize(
    "html, is_read",
    [
        ('<p>Name <span style="background: black">Zed</span>.</p>', False),
        ('<p>Name <span style="background-color:#000"><b>Zed</b></span>.</p>', False),
        ('<p>Name <span style="background: black; color: white">Zed</span>.</p>', True),
        ('<p style="color: white">Name <span style="background: black">Zed</span>.</p>', True),
        ('<p>Name <span style="background: yellow">Zed</span>.</p>', True),
    ],
)
def test_words_under_a_black_marker_are_not_read(html, is_read):
    assert ("Zed" in read(html.encode(), "a.html").markdown) == is_read
