import docx
import pptx
import pytest
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.styles import Font, PatternFill
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Pt

from cag_serve.knowledge import readers
from cag_serve.knowledge.revisions import Revision
from cag_serve.text.files import Unreadable
from tests.knowledge.readers.files import edited, lines, saved, sheet_of, zipped

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def fill(table, rows):
    for row, values in zip(table.rows, rows):
        for cell, value in zip(row.cells, values):
            cell.text = value


def test_words_numbering_goes_on_past_other_paragraphs():
    document = docx.Document()
    document.add_paragraph("Cool it.", "List Number")
    document.add_paragraph("gloves", "List Bullet")
    document.add_paragraph("Take care.")
    document.add_paragraph("Flush it.", "List Number")
    assert lines("a.docx", saved(document))[-1] == "2. Flush it."


@pytest.mark.parametrize(
    "format, label, expected",
    [
        ("lowerLetter", "%1.", "d. Step"),
        ("upperRoman", "%1.", "IV. Step"),
        ("decimal", "Article %1", "Article 4 Step"),
    ],
)
def test_words_numbering_keeps_its_form(format, label, expected):
    level = f'<w:start w:val="4"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{label}"/>'
    numbering = f"""<w:numbering {nsdecls("w")}><w:abstractNum w:abstractNumId="1">
    <w:lvl w:ilvl="0">{level}</w:lvl></w:abstractNum>
    <w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num></w:numbering>"""
    body = """<w:p><w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>
    <w:r><w:t>Step</w:t></w:r></w:p>"""
    assert lines("a.docx", word_file(body, numbering=numbering)) == [expected]


def word_file(body, **parts):
    relations = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONS}/{name}" Target="{name}.xml"/>'
        for name in parts
    )
    space = "http://schemas.openxmlformats.org/package/2006/relationships"
    return zipped(
        {
            "word/document.xml": f"<w:document {nsdecls('w')}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": f'<Relationships xmlns="{space}">{relations}</Relationships>',
            **{f"word/{name}.xml": part for name, part in parts.items()},
        }
    )


def test_a_footnote_follows_its_paragraph_unless_its_mark_is_hidden():
    def note(id, text):
        return f'<w:footnote w:id="{id}"><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:footnote>'

    notes = f"<w:footnotes {nsdecls('w')}>{note(2, 'Before tax.')}{note(3, 'secret')}</w:footnotes>"
    body = """<w:p><w:r><w:t>$49</w:t></w:r><w:r><w:footnoteReference w:id="2"/></w:r>
    <w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="3"/></w:r></w:p>
    <w:p><w:r><w:t>Next.</w:t></w:r></w:p>"""
    expected = ["$49[^1]", "[^1]: Before tax.", "Next."]
    assert lines("a.docx", word_file(body, footnotes=notes)) == expected


def test_word_keeps_superscripts_apart_and_links_whole():
    document = docx.Document()
    paragraph = document.add_paragraph("$49")
    for digit in "12":
        paragraph.add_run(digit).font.superscript = True
    id = document.part.relate_to("https://example.com/f", f"{RELATIONS}/hyperlink", True)
    link = f'<w:hyperlink {nsdecls("w", "r")} r:id="{id}"><w:r><w:t>form</w:t></w:r></w:hyperlink>'
    document.add_paragraph()._p.append(parse_xml(link))
    document.add_comment(paragraph.runs[0], "secret")
    assert lines("a.docx", saved(document)) == ["$49^12", "[form](https://example.com/f)"]


def test_a_word_table_repeats_a_merged_cell_and_drops_a_deleted_row():
    document = docx.Document()
    table = document.add_table(4, 3)
    rows = [["Land", "Grade", "Limit"], ["Norway", "Staff", "170"], ["", "Manager", "215"]]
    fill(table, [*rows, ["secret"]])
    table.cell(1, 0).merge(table.cell(2, 0))
    table.rows[3]._tr.insert(0, parse_xml(f"<w:trPr {nsdecls('w')}><w:del/></w:trPr>"))
    assert lines("a.docx", saved(document))[-1] == "| Norway | Manager | 215 |"


def test_slides_keep_their_numbers_and_hide_what_a_show_hides():
    deck = pptx.Presentation()
    for title in ("One", "secret", "Three"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = f"{title} costs $49"
        slide.notes_slide.notes_text_frame.text = "secret"
    deck.slides[1].element.set("show", "0")
    mark = slide.placeholders[1].text_frame.paragraphs[0].add_run()
    mark.text = "1"
    mark.font._element.set("baseline", "30000")
    hidden = slide.shapes.add_textbox(0, 0, 100, 100)
    hidden.text = "secret"
    hidden.element.nvSpPr.cNvPr.set("hidden", "1")
    slide.shapes.add_textbox(deck.slide_width + 1, 0, 100, 100).text = "secret"
    table = deck.slides[0].shapes.add_table(3, 3, 0, 0, 900, 900).table
    fill(table, [["Plan", "Term", "Fee"], ["Team", "Month", "5"], ["", "Year", "50"]])
    table.cell(1, 0).merge(table.cell(2, 0))

    content = readers.read(saved(deck), "a.pptx")
    first, last = Revision.of("a.pptx", "file", content, {}).chunks
    assert (first.page, first.heading) == (1, "One")
    assert first.text.endswith("| Team | Year | 50 |")
    assert (last.page, last.heading, last.text) == (3, "Three", "* Three costs $49^1")
    assert "secret" not in content.markdown


def test_a_small_document_may_not_unpack_to_a_vast_one():
    padded = b"<w:body>" + b" " * 9_000_000
    data = edited(saved(docx.Document()), "word/document.xml", b"<w:body>", padded)
    with pytest.raises(Unreadable, match="expands"):
        readers.read(data, "a.docx")


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def field(state):
    begin = f'<w:fldChar w:fldCharType="begin"><w:ffData>{state}</w:ffData></w:fldChar>'
    return f'<w:r>{begin}</w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


ENTRIES = '<w:listEntry w:val="North"/><w:listEntry w:val="West"/>'


@pytest.mark.parametrize(
    "between, shown",
    [
        ("<w:r><w:noBreakHyphen/></w:r>", "5-2"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0B1"/></w:r>', "5±2"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>', "5☑2"),
        (run("m", '<w:rFonts w:ascii="Symbol"/>'), "5μ2"),
        (run("1,", '<w:position w:val="8"/><w:sz w:val="12"/>'), "5^1,2"),
        (field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), "5[x] 2"),
        (field('<w:checkBox><w:default w:val="0"/></w:checkBox>'), "5[ ] 2"),
        (field(f'<w:ddList><w:result w:val="1"/>{ENTRIES}</w:ddList>'), "5West2"),
    ],
)
def test_word_shows_signs_and_fields_that_hold_no_text(between, shown):
    assert lines("a.docx", word_file(f"<w:p>{run(5)}{between}{run(2)}</w:p>")) == [shown]


def test_a_list_that_word_restarts_counts_on_from_its_restart():
    document = docx.Document()
    steps = [document.add_paragraph("Step", "List Number") for _ in range(5)]
    numbering = document.part.numbering_part.element
    of_style = numbering.num_having_numId(steps[0].style.element.pPr.numPr.numId.val)
    restarted = numbering.add_num(of_style.abstractNumId.val)
    restarted.add_lvlOverride(0).add_startOverride(1)
    steps[3]._p.pPr.get_or_add_numPr().get_or_add_numId().val = restarted.numId
    assert lines("a.docx", saved(document)) == [f"{n}. Step" for n in (1, 2, 3, 1, 2)]


def test_a_slides_cards_keep_their_columns_and_its_chart_its_format():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for top, row in enumerate([["Solo", "Team"], ["$10", "$25"]]):
        for left, text in enumerate(row):
            shapes.add_textbox(1000 * left, 500 * top, 900, 400).text = text
    chart = CategoryChartData(number_format="0.0%")
    chart.categories = ["May"]
    chart.add_series("Churn", [0.125])
    shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 2000, 900, 900, chart)
    shown = lines("a.pptx", saved(deck))
    assert {"| Solo | Team |", "| $10 | $25 |", "| May | 12.5% |"} <= set(shown)


def test_the_lines_of_a_cell_stay_apart():
    document = docx.Document()
    box = document.add_table(1, 1).cell(0, 0)
    box.text = "Unplug it"
    box.add_paragraph("Wait a minute")
    document.add_paragraph("Hours")
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Shop", "Open", "Ayr", "Mon 9\nTue 10"]):
        cell.text = text
    read = lines("a.docx", saved(document))
    assert read[:2] + read[-1:] == ["Unplug it", "Wait a minute", "| Ayr | Mon 9; Tue 10 |"]


def test_one_chapter_or_sheet_is_not_the_title_of_the_others():
    document = docx.Document()
    book = sheet_of([["Fee", 4]]).parent
    book.active.title = "Spain"
    book.create_sheet("Italy").append(["Fee", 5])
    for land in ("Spain", "Italy"):
        document.add_heading(land, 1)
        document.add_paragraph("A fee applies.")
    for name, file in {"fees.docx": document, "fees.xlsx": book}.items():
        chunks = Revision.of(name, "file", readers.read(saved(file), name), {}).chunks
        assert [chunk.label for chunk in chunks] == [f"{name} > Spain", f"{name} > Italy"]


def test_word_and_excel_hide_what_is_blacked_out():
    document = docx.Document()
    paragraph = document.add_paragraph("Code ")
    paragraph.add_run("secret").font.highlight_color = WD_COLOR_INDEX.BLACK
    paragraph.add_run("withheld").font.highlight_color = WD_COLOR_INDEX.YELLOW
    assert lines("a.docx", saved(document)) == ["Code withheld"]

    sheet = sheet_of([["Name", "Pay"], ["Ana", 900], ["Bo", 800]])
    for place in ("A1", "B1", "B2"):
        sheet[place].fill = PatternFill("solid", "000000")
    sheet["A1"].font = sheet["B1"].font = Font(color="FFFFFF")
    assert lines("a.xlsx", saved(sheet.parent))[1:] == ["- Name: Ana", "- Name: Bo; Pay: 800"]


@pytest.mark.parametrize("is_filled", [True, False])
def test_a_filled_shape_covers_the_text_behind_it(is_filled):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text = "Margins"
    body = slide.placeholders[1]
    body.text = "Forty percent"
    shape = slide.shapes.add_shape(1, body.left, body.top, body.width, body.height)
    shape.fill.solid() if is_filled else shape.fill.background()
    text = " ".join(lines("a.pptx", saved(deck)))
    assert "Margins" in text and ("Forty percent" in text) != is_filled


DEAL = ["Buyer: Ayr Mills", "Margin: forty percent", "Term: two years"]


@pytest.mark.parametrize("holder", ["text box", "placeholder", "table"])
@pytest.mark.parametrize("left, second", [(100, "[covered]"), (600, DEAL[1])])
def test_a_bar_on_a_slide_covers_its_paragraph(holder, left, second):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    place = (Pt(40), Pt(144), Pt(400), Pt(90))
    if holder == "table":
        fill(slide.shapes.add_table(3, 1, *place).table, [[line] for line in DEAL])
    elif holder == "text box":
        slide.shapes.add_textbox(*place).text = "\n".join(DEAL)
    else:
        slide.placeholders[1].text = "\n".join(DEAL)
    top = {"text box": 170, "placeholder": 184, "table": 178}[holder]
    slide.shapes.add_shape(1, Pt(left), Pt(top), Pt(110), Pt(22))
    read = [line.strip("*| ") for line in lines("a.pptx", saved(deck)) if "---" not in line]
    assert read == [DEAL[0], second, DEAL[2]]


BAR = f"""<w:drawing {nsdecls("w", "wp", "a")}
xmlns:wps="http://schemas.microsoft.com/office/word/2010/wordprocessingShape">
<wp:anchor behindDoc="0"><wp:positionH relativeFrom="column"><wp:posOffset>500000</wp:posOffset>
</wp:positionH><wp:positionV relativeFrom="paragraph"><wp:posOffset>310000</wp:posOffset>
</wp:positionV><wp:extent cx="900000" cy="200000"/><wp:wrapNone/><a:graphic><a:graphicData
uri="http://schemas.microsoft.com/office/word/2010/wordprocessingShape"><wps:wsp>
<wps:spPr><a:xfrm><a:off x="0" y="0"/><a:ext cx="900000" cy="200000"/></a:xfrm>
<a:prstGeom prst="rect"/><a:solidFill><a:srgbClr val="000000"/></a:solidFill></wps:spPr>
<wps:bodyPr/></wps:wsp></a:graphicData></a:graphic></wp:anchor></w:drawing>"""


@pytest.mark.parametrize(
    "old, new, second",
    [
        ("", "", "[covered]"),
        ('behindDoc="0"', 'behindDoc="1"', DEAL[1]),
        ("wrapNone", "wrapTopAndBottom", DEAL[1]),
        ("solidFill", "noFill", DEAL[1]),
        (">500000", ">4500000", DEAL[1]),
    ],
)
def test_a_bar_in_word_covers_its_paragraph(old, new, second):
    document = docx.Document()
    first, *_ = map(document.add_paragraph, DEAL)
    first.add_run()._r.append(parse_xml(BAR.replace(old, new)))
    assert lines("a.docx", saved(document)) == [DEAL[0], second, DEAL[2]]
