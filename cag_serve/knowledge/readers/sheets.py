"""Finds the tables on a sheet, or in a CSV file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from cag_serve.knowledge.readers import tables
from cag_serve.knowledge.readers.articles import as_articles, shown_text
from cag_serve.knowledge.readers.cells import (
    Row,
    as_line,
    cell_of,
    figure_columns,
    is_lone,
    is_marked,
)
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.headers import column_names, find_header
from cag_serve.text.files import csv_rows

MAX_TITLE = 100  # characters; a longer line above a table is a note
MAX_SIDE_BY_SIDE = 20  # tables

_LIKE_A_HEADING = re.compile(r"^- #(?=#* )", re.M)

Grid = dict[int, Row]  # by row number, from the top; a missing number is an empty row


@dataclass(frozen=True, slots=True)
class Table:
    titles: list[Row]
    header: list[Row]
    body: list[Row]


def from_csv(text: str) -> Content:
    allowance = Allowance(len(text))
    rows = csv_rows(text)
    if "</" in text:
        records = [dict(zip(rows[0][1], values)) for _, values in rows[1:]]
        if articles := as_articles(records, allowance):
            return articles
    grid: Grid = {}
    number = 0
    next_line = 1
    for line, values in rows:
        number += 2 if line > next_line else 1
        next_line = line + 1 + sum(value.count("\n") for value in values)
        found = enumerate(cell_of(shown_text(value, allowance)) for value in values)
        grid[number] = {column: cell for column, cell in found if cell}
    return Content(from_grid(grid, allowance))


def from_grid(grid: Grid, allowance: Allowance) -> str:
    found = list(_tables(grid))
    has_several = sum(bool(table.header) for table in found) > 1
    lines = []
    for table in found:
        titles = [as_line(row) for row in table.titles]
        allowance.spend(sum(map(len, titles)))
        lines += [f"- {title}" for title in titles]
        if tables.is_doubtful(table.header, table.body):
            lines.append(tables.as_grid(table.header + table.body, allowance))
            continue
        is_named = has_several and table.header and titles and len(titles[-1]) <= MAX_TITLE
        names = column_names(table.header, allowance)
        lines += tables.records(table.body, names, allowance, titles[-1] if is_named else "")
    return _LIKE_A_HEADING.sub(r"- \\#", "\n\n".join(lines))


def _tables(grid: Grid) -> Iterator[Table]:
    for band in _stacked(grid):
        parts = _side_by_side(band)
        for part in parts:
            for block in _stacked(part) if len(parts) > 1 else [part]:
                yield from map(_table, tables.split(list(block.values())))


def _table(rows: list[Row]) -> Table:
    under_titles = next((index for index, row in enumerate(rows) if not is_lone(row)), 0)
    header = find_header(rows) or range(under_titles, under_titles)
    return Table(rows[: header.start], rows[header.start : header.stop], rows[header.stop :])


def _stacked(grid: Grid) -> Iterator[Grid]:
    """An empty row parts two tables only if a header follows; else it spaces one table out."""
    table: Grid = {}
    above: list[Row] = []  # the table's rows, without titles and notes
    titles: Grid = {}  # which go with what follows them
    for block in _blocks(grid):
        rows = [row for row in block.values() if not is_lone(row)]
        if not rows:
            titles |= block
            continue
        is_titled = bool(titles) or is_lone(next(iter(block.values())))
        if above and _is_another_table(rows, above, is_titled):
            yield table
            table = {}
            above = []
        table |= titles | block
        above += rows
        titles = {}
    if table or titles:
        yield table | titles


def _blocks(grid: Grid) -> Iterator[Grid]:
    block: Grid = {}
    for number, row in grid.items():
        if block and number - 1 not in block:
            yield block
            block = {}
        block[number] = row
    if block:
        yield block


def _is_another_table(rows: list[Row], above: list[Row], is_titled: bool) -> bool:
    if len(rows) < 2:
        return False
    first, second = rows[:2]
    header = above[0]
    last = above[-1]
    if len(above) == 1:  # a header with a gap under it, or a line such as "Printed: today"
        return len(header) + 1 < len(first)
    if is_marked(first) and not is_marked(second) and not figure_columns(first):
        return True
    if not first.keys() <= header.keys() | above[1].keys() | last.keys():
        return True
    if figure_columns(first) or is_marked(header) and not is_marked(last):
        return False
    if any(figure_columns(row) & first.keys() for row in (second, rows[-1], last)):
        return True
    names = {cell.text for cell in header.values()}
    repeats_a_name = any(cell.text in names for cell in first.values())
    is_narrower = max(map(len, rows)) < min(len(header), len(last))
    has_own_title = is_titled and not _texts(above[-len(rows) :]) & _texts([first])
    return repeats_a_name or is_narrower or has_own_title


def _texts(rows: list[Row]) -> set[str]:
    return {cell.text for row in rows for cell in row.values()}


def _side_by_side(grid: Grid) -> list[Grid]:
    """An empty column parts two tables, unless the rows read on across it."""
    rows = [row for row in grid.values() if not is_lone(row)]
    columns = sorted(set().union(*rows))
    gaps = [after for before, after in pairwise(columns) if after > before + 1]
    if len(gaps) > MAX_SIDE_BY_SIDE:
        return [grid]
    edges = [min(columns, default=0), *gaps, max(columns, default=0) + 1]
    spans = [range(left, right) for left, right in pairwise(edges)]
    starts = [right.start for left, right in pairwise(spans) if _are_apart(rows, left, right)]
    if not starts:
        return [grid]
    end = max(max(row) for row in grid.values()) + 1
    return [_within(grid, range(left, right)) for left, right in pairwise([0, *starts, end])]


def _are_apart(rows: list[Row], left: range, right: range) -> bool:
    grid = dict(enumerate(rows))
    one = _within(grid, left)
    other = _within(grid, right)
    if all(map(is_lone, one.values())) or all(map(is_lone, other.values())):
        return False
    if any(right.start in figure_columns(row) for row in other.values()):
        return False  # values, whose names stand on the left
    have_figures = all(any(map(figure_columns, side.values())) for side in (one, other))
    return have_figures or one.keys() != other.keys()


def _within(grid: Grid, columns: range) -> Grid:
    cut = {n: {c: cell for c, cell in row.items() if c in columns} for n, row in grid.items()}
    return {number: row for number, row in cut.items() if row}
