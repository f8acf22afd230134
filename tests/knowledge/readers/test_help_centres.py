"""Pages as site generators, wikis and help desks publish them."""

import csv
import io
import json

import pytest

from cag_serve.knowledge.readers import read, read_markdown
from cag_serve.knowledge.revisions import Revision
from tests.knowledge.readers.files import lines, zipped

TABS = {
    "named panels": """<div role=tablist><button role=tab aria-controls=a>Gas</button>
        <button role=tab aria-controls=b>Oil</button></div>
        <div id=a>Turn the valve.</div><div id=b hidden>Fill the tank.</div>""",
    "panels that name their tabs": """<nav><a role=tab id=a>Gas</a><a role=tab id=b>Oil</a></nav>
        <div role=tabpanel aria-labelledby=a>Turn the valve.</div>
        <div role=tabpanel aria-labelledby=b hidden>Fill the tank.</div>""",
    "docusaurus": """<div><ul role=tablist><li role=tab>Gas<li role=tab>Oil</ul><div>
        <div role=tabpanel>Turn the valve.</div>
        <div role=tabpanel hidden>Fill the tank.</div></div></div>""",
    "mkdocs": """<div class=tabbed-set><input type=radio id=a checked><input type=radio id=b>
        <div class=tabbed-labels><label for=a>Gas</label><label for=b>Oil</label></div>
        <div class=tabbed-content><div>Turn the valve.</div><div>Fill the tank.</div></div></div>""",
    "sphinx": """<div class=tab-set><input type=radio id=a checked><label for=a>Gas</label>
        <div>Turn the valve.</div><input type=radio id=b><label for=b>Oil</label>
        <div>Fill the tank.</div></div>""",
    "bootstrap": """<style>.tab-pane{display:none} .tab-pane.active{display:block}</style>
        <ul><li><a data-toggle=tab href=#a>Gas</a><li><a data-toggle=tab href=#b>Oil</a></ul>
        <div id=a class="tab-pane active">Turn the valve.</div>
        <div id=b class=tab-pane>Fill the tank.</div>""",
    "jquery": """<div id=tabs><ul><li><a href=#a>Gas</a><li><a href=#b>Oil</a></ul>
        <div id=a>Turn the valve.</div><div id=b>Fill the tank.</div></div>""",
    "by script": """<div class=tab><button onclick="show('a')">Gas</button>
        <button onclick="show('b')">Oil</button></div><div id=a>Turn the valve.</div>
        <div id=b style="display:none">Fill the tank.</div>""",
    "a list in a box": """<div class=tabs><ul><li><a>Gas</a><li><a>Oil</a></ul></div>
        <div><div>Turn the valve.</div><div hidden>Fill the tank.</div></div>""",
    "by class": """<div class=tabs-menu><span>Gas</span><span>Oil</span></div>
        <div class=tab>Turn the valve.</div><div class=tab hidden>Fill the tank.</div>""",
}


@pytest.mark.parametrize("page", TABS.values(), ids=TABS)
def test_each_tab_is_read_under_its_own_label(page):
    shown = ["Gas:", "Turn the valve.", "Oil:", "Fill the tank."]
    assert lines("a.html", f"{page}<p hidden>secret") == shown


@pytest.mark.parametrize(
    "page",
    [
        "<button aria-controls=a>Pets?</button><div id=a style='display:none'>Dogs only.</div>",
        "<button data-bs-target=#a>Pets?</button><p></p><div id=a hidden>Dogs only.</div>",
        "<button>Pets?</button><div hidden>Dogs only.</div>",
        "<div class=faq-question>Pets?</div><div hidden>Dogs only.</div>",
        "<div id=accordion><h3>Pets?</h3><div hidden>Dogs only.</div></div>",
        "<div class=faq-item><div>Pets?</div><div hidden>Dogs only.</div></div>",
        "<span class=dropDownHead>Pets?</span><div hidden>Dogs only.</div>",
        "<dl><dt><a href=#>Pets?</a><dd hidden>Dogs only.</dl>",
        "<p @click='on = !on'>Pets?</p><div hidden>Dogs only.</div>",
        "<span data-as=p>Pets?</span><span data-as=p>Dogs only.</span>",
        "<dl><dt><button aria-expanded=false>Pets?</button><dd hidden>Dogs only.</dl>",
        "<h3><button aria-controls=a>Pets?</button></h3><div id=a hidden>Dogs only.</div>",
        "<style>.a{display:none} :is(input):checked ~ .a{display:block}</style>"
        "<label>Pets?</label><input type=hidden><div class=a>Dogs only.</div>",
    ],
)
def test_an_accordion_gives_its_answer(page):
    assert [line.strip("#: ") for line in lines("a.html", page)] == ["Pets?", "Dogs only."]
    assert "Dogs only." in read_markdown(f"# Inn\n\n{page}").markdown


@pytest.mark.parametrize(
    "page",
    [
        "<button>Buy</button><div hidden>secret</div>",
        "<button disabled aria-controls=a>Open</button><div id=a hidden>secret</div>",
        "<p hidden><button aria-controls=a>Open</button></p><div id=a hidden>secret</div>",
        "<a href=#a>Old terms</a><div id=a hidden>secret</div>",
        "<button aria-controls=a>Open</button><div id=a hidden><p hidden>secret</p></div>",
        "<div class=question>Pets?</div><div class=question hidden>secret</div>",
        "<div class=accordion><button>Pets?</button><p hidden>No.</p></div><p hidden>secret</p>",
        "<div class=faq><details><summary>Pets?</summary>No.</details></div><p hidden>secret</p>",
        "<div class=faq><h3>Pets?</h3><p hidden>secret</p><p>Dogs only.</p></div>",
        "<div class=faq-answer><p>Dogs only.</p><p hidden>secret</p></div>",
        "<p>PIN <span style='color:#000; background:black'>secret</span>",
    ],
)
def test_what_no_click_reveals_stays_hidden(page):
    assert "secret" not in read(page.encode(), "a.html").markdown


def test_every_chunk_of_a_long_panel_has_its_label():
    steps = "".join(f"<p>Step {n} takes a while to explain in full.</p>" for n in range(90))
    content = read(TABS["docusaurus"].replace("Fill the tank.", steps).encode(), "a.html")
    chunks = Revision.of("a.html", "file", content, {}).chunks
    assert len(chunks) > 2
    assert all(
        "Oil:" in chunk.text.partition("Step")[0] for chunk in chunks if "Step" in chunk.text
    )


CODE = "if hot:\n    vent()\n\n# done"
_LINES = CODE.split("\n")
LISTINGS = {
    "numbers in a column": "<table><tr><td class=linenos><pre>1\n2\n3\n4</pre>"
    f"<td class=code><div><pre>{CODE}\n</pre></div></table>",
    "numbers in the lines": "<pre>"
    + "".join(f"<span class=linenos>{n}</span>{line}\n" for n, line in enumerate(_LINES))
    + "</pre>",
    "a row for each line": "<table>"
    + "".join(f"<tr><td class=blob-num>1<td class=blob-code>{line}" for line in _LINES)
    + "</table>",
    "blocks with breaks": f"<pre><code>{''.join(f'<div>{x}<br></div>' for x in _LINES)}</code></pre>",
    "blocks": f"<pre>{''.join(f'<div class=token-line>{x}</div>' for x in _LINES)}</pre>",
    "styled lines": f"<pre>{''.join(f'<span class=line>{x}</span>' for x in _LINES)}</pre>",
    "a block among words": "<pre><b>if</b> <b>hot</b>:\n<div>    vent()</div>\n# done</pre>",
    "an editor": "<div class=CodeMirror-code>"
    + "".join(f"<div><div class=CodeMirror-gutter>1</div><pre>{x}</pre></div>" for x in _LINES)
    + "</div>",
    "a copy button": f"<pre><button>Copy</button><code>{CODE}</code></pre>",
    "in a list": f"<ol><li>Run<blockquote><pre>{CODE}</pre></blockquote></ol>",
    "in a table": f"<table><tr><th>Job<th>Code<tr><td>Cool<td><pre>{CODE}</pre></table>",
    "confluence": '<ac:structured-macro ac:name="code"><ac:parameter ac:name="theme">1'
    f"</ac:parameter><ac:plain-text-body><![CDATA[{CODE}]]></ac:plain-text-body>"
    "</ac:structured-macro>",
}


@pytest.mark.parametrize("page", LISTINGS.values(), ids=LISTINGS)
def test_code_is_kept_exactly(page):
    markdown = read_markdown(page).markdown
    assert markdown.endswith(f"```\n{CODE}\n```")
    assert "1" not in markdown.removeprefix("1. Run")


def test_code_may_hold_a_fence_and_a_table_may_number_its_rows():
    assert lines("a.html", "<pre>```\nx\n```</pre>") == ["````", "```", "x", "```", "````"]
    order = "<table><tr><td class=line-number>1<td>Clay<tr><td class=line-number>2<td>Ash</table>"
    assert lines("a.html", order)[-1] == "| 2 | Ash |"


def test_confluences_storage_format():
    page = """<p>Ask <ac:link><ri:page ri:content-title="Support" /></ac:link> or <ac:link>
<ri:page ri:content-title="x" /><ac:plain-text-link-body><![CDATA[<us>]]></ac:plain-text-link-body>
</ac:link> by <time datetime="2026-03-01" /></p><ac:placeholder>secret</ac:placeholder>
<ac:structured-macro ac:name="expand"><ac:parameter ac:name="title">Fees</ac:parameter>
<ac:rich-text-body><p>None.</p></ac:rich-text-body></ac:structured-macro><ac:task-list><ac:task>
<ac:task-id>7</ac:task-id><ac:task-status>complete</ac:task-status>
<ac:task-body>Sign</ac:task-body></ac:task></ac:task-list>"""
    shown = "Ask Support or <us> by 2026-03-01 Fees: None. * [x] Sign"
    assert read_markdown(page).markdown.split() == shown.split()


ARTICLE = {
    "id": 41,
    "title": "Returns",
    "html_url": "https://help.example/41",
    "draft": False,
    "user_segment_id": None,
    "body": "<h2>Abroad</h2><p>Use the <a href='/form'>form</a>.</p><p hidden>secret</p>",
}
ARTICLES = [
    ARTICLE,
    ARTICLE | {"id": 42, "draft": True},
    ARTICLE | {"id": 43, "user_segment_id": 5},
]


def as_csv(records):
    file = io.StringIO()
    writer = csv.DictWriter(file, records[0])
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


@pytest.mark.parametrize(
    "name, export",
    [("a.json", json.dumps({"articles": ARTICLES, "count": 3})), ("a.csv", as_csv(ARTICLES))],
    ids=["json", "csv"],
)
def test_each_published_article_of_an_export_is_a_document(name, export):
    revision = Revision.of(name, "file", read(export.encode(), name), {})
    [article] = revision.members
    assert (article.id, article.document.url) == (f"{name}/41", "https://help.example/41")
    assert [(chunk.label, chunk.text) for chunk in article.chunks] == [
        ("Returns > Abroad", "Use the [form](https://help.example/form).")
    ]
    assert list(revision.skipped) == [f"{name}/42", f"{name}/43"]
    assert list(read(zipped({name: export}), "a.zip").members) == [f"{name}/41"]


def test_html_in_another_records_field_is_read_as_shown():
    product = {"name": "Mug", "about": "<p>Holds <b>tea</b></p><!-- secret -->"}
    assert lines("a.json", json.dumps(product)) == ["- name: Mug; about: Holds tea"]


@pytest.mark.parametrize(
    "text, title",
    [
        ("Open daily.\n\n## Parking\n\nFree.", "a.md"),
        ("## Spain\n\n5\n\n## Italy\n\n6", "a.md"),
        ("## Fees\n\n### Spain\n\n5", "Fees"),
        ("Logo\n\n# Fees {#top}\n\n5", "Fees"),
    ],
)
def test_only_a_heading_over_the_whole_page_is_its_title(text, title):
    assert Revision.of("a.md", "file", read_markdown(text), {}).document.title == title


def test_restructured_text_with_what_sphinx_adds():
    text = f"""\
#####
Kilns
#####

See :ref:`the limits <limits>` and :func:`~kiln.fire`, under :ref:`hot`.

.. _hot:

Firing
~~~~~~

.. tab:: Gas

   .. code-block:: python
      :linenos:

{chr(10).join("      " + line for line in _LINES)}

.. deprecated:: 2.1

.. toctree::

   secret
"""
    assert read(text.encode(), "a.rst").markdown == (
        "# Kilns\n\nSee the limits and fire, under Firing.\n\n## Firing\n\n"
        f"Gas:\n```\n{CODE}\n```\n\nDeprecated since version 2.1"
    )


def test_references_in_restructured_text_read_as_words():
    text = """\
See :ref:`cones`, :ref:`glaze-safety` and `the shop`_ [#]_.

.. [#] Closed in May.

.. _cones:

.. csv-table:: Cone numbers

   6, 1222
"""
    assert lines("a.rst", text)[:2] == [
        "See Cone numbers, glaze safety and the shop [1].",
        "[1] Closed in May.",
    ]


@pytest.mark.parametrize(
    "directive",
    [
        "include:: {}",
        "raw:: html\n   :file: {}",
        "csv-table::\n   :file: {}",
        "literalinclude:: {}",
    ],
)
def test_restructured_text_reads_no_other_file(directive, tmp_path):
    other = tmp_path / "other"
    other.write_text("classified")
    assert lines("a.rst", f"Shown\n\n.. {directive.format(other)}\n") == ["Shown"]


def test_short_panels_are_not_taken_for_labels():
    panels = "<div class=tabbed-block><p>Hot</p><p>Dry</p></div>" * 2
    one = TABS["mkdocs"].replace("<div>Turn the valve.</div><div>Fill the tank.</div>", panels)
    other = one.replace("=a", "=c").replace("=b", "=d")
    assert lines("a.html", one + other) == ["Gas:", "Hot", "Dry", "Oil:", "Hot", "Dry"] * 2
