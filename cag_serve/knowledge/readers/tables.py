"""Writes a table of any format, so that each of its rows can be read alone."""

from collections.abc import Iterator, Sequence

from cag_serve.knowledge.readers.cells import Row, as_line, cells, has_figures, is_lone, is_marked
from cag_serve.knowledge.readers.content import Allowance
from cag_serve.knowledge.readers.headers import (
    MAX_HEADER_ROWS,
    SHORT_TABLE,
    column_names,
    find_header,
    may_name_columns,
)


def split(rows: list[Row]) -> Iterator[list[Row]]:
    """Into the tables that share one grid, with no empty row between them."""
    start = 0
    first = next((row for row in rows if not is_lone(row)), {})
    width = len(set().union(*rows))
    has_had_figures = False
    for index in range(1, len(rows) - 1):
        above, row = rows[index - 1 : index + 1]
        has_had_figures = has_had_figures or not is_lone(above) and has_figures(above)
        if not has_had_figures or has_figures(row) or is_lone(row):
            continue
        below = rows[index + 1 : index + MAX_HEADER_ROWS]
        if is_marked(above) and not is_lone(above) or not any(map(has_figures, below)):
            continue
        has_own_columns = len(row) == width and _starts(row) != _starts(first)
        is_titled = is_lone(above) and len(above) == width
        is_like_first = min(row) > min(below[0]) and row.keys() == first.keys()
        if is_marked(row) or is_like_first or is_titled and has_own_columns:
            end = index - 1 if is_lone(above) else index
            yield rows[start:end]
            start = end
            first = row
            has_had_figures = False
    yield rows[start:]


def records(
    rows: Sequence[Row], names: dict[int, str], allowance: Allowance, title: str = ""
) -> Iterator[str]:
    """A line a row, each value under its column's name, so that a row stands alone."""
    group = ""
    captions = _captions(rows, names)
    for index, row in enumerate(rows):
        if index in captions:
            group = as_line(row)
            allowance.spend(len(group))
            yield f"- {group}"
            continue
        under = ", ".join(filter(None, (title, group)))
        pairs = dict.fromkeys(zip(map(names.get, row), row.values()))
        allowance.spend(len(under) + sum([len(name or "") + len(c.text) for name, c in pairs]))
        line = "; ".join([f"{name}: {cell.text}" if name else cell.text for name, cell in pairs])
        yield f"- ({under}) {line}" if under else f"- {line}"


def _captions(rows: Sequence[Row], names: dict[int, str]) -> set[int]:
    """The rows that name a section of the table, and the notes under it."""
    lone = [index for index, row in enumerate(rows) if is_lone(row)]
    merged = {index for index in lone if len(rows[index]) >= max(len(names), 2)}
    if len(names) < 2:
        return merged
    first_column = min(names)
    at_left = {index for index in lone if min(rows[index]) <= first_column}
    end = len(rows)
    while end - 1 in at_left:
        end -= 1
    inner = {index for index in at_left if index < end}
    # One row with only a name may just lack its values.
    are_apart = all(inner.isdisjoint((index + 1, index + 2)) for index in inner)
    parts_the_table = 0 in inner and len(inner) > 1 and are_apart
    bold = {i for i in inner if is_marked(rows[i]) and not cells(rows[i + 1])[0].is_heading}
    return merged | (inner if parts_the_table else bold) | set(range(end, len(rows)))


def is_doubtful(header: Sequence[Row], body: Sequence[Row]) -> bool:
    """Whether to show the rows as a grid, and leave it to the model to tell names from data."""
    if not header and body and has_figures(body[0]):
        # Without names, only its place says what a value beside an empty cell is.
        columns = body[0].keys()
        has_gaps = any(not is_lone(row) and row.keys() != columns for row in body)
        return has_gaps and len(columns) > 2
    if len(header) != 1 or len(body) > SHORT_TABLE:
        return False
    return may_name_columns(body) and (is_marked(body[0]) or not is_marked(header[0]))


def as_markdown(rows: list[Row], allowance: Allowance, fits_a_grid: bool = True) -> str:
    """For a table among text. A cell that needs lines of its own does not fit a grid."""
    return "\n\n".join(_one_as_markdown(table, allowance, fits_a_grid) for table in split(rows))


def _one_as_markdown(rows: list[Row], allowance: Allowance, fits_a_grid: bool) -> str:
    """Where a reader would have to count columns, it names them."""
    columns = sorted(set().union(*rows))
    header = find_header(rows)
    is_plain = all(len(cells(row)) == len(columns) for row in rows) and len(header) < 2
    has_merged = any(len(cells(row)) < len(row) for row in rows)
    if has_merged or not fits_a_grid or (header and not is_plain):
        titles = [as_line(row) for row in rows[: header.start]]
        names = column_names(rows[header.start : header.stop], allowance)
        return "\n\n".join([*titles, *records(rows[header.stop :], names, allowance)])
    return as_grid(rows, allowance)


def as_grid(rows: Sequence[Row], allowance: Allowance) -> str:
    columns = sorted(set().union(*rows))
    lines = []
    for row in rows:
        allowance.spend(len(columns) + sum(len(cell.text) for cell in row.values()))
        texts = (row[column].text if column in row else "" for column in columns)
        lines.append("| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |")
    if lines:
        lines.insert(1, "|" + " --- |" * len(columns))
    return "\n".join(lines)


def _starts(row: Row) -> set[int]:
    return {column for column, cell in row.items() if row.get(column - 1) is not cell}
