"""Text boxes that stand in rows and columns, as price cards do, are a table to their reader."""

from lxml import etree

from cag_serve.knowledge.readers.office_covers import Box, box_of, has_text
from cag_serve.knowledge.readers.package import Element, parse

MAX_BOXES = 200  # on a slide; more are a drawing

_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"
_FRAME = f"""<p:graphicFrame xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main"
xmlns:a="{_DRAWING}"><a:graphic><a:graphicData
uri="http://schemas.openxmlformats.org/drawingml/2006/table"><a:tbl><a:tblPr firstRow="1"/>
</a:tbl></a:graphicData></a:graphic></p:graphicFrame>"""


def make_tables(shapes: Element) -> None:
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
    frame = parse(_FRAME.encode())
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
