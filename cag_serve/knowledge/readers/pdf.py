"""The text that a PDF's pages show."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import pypdfium2

from cag_serve.knowledge.readers import hyphens, tables
from cag_serve.knowledge.readers.cells import as_line, has_figures, is_lone
from cag_serve.knowledge.readers.confinement import read_confined
from cag_serve.knowledge.readers.content import PAGE_BREAK, Allowance, Content
from cag_serve.knowledge.readers.headers import find_header
from cag_serve.knowledge.readers.pdf_aligned import aligned_tables
from cag_serve.knowledge.readers.pdf_annotations import add_links, field_values
from cag_serve.knowledge.readers.pdf_covered import Covers
from cag_serve.knowledge.readers.pdf_direction import has_leftward, in_reading_order, runs_leftward
from cag_serve.knowledge.readers.pdf_letters import read_letters
from cag_serve.knowledge.readers.pdf_page import Line, Word, lines_of, placed, text_of, words_of
from cag_serve.knowledge.readers.pdf_ruled import (
    TOLERANCE,
    PageTable,
    mark_struck,
    ruled_tables,
    strokes,
)
from cag_serve.text.files import Unreadable

RUNNING_LINES = 3  # a footer and a header, between the two parts of one table

_LIKE_A_HEADING = re.compile(r"^(?=#+ |```|~~~|[-=]+$)")

Block = Line | PageTable


def read_pdf(data: bytes) -> Content:
    """Confined even within an archive: PDFium ends its process when memory runs out."""
    return read_confined(_read, data)


def _read(data: bytes) -> Content:
    allowance = Allowance(len(data))
    pages = []
    before: list[Block] = []
    with pypdfium2.PdfDocument(data) as pdf:
        if pdf.get_formtype() != pypdfium2.raw.FORMTYPE_NONE:
            pdf.init_forms()
        for page in pdf:
            blocks = _blocks(pdf, page)
            page.close()
            _carry_header(before, blocks)
            pages.append("\n".join(_written(block, allowance) for block in blocks))
            before = blocks
    if not any(page.strip() for page in pages):
        raise Unreadable("it holds no text; a scan needs OCR first")
    return Content(hyphens.mend(PAGE_BREAK.join(pages)), has_pages=True)


def _blocks(pdf: Any, page: Any) -> list[Block]:
    covers = Covers(page)
    text = page.get_textpage()
    whole = text.get_text_range()
    is_bidirectional = has_leftward(whole)
    is_mirrored = is_bidirectional and runs_leftward(whole)
    matrix = pypdfium2.PdfMatrix().rotate(page.get_rotation()).scale(-1 if is_mirrored else 1, -1)
    letters = list(read_letters(text, matrix, covers, is_bidirectional))
    words = words_of(in_reading_order(letters, is_mirrored) if is_bidirectional else letters)
    edges = strokes(page, matrix)
    mark_struck(words, edges)
    add_links(pdf, page, matrix, words)
    # What is typed over a covered word is drawn last, like a form's value.
    corrections = _upon(words, [placed("", box, matrix) for box in covers.places])
    words = [word for word in words if word not in corrections]
    fields = [*field_values(pdf, page, matrix, covers), *corrections]
    ruled = list(ruled_tables(edges, words + fields))
    in_ruled = {word for table in ruled for word in table.words}
    lines = lines_of(word for word in words if word not in in_ruled)
    lines = _top_down(_with_values(lines))
    for field in fields:
        if field not in in_ruled:
            _put_by_its_label(field, lines)

    table_of = {word: table for table in aligned_tables(lines) for word in table.words}
    blocks: list[Block] = []
    for line in lines:
        block = table_of.get(line[0], line)
        if not blocks or blocks[-1] is not block:
            blocks.append(block)
    for table in ruled:
        blocks.insert(_place_for(table.words, blocks), table)
    return blocks


def _upon(words: list[Word], places: list[Word]) -> dict[Word, None]:
    """In order."""
    lines = lines_of(places)
    return dict.fromkeys(
        word
        for word in words
        for line in lines
        if line[0].is_level_with(word) and any(p.left < word.centre < p.right for p in line)
    )


def _with_values(lines: list[Line]) -> list[Line]:
    """A printed form draws its labels first, and later the values beside them."""
    labels: list[Line] = []
    kept = []
    for line in lines:
        beside = [
            label
            for label in labels
            if label[-1].is_level_with(line[0]) and label[-1].right <= line[0].left
        ]
        is_label = line[-1].text.endswith((":", "："))
        if beside and not is_label:
            nearest = max(beside, key=lambda label: label[-1].right)
            labels.remove(nearest)
            nearest += line
            continue
        kept.append(line)
        if is_label:
            labels.append(line)
    return kept


def _top_down(lines: list[Line]) -> list[Line]:
    """Where lines stand side by side, the page has columns, and keeps its own order."""
    ordered = sorted(lines, key=lambda line: line[0].middle)
    has_columns = any(one[0].is_level_with(other[0]) for one, other in pairwise(ordered))
    return lines if has_columns else ordered


def _put_by_its_label(field: Word, lines: list[Line]) -> None:
    level = [line for line in lines if line[0].is_level_with(field)]
    if not level:
        lines.insert(_place_for([field], lines), [field])
        return
    on_its_left = [line for line in level if line[0].left < field.left]
    line = max(on_its_left, key=lambda line: line[0].left, default=level[0])
    line.insert(sum(word.left < field.left for word in line), field)


def _place_for(words: list[Word], blocks: Sequence[Block]) -> int:
    """After the nearest block above it, and in its column if there is one."""
    right = max(word.right for word in words)
    top = min(word.middle for word in words)
    starts = enumerate(map(_first_word, blocks))
    above = [
        (start.left <= right, start.middle, index) for index, start in starts if start.middle < top
    ]
    return max(above)[-1] + 1 if above else 0


def _first_word(block: Block) -> Word:
    return block.words[0] if isinstance(block, PageTable) else block[0]


def _carry_header(before: list[Block], blocks: list[Block]) -> None:
    """Into a table that goes on from the page before."""
    ending = [(gap, each) for gap, each in enumerate(before[::-1]) if isinstance(each, PageTable)]
    starting = [(gap, each) for gap, each in enumerate(blocks) if isinstance(each, PageTable)]
    if not ending or not starting:
        return
    lines_below, old = ending[0]
    lines_above, new = starting[0]
    header = find_header(old.rows)
    lines_between = lines_below + lines_above
    if not header or lines_between > RUNNING_LINES or not _have_same_columns(old, new):
        return
    first = new.rows[0]
    is_repeated = any(as_line(row) == as_line(first) for row in old.rows[: header.stop])
    had_figures = any(map(has_figures, old.rows[header.stop :]))
    is_data = has_figures(first) or is_lone(first) or not (had_figures or lines_above)
    if is_data and not is_repeated:
        new.rows[:0] = old.rows[header.start : header.stop]


def _have_same_columns(one: PageTable, other: PageTable) -> bool:
    starts_alike = abs(one.columns[0] - other.columns[0]) <= TOLERANCE
    return starts_alike and len(one.columns) == len(other.columns)


def _written(block: Block, allowance: Allowance) -> str:
    if isinstance(block, PageTable):
        return f"\n{tables.as_markdown(block.rows, allowance)}\n"
    text = text_of(block)
    allowance.spend(len(text))
    return _LIKE_A_HEADING.sub(r"\\", text)
