"""Which rows of a table name its columns, and what each column is called."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from cag_serve.knowledge.readers.cells import (
    Row,
    cells,
    figure_columns,
    has_figures,
    is_lone,
    is_marked,
)
from cag_serve.knowledge.readers.content import Allowance

MAX_HEADER_ROWS = 4
SHORT_TABLE = 12  # rows, which a model can read as a grid
SAMPLE = 50  # rows that show what a column holds

_NUMBER = re.compile(r"[-+−]?\d(?:[\d.,]*\d)?")
_NO_NAME = {"-", "–", "—"}  # as in a row of units


def find_header(rows: Sequence[Row]) -> range:
    """The rows that name the columns. Those above are titles. Empty if there is no header."""
    widths = [len(row) for row in rows if len(row) > 1]
    frequency = Counter(widths if len(widths) > 1 else map(len, rows))
    usual = max(frequency, key=lambda width: (frequency[width], width), default=0)
    for first in range(len(rows) - 1):
        if _starts_header(rows, first, usual):
            last = first
            while last - first + 1 < MAX_HEADER_ROWS and _has_subheader(rows, last):
                last += 1
            top = rows[first : first + SAMPLE]
            is_data = _is_labels_and_values(top) or last == first and _is_like_the_next(*top[:2])
            return range(0) if is_data else range(first, last + 1)
    return range(0)


def may_name_columns(body: Sequence[Row]) -> bool:
    """Whether the first row has words where all others have figures: "Discount", or "Free"."""
    if len(body) < 2 or has_figures(body[0]) or is_lone(body[0]):
        return False
    first, *others = body[:SAMPLE]
    columns = set.intersection(*map(_number_columns, others))
    if not columns or not columns <= first.keys():
        return False
    initials = [first[column].text[0] for column in columns]
    return all(initial.isalpha() and not initial.islower() for initial in initials)


def _number_columns(row: Row) -> set[int]:
    years = {column for column, cell in row.items() if cell.text.isdecimal()}
    return figure_columns(row) | years


def column_names(header: Sequence[Row], allowance: Allowance) -> dict[int, str]:
    columns = sorted(set().union(*header))
    names: dict[int, list[str]] = {column: [] for column in columns}
    spread = [_spread(upper, lower, columns) for upper, lower in pairwise(header)]
    for row in (*spread, *header[-1:]):
        for column, cell in row.items():
            if cell.text not in names[column] and cell.text not in _NO_NAME:
                allowance.spend(len(cell.text))
                names[column].append(cell.text)
    return {column: " ".join(parts) for column, parts in names.items()}


def _spread(groups: Row, lower: Row, columns: list[int]) -> Row:
    """Where nothing is merged, as in a CSV file, a group's name stands over its first column."""
    if len(cells(groups)) < len(groups):
        return groups
    uses = Counter(cell.text for cell in lower.values())
    repeating = [column for column, cell in lower.items() if uses[cell.text] > 1]
    # A total or a remark after Q1, Q2, Q1, Q2 is not the last group's.
    end = max(repeating) if max(groups) in repeating[:-1] else columns[-1]
    spread: Row = {}
    cell = None
    for column in columns:
        cell = groups.get(column, cell)
        if cell and column <= end:
            spread[column] = cell
    return spread


def _starts_header(rows: Sequence[Row], index: int, usual: int) -> bool:
    row = rows[index]
    below = rows[index + 1]
    lacks_corner = min(row) > min(below)
    if is_lone(row):
        return lacks_corner and len(row) > 1 and _has_subheader(rows, index)
    is_full = len(row) + lacks_corner >= usual > 1
    return is_full or _has_subheader(rows, index)


def _has_subheader(rows: Sequence[Row], index: int) -> bool:
    """Whether the next row goes on naming the columns, as Orders and Returns do under a year."""
    if index + 2 >= len(rows):
        return False
    upper, lower, *further = rows[index : index + MAX_HEADER_ROWS + 1]
    are_marked = is_marked(upper) and is_marked(lower) and not is_marked(further[0])
    corner = min(map(min, further))
    if is_lone(lower) and corner in lower:
        return False
    if _splits_a_cell(upper, lower):
        return are_marked or not has_figures(lower)
    if has_figures(lower):
        return False
    if are_marked and upper.keys() == lower.keys():
        return True
    if _goes_on_over_many_figures(rows[index + 1 : index + SAMPLE]):
        return len(upper) >= len(lower) or _is_set_apart(upper, lower, corner)
    # A row of units, or a section's name, may stand before the first figures.
    below = next((row for row in further if corner in row and not is_lone(row)), further[0])
    if figure_columns(below) & lower.keys():
        return _is_set_apart(upper, lower, corner)
    has_groups = _has_gaps(upper, lower) or _repeats_a_group(upper, lower)
    return has_groups and (corner not in lower or _is_in_rounds(lower))


def _is_set_apart(upper: Row, lower: Row, corner: int) -> bool:
    shares_corner = corner in upper and lower.get(corner, upper[corner]) is upper[corner]
    repeats_names = len(upper) < len(lower) and _has_repeats(lower)
    names_groups = _has_gaps(upper, lower) and max(upper) <= max(lower)
    return shares_corner or repeats_names or names_groups or _repeats_a_group(upper, lower)


def _goes_on_over_many_figures(body: Sequence[Row]) -> bool:
    """Words such as "Free" seldom fill the first row of a long table, each in its own way."""
    if len(body) <= SHORT_TABLE or not may_name_columns(body):
        return False
    return len(figure_columns(body[1])) > 1 and not _has_repeats(body[0])


def _has_gaps(upper: Row, lower: Row) -> bool:
    return any(min(upper) < column < max(upper) for column in lower.keys() - upper.keys())


def _has_repeats(row: Row) -> bool:
    texts = [cell.text for cell in cells(row)]
    return len(set(texts)) < len(texts)


def _is_in_rounds(row: Row) -> bool:
    """As in Adult, Child, Adult, Child."""
    texts = [cell.text for cell in cells(row)]
    pairs = [(one, other) for one, other in pairwise(texts) if one != other]
    return len(set(pairs)) < len(pairs)


def _repeats_a_group(upper: Row, lower: Row) -> bool:
    """An export writes a merged cell's text in each of its columns."""
    return any(
        upper[left].text == upper[right].text and lower[left].text != lower[right].text
        for left, right in pairwise(upper)
        if left in lower and right in lower
    )


def _splits_a_cell(upper: Row, lower: Row) -> bool:
    return any(
        upper.get(column + 1) is cell and lower.get(column + 1) not in (None, lower.get(column))
        for column, cell in upper.items()
    )


def _is_labels_and_values(rows: Sequence[Row]) -> bool:
    """As in a form, whose first row is no header."""
    row, below = rows[:2]
    if is_marked(row):
        return False
    if all(cells(each)[0].text.endswith((":", "：")) for each in (row, below)):
        return True
    label, *values = cells(row)
    if len(values) != 1 or len(below) != len(row):
        return False
    texts = [cells(each)[-1].text for each in rows[1:] if not is_lone(each)]
    words = {text for text in texts if text[0].isalpha() and not text[-1].isdigit()}
    has_numbers = any(_NUMBER.fullmatch(text) for text in texts)
    is_mixed = has_numbers and len(words) >= max(2, len(texts) / 4)
    return label.is_heading or max(row) in figure_columns(row) or is_mixed


def _is_like_the_next(row: Row, below: Row) -> bool:
    """As in an export with no header. Sizes or months that name columns ascend."""
    columns = figure_columns(row)
    shared = columns & below.keys()
    if is_marked(row) or not shared or shared != figure_columns(below) & row.keys():
        return False
    if any(_shape(row[column].text) != _shape(below[column].text) for column in shared):
        return False
    names = [_in_natural_order(cell.text) for cell in cells(row)[1:]]
    is_a_scale = columns == row.keys() - {min(row)} and names == sorted(names)
    return not is_a_scale


def _shape(text: str) -> str:
    return _NUMBER.sub("0", text)


def _in_natural_order(text: str) -> list[tuple[int, str]]:
    return [(len(digits), digits) for digits in re.findall(r"\d+", text.replace(",", ""))]
