"""Leaves out the paragraphs that a Word document covers with a shape."""

from itertools import chain, islice

from cag_serve.knowledge.readers import office_covers
from cag_serve.knowledge.readers.office_covers import POINT, Box, Paragraph
from cag_serve.knowledge.readers.package import Element, is_on
from cag_serve.knowledge.readers.word_styles import Setting

TWIP = POINT / 20
TEXT_WIDTH = 460 * POINT  # on A4 or Letter, with the usual margins
SINGLE_SPACING = 240
PARAGRAPHS_A_PAGE = 80


def remove_covered(body: Element, style_sheet: Element) -> None:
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
