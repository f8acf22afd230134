"""What a PDF's page is made of: objects, annotations, words and lines, each in its place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pypdfium2 import PdfMatrix, raw

from cag_serve.knowledge.readers import marks

Box = tuple[float, float, float, float]  # left, bottom, right, top

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW

# Distances, as shares of the text's height:
RAISED = 0.15  # of a superscript above the baseline, at the least
WORD_GAP = 0.2
LETTER_GAP = 0.5  # at the most
SMALLER = 0.95  # a superscript's height, at the most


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


@dataclass(eq=False, slots=True)
class Word:
    """Placed in points from the top left corner of the page as it is shown."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    baseline: float = 0.0
    is_spaced: bool = True  # from the word before it

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    def is_level_with(self, other: "Word") -> bool:
        return self.top <= other.middle <= self.bottom or other.top <= self.middle <= other.bottom


Line = list[Word]


def placed(text: str, box: Box, matrix: PdfMatrix) -> Word:
    return Word(text, *matrix.on_rect(*box))


def words_of(letters: Iterable[Word]) -> list[Word]:
    words: list[Word] = []
    for letter in letters:
        if words and not letter.is_spaced and _follows(letter, words[-1]):
            word = words[-1]
            word.text += letter.text
            word.left = min(word.left, letter.left)
            word.right = max(word.right, letter.right)
        else:
            words.append(letter)
    return words


def lines_of(words: Iterable[Word]) -> list[Line]:
    lines: list[Line] = []
    for word in words:
        if lines and word.is_level_with(lines[-1][-1]):
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def text_of(line: Line) -> str:
    pieces: list[str] = []
    for index, word in enumerate(line):
        # A mark follows its word, or starts a footnote.
        neighbour = line[index - 1] if index else line[min(1, len(line) - 1)]
        text = marks.superscript(word.text) if _is_raised(word, neighbour) else word.text
        touches = _gap(word, neighbour) < WORD_GAP * max(word.height, neighbour.height)
        if pieces and pieces[-1].startswith("^"):
            is_joined = touches and not word.text[0].isalnum()
        else:
            is_joined = touches and (not word.is_spaced or text != word.text)
        pieces += ["" if is_joined else " ", text]
    return "".join(pieces).strip()


def _is_raised(word: Word, neighbour: Word) -> bool:
    is_close = _gap(word, neighbour) < neighbour.height
    is_higher = word.baseline < neighbour.baseline - RAISED * neighbour.height
    return is_close and is_higher and word.height < SMALLER * neighbour.height


def _gap(one: Word, other: Word) -> float:
    return max(one.left - other.right, other.left - one.right)


def _follows(letter: Word, word: Word) -> bool:
    is_near = _gap(letter, word) < LETTER_GAP * word.height
    return is_near and abs(letter.baseline - word.baseline) <= RAISED * word.height
