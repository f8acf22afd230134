"""The paragraphs that a bar may cover, in Word or on a slide.

Neither format stores where its lines fall. So their places are estimated, and a paragraph that
may lie under the bar is left out whole.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cag_serve.knowledge.readers.package import Element

POINT = 12_700  # in the unit of drawings, in which all here is measured
THINNEST = 6 * POINT  # a thinner shape is a rule
LETTER_WIDTH = 0.5  # of the font's size
LINE_HEIGHT = 1.2
SLACK = 0.15  # by which a distance may be misjudged
INDENT = 54 * POINT  # at the most
COVERED = "[covered]"  # stands for what is left out


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Paragraph(NamedTuple):
    element: Element
    size: float  # of its font
    line_spacing: float = 1.0
    more_height: float = 0.0  # the space around it, and its pictures
    starts_at_left: bool = True

    def lengths(self) -> list[float]:
        """Of its lines, before they wrap."""
        parts = self.element.xpath(
            "./*[local-name()='br'] | .//*[local-name()='r']/*[local-name()='t' or local-name()='br']"
        )
        text = "".join("\n" if part.tag.endswith("}br") else part.text or "" for part in parts)
        return [len(line) * LETTER_WIDTH * self.size for line in text.split("\n")]

    def height(self, width: float) -> float:
        lines = sum(math.ceil(length / max(width, self.size)) or 1 for length in self.lengths())
        return lines * LINE_HEIGHT * self.size * self.line_spacing + self.more_height


def under(bar: Box, paragraphs: Iterable[Paragraph], width: float) -> Iterator[Element]:
    """`bar` is placed from the first paragraph's top left corner."""
    # A bar that is drawn by hand reaches into the lines above and below.
    margin = min(bar.height / 2, 2 * THINNEST)
    top = 0.0
    for paragraph in paragraphs:
        if top * (1 - SLACK) > bar.top + bar.height - margin:
            return
        top += paragraph.height(width)
        length = max(paragraph.lengths())
        right = min(length * (1 + SLACK) + INDENT, width) if paragraph.starts_at_left else width
        is_across = bar.left < right and bar.left + bar.width > 0
        if length and is_across and top * (1 + SLACK) > bar.top + margin:
            yield paragraph.element


def leave_out(paragraphs: list[Element]) -> None:
    """Only once all are found, since it changes their heights."""
    for paragraph in paragraphs:
        for number, text in enumerate(paragraph.iter("{*}t")):
            text.text = "" if number else COVERED


def box_of(shape: Element) -> Box | None:
    frame = next(shape.iterfind("{*}spPr/{*}xfrm"), shape.find("{*}xfrm"))
    if frame is None or len(frame) < 2:
        return None
    offset, extent = frame[:2]
    return Box(*map(float, (offset.get("x"), offset.get("y"), extent.get("cx"), extent.get("cy"))))


def is_a_bar(shape: Element) -> bool:
    box = box_of(shape)
    is_thick = box is not None and min(box.width, box.height) >= THINNEST
    return is_thick and is_opaque(shape) and not has_text(shape)


def has_text(shape: Element) -> bool:
    return any((each.text or "").strip() for each in shape.iter("{*}t"))


def is_opaque(shape: Element) -> bool:
    outline = shape.find("{*}spPr/{*}prstGeom")
    is_turned = any(each.get("rot", "0") != "0" for each in shape.iterfind("{*}spPr/{*}xfrm"))
    if outline is None or outline.get("prst") not in ("rect", "roundRect") or is_turned:
        return False
    if (fill := shape.find("{*}spPr/{*}solidFill")) is not None:
        return all(alpha.get("val") == "100000" for alpha in fill.iter("{*}alpha"))
    has_another_fill = any(each.tag.endswith("Fill") for each in shape.iterfind("{*}spPr/*"))
    themed = shape.find("{*}style/{*}fillRef")
    return not has_another_fill and themed is not None and themed.get("idx") != "0"
