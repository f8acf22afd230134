"""What a PDF shows by drawing lines: tables, and words that are struck out."""

from bisect import bisect_left
from collections.abc import Iterator
from ctypes import c_float
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pdfplumber import table as finder
from pypdfium2 import PdfMatrix, raw

from cag_serve.knowledge.readers.cells import Row, cell_of
from cag_serve.knowledge.readers.pdf_page import Word, lines_of, objects, text_of
from cag_serve.text.words import HAN

TOLERANCE = 3.0  # points between two lines that count as one
MAX_STROKES = 20_000  # on a page; more are a drawing
MAX_CROSSINGS = 4000
LEAST_FILLED = 0.25  # of a table's cells; a chart's grid has fewer
MAX_CELL_LINES = 25  # a cell with more frames a part of the page

Area = tuple[float, float, float, float]  # left, top, right, bottom
Edge = dict[str, Any]  # as pdfplumber takes it

MAX_PAIRS = 5_000_000  # of a word and a line, on one page
# Of a line that strikes words out, as shares of the text's height:
LOWEST = 0.12  # above the baseline; an underline lies below it
HIGHEST = 0.45
OVERHANG = 0.6  # past the words; a chart's or a table's line goes further


@dataclass(frozen=True, slots=True)
class PageTable:
    rows: list[Row]
    words: list[Word]
    columns: list[float]  # where each starts


def strokes(page: Any, matrix: PdfMatrix) -> list[Edge]:
    edges: list[Edge] = []
    for each, outer in objects(page, matrix):
        if each.type == raw.FPDF_PAGEOBJ_PATH:
            edges += _straight_edges(each, each.get_matrix().multiply(outer))
    return edges if len(edges) <= MAX_STROKES else []


def ruled_tables(edges: list[Edge], words: list[Word]) -> Iterator[PageTable]:
    """pdfplumber finds the cells. It is not given the file, as it would read hidden text."""
    edges = finder.merge_edges(edges, TOLERANCE, TOLERANCE, TOLERANCE, TOLERANCE)
    upright = sum(edge["orientation"] == "v" for edge in edges)
    if upright * (len(edges) - upright) > MAX_CROSSINGS:
        return
    crossings = finder.edges_to_intersections(edges, TOLERANCE, TOLERANCE)
    for areas in finder.cells_to_tables(finder.intersections_to_cells(crossings)):
        if table := _filled(areas, words):
            yield table


def _filled(areas: list[Area], words: list[Word]) -> PageTable | None:
    xs = sorted({x for left, _, right, _ in areas for x in (left, right)})
    ys = sorted({y for _, top, _, bottom in areas for y in (top, bottom)})
    area_at = {
        (row, column): (left, top, right, bottom)
        for left, top, right, bottom in areas
        for row in range(ys.index(top), ys.index(bottom))
        for column in range(xs.index(left), xs.index(right))
    }
    within: dict[Area, list[Word]] = {}
    for word in words:
        if area := area_at.get(
            (bisect_left(ys, word.middle) - 1, bisect_left(xs, word.centre) - 1)
        ):
            within.setdefault(area, []).append(word)
    lines = {area: list(map(text_of, lines_of(held))) for area, held in within.items()}
    if len(within) < LEAST_FILLED * len(areas) or max(map(len, lines.values())) > MAX_CELL_LINES:
        return None
    cells = {area: cell_of(unwrapped(texts)) for area, texts in lines.items()}
    lefts = {left for left, *_ in within}
    rows: dict[int, Row] = {}
    for (row, column), area in sorted(area_at.items()):
        # A place in which no text starts adds nothing, as between a double line.
        if (cell := cells.get(area)) and xs[column] in lefts:
            rows.setdefault(row, {})[column] = cell
    tops = {top for _, top, *_ in within}
    kept = [row for number, row in rows.items() if ys[number] in tops]
    if len(kept) < 2 or len(lefts) < 2:
        return None
    return PageTable(kept, [word for held in within.values() for word in held], xs[:-1])


def unwrapped(lines: list[str]) -> str:
    """Chinese breaks without a space."""
    text = lines[0]
    for line in lines[1:]:
        is_chinese = HAN.match(text[-1:]) and HAN.match(line)
        text += line if is_chinese else f" {line}"
    return text


def _straight_edges(path: Any, matrix: PdfMatrix) -> Iterator[Edge]:
    x = c_float()
    y = c_float()
    points = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        is_line = raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO
        points.append((matrix.on_point(x.value, y.value), is_line))
    for (start, _), (end, is_line) in pairwise(points):
        left, right = sorted((start[0], end[0]))
        top, bottom = sorted((start[1], end[1]))
        width = right - left
        height = bottom - top
        if is_line and min(width, height) < 1 and max(width, height) > TOLERANCE:
            box = {"x0": left, "x1": right, "top": top, "bottom": bottom}
            orientation = "h" if width > height else "v"
            yield box | {"width": width, "height": height, "orientation": orientation}


def mark_struck(words: list[Word], edges: list[Edge]) -> None:
    if len(words) * len(edges) > MAX_PAIRS:
        return
    by_height = sorted(words, key=lambda word: word.baseline)
    tallest = max((word.height for word in words), default=0.0)
    struck: set[Word] = set()
    for edge in edges:
        if edge["orientation"] != "h":
            continue
        crossed = sorted(_crossed(edge, by_height, tallest), key=lambda word: word.left)
        if not crossed or not struck.isdisjoint(crossed):
            continue
        first, last = crossed[0], crossed[-1]
        if max(first.left - edge["x0"], edge["x1"] - last.right) < OVERHANG * first.height:
            struck.update(crossed)
            first.text = f"~~{first.text}"
            last.text = f"{last.text}~~"


def _crossed(edge: Edge, by_height: list[Word], tallest: float) -> Iterator[Word]:
    start, end = (
        bisect_left(by_height, y, key=lambda word: word.baseline)
        for y in (edge["top"], edge["top"] + HIGHEST * tallest)
    )
    for word in by_height[start:end]:
        is_through = LOWEST * word.height < word.baseline - edge["top"] < HIGHEST * word.height
        covered = min(word.right, edge["x1"]) - max(word.left, edge["x0"])
        if is_through and covered > (word.right - word.left) / 2:
            yield word
