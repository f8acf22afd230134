"""The cells and rows of a table, in any format."""

import re
from dataclasses import dataclass

POSITION_COST = 16  # of the allowance, for each place that a merged cell covers

_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)\W*(?:[A-Z]{3} )?\d")  # a year may name a column
_BETWEEN_PARAGRAPHS = re.compile(r"(?<=[\w%)`])[ \t]*\n\n\s*(?![\sa-z(*-])")


@dataclass(eq=False, slots=True)
class Cell:
    """A merged cell is one object, which stands in every place that it covers."""

    text: str  # on one line, and never empty
    is_heading: bool = False  # it is marked as one, or bold


Row = dict[int, Cell]  # by column, from left to right; never empty


def cell_of(text: str, is_heading: bool = False) -> Cell | None:
    line = " ".join(text.split())
    return Cell(line, is_heading) if line else None


def parted(text: str) -> str:
    """A cell's paragraphs must not run together when it is put on one line."""
    return _BETWEEN_PARAGRAPHS.sub("; ", text.strip())


def cells(row: Row) -> list[Cell]:
    return list(dict.fromkeys(row.values()))


def is_lone(row: Row) -> bool:
    return len(set(row.values())) == 1


def is_marked(row: Row) -> bool:
    return all(cell.is_heading for cell in row.values())


def figure_columns(row: Row) -> set[int]:
    return {column for column, cell in row.items() if _FIGURE.match(cell.text)}


def has_figures(row: Row) -> bool:
    return any(_FIGURE.match(cell.text) for cell in row.values())


def as_line(row: Row) -> str:
    return " ".join(cell.text for cell in cells(row))
