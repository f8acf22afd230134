"""Removes the text that a slide blacks out, or covers with another shape."""

from collections.abc import Iterator

from cag_serve.knowledge.readers import office_covers
from cag_serve.knowledge.readers.office_covers import POINT, Box, Paragraph, box_of
from cag_serve.knowledge.readers.package import Element

MAX_BOXES = 200  # on a slide; more are a drawing
HIDDEN_SHARE = 0.9  # of a shape's area
INSET = 3.6 * POINT  # of text, from its box's top and bottom
WHOLE = 100_000  # a hundred per cent

_BLACK = ("000000", "tx1", "dk1", "black")
_SPACE_ABOVE = {"ctr": 0.5, "b": 1.0}  # of the room that the text leaves in its box


def remove_covered(slide: Element, layouts: list[Element]) -> None:
    for run in slide.findall(".//{*}r/{*}rPr/{*}highlight/../.."):
        ink = _colour(run.find("{*}rPr/{*}solidFill")) or _BLACK[0]
        if ink == _colour(run.find("{*}rPr/{*}highlight")):
            run.getparent().remove(run)
    animated = {target.get("spid") for target in slide.iter("{*}spTgt")}  # they come and go
    for group in list(slide.iter("{*}spTree", "{*}grpSp")):
        covers: list[Box] = []
        bars: list[Box] = []
        for shape in reversed(group):  # from the front
            models = [shape, *_inherited(shape, layouts)]
            box = next(filter(None, map(box_of, models)), None)
            if box is None:
                continue
            if any(_share_under(box, cover) >= HIDDEN_SHARE for cover in covers):
                group.remove(shape)
                continue
            for body, place in _texts(shape, box) if bars else ():
                upon = [bar for bar in bars if _share_under(place, bar)]
                covered = [each for bar in upon for each in _under(bar, body, place, models[1:])]
                office_covers.leave_out(covered)
            stays = all(each.get("id") not in animated for each in shape.iter("{*}cNvPr"))
            if stays and office_covers.is_opaque(shape) and len(covers) < MAX_BOXES:
                covers.append(box)
                bars += [box] if office_covers.is_a_bar(shape) else []


def _inherited(shape: Element, layouts: list[Element]) -> Iterator[Element]:
    """What a placeholder takes its place and its fonts from."""
    own = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    if own is None:
        return
    for layout, key, default in zip(layouts, ("idx", "type"), ("0", "body")):
        for inherited in layout.iterfind(".//{*}sp/{*}nvSpPr/{*}nvPr/{*}ph"):
            if inherited.get(key, default) == own.get(key, default):
                yield next(inherited.iterancestors("{*}sp"))
    is_a_title = own.get("type") in ("title", "ctrTitle")
    yield from layouts[-1].iter("{*}titleStyle" if is_a_title else "{*}bodyStyle")


def _texts(shape: Element, box: Box) -> Iterator[tuple[Element, Box]]:
    """The shape's own text, or that of each cell of its table."""
    if shape.find("{*}txBody") is not None:
        yield shape, box
    widths = [float(column.get("w")) for column in shape.iterfind("{*}graphic//{*}gridCol")]
    top = box.top
    for row in shape.iterfind("{*}graphic//{*}tr"):
        height = float(row.get("h"))
        for index, cell in enumerate(row.iterfind("{*}tc")):
            width = sum(widths[index : index + int(cell.get("gridSpan", 1))])
            yield cell, Box(box.left + sum(widths[:index]), top, width, height)
        top += height


def _under(bar: Box, holder: Element, box: Box, models: list[Element]) -> Iterator[Element]:
    paragraphs = [_paragraph(each, [holder, *models]) for each in holder.iter("{*}p")]
    room = box.height - 2 * INSET - sum(each.height(box.width) for each in paragraphs)
    anchor = _setting([holder, *models], "*[@anchor]", "anchor")
    top = box.top + INSET + room * _SPACE_ABOVE.get(anchor, 0)
    within = bar._replace(left=bar.left - box.left, top=bar.top - top)
    return office_covers.under(within, paragraphs, box.width)


def _paragraph(element: Element, models: list[Element]) -> Paragraph:
    level = int(_setting([element], "pPr", "lvl") or 0) + 1
    styles = [element, *(each for model in models for each in model.iter(f"{{*}}lvl{level}pPr"))]
    hundredths = float(_setting(styles, "*[@sz]", "sz") or 1800)
    scale = float(_setting(models[:1], "normAutofit", "fontScale") or WHOLE) / WHOLE
    size = hundredths / 100 * POINT * scale
    spacing = float(_setting(styles, "lnSpc/{*}spcPct", "val") or WHOLE) / WHOLE
    share_before = float(_setting(styles, "spcBef/{*}spcPct", "val") or 0) / WHOLE
    before = float(_setting(styles, "spcBef/{*}spcPts", "val") or 0) / 100 * POINT
    alignment = _setting([element], "pPr", "algn") or _setting(styles[1:], "*/..", "algn")
    return Paragraph(
        element, size, spacing, before + share_before * size, alignment not in ("ctr", "r")
    )


def _setting(holders: list[Element], path: str, attribute: str) -> str:
    """From the first that has it."""
    found = (each for holder in holders for each in holder.iterfind(f".//{{*}}{path}"))
    value = next(filter(None, (each.get(attribute) for each in found)), "")
    is_strict = value.endswith("%")  # the others count in thousandths of one per cent
    return str(float(value[:-1]) * 1000) if is_strict else value


def _share_under(box: Box, cover: Box) -> float:
    width = min(box.left + box.width, cover.left + cover.width) - max(box.left, cover.left)
    height = min(box.top + box.height, cover.top + cover.height) - max(box.top, cover.top)
    return max(width, 0) * max(height, 0) / (box.width * box.height or 1)


def _colour(holder: Element | None) -> str | None:
    if holder is None or not len(holder):
        return None
    name = holder[0].get("val")
    return _BLACK[0] if name in _BLACK and not len(holder[0]) else name
