"""Word documents. The converter knows no hidden text, superscripts, symbols or form fields."""

from itertools import chain, islice

import anydoc
from lxml import etree

from cag_serve.knowledge.readers import marks, office_covers, package
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.office import OfficeWriter
from cag_serve.knowledge.readers.office_covers import POINT, Box, Paragraph
from cag_serve.knowledge.readers.package import Element, is_on
from cag_serve.knowledge.readers.word_numbering import settle_numbers
from cag_serve.knowledge.readers.word_styles import Setting, add, value_of
from cag_serve.text.files import Unreadable

MAX_COLUMNS = 63  # of a table in Word

_UNREADABLE_HIGHLIGHTS = {("black", "AUTO"), ("black", "000000"), ("white", "FFFFFF")}
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"

# To estimate where a paragraph's lines fall:
TWIP = POINT / 20
TEXT_WIDTH = 460 * POINT  # on A4 or Letter, with the usual margins
SINGLE_SPACING = 240
PARAGRAPHS_A_PAGE = 80


def read_docx(data: bytes) -> Content:
    parts = package.xml_parts(data)
    allowance = Allowance(len(data))
    roots = {
        path: package.parse(part)
        for path, part in parts.items()
        if path.startswith("word/") and path.endswith(".xml")
    }
    body, numbering, style_sheet = (
        roots.get(f"word/{name}.xml", etree.Element("none"))
        for name in ("document", "numbering", "styles")
    )
    runs = _Runs(style_sheet)
    for root in roots.values():
        _mend_structure(root)
        runs.write_as_shown(root)
    _remove_covered(body, style_sheet)
    settle_numbers(body, numbering, style_sheet, allowance)
    parts |= {path: etree.tostring(root) for path, root in roots.items()}
    document = anydoc.to_document(package.pack(parts), "docx")
    if markdown := OfficeWriter(document, allowance).markdown():
        return Content(markdown, may_have_a_title=_has_one_top_heading(body, document))
    raise Unreadable("it holds no text")


def _has_one_top_heading(body: Element, document: anydoc.Document) -> bool:
    """Word's first level is for chapters, and a title has a style of its own."""
    has_a_title = any(value_of(style) == "Title" for style in body.iter("{*}pStyle"))
    return has_a_title or sum(block.level == 1 for block in document.blocks) < 2


def _mend_structure(root: Element) -> None:
    etree.strip_elements(root, "{*}moveFrom")
    for row in root.findall(".//{*}tr/{*}trPr/{*}del/../.."):
        row.getparent().remove(row)
    for span in root.iter("{*}gridSpan", "{*}gridBefore", "{*}gridAfter"):
        if int(value_of(span) or 0) > MAX_COLUMNS:
            span.attrib.clear()


class _Runs:
    def __init__(self, style_sheet: Element) -> None:
        self._hiding = Setting(style_sheet, "rPr/vanish")
        self._alignment = Setting(style_sheet, "rPr/vertAlign")
        self._position = Setting(style_sheet, "rPr/position")
        self._size = Setting(style_sheet, "rPr/sz")
        self._font = Setting(style_sheet, "rPr/rFonts", "ascii")
        self._colour = Setting(style_sheet, "rPr/color")
        self._highlight = Setting(style_sheet, "rPr/highlight")
        self._shading = Setting(style_sheet, "rPr/shd", "fill")
        self._paragraph_shading = Setting(style_sheet, "pPr/shd", "fill")

    def write_as_shown(self, root: Element) -> None:
        was_raised = False
        before = ""
        for run in list(root.iter("{*}r")):
            is_hidden = self._hiding.of_run(run) not in (None, "0", "false", "off")
            if is_hidden or self._is_blacked_out(run):
                # A field's start and end must stay paired.
                run[:] = run.findall("{*}fldChar")
                continue
            font = self._font.of_run(run)
            for text in run.iterfind("{*}t"):
                text.text = marks.as_drawn(text.text or "", font)
            _write_signs(run)
            if (text := run.find("{*}t")) is not None and text.text:
                is_raised = self._is_raised(run)
                is_first = next(run.itersiblings("{*}r", preceding=True), None) is None
                if is_raised and (is_first or not was_raised):
                    text.text = marks.superscript(text.text)
                if self._alignment.of_run(run) == "subscript":
                    text.text = marks.subscript(text.text, before)
                    before = ""
                else:
                    before = text.text
                was_raised = is_raised

    def _is_blacked_out(self, run: Element) -> bool:
        """Automatic colour turns white on dark shading, but stays black on a highlight."""
        colour = (self._colour.of_run(run) or "auto").upper()
        if (highlight := self._highlight.of_run(run)) not in (None, "none"):
            return (highlight, colour) in _UNREADABLE_HIGHLIGHTS
        if colour == "AUTO":
            return False
        paragraph = next(run.iterancestors("{*}p"), run)
        cell = next(run.iterancestors("{*}tc"), run)
        fills = (
            self._shading.of_run(run),
            self._paragraph_shading.of_paragraph(paragraph),
            value_of(cell.find("{*}tcPr/{*}shd"), "fill"),
        )
        return colour == next((fill.upper() for fill in fills if fill and fill != "auto"), None)

    def _is_raised(self, run: Element) -> bool:
        """As a superscript, or lifted by hand above the run before it."""
        if self._alignment.of_run(run) == "superscript":
            return True
        lift = self._position.of_run(run) or ""
        before = next(run.itersiblings("{*}r", preceding=True), None)
        if before is None or not lift.isdecimal() or not int(lift):
            return False
        has_own_size = self._size.of_run(before) != self._size.of_run(run)
        return has_own_size and not self._position.of_run(before)


def _write_signs(run: Element) -> None:
    for sign in run.findall("{*}noBreakHyphen"):
        _put_text(sign, "-")
    for sign in run.findall("{*}sym"):
        code = int(value_of(sign, "char") or "20", 16)
        private = chr(marks.PRIVATE + code % 256)
        is_unicode = 0xFF < code < 0xD800
        _put_text(
            sign, chr(code) if is_unicode else marks.as_drawn(private, value_of(sign, "font"))
        )
    for field in run.findall("{*}fldChar/{*}ffData"):
        if value := _form_value(field):
            _put_text(field.getparent(), value)


def _form_value(field: Element) -> str:
    """A tick box and a list keep their state in the field, and have no text."""
    if (box := field.find("{*}checkBox")) is not None:
        states = box.findall("{*}checked") or box.findall("{*}default")
        return "[x] " if states and is_on(value_of(states[0]) or "1") else "[ ] "
    entries = [value_of(entry) for entry in field.iterfind("{*}ddList/{*}listEntry")]
    chosen = field.findall("{*}ddList/{*}result") or field.findall("{*}ddList/{*}default")
    index = int(value_of(chosen[0]) or 0) if chosen else 0
    return entries[index] if 0 <= index < len(entries) else ""


def _put_text(before: Element, text: str) -> None:
    element = add(before.getparent(), "t")
    element.text = text
    element.set(_SPACE, "preserve")
    before.addprevious(element)


def _remove_covered(body: Element, style_sheet: Element) -> None:
    """Leaves out the paragraphs that a shape covers."""
    layout = _Layout(style_sheet)
    covered: list[Element] = []
    for anchor in body.findall(".//{*}anchor/{*}wrapNone/.."):  # the text does not give way to it
        shape = anchor.find("{*}graphic/{*}graphicData/{*}wsp")
        if shape is None or is_on(anchor.get("behindDoc")) or not office_covers.is_a_bar(shape):
            continue
        first = next(anchor.iterancestors("{*}p"))
        blocks = chain([first], first.itersiblings())
        following = islice((p for block in blocks for p in block.iter("{*}p")), PARAGRAPHS_A_PAGE)
        covered += office_covers.under(_place(anchor), map(layout.of, following), TEXT_WIDTH)
    office_covers.leave_out(covered)


def _place(anchor: Element) -> Box:
    """Word ties a shape to the paragraph where it is drawn, even one that is placed on the page."""
    extent = anchor.find("{*}extent")
    left = anchor.findtext("{*}positionH[@relativeFrom='column']/{*}posOffset", "0")
    top = anchor.findtext("{*}positionV[@relativeFrom='paragraph']/{*}posOffset", "0")
    return Box(float(left), max(float(top), 0), float(extent.get("cx")), float(extent.get("cy")))


class _Layout:
    def __init__(self, style_sheet: Element) -> None:
        self._size = Setting(style_sheet, "rPr/sz")
        self._alignment = Setting(style_sheet, "pPr/jc")
        self._line = Setting(style_sheet, "pPr/spacing", "line")
        self._spaces = [Setting(style_sheet, "pPr/spacing", side) for side in ("before", "after")]

    def of(self, paragraph: Element) -> Paragraph:
        run = next(paragraph.iter("{*}r"), paragraph)
        half_points = self._size.of_run(run) or self._size.default or 20
        line = self._line.of_paragraph(paragraph) or self._line.default or SINGLE_SPACING
        spaces = (float(each.of_paragraph(paragraph) or each.default or 0) for each in self._spaces)
        pictures = (float(each.get("cy")) for each in paragraph.iterfind(".//{*}inline/{*}extent"))
        return Paragraph(
            paragraph,
            size=float(half_points) / 2 * POINT,
            line_spacing=float(line) / SINGLE_SPACING,
            more_height=sum(spaces) * TWIP + max(pictures, default=0),
            starts_at_left=self._alignment.of_paragraph(paragraph) not in ("center", "right"),
        )
