"""Writes a web page as Markdown, once it holds only what its reader sees."""

import re
import textwrap

from bs4 import Tag
from markdownify import MarkdownConverter

from cag_serve.knowledge.readers import marks
from cag_serve.knowledge.readers.cells import POSITION_COST, Cell, Row, cell_of, parted
from cag_serve.knowledge.readers.content import Allowance
from cag_serve.knowledge.readers.html_code import Listings, holds_a_listing
from cag_serve.knowledge.readers.html_panels import (
    HEADINGS,
    classes_of,
)
from cag_serve.knowledge.readers.tables import as_markdown

LABELLED_RUN = 600  # characters of a panel, after which its label is said again

_NUMBERINGS = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}
_PERMALINKS = ("¶", "#", "§", "🔗", "↩", "↩︎", "\u200b", "\uf0c1")
_MARKDOWN_HEADING = re.compile(r"#{1,6} .*\Z")

MAX_COLSPAN = 1000  # as in browsers
MAX_DIGITS = 9  # of a number in an attribute


class PageWriter(MarkdownConverter):
    def __init__(self, allowance: Allowance, listings: Listings) -> None:
        super().__init__(
            heading_style="atx",
            strip=["img", "b", "strong", "i", "em"],
            escape_underscores=False,
            escape_asterisks=False,
        )
        self._allowance = allowance
        self._listings = listings
        self._texts_of_cells: dict[int, str] = {}  # by id, since equal tags may differ in place
        self._last_numbers: dict[int, int] = {}  # of each ordered list, by id

    def convert_li(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """The converter's own counts the items anew for each, and ignores `value`."""
        items = element.parent
        if items is None or items.name != "ol" or not text.strip():
            self._spend_on_indent(text, 2)
            return str(super().convert_li(element, text, parent_tags))  # type: ignore[misc]
        step = -1 if items.has_attr("reversed") else 1
        if id(items) not in self._last_numbers:
            first = len(items("li", recursive=False)) if step < 0 else 1
            self._last_numbers[id(items)] = _whole_number(items, "start", first) - step
        number = _whole_number(element, "value", self._last_numbers[id(items)] + step)
        self._last_numbers[id(items)] = number
        numbering = _NUMBERINGS.get(str(items.get("type")), "decimal")
        marker = f"{marks.list_marker(numbering, number)} "
        self._spend_on_indent(text, len(marker))
        return marker + textwrap.indent(text.strip(), " " * len(marker)).lstrip() + "\n"

    def convert_blockquote(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        self._spend_on_indent(text, 2)
        return str(super().convert_blockquote(element, text, parent_tags))  # type: ignore[misc]

    def convert_dd(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        self._spend_on_indent(text, 4)
        return str(super().convert_dd(element, text, parent_tags))  # type: ignore[misc]

    def _spend_on_indent(self, text: str, width: int) -> None:
        """Each level of nesting indents every line within it again."""
        self._allowance.spend(width * text.count("\n"))

    def convert_a(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        is_a_shortcut = text.strip() in _PERMALINKS or "skip" in classes_of(element).lower()
        if is_a_shortcut and str(element.get("href")).startswith("#"):
            return ""
        if parent_tags & {"_noformat", *HEADINGS} or "\n\n" in text.strip():
            return text
        return marks.link(text, str(element.get("href", "")))

    def convert_sup(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        mark = marks.superscript(element.get_text())
        return mark if mark.startswith("^") else text

    def convert_sub(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        before = element.previous_sibling
        return marks.subscript(text, before.get_text() if before else "")

    def convert_strike(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return marks.struck(text)

    def convert_labelled_panel(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """Short paragraphs that each start with the label, so that no chunk is without it."""
        label = str(element["label"])
        opening = f"{label}:" if label[-1].isalnum() or label[-1] in ")+#" else label
        runs = [opening.replace("#", "\\#", label.startswith("#"))]
        size = 0
        for block in filter(None, text.strip().split("\n\n")):
            if _MARKDOWN_HEADING.match(block):
                runs += [f"{block} ({label})", opening]
                size = 0
                continue
            length = len(self._listings.put_back(block))
            if size and (size + length > LABELLED_RUN or "\n|" in runs[-1]):
                runs.append(opening)
                size = 0
            runs[-1] += "\n" + block if block != "---" else ""
            size += length
        self._allowance.spend(len(label) * len(runs))
        return "\n\n" + "\n\n".join([run for run in runs if run != opening] or runs) + "\n\n"

    def convert_time(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return text or str(element.get("datetime", ""))

    def convert_span(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """A style sheet sets 19 and 99 apart, as euros and cents; they must not read 1999."""
        if not text[:1].isdigit() or "_noformat" in parent_tags:
            return text
        before = element.previous_sibling
        own_class = element.get("class")
        is_set_apart = own_class != (before.get("class") if isinstance(before, Tag) else None)
        follows_a_digit = before is not None and before.get_text()[-1:].isdigit()
        return f" {text}" if is_set_apart and follows_a_digit else text

    def convert_td(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        self._texts_of_cells[id(element)] = text
        return f"\n\n{text}\n\n"

    convert_th = convert_td

    def convert_p(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """In a cell, the converter would leave no trace of where a line ends."""
        if parent_tags & HEADINGS:
            return f" {text} "
        return f"\n\n{text.strip()}\n\n" if text.strip() else ""

    convert_div = convert_summary = convert_legend = convert_figure = convert_form = convert_p
    convert_aside = convert_header = convert_footer = convert_main = convert_p
    convert_address = convert_center = convert_p

    def convert_br(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        if parent_tags & HEADINGS:
            return f" {text}"
        return ("\n\n" if "td" in parent_tags and "_noformat" not in parent_tags else "  \n") + text

    def convert_tr(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        rows = _table_rows(element, self._texts_of_cells, self._allowance)
        if not rows:
            return f"\n\n{text}\n\n"
        caption = element.find("caption", recursive=False)
        title = self.process_tag(caption).strip() if caption else ""  # type: ignore[attr-defined]
        table = as_markdown(rows, self._allowance, fits_a_grid=not holds_a_listing(text))
        return f"\n\n{title}\n\n{table}\n\n"


def _table_rows(table: Tag, texts: dict[int, str], allowance: Allowance) -> list[Row]:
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
            width = min(_whole_number(element, "colspan") or 1, MAX_COLSPAN)
            height = _whole_number(element, "rowspan") or len(lines)  # 0 reaches to the group's end
            is_heading = element.name == "th" or _is_in(line, "thead")
            text = texts.get(id(element), "")
            cell = cell_of(text if is_heading or not number else parted(text), is_heading)
            for row in grid[number : number + height]:
                allowance.spend(POSITION_COST * width)
                row.update(dict.fromkeys(range(column, column + width), cell))
    return [{column: cell for column in sorted(row) if (cell := row[column])} for row in grid]


def _is_in(line: Tag, group: str) -> bool:
    return line.parent is not None and line.parent.name == group


def _whole_number(element: Tag, name: str, default: int = 1) -> int:
    value = str(element.get(name, "")).strip()
    return int(value) if value.isdecimal() and len(value) <= MAX_DIGITS else default
