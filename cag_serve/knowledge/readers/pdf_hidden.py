"""Switches off the text that a PDF's page does not show."""

from collections.abc import Iterator
from ctypes import c_uint
from typing import Any

from pypdfium2 import raw

Box = tuple[float, float, float, float]  # left, bottom, right, top

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_WHITE = (255, 255, 255)


def switch_off_hidden_text(page: Any) -> None:
    objects = list(placed_objects(page))
    images = [box for each, box in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    drawings = [box for each, box in objects if each.type != raw.FPDF_PAGEOBJ_TEXT]
    for each, box in objects:
        if each.type == raw.FPDF_PAGEOBJ_TEXT and not _is_shown(each, box, images, drawings):
            raw.FPDFPageObj_SetIsActive(each, False)


def placed_objects(page: Any, form: Any = None) -> Iterator[tuple[Any, Box]]:
    """Texts, images and drawings, each with its place on the page."""
    for each in page.get_objects(max_depth=1, form=form):
        if each.type == raw.FPDF_PAGEOBJ_FORM:
            for inner, box in placed_objects(page, each):
                yield inner, each.get_matrix().on_rect(*box)
        else:
            yield each, each.get_bounds()


def annotations(page: Any, subtype: int) -> Iterator[tuple[Any, Box]]:
    """Those that are shown, each with its place."""
    rect = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            raw.FPDFAnnot_GetRect(annotation, rect)
            left, right = sorted((rect.left, rect.right))
            bottom, top = sorted((rect.bottom, rect.top))
            is_shown = not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN and left != right
            if raw.FPDFAnnot_GetSubtype(annotation) == subtype and is_shown:
                if overlap((left, bottom, right, top), page.get_bbox()):
                    yield annotation, (left, bottom, right, top)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def ink_of(text: Any) -> tuple[int, ...] | None:
    """Its red, green, blue and opacity. None unless its letters are simply filled."""
    channels = [c_uint() for _ in "RGBA"]
    is_filled = raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_FILL
    has_colour = is_filled and raw.FPDFPageObj_GetFillColor(text, *channels)
    return tuple(channel.value for channel in channels) if has_colour else None


def _is_shown(text: Any, box: Box, images: list[Box], drawings: list[Box]) -> bool:
    ink = ink_of(text)
    is_unpainted = raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
    if is_unpainted or (ink and ink[3] == 0):
        return any(overlap(box, image) for image in images)  # over a scan, it is the OCR layer
    if ink and ink[:3] == _WHITE:
        return any(overlap(box, drawing) for drawing in drawings)
    return True


def overlap(one: Box, other: Box) -> bool:
    left, bottom, right, top = one
    other_left, other_bottom, other_right, other_top = other
    across = left <= other_right and other_left <= right
    return across and bottom <= other_top and other_bottom <= top
