import io

import pytest
from PIL import Image
from reportlab.lib.colors import black, transparent, white
from reportlab.lib.enums import TA_JUSTIFY
from reportlab.lib.styles import ParagraphStyle, getSampleStyleSheet
from reportlab.pdfbase.pdfdoc import Annotation, PDFArray, PDFDictionary, PDFName
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from cag_serve.knowledge import readers
from cag_serve.knowledge.revisions import Revision
from tests.knowledge.readers.files import lines

GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
UNDERLINED = [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black"), ("ALIGN", (1, 0), (-1, -1), "CENTER")]
PLANS = [["Feature", "Free", "Team", "Firm"], ["Phone", "", "", "Yes"], ["Ads", "Yes", "", ""]]


def built(*flowables):
    file = io.BytesIO()
    SimpleDocTemplate(file).build(list(flowables))
    return file.getvalue()


def paragraph(text):
    return Paragraph(text, getSampleStyleSheet()["Normal"])


@pytest.mark.parametrize("style", [GRID, UNDERLINED, []])
def test_an_empty_cell_moves_no_value(style):
    data = built(paragraph("Plans"), Table(PLANS, style=style), paragraph("That is all."))
    rows = ["- Feature: Phone; Firm: Yes", "- Feature: Ads; Free: Yes"]
    assert lines("a.pdf", data) == ["Plans", *rows, "That is all."]


def test_merged_cells_and_two_header_rows():
    rows = [
        ["Land", "Limit", ""],
        ["", "Hotel", "Meal"],
        ["Norway", "170", "55"],
        ["", "215", "70"],
    ]
    spans = [("SPAN", (0, 0), (0, 1)), ("SPAN", (1, 0), (2, 0)), ("SPAN", (0, 2), (0, 3))]
    expected = "- Land: Norway; Limit Hotel: 215; Limit Meal: 70"
    assert lines("a.pdf", built(Table(rows, style=GRID + spans)))[-1] == expected


def test_two_header_rows_need_no_lines():
    rows = [["", "2025", "", "2026", ""], ["Depot", "In", "Out", "In", "Out"]]
    rows += [["Ayr", 1, 2, 3, 4], ["Ely", 5, 6, 7, 8]]
    expected = "- Depot: Ely; 2025 In: 5; 2025 Out: 6; 2026 In: 7; 2026 Out: 8"
    assert lines("a.pdf", built(Table(rows)))[-1] == expected


@pytest.mark.parametrize("style", [GRID, []])
@pytest.mark.parametrize("repeated", [0, 1])
def test_a_long_table_keeps_its_header_on_each_page_and_in_each_chunk(style, repeated):
    rows = [["Town", "Standard", "Express"], *([f"Town {n}", "4.90", "12.50"] for n in range(50))]
    content = readers.read(built(Table(rows, style=style, repeatRows=repeated)), "a.pdf")
    chunks = Revision.of("a.pdf", "file", content, {}).chunks
    assert {chunk.page for chunk in chunks} == {1, 2}
    assert all(chunk.text.count("| Town | Standard | Express |") == 1 for chunk in chunks)


def test_marks_stay_apart_and_links_keep_their_address():
    text = 'Pay $49<super>1</super>, by <a href="https://example.com/f">this form</a>.'
    expected = "Pay $49^1, by this form (https://example.com/f)."
    assert lines("a.pdf", built(paragraph(text))) == [expected]


@pytest.mark.parametrize(
    "before, after, joined",
    [
        ("site-", "desk@example.com", "site-desk@example.com"),
        ("long-", "term", "long-term"),
        ("Baden-", "Württemberg", "Baden-Württemberg"),
        ("VN-", "58203", "VN-58203"),
        ("infor-", "mation", "information"),
        ("infor-", "mation(a.example)", "information(a.example)"),
        ("pre-", "and post-war", "pre- and post-war"),
        ("(re-", "quired)1", "(required)1"),
        ("thous-", "and", "thousand"),
        ("under-", "stand", "understand"),
        ("Versiche-", "rung", "Versicherung"),
    ],
)
def test_only_a_hyphen_that_breaks_a_word_goes(before, after, joined):
    data = built(paragraph(f"It is {before}<br/>{after} here"))
    assert lines("a.pdf", data) == [f"It is {joined} here"]


def test_a_forms_values_stand_by_their_labels_unless_hidden():
    canvas = Canvas(io.BytesIO())
    for height, label in {
        700: "Policy:",
        650: "PIN:",
        600: "Theft",
        550: "Fire",
        500: "Van",
    }.items():
        canvas.drawString(100, height, label)
    form = canvas.acroForm
    form.textfield("VN-5", x=200, y=695, height=20)
    form.textfield("secret", x=200, y=645, height=20, fieldFlags="password")
    form.textfield("secret", x=400, y=645, height=20, annotationFlags="hidden")
    form.checkbox(checked=True, x=70, y=595)
    form.checkbox(checked=False, x=70, y=545)
    form.choice("Blue", options=["Red", "Blue"], x=200, y=495, height=20)
    expected = ["Policy: VN-5", "PIN:", "[x] Theft", "[ ] Fire", "Van Blue"]
    assert lines("a.pdf", canvas.getpdfdata()) == expected


@pytest.mark.parametrize("page, text", [(0, 90), (90, 0), (90, 90), (0, 180), (0, 30)])
def test_turned_text_reads_on(page, text):
    canvas = Canvas(io.BytesIO(), (600, 600))
    canvas.setPageRotation(page)
    canvas.translate(300, 300)
    canvas.rotate(text)
    canvas.drawString(0, 0, "Keep this side up")
    assert lines("a.pdf", canvas.getpdfdata()) == ["Keep this side up"]


def test_struck_words_are_marked_and_underlined_ones_are_not():
    data = built(paragraph("It costs <strike>30 euros</strike> <u>22 euros</u>"))
    assert lines("a.pdf", data) == ["It costs ~~30 euros~~ 22 euros"]


def test_a_line_that_passes_behind_a_word_does_not_strike_it():
    canvas = Canvas(io.BytesIO())
    canvas.drawString(200, 700, "Peak")
    canvas.line(100, 703, 400, 703)
    assert lines("a.pdf", canvas.getpdfdata()) == ["Peak"]


@pytest.mark.parametrize("alignment", ["TOP", "MIDDLE", "BOTTOM"])
def test_wrapped_cells_need_no_lines(alignment):
    rows = [
        ["Plan", "What it\ncovers", "Yearly\nfee", "Excess"],
        ["Basic\nhome\ncover", "Fire and\ntheft", "120", "50"],
        ["Travel", "", "", ""],
        ["Plus", "Flood,\nstorm and\nhail", "", "100"],
    ]
    data = built(Table(rows, colWidths=90, style=[("VALIGN", (0, 0), (-1, -1), alignment)]))
    assert lines("a.pdf", data) == [
        "- Plan: Basic home cover; What it covers: Fire and theft; Yearly fee: 120; Excess: 50",
        "- Plan: Travel",
        "- Plan: Plus; What it covers: Flood, storm and hail; Excess: 100",
    ]


@pytest.mark.parametrize("alignment", ["LEFT", "CENTER"])
def test_groups_of_columns_may_differ_in_width(alignment):
    rows = [["", "Sold", "", "Costs", "", ""], ["Inn", "Web", "Phone", "Staff", "Food", "Power"]]
    rows += [["Alba", 1, 2, 3, 4, 5], ["Brae", 6, 7, 8, 9, 0]]
    style = [
        ("SPAN", (1, 0), (2, 0)),
        ("SPAN", (3, 0), (5, 0)),
        ("ALIGN", (0, 0), (-1, -1), alignment),
    ]
    sold = "- Inn: Brae; Sold Web: 6; Sold Phone: 7"
    expected = f"{sold}; Costs Staff: 8; Costs Food: 9; Costs Power: 0"
    assert lines("a.pdf", built(Table(rows, colWidths=60, style=style)))[-1] == expected


def test_a_heading_parts_two_tables_with_the_same_columns():
    heading = Paragraph("Boats", getSampleStyleSheet()["Heading2"])
    bikes = Table([["Bike", "Day", "Week"], ["City", 1, 2]], colWidths=146)
    boats = Table([["Boat", "Hour", "Day"], ["Canoe", "", 4]], colWidths=146)
    assert lines("a.pdf", built(bikes, heading, boats))[-2:] == ["Boats", "- Boat: Canoe; Day: 4"]


def test_text_that_is_typed_onto_a_page_stands_by_its_label():
    canvas = Canvas(io.BytesIO())
    canvas.drawString(100, 700, "Member:")
    canvas.freeTextAnnotation("M-5521", "/Helv 12 Tf", Rect=(160, 695, 260, 712))
    assert lines("a.pdf", canvas.getpdfdata()) == ["Member: M-5521"]


def test_a_row_with_an_empty_first_cell_is_no_wrapped_line():
    rows = [["Shop", "In", "Out"], ["Ayr", 1, ""], ["", 2, 3], ["", "", 4]]
    expected = ["- Shop: Ayr; In: 1", "- In: 2; Out: 3", "- Out: 4"]
    assert lines("a.pdf", built(Table(rows, colWidths=60))) == expected


def test_justified_prose_in_a_narrow_column_is_no_table():
    words = "An extraordinarily uncomfortable accommodation is nevertheless so inexpensive, " * 12
    for width in range(110, 200, 10):
        style = ParagraphStyle("justified", alignment=TA_JUSTIFY, rightIndent=440 - width)
        assert " ".join(lines("a.pdf", built(Paragraph(words, style)))) == words.strip()


def black_box(canvas, alpha=1.0, grey=0.0):
    canvas.setFillGray(grey, alpha)
    canvas.rect(127, 698, 42, 11, stroke=0, fill=1)
    canvas.setFillGray(0, 1)


def thick_line(canvas):
    canvas.setLineWidth(11)
    canvas.line(127, 703, 169, 703)


def picture(canvas):
    canvas.drawInlineImage(Image.new("RGB", (4, 4), "navy"), 127, 698, 42, 11)


def with_a_code(before=None, after=None, rotation=0):
    canvas = Canvas(io.BytesIO(), (800, 800))
    canvas.setPageRotation(rotation)
    before and before(canvas)
    canvas.drawString(100, 700, "Use  jpg482  at the gate")
    after and after(canvas)
    return " ".join(lines("a.pdf", canvas.getpdfdata()))


@pytest.mark.parametrize(
    "drawing",
    [
        {"after": black_box},
        {"after": black_box, "rotation": 90},
        {"before": black_box},
        {"after": lambda canvas: black_box(canvas, grey=1)},
        {"before": black_box, "after": lambda canvas: black_box(canvas, alpha=0.3, grey=1)},
        {"after": thick_line},
        {"after": picture},
        {
            "after": lambda canvas: canvas.highlightAnnotation(
                "", (127, 697, 169, 711), Color=[0] * 3
            )
        },
    ],
    ids=["box", "turned", "behind", "white", "tinted", "line", "picture", "annotation"],
)
def test_covered_text_is_not_read(drawing):
    assert with_a_code(**drawing) == "Use at the gate"


@pytest.mark.parametrize(
    "drawing",
    [
        {"after": lambda canvas: black_box(canvas, alpha=0.3)},
        {"before": lambda canvas: black_box(canvas, grey=0.7)},
        {"after": lambda canvas: canvas.rect(90, 690, 200, 30)},
        {"after": lambda canvas: canvas.highlightAnnotation("", (127, 697, 169, 711))},
        {
            "after": lambda canvas: canvas.drawInlineImage(
                Image.new("L", (4, 4), 200), 0, 0, 800, 800
            )
        },
    ],
    ids=["half clear", "shading", "frame", "highlight", "scan"],
)
def test_text_that_shows_through_is_read(drawing):
    assert with_a_code(**drawing) == "Use jpg482 at the gate"


def test_a_correction_on_a_white_patch_takes_the_old_texts_place():
    def correct(canvas):
        black_box(canvas, grey=1)
        canvas.drawString(100, 600, "Thank you")
        canvas.drawString(130, 700, "7731")

    assert with_a_code(after=correct) == "Use 7731 at the gate Thank you"


def test_a_scans_words_are_not_read_where_it_is_blacked_out():
    def scan(canvas):
        canvas.drawInlineImage(Image.new("L", (4, 4), 230), 0, 0, 800, 800)
        black_box(canvas)
        canvas.addLiteral("3 Tr")

    assert with_a_code(before=scan) == "Use at the gate"


def with_letters_placed(*rows):
    """Each row gives its letters from the left, as a page shows them."""
    letters = sorted(set("".join(rows)))
    codes = {letter: f"{65 + n:02x}" for n, letter in enumerate(letters)}
    meanings = "".join(f"<{code}> <{ord(letter):04x}>\n" for letter, code in codes.items())
    table = f"begincmap {len(codes)} beginbfchar\n{meanings}endbfchar endcmap"
    stream = "\n".join(
        f"BT /F 10 Tf 50 {700 - 14 * n} Td <{''.join(map(codes.get, row))}> Tj ET"
        for n, row in enumerate(rows)
    )
    return f"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R /Resources
<</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Courier /ToUnicode 5 0 R>>>>>>>> endobj
4 0 obj <</Length {len(stream)}>> stream\n{stream}\nendstream endobj
5 0 obj <</Length {len(table)}>> stream\n{table}\nendstream endobj
trailer <</Root 1 0 R>>"""


@pytest.mark.parametrize(
    "from_left, text",
    [
        ("." + "يوما"[::-1] + " 14 " + "الإرجاع خلال"[::-1], "الإرجاع خلال 14 يوما."),
        ("(" + "בלבד"[::-1] + ") Pro 2 " + "הנחה על"[::-1], "הנחה על Pro 2 (בלבד)"),
        ("They greet you with " + "שלום רב"[::-1] + " here", "They greet you with שלום רב here"),
    ],
)
def test_right_to_left_text_reads_in_order(from_left, text):
    assert lines("a.pdf", with_letters_placed(from_left)) == [text]


def test_a_right_to_left_table_starts_at_the_right():
    rows = [("חבילה", "מחיר", "משך"), ("בסיס", "021", "חודש"), ("זהב", "043", "שנה")]
    data = with_letters_placed(*("".join(cell.ljust(9) for cell in row)[::-1] for row in rows))
    assert lines("a.pdf", data)[::3] == ["| חבילה | מחיר | משך |", "| זהב | 340 | שנה |"]


def test_a_link_that_wraps_gives_its_address_once():
    link = '<a href="https://example.com/f">the long<br/>form</a>'
    data = built(paragraph(f"Use {link} now"))
    assert lines("a.pdf", data) == ["Use the long", "form (https://example.com/f) now"]


def marked(kind, **entries):
    def mark(canvas):
        annotation = Annotation()
        annotation.Dict = lambda: PDFDictionary(
            {"Subtype": PDFName(kind), "Rect": PDFArray([127, 697, 169, 711]), "F": 4}
            | {name: PDFArray(value) for name, value in entries.items()}
        )
        canvas._addAnnotation(annotation)

    return mark


@pytest.mark.parametrize(
    "cover, fill, is_read",
    [
        (black_box, None, False),
        (black_box, white, True),  # the field is drawn over it
        (marked("Square", IC=[0, 0, 0]), white, False),
        (marked("Square", IC=[1, 1, 1]), None, False),
        (marked("Square", C=[1, 0, 0]), white, True),
        (marked("Redact"), white, False),
        (lambda canvas: canvas.acroForm.textfield(x=125, y=695, fillColor=black), white, False),
    ],
)
def test_a_covered_fields_value_is_not_read(cover, fill, is_read):
    canvas = Canvas(io.BytesIO())
    canvas.drawString(80, 700, "Code:")
    colours = {"fillColor": fill or transparent, "textColor": black, "borderWidth": 0}
    canvas.acroForm.textfield("jpg482", x=125, y=695, width=200, height=18, **colours)
    canvas.acroForm.textfield("Ayr", x=125, y=600, height=18)
    cover(canvas)
    text = " ".join(lines("a.pdf", canvas.getpdfdata()))
    assert "Ayr" in text and ("jpg482" in text) == is_read
