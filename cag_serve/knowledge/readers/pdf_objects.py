"""What a PDF's page is made of: its objects and its annotations, each in its place."""

from collections.abc import Iterator
from typing import Any

from pypdfium2 import PdfMatrix, raw

Box = tuple[float, float, float, float]  # left, bottom, right, top

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


def placed_objects(page: Any) -> Iterator[tuple[Any, Box]]:
    return ((each, outer.on_rect(*each.get_bounds())) for each, outer in objects(page, PdfMatrix()))


def objects(page: Any, outer: PdfMatrix, form: Any = None) -> Iterator[tuple[Any, PdfMatrix]]:
    """Texts, images and drawings, each with the matrix of the forms that hold it."""
    for each in page.get_objects(max_depth=1, form=form):
        if each.type == raw.FPDF_PAGEOBJ_FORM:
            yield from objects(page, each.get_matrix().multiply(outer), each)
        else:
            yield each, outer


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


def overlap(one: Box, other: Box) -> bool:
    left, bottom, right, top = one
    other_left, other_bottom, other_right, other_top = other
    across = left <= other_right and other_left <= right
    return across and bottom <= other_top and other_bottom <= top
