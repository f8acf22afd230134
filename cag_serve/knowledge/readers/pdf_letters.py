"""The letters that a PDF's page shows, each in its place."""

import re
from collections.abc import Iterator
from ctypes import c_double, create_string_buffer
from typing import Any

from pypdfium2 import PdfMatrix, raw

from cag_serve.knowledge.readers import marks
from cag_serve.knowledge.readers.hyphens import BREAK
from cag_serve.knowledge.readers.pdf_covered import Covers
from cag_serve.knowledge.readers.pdf_page import Box, Word, overlap, placed

ASCENT = 0.9  # of a font's size
DESCENT = 0.25
ASKEW = 0.1  # the slope past which a line of text is not level

_HYPHEN_AT_LINE_END = "\x02\ufffe"  # as PDFium reports it
_LAST_CODE_POINT = 0x10FFFF
_SYMBOL_FONT = re.compile(r"(symbol|wingdings|webdings)[ -]?(\d?)", re.I)


def read_letters(
    text: Any, matrix: PdfMatrix, covers: Covers, is_bidirectional: bool
) -> Iterator[Word]:
    """In the order in which they are drawn, which follows a page's columns."""
    edges = text.page.get_bbox()
    box = raw.FS_RECTF()
    x = c_double()
    y = c_double()
    last = None
    is_spaced = True
    for index in range(text.count_chars()):
        character = chr(min(raw.FPDFText_GetUnicode(text.raw, index), _LAST_CODE_POINT))
        if character.isspace():
            is_spaced = True
            if is_bidirectional:
                space = placed(" ", text.get_charbox(index, loose=True), matrix)
                if space.left < space.right:  # else PDFium guessed it, and for left to right
                    yield space
            continue
        if character in _HYPHEN_AT_LINE_END:
            character = BREAK
        elif character < " ":
            continue
        elif ord(character) >= marks.PRIVATE:
            character = marks.without_private_codes(character, _symbol_font(text, index))
        raw.FPDFText_GetLooseCharBox(text.raw, index, box)
        bounds = (box.left, box.bottom, box.right, box.top)
        if not overlap(bounds, edges):
            continue
        if covers.hide(text.raw, index, bounds):
            is_spaced = True
            continue
        letter = placed(
            character, _set_box(text, index, bounds) if is_bidirectional else bounds, matrix
        )
        raw.FPDFText_GetCharOrigin(text.raw, index, x, y)
        _, letter.baseline = matrix.on_point(x.value, y.value)
        if last and letter.baseline != last.baseline and _is_askew(text, index, matrix):
            if _is_askew(text, max(index - 1, 0), matrix):  # it reads on, wherever it stands
                letter = Word(character, last.left, last.top, last.right, last.bottom)
                letter.baseline = last.baseline
        letter.is_spaced = is_spaced
        is_spaced = False
        last = letter
        yield letter


def _set_box(text: Any, index: int, bounds: Box) -> Box:
    """The room that it was set in. Arabic letters reach far above and under their neighbours."""
    own = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text.raw, index, own)
    x = c_double()
    y = c_double()
    raw.FPDFText_GetCharOrigin(text.raw, index, x, y)
    size = raw.FPDFText_GetFontSize(text.raw, index) * own.d
    left, _, right, _ = bounds
    if own.b or own.a <= 0 or size <= 0:
        return bounds
    start = x.value if left < x.value < right else left
    return start, y.value - DESCENT * size, right, y.value + ASCENT * size


def _symbol_font(text: Any, index: int) -> str | None:
    """Its plain name, from one such as ABCDEF+SymbolMT."""
    name = create_string_buffer(raw.FPDFText_GetFontInfo(text.raw, index, None, 0, None) + 1)
    raw.FPDFText_GetFontInfo(text.raw, index, name, len(name), None)
    found = _SYMBOL_FONT.search(name.value.decode(errors="replace"))
    # OpenSymbol stands in for all of these fonts, and so does not tell which was meant.
    is_stand_in = b"OpenSymbol" in name.value
    return " ".join(found.groups()).strip() if found and not is_stand_in else None


def _is_askew(text: Any, index: int, matrix: PdfMatrix) -> bool:
    own = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text.raw, index, own)
    across, down = matrix.on_point(own.a, own.b)
    return bool(abs(down) > ASKEW * abs(across))
