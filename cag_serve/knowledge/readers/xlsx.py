"""Excel workbooks, read cell by cell, so that empty places cost nothing."""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lxml import etree

from cag_serve.knowledge.readers import marks, package
from cag_serve.knowledge.readers.cells import POSITION_COST, Cell, cell_of
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.number_formats import Number, displayed
from cag_serve.knowledge.readers.package import Element, is_on
from cag_serve.knowledge.readers.sheets import Grid, from_grid
from cag_serve.text.files import Unreadable

LAST_COLUMN = 16_384  # Excel's
GENERAL = 0  # the format of a number that has none
SHOWS_NOTHING = ";;;"
SIGNIFICANT_DIGITS = 15
LETTERS = 26
NO_RESULT = "(a formula with no saved result)"

_BLACK = "000000"
_NAMED_COLOURS = {"theme=1": _BLACK, "indexed=8": _BLACK, "theme=0": "FFFFFF"}
_WORKBOOK = "xl/workbook.xml"
_PLACE = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_LINK_FORMULA = re.compile(r'HYPERLINK\("([^"]+)"\s*[,)]', re.I)


class CellPlace(NamedTuple):
    row: int
    column: int


class Style(NamedTuple):
    format: int | str = GENERAL
    is_bold: bool = False
    is_struck: bool = False
    font: str | None = None  # only one that draws symbols


_PLAIN = Style()


class _RichText(str):
    """Its runs have fonts of their own."""


@dataclass(frozen=True, slots=True)
class StoredSheet:
    """Hidden cells included."""

    values: dict[CellPlace, str | Number] = field(default_factory=dict)
    styles: dict[CellPlace, Style] = field(default_factory=dict)
    links: dict[CellPlace, str] = field(default_factory=dict)
    merged: list[tuple[CellPlace, CellPlace]] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)


def read_xlsx(data: bytes) -> Content:
    return Content("\n\n".join(_Workbook(data).sections()), may_have_a_title=False)


class _Workbook:
    def __init__(self, data: bytes) -> None:
        self._parts = package.xml_parts(data)
        if _WORKBOOK not in self._parts:
            raise Unreadable("it is not an Excel workbook")
        self._allowance = Allowance(len(data))
        self._root = package.parse(self._parts[_WORKBOOK])
        self._paths = package.relations(self._parts, _WORKBOOK)
        self._strings = list(map(_rich_text, _stream(self._part("sharedstrings.xml"), "si")))
        self._styles = _styles(package.parse(self._part("styles.xml")))
        # A library that writes formulas stores 0 or nothing as their result.
        self._is_calculated = not self._has("calcPr", "fullCalcOnLoad")

    def sections(self) -> Iterator[str]:
        counts_from_1904 = self._has("workbookPr", "date1904")
        shown = {
            self._paths[package.relation_id(each)]: each.get("name")
            for each in self._root.iterfind("{*}sheets/{*}sheet")
            if each.get("state", "visible") == "visible"
        }
        for path, name in shown.items():
            grid = _shown_grid(self._read_sheet(path), counts_from_1904, self._allowance)
            if text := from_grid(grid, self._allowance):
                yield f"## {name}\n\n{text}"

    def _has(self, element: str, setting: str) -> bool:
        return any(is_on(each.get(setting)) for each in self._root.iter(f"{{*}}{element}"))

    def _read_sheet(self, path: str) -> StoredSheet:
        sheet = StoredSheet()
        addresses = package.relations(self._parts, path)
        number = 0
        for element in _stream(self._parts[path], "row", "col", "mergeCell", "hyperlink"):
            kind = element.tag.rpartition("}")[2]
            if kind == "row":
                number = int(element.get("r", number + 1))
                if _is_hidden(element, size="ht"):
                    sheet.hidden_rows.add(number)
                self._read_row(element, number, sheet)
            elif kind == "col" and _is_hidden(element, size="width"):
                last = min(int(element.get("max", 0)), LAST_COLUMN)
                columns = range(max(int(element.get("min", 1)), 1), last + 1)
                self._allowance.spend(len(columns))
                sheet.hidden_columns.update(columns)
            elif kind == "mergeCell":
                corners = element.get("ref").split(":")
                sheet.merged.append((_place(corners[0]), _place(corners[-1])))
            elif address := addresses.get(package.relation_id(element)):
                sheet.links[_place(element.get("ref"))] = address
        return sheet

    def _read_row(self, row: Element, number: int, sheet: StoredSheet) -> None:
        place = CellPlace(number, 0)
        for cell in row.iterchildren("{*}c"):
            reference = cell.get("r")
            place = _place(reference) if reference else CellPlace(number, place.column + 1)
            style = self._styles.get(cell.get("s", "0"), _PLAIN)
            if style.format == SHOWS_NOTHING:
                continue
            for child in cell:
                tag = child.tag
                if tag.endswith("}is"):
                    sheet.values[place] = _rich_text(child)
                elif tag.endswith("}v") and child.text:
                    sheet.values[place] = _value(
                        child.text, cell.get("t", "n"), style, self._strings
                    )
                elif tag.endswith("}f") and not self._has_result(cell):
                    link = _LINK_FORMULA.match(child.text or "")
                    sheet.values[place] = link[1] if link else NO_RESULT
                    break
                elif link := _LINK_FORMULA.match(child.text or ""):
                    sheet.links[place] = link[1]
            if place in sheet.values and (style.is_bold or style.is_struck or style.font):
                sheet.styles[place] = style

    def _has_result(self, cell: Element) -> bool:
        if cell.get("t", "n") != "n":
            return True
        stored = cell.findtext("{*}v")
        return bool(stored) and (self._is_calculated or stored != "0")

    def _part(self, ending: str) -> bytes:
        """Its name varies with the program that saved the workbook."""
        found = (path for path in self._paths.values() if path.lower().endswith(ending))
        return next((self._parts[path] for path in found if path in self._parts), b"<none/>")


def _stream(part: bytes, *names: str) -> Iterator[Element]:
    tags = [f"{{*}}{name}" for name in names]
    for _, element in etree.iterparse(
        io.BytesIO(part), tag=tags, resolve_entities=False, remove_comments=True
    ):
        yield element
        element.clear()


def _styles(root: Element) -> dict[str, Style]:
    formats = root.iterfind("{*}numFmts/{*}numFmt")
    codes = {each.get("numFmtId"): each.get("formatCode") for each in formats}
    fonts = {
        str(index): _font(each) for index, each in enumerate(root.iterfind("{*}fonts/{*}font"))
    }
    inks = [_colour(each.find("{*}color")) for each in root.iterfind("{*}fonts/{*}font")]
    papers = [_paper(each) for each in root.iterfind("{*}fills/{*}fill")]
    ink_of, paper_of = ({str(n): each for n, each in enumerate(kind)} for kind in (inks, papers))
    styles = {}
    for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
        id = style.get("numFmtId", GENERAL)
        font = fonts.get(style.get("fontId"), _PLAIN)
        paper = paper_of.get(style.get("fillId"))
        is_blacked_out = paper and paper == (ink_of.get(style.get("fontId")) or _BLACK)
        format = SHOWS_NOTHING if is_blacked_out else codes.get(id) or int(id)
        styles[str(index)] = font._replace(format=format)
    return styles


def _paper(fill: Element) -> str | None:
    solid = fill.find("{*}patternFill[@patternType='solid']")
    return None if solid is None else _colour(solid.find("{*}fgColor")) or _BLACK


def _colour(element: Element | None) -> str | None:
    """One spelling for each colour, as far as that can be told without the theme."""
    if element is None or element.get("auto"):
        return None
    if rgb := element.get("rgb"):
        return str(rgb[-6:].upper())
    name = " ".join(f"{key}={value}" for key, value in sorted(element.items()))
    return _NAMED_COLOURS.get(name, name)


def _font(element: Element) -> Style:
    values = {etree.QName(each).localname: each.get("val", "1") for each in element.iterfind("*")}
    name = values.get("name") or values.get("rFont")
    font = name if marks.draws_symbols(name) else None
    return Style(GENERAL, is_on(values.get("b")), is_on(values.get("strike")), font)


def _in_font(text: str, style: Style) -> str:
    drawn = marks.as_drawn(text, style.font)
    return marks.struck(drawn) if style.is_struck else drawn


def _rich_text(element: Element) -> str:
    text = next((each.text or "" for each in element.iterchildren("{*}t")), "")
    for run in element.iterchildren("{*}r"):
        is_raised = run.find("{*}rPr/{*}vertAlign[@val='superscript']") is not None
        piece = run.findtext("{*}t", "")
        for font in run.iterchildren("{*}rPr"):
            piece = _in_font(piece, _font(font))
        text += marks.superscript(piece) if is_raised else piece
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return text if element.find("{*}r/{*}rPr") is None else _RichText(text)


def _value(stored: str, kind: str, style: Style, strings: list[str]) -> str | Number:
    if kind == "s":
        return strings[int(stored)]
    if kind == "b":
        return str(is_on(stored))
    if kind != "n":
        return stored
    if style.format in (GENERAL, "General"):
        return f"{float(stored):.{SIGNIFICANT_DIGITS}g}"
    return Number(stored, style.format)


def _place(reference: str) -> CellPlace:
    found = _PLACE.match(reference.upper())
    if not found:
        raise Unreadable(f"{reference!r} is not a cell")
    column = 0
    for letter in found[1]:
        column = column * LETTERS + ord(letter) - ord("A") + 1
    return CellPlace(int(found[2]), column)


def _is_hidden(element: Element, size: str) -> bool:
    return is_on(element.get("hidden")) or float(element.get(size, 1)) == 0


def _shown_grid(sheet: StoredSheet, counts_from_1904: bool, allowance: Allowance) -> Grid:
    numbers = {value for value in sheet.values.values() if isinstance(value, Number)}
    texts = displayed(numbers, counts_from_1904)
    cells = {}
    for place, value in sheet.values.items():
        style = sheet.styles.get(place, _PLAIN)
        text = texts[value] if isinstance(value, Number) else value
        if not isinstance(value, _RichText):
            text = _in_font(text, style)
        allowance.spend(len(text))
        if place in sheet.links:
            allowance.spend(len(sheet.links[place]))
            text = marks.link(text, sheet.links[place])
        if cell := cell_of(text, style.is_bold):
            cells[place] = cell
    _spread_merged(cells, sheet.merged, allowance)

    # Hidden rows and columns close up, or they would seem to part two tables.
    hidden_rows = sorted(sheet.hidden_rows)
    hidden_columns = sorted(sheet.hidden_columns)
    grid: Grid = {}
    for place in sorted(cells):
        if place.row not in sheet.hidden_rows and place.column not in sheet.hidden_columns:
            row = place.row - bisect_left(hidden_rows, place.row)
            column = place.column - bisect_left(hidden_columns, place.column)
            grid.setdefault(row, {})[column] = cells[place]
    return grid


def _spread_merged(
    cells: dict[CellPlace, Cell], merged: list[tuple[CellPlace, CellPlace]], allowance: Allowance
) -> None:
    """Only over the rows and columns that hold anything."""
    rows = sorted({place.row for place in cells})
    columns = sorted({place.column for place in cells})
    for first, last in merged:
        if cell := cells.get(first):
            covered = _between(columns, first.column, last.column)
            for row in _between(rows, first.row, last.row):
                allowance.spend(POSITION_COST * (len(covered) + 1))
                cells.update({CellPlace(row, column): cell for column in covered})


def _between(numbers: list[int], first: int, last: int) -> list[int]:
    return numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]
