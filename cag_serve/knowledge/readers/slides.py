"""PowerPoint files. The converter shows hidden slides and notes, and marks no slide's end."""

import copy
import re
import uuid

import anydoc
from lxml import etree

from cag_serve.knowledge.readers import marks, package, slide_covers
from cag_serve.knowledge.readers.content import PAGE_BREAK, Allowance, Content
from cag_serve.knowledge.readers.number_formats import Number, displayed
from cag_serve.knowledge.readers.office import OfficeWriter
from cag_serve.knowledge.readers.office_covers import Box, box_of, has_text
from cag_serve.knowledge.readers.package import Element, is_on
from cag_serve.knowledge.readers.slide_covers import MAX_BOXES
from cag_serve.text.files import Unreadable

_PRESENTATION = "ppt/presentation.xml"
_UNSHOWN_PARTS = ("ppt/notesSlides/", "ppt/comments/")
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"
_NAMESPACES = (
    f'xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main" xmlns:a="{_DRAWING}"'
)
_SHAPE = f"<p:sp {_NAMESPACES}><p:txBody><a:p><a:r><a:t>%s</a:t></a:r></a:p></p:txBody></p:sp>"
_FRAME = f"""<p:graphicFrame {_NAMESPACES}><a:graphic><a:graphicData
uri="http://schemas.openxmlformats.org/drawingml/2006/table"><a:tbl><a:tblPr firstRow="1"/>
</a:tbl></a:graphicData></a:graphic></p:graphicFrame>"""


def read_pptx(data: bytes) -> Content:
    parts = package.xml_parts(data)
    if _PRESENTATION not in parts:
        raise Unreadable("it is not a PowerPoint presentation")
    parts = {path: part for path, part in parts.items() if not path.startswith(_UNSHOWN_PARTS)}
    presentation = package.parse(parts[_PRESENTATION])
    [size] = presentation.findall("{*}sldSz") or [etree.Element("none")]
    paths = package.relations(parts, _PRESENTATION)
    slides = [
        paths[package.relation_id(each)] for each in presentation.iterfind("{*}sldIdLst/{*}sldId")
    ]
    if len(set(slides)) < len(slides):
        raise Unreadable("it lists a slide twice")
    end_mark = uuid.uuid4().hex
    last_shape = package.parse((_SHAPE % end_mark).encode())
    for path in slides:
        slide = package.parse(parts[path])
        shapes = slide.find("{*}cSld/{*}spTree")
        is_hidden = not is_on(slide.get("show", "1"))
        shapes[:] = [] if is_hidden else [each for each in shapes if not _is_beside(each, size)]
        _as_shown(shapes)
        slide_covers.remove_covered(slide, _layout_of(parts, path))
        for group in [shapes, *shapes.iter("{*}grpSp")]:
            _make_tables(group)
        shapes.append(copy.deepcopy(last_shape))
        parts[path] = etree.tostring(slide)
    for path in parts:
        if path.startswith("ppt/charts/chart") and path.endswith(".xml"):
            parts[path] = _with_values_displayed(package.parse(parts[path]))
    document = anydoc.to_document(package.pack(parts), "pptx")
    markdown = OfficeWriter(document, Allowance(len(data))).markdown()
    markdown = markdown.replace(end_mark, PAGE_BREAK)
    if not markdown.strip():
        raise Unreadable("it holds no text")
    cover = re.match(r"\s*#+ (.+)", markdown)  # the first slide's title is the whole's
    return Content(markdown, {"title": cover[1]} if cover else {}, has_pages=True)


def _layout_of(parts: package.Parts, slide: str) -> list[Element]:
    """Its layout and that one's master, which place the shapes that it does not."""
    found = []
    path = slide
    for folder in ("ppt/slideLayouts/", "ppt/slideMasters/"):
        related = package.relations(parts, path).values()
        path = next((each for each in related if each.startswith(folder) and each in parts), "")
        found.append(package.parse(parts.get(path, b"<none/>")))
    return found


def _is_beside(shape: Element, slide_size: Element) -> bool:
    """Wholly off the slide."""
    box = box_of(shape)
    if box is None:
        return False
    width, height = (float(slide_size.get(name, "inf")) for name in ("cx", "cy"))
    is_before = box.left + box.width < 0 or box.top + box.height < 0
    return is_before or box.left >= width or box.top >= height


def _with_values_displayed(chart: Element) -> bytes:
    """A chart stores 0.125 for 12.5%, and a date as a count of days."""
    numbers = {
        value: Number(value.text, code)
        for cache in chart.iter("{*}numCache")
        if (code := cache.findtext("{*}formatCode") or "General") != "General"
        for value in cache.iterfind("{*}pt/{*}v")
        if value.text
    }
    counts_from_1904 = any(is_on(each.get("val", "1")) for each in chart.iter("{*}date1904"))
    texts = displayed(set(numbers.values()), counts_from_1904)
    for value, number in numbers.items():
        value.text = texts[number]
    return etree.tostring(chart)


def _as_shown(shapes: Element) -> None:
    for settings in list(shapes.iter("{*}cNvPr")):
        shape = settings.getparent().getparent()
        if is_on(settings.get("hidden")) and shape is not shapes:
            shape.clear()
    for font in shapes.iterfind(".//{*}r/{*}rPr/*[@typeface]"):
        # The font for symbols draws only the private codes.
        is_for_symbols = etree.QName(font).localname != "latin"
        translate = marks.without_private_codes if is_for_symbols else marks.as_drawn
        for text in font.getparent().itersiblings("{*}t"):
            text.text = translate(text.text or "", font.get("typeface"))
    for run in shapes.iterfind(".//{*}r/{*}rPr[@baseline]/.."):
        is_raised = float(run.find("{*}rPr").get("baseline").rstrip("%")) > 0
        if is_raised and (text := run.find("{*}t")) is not None:
            text.text = marks.superscript(text.text or "")


def _make_tables(shapes: Element) -> None:
    """Text boxes that stand in rows and columns, as price cards do, are a table to their reader."""
    texts = [shape for shape in shapes.iterfind("{*}sp") if _is_text_box(shape)]
    boxes = {box: shape for shape in texts if (box := box_of(shape))}
    if len(boxes) > MAX_BOXES:
        return
    grids: list[list[list[Box]]] = []
    for row in _rows(list(boxes)):
        above = grids[-1][-1] if grids else []
        if len(above) == len(row) > 1 and all(map(_are_in_line, above, row)):
            grids[-1].append(row)
        else:
            grids.append([row])
    for grid in grids:
        if len(grid) > 1:
            _replace_with_a_table([[boxes[box] for box in row] for row in grid])


def _is_text_box(shape: Element) -> bool:
    return has_text(shape) and shape.find("{*}nvSpPr/{*}nvPr/{*}ph") is None


def _rows(boxes: list[Box]) -> list[list[Box]]:
    rows: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box.top):
        if rows and _are_level(box, rows[-1][0]):
            rows[-1].append(box)
        else:
            rows.append([box])
    return [sorted(row, key=lambda box: box.left) for row in rows]


def _replace_with_a_table(grid: list[list[Element]]) -> None:
    frame = package.parse(_FRAME.encode())
    table = frame.find(".//{*}tbl")
    grid[0][0].addprevious(frame)
    for row in grid:
        line = etree.SubElement(table, f"{{{_DRAWING}}}tr")
        for shape in row:
            cell = etree.SubElement(line, f"{{{_DRAWING}}}tc")
            etree.SubElement(cell, f"{{{_DRAWING}}}txBody").extend(shape.find("{*}txBody"))
            shape.getparent().remove(shape)


def _are_level(one: Box, other: Box) -> bool:
    apart = one.top + one.height / 2 - other.top - other.height / 2
    return abs(apart) < min(one.height, other.height) / 2


def _are_in_line(one: Box, other: Box) -> bool:
    apart = one.left + one.width / 2 - other.left - other.width / 2
    return abs(apart) < min(one.width, other.width) / 2
