"""Places the cells of a web page's table."""

from bs4 import Tag

from cag_serve.knowledge.readers.allowance import Allowance
from cag_serve.knowledge.readers.cells import POSITION_COST, Cell, Row, cell_of, parted

MAX_COLSPAN = 1000  # as in browsers
MAX_DIGITS = 9  # of a number in an attribute


def dissolve_layouts(page: Tag) -> None:
    """Turns the tables that only arrange the page into plain blocks."""
    for table in page("table"):
        parts = [each for each in table(["tr", "td", "th"]) if each.find_parent("table") is table]
        has_headings = any(part.name == "th" for part in parts)
        holds_a_page = not has_headings and table.find(["table", "h1", "h2"])
        is_a_frame = sum(part.name != "tr" for part in parts) == 1
        if holds_a_page or is_a_frame or table.get("role") == "presentation":
            for part in (table, *parts):
                part.name = "div"


def table_rows(table: Tag, texts: dict[int, str], allowance: Allowance) -> list[Row]:
    """`texts` holds each cell's text, by the id of its element."""
    groups: dict[int, list[Tag]] = {}
    for line in table("tr"):
        if line.find_parent("table") is table:
            groups.setdefault(id(line.parent), []).append(line)
    ordered = sorted(groups.values(), key=lambda lines: _is_in(lines[0], "tfoot"))
    return [row for lines in ordered for row in _placed(lines, texts, allowance) if row]


def _placed(lines: list[Tag], texts: dict[int, str], allowance: Allowance) -> list[Row]:
    grid: list[dict[int, Cell | None]] = [{} for _ in lines]
    for number, line in enumerate(lines):
        column = 0
        for element in line(["td", "th"]):
            if element.find_parent("tr") is not line:
                continue
            while column in grid[number]:
                column += 1
            width = min(whole_number(element, "colspan") or 1, MAX_COLSPAN)
            height = whole_number(element, "rowspan") or len(lines)  # 0 reaches to the group's end
            is_heading = element.name == "th" or _is_in(line, "thead")
            text = texts.get(id(element), "")
            cell = cell_of(text if is_heading or not number else parted(text), is_heading)
            for row in grid[number : number + height]:
                allowance.spend(POSITION_COST * width)
                row.update(dict.fromkeys(range(column, column + width), cell))
    return [{column: cell for column in sorted(row) if (cell := row[column])} for row in grid]


def _is_in(line: Tag, group: str) -> bool:
    return line.parent is not None and line.parent.name == group


def whole_number(element: Tag, name: str, default: int = 1) -> int:
    value = str(element.get(name, "")).strip()
    return int(value) if value.isdecimal() and len(value) <= MAX_DIGITS else default
