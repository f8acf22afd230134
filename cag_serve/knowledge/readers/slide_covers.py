"""Removes the text that a slide blacks out, or covers with another shape."""

from cag_serve.knowledge.readers.package import Element
from cag_serve.knowledge.readers.slide_grids import MAX_BOXES, Box, box_of

COVERED = 0.9  # of a shape's area

_BLACK = ("000000", "tx1", "dk1", "black")
_RECTANGLES = ("rect", "roundRect")


def remove_covered(slide: Element, layouts: list[Element]) -> None:
    for run in slide.findall(".//{*}r/{*}rPr/{*}highlight/../.."):
        ink = _colour(run.find("{*}rPr/{*}solidFill")) or _BLACK[0]
        if ink == _colour(run.find("{*}rPr/{*}highlight")):
            run.getparent().remove(run)
    animated = {target.get("spid") for target in slide.iter("{*}spTgt")}  # they come and go
    for group in list(slide.iter("{*}spTree", "{*}grpSp")):
        covers: list[Box] = []
        for shape in reversed(group):  # from the front
            box = _place(shape, layouts)
            if box and any(_share_under(box, cover) >= COVERED for cover in covers[:MAX_BOXES]):
                group.remove(shape)
            elif box and _is_opaque(shape) and shape.find(".//{*}cNvPr").get("id") not in animated:
                covers.append(box)


def _place(shape: Element, layouts: list[Element]) -> Box | None:
    own = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    if (box := box_of(shape)) or own is None:
        return box
    for layout, key, default in zip(layouts, ("idx", "type"), ("0", "body")):
        for inherited in layout.iterfind(".//{*}sp/{*}nvSpPr/{*}nvPr/{*}ph"):
            is_same = inherited.get(key, default) == own.get(key, default)
            if is_same and (box := box_of(next(inherited.iterancestors("{*}sp")))):
                return box
    return None


def _is_opaque(shape: Element) -> bool:
    outline = shape.find("{*}spPr/{*}prstGeom")
    is_turned = shape.find("{*}spPr/{*}xfrm[@rot]") is not None
    if outline is None or outline.get("prst") not in _RECTANGLES or is_turned:
        return False
    if (fill := shape.find("{*}spPr/{*}solidFill")) is not None:
        return fill.find(".//{*}alpha") is None
    has_another_fill = any(each.tag.endswith("Fill") for each in shape.iterfind("{*}spPr/*"))
    themed = shape.find("{*}style/{*}fillRef")
    return not has_another_fill and themed is not None and themed.get("idx") != "0"


def _share_under(box: Box, cover: Box) -> float:
    width = min(box.left + box.width, cover.left + cover.width) - max(box.left, cover.left)
    height = min(box.top + box.height, cover.top + cover.height) - max(box.top, cover.top)
    return max(width, 0) * max(height, 0) / (box.width * box.height or 1)


def _colour(holder: Element | None) -> str | None:
    if holder is None or not len(holder):
        return None
    name = holder[0].get("val")
    return _BLACK[0] if name in _BLACK and not len(holder[0]) else name
