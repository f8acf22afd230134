"""Finds the letters that a page covers, or draws in the colour of what lies behind them.

Shapes may be clipped, hollow, blended or half clear, so they are drawn to see what they hide.
The text is never drawn: its fonts may be missing here.
"""

import math
from collections.abc import Iterable
from ctypes import addressof, c_uint
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.lib.stride_tricks import sliding_window_view
from pypdfium2 import raw

from cag_serve.knowledge.readers.pdf_page import (
    Box,
    annotations,
    overlap,
    placed_objects,
)

SCALE = 2.0  # pixels to a point
MAX_PIXELS = 4e6  # of a page
DRAWINGS_KEPT = 2  # of each kind
THINNEST = 3.0  # points; a thinner shape is a rule or an underline
SCAN = 0.8  # of the page; an image so large is a scan, and the text under it is what it shows
ALIKE = 20  # of 255, in each colour
FAINT = 50  # a form's ink is often dark grey
COVERED = 0.75  # of the middle of a letter
MERGED = 0.95  # of the middle of a letter, in the letter's own colour
BAR = (8, 16)  # points high and wide: the least that hides a part of a field's value

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_MARKUP = (
    raw.FPDF_ANNOT_SQUARE,
    raw.FPDF_ANNOT_CIRCLE,
    raw.FPDF_ANNOT_POLYGON,
    raw.FPDF_ANNOT_LINE,
    raw.FPDF_ANNOT_INK,
    raw.FPDF_ANNOT_HIGHLIGHT,
    raw.FPDF_ANNOT_STAMP,
    raw.FPDF_ANNOT_FREETEXT,
)

Pixels = np.ndarray[Any, Any]


class Covers:
    """Of one page, whose text must be loaded after this is made."""

    def __init__(self, page: Any) -> None:
        self._page = page
        self._edges = page.get_bbox()
        self._scale = min(SCALE, math.sqrt(MAX_PIXELS / max(_area(self._edges), 1)))
        self._objects = list(placed_objects(page))
        self._switch_off_unpainted_text()
        self._order = {_address(each.raw): n for n, (each, _) in enumerate(self._objects)}
        self._shapes = [
            number
            for number, (each, box) in enumerate(self._objects)
            if each.type != raw.FPDF_PAGEOBJ_TEXT and _is_thick(box)
        ]
        self._boxes = np.array([self._objects[n][1] for n in self._shapes]).reshape(-1, 4)
        self._markup = [box for kind in _MARKUP for _, box in annotations(page, kind)]
        self._redactions = [box for _, box in annotations(page, raw.FPDF_ANNOT_REDACT)]
        self._around: dict[int, tuple[bool, tuple[int, ...]]] = {}
        self._covers: LRUCache[tuple[int, ...], Pixels] = LRUCache(DRAWINGS_KEPT)
        self._backdrops: LRUCache[tuple[int, ...], Pixels] = LRUCache(DRAWINGS_KEPT)
        self.places: list[Box] = []  # of the letters that were found to be covered

    def _switch_off_unpainted_text(self) -> None:
        """Over a picture it is a scan's OCR text. White text needs something behind it."""
        images = [box for each, box in self._objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
        drawings = [box for each, box in self._objects if each.type != raw.FPDF_PAGEOBJ_TEXT]
        for each, box in self._objects:
            if each.type == raw.FPDF_PAGEOBJ_TEXT and (_is_unpainted(each) or _ink(each) == _WHITE):
                behind = images if _is_unpainted(each) else drawings
                raw.FPDFPageObj_SetIsActive(each, any(overlap(box, other) for other in behind))

    def hide_field(self, field: Any, box: Box) -> bool:
        """Where its letters stand is not known, so a bar over any part hides the whole value."""
        if any(overlap(_middle(box), each) for each in self._redactions):
            return True
        channels = [c_uint() for _ in "RGB"]
        raw.FPDFAnnot_GetFontColor(self._page.formenv, field, *channels)
        ink = tuple(channel.value for channel in channels)
        if self._has_a_bar(_alike(self._within(self._with_fields, box), ink, FAINT)):
            return True
        is_marked_up = any(overlap(_middle(box), each) for each in self._markup)
        return is_marked_up and self._has_a_bar(self._within(self._opaque(()), box))

    def _has_a_bar(self, pixels: Pixels) -> bool:
        for axis, points in enumerate(BAR):
            size = math.ceil(points * self._scale)
            if size > pixels.shape[axis]:
                return False
            pixels = np.asarray(sliding_window_view(pixels, size, axis).all(axis=-1))
        return bool(pixels.any())

    @cached_property
    def _with_fields(self) -> Pixels:
        raw.FPDF_SetFormFieldHighlightAlpha(self._page.formenv, 0)
        return self._drawn(self._shapes, _WHITE, with_fields=True)

    def hide(self, text_page: Any, index: int, box: Box) -> bool:
        """Whether the letter, which stands in `box`, cannot be seen."""
        if not (self._shapes or self._markup or self._redactions):
            return False
        text = raw.FPDFText_GetTextObject(text_page, index)
        if not text:
            return False
        middle = _middle(box)
        has_shapes, above = self._shapes_around(self._order[_address(text)])
        is_marked_up = any(overlap(middle, each) for each in self._markup)
        upon = tuple(each for each in above if overlap(middle, self._objects[each][1]))
        is_covered = any(overlap(middle, each) for each in self._redactions)
        if not is_covered and (upon or is_marked_up):
            is_covered = self._within(self._opaque(upon), middle).mean() >= COVERED
        if is_covered:
            self.places.append(box)
        return is_covered or ((has_shapes or is_marked_up) and self._merges(text, middle, upon))

    def _shapes_around(self, number: int) -> tuple[bool, tuple[int, ...]]:
        """Whether any shape meets this text, and those that may cover it."""
        if number not in self._around:
            text, (left, bottom, right, top) = self._objects[number]
            lefts, bottoms, rights, tops = self._boxes.T
            meets = (lefts <= right) & (left <= rights) & (bottoms <= top) & (bottom <= tops)
            met = [self._shapes[index] for index in np.flatnonzero(meets)]
            above = tuple(each for each in met if each > number and not self._is_scan(each, text))
            self._around[number] = bool(met), above
        return self._around[number]

    def _is_scan(self, number: int, text: Any) -> bool:
        shape, box = self._objects[number]
        is_large = _area(box) >= SCAN * _area(self._edges)
        return shape.type == raw.FPDF_PAGEOBJ_IMAGE and (is_large or _is_unpainted(text))

    def _merges(self, text: Any, middle: Box, upon: tuple[int, ...]) -> bool:
        # The words of a scan are unpainted, and one with only black behind it was blacked out.
        ink = _BLACK if _is_unpainted(text) else _ink(text)
        if ink is None:
            return False
        return bool(_alike(self._within(self._backdrop(upon), middle), ink).mean() >= MERGED)

    def _opaque(self, shapes: tuple[int, ...]) -> Pixels:
        """Where these and the annotations look the same on black as on white."""
        if shapes not in self._covers:
            on_white, on_black = (self._drawn(shapes, paper)[..., 1] for paper in (_WHITE, _BLACK))
            self._covers[shapes] = on_white.astype(np.int16) - on_black <= ALIKE
        return self._covers[shapes]

    def _backdrop(self, upon: tuple[int, ...]) -> Pixels:
        """Without what lies upon the letter, which tints it as much as what is behind it."""
        if upon not in self._backdrops:
            self._backdrops[upon] = self._drawn(set(self._shapes) - set(upon), _WHITE)
        return self._backdrops[upon]

    def _drawn(
        self, shapes: Iterable[int], paper: tuple[int, ...], with_fields: bool = False
    ) -> Pixels:
        wanted = set(shapes)
        others = [each for n, (each, _) in enumerate(self._objects) if n not in wanted]
        for each in others:
            raw.FPDFPageObj_SetIsActive(each, False)
        bitmap = self._page.render(
            scale=self._scale,
            rotation=-self._page.get_rotation() % 360,
            fill_color=(*paper, 255),
            may_draw_forms=with_fields,
            rev_byteorder=True,
        )
        for each in others:
            raw.FPDFPageObj_SetIsActive(each, True)
        return bitmap.to_numpy()[..., :3].copy()

    def _within(self, pixels: Pixels, box: Box) -> Pixels:
        page_left, _, _, page_top = self._edges
        left, bottom, right, top = box
        rows = self._span(page_top - top, page_top - bottom, pixels.shape[0])
        return pixels[rows, self._span(left - page_left, right - page_left, pixels.shape[1])]

    def _span(self, start: float, end: float, size: int) -> slice:
        first = min(max(round(start * self._scale), 0), size - 1)
        return slice(first, max(round(end * self._scale), first + 1))


def _middle(box: Box) -> Box:
    """A bar that is drawn by hand leaves the tails of letters showing."""
    left, bottom, right, top = box
    across = (right - left) * 0.15
    up = (top - bottom) * 0.25
    return left + across, bottom + up, right - across, top - up


def _alike(pixels: Pixels, colour: tuple[int, ...], within: int = ALIKE) -> Pixels:
    return np.asarray(abs(pixels.astype(np.int16) - colour).max(axis=2) <= within)


def _fill(text: Any) -> tuple[int, ...]:
    """Its red, green, blue and opacity. Nothing unless its letters are simply filled."""
    channels = [c_uint() for _ in "RGBA"]
    is_filled = raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_FILL
    has_colour = is_filled and raw.FPDFPageObj_GetFillColor(text, *channels)
    return tuple(channel.value for channel in channels) if has_colour else ()


def _ink(text: Any) -> tuple[int, ...] | None:
    return _fill(text)[:3] or None


def _is_unpainted(text: Any) -> bool:
    is_invisible = raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
    return is_invisible or _fill(text)[3:] == (0,)


def _is_thick(box: Box) -> bool:
    left, bottom, right, top = box
    return min(right - left, top - bottom) >= THINNEST


def _area(box: Box) -> float:
    left, bottom, right, top = box
    return (right - left) * (top - bottom)


def _address(pointer: Any) -> int:
    return addressof(pointer.contents)
