import pytest

from cag_serve.knowledge.readers import content, read, read_markdown
from cag_serve.text.files import Unreadable
from tests.knowledge.readers.files import lines

SPANNED = """<table><tr><th rowspan=2>Plan<th colspan=2>Price<tr><th>Month<th>Year
<tr><td rowspan=2>Team<td>5<td>50<tr><td>4<td hidden>secret</table>"""
SPANNED_ROWS = ["- Plan: Team; Price Month: 5; Price Year: 50", "- Plan: Team; Price Month: 4"]


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_spans_and_two_header_rows_need_no_end_tags(name):
    closed = SPANNED.replace("secret", "secret</td>") if name == "a.md" else SPANNED
    assert lines(name, closed) == SPANNED_ROWS


def test_a_plain_table_stays_a_table_and_a_layout_does_not():
    table = "<table><caption>Fees</caption><tr><td>A<td>B<tr><td>x|y<td><p>1<p>2</table>"
    assert lines("a.html", f"<table><tr><td><h1>Top</h1><td>{table}</table>") == [
        "# Top",
        "Fees",
        "| A | B |",
        "| --- | --- |",
        r"| x\|y | 1; 2 |",
    ]


@pytest.mark.parametrize(
    "html, text",
    [
        ("$49<sup><a href='#n'>1</a></sup>", "$49^1"),
        ("<ol start=2><li value=7>Flush</ol>", "7. Flush"),
        ("10<sup>-3</sup> on the 1<sup>st</sup>", "10^-3 on the 1st"),
        ("the <a href='https://a.example/f'>form</a>", "the [form](https://a.example/f)"),
        ("<a href='mailto:a@b.example'>a@b.example</a> <a href='#top'>up</a>", "a@b.example up"),
    ],
)
def test_marks_stay_apart_and_links_keep_their_address(html, text):
    assert lines("a.html", html) == [text]


def test_spans_may_not_fill_memory():
    with pytest.raises(Unreadable, match="expands"):
        lines("a.html", "<table><tr><td colspan=1000 rowspan=0><td>" + "<tr>" * 1000)


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("a", "<!DOCTYPE html><h1>Gym</h1>Open", "# Gym\n\nOpen"),
        ("a", "<h1>Gym</h1><p>Open</p>", "# Gym\n\nOpen"),
        ("a.html", "Gym <b>open</b> now", "Gym open now"),
        ("a", "<p>Logo</p>\n\n# Gym\n\n<p>End</p>", "<p>Logo</p>\n\n# Gym\n\n<p>End</p>"),
        ("a.html", "# Gym\n\nOpen", "# Gym\n\nOpen"),
    ],
)
def test_a_requests_text_may_be_html(name, text, expected):
    content = read_markdown(f"---\ntype: acme\n---\n{text}", name)
    assert content.markdown == expected
    assert content.fields == {"type": "acme"}


@pytest.mark.parametrize(
    "html, text",
    [
        ("<ol type=A start=3><li>Flush</ol>", "C. Flush"),
        ("<ol reversed><li>Two<li>One</ol>", "2. Two 1. One"),
        ("<select><option>Oban<option selected>Wick</select>", "Wick"),
        ("Cars<input value=27><input type=checkbox checked>Pets", "Cars 27 [x] Pets"),
        ("PIN<input type=password value=1><input type=hidden value=2>", "PIN"),
        ("<table><tr><td>Wifi<td><img alt=Yes></table>", "| Wifi | Yes | | --- | --- |"),
        (
            "<style>.was{text-decoration:line-through}</style><b class=was>$30</b> $22",
            "~~$30~~ $22",
        ),
        ("$49<span style='vertical-align:super'>1</span>", "$49^1"),
        ("$<span>19</span><span class=cents>99</span>", "$19 99"),
        ("<span>20</span><span>26</span>", "2026"),
        ("101<sub>2</sub> CO<sub>2</sub>", "101_2 CO2"),
        ("<h2>Repairs<a href='#repairs'>¶</a></h2>", "## Repairs"),
        ("<details><summary>Pets?</summary>Yes.</details>", "Pets? Yes."),
    ],
)
def test_a_page_reads_as_a_browser_shows_it(html, text):
    assert " ".join(lines("a.html", html)).split() == text.split()


def test_a_sites_links_are_completed():
    page = read(b"<a href='../form'>form</a>", "a.html", url="https://a.example/help/tents/")
    assert page.markdown == "[form](https://a.example/help/form)"


@pytest.mark.parametrize(
    "declared, encoding, text",
    [
        ("Shift_JIS", "sjis", "送料は500円です。"),
        ("windows-1251", "cp1251", "Доставка стоит 300 рублей."),
        ("iso-8859-1", "cp1252", "Die Gebühr beträgt 5 €."),
        ("windows-1251", "utf-8", "Доставка"),
        ("unheard-of", "cp1252", "Die Gebühr beträgt 5 €."),
    ],
)
def test_a_page_may_name_its_encoding(declared, encoding, text):
    assert lines("a.html", f'<meta charset="{declared}"><p>{text}'.encode(encoding)) == [text]


@pytest.mark.parametrize(
    "start",
    ["<blockquote>" * 20, "<ul><li>" * 20, "<ol><li>" * 20, "<dl><dd>" * 20],
    ids=["quotes", "bullets", "numbers", "definitions"],
)
def test_indents_may_not_fill_memory(start, monkeypatch):
    monkeypatch.setattr(content, "AT_LEAST", 0)
    monkeypatch.setattr(content, "TIMES_ITS_SIZE", 10)
    body = "<textarea>" + "x\n" * 1000
    assert lines("a.html", start[: len(start) // 20] + body)
    with pytest.raises(Unreadable, match="expands"):
        lines("a.html", start + body)


def test_links_may_not_fill_memory_with_their_base():
    base = f"<base href='https://a.example/{'p' * 50_000}/'>"
    with pytest.raises(Unreadable, match="expands"):
        lines("a.html", base + "<a href=a>x</a>" * 100)


def test_the_tables_of_a_markdown_file_share_its_allowance():
    table = f"<table><tr><td rowspan=0>{'word ' * 4000}<td>0" + "<tr><td>1" * 100 + "</table>\n\n"
    assert lines("a.md", table)
    with pytest.raises(Unreadable, match="expands"):
        lines("a.md", table * 3)


def test_a_list_ignores_an_absurd_start():
    assert read_markdown(f"<ol start={'9' * 5000}><li>Flush</ol>").markdown == "1. Flush"


@pytest.mark.parametrize(
    "name, style",
    [("a.html", "display: none"), ("a.html", "vertical-align: super"), ("a.md", "display: none")],
)
def test_style_rules_may_not_fill_memory(name, style):
    rule = f"i {{{style}}}"
    body = "Shown" + "<i></i>" * 500
    assert lines(name, f"<style>{rule}</style>\n\n{body}")[0].startswith("Shown")
    with pytest.raises(Unreadable, match="expands"):
        lines(name, f"<style>{rule * 200}</style>\n\n{body}")
