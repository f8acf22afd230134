"""A page's code, as its author typed it: without line numbers, and with each line once."""

import re
import uuid

from bs4 import NavigableString, Tag

from cag_serve.knowledge.readers.html_panels import classes_of

_OF_LINE_NUMBERS = re.compile(r"line-?_?n(?:um|os?\b|r\b)|\blnt?\b|gutter|blob-num", re.I)
_OF_CODE = re.compile(r"(?<![\w-])(?:code|blob-code|hljs-ln-code|rouge-code)(?![\w-])")
_OF_A_LINE = re.compile(r"\bline\b|[a-z]Line")
_OF_A_COPY_BUTTON = re.compile("copy|clipboard", re.I)
_NUMBERS = re.compile(r"[\d\s.:|]*")
_LINES = ("div", "p", "li", "tr")
_MARK = uuid.uuid4().hex  # no page can hold it
_STAND_IN = re.compile(rf"[ \t>]*{_MARK}(\d+);[ \t]*")


class Listings:
    """Takes code out of a page while it is converted, so that nothing indents or joins it."""

    def __init__(self, page: Tag) -> None:
        for table in reversed(page("table")):
            _undo_numbering_table(table)
        for editor in page(class_="CodeMirror-code"):  # each of its lines is a listing
            for line in editor("pre"):
                line.name = "div"
            editor.name = "pre"
        for element in page.find_all(_is_a_control_or_number):
            element.extract()
        self._blocks: list[str] = []
        for listing in page("pre"):
            if not listing.find_parent("pre"):
                self._take(listing)

    def _take(self, listing: Tag) -> None:
        has_line_ends = "\n" in listing.get_text().strip() or bool(listing.br)
        code = _text(listing, has_line_ends).replace("\xa0", " ").lstrip("\n").rstrip()
        listing.clear()
        listing.name = "div"
        if "\n" not in code and listing.find_parent(["td", "th"]):
            listing.name = "code"
            listing.append(code)
        elif code:
            listing.append(f"{_MARK}{len(self._blocks)};")
            self._blocks.append(fenced(code))

    def put_back(self, markdown: str) -> str:
        def block(found: re.Match[str]) -> str:
            start, end = found.span()
            before = "" if start == 0 or markdown[start - 1] == "\n" else "\n"
            after = "" if markdown[end : end + 1] in ("", "\n") else "\n"
            return before + self._blocks[int(found[1])] + after

        return _STAND_IN.sub(block, markdown) if _MARK in markdown else markdown


def holds_a_listing(text: str) -> bool:
    return _MARK in text


def fenced(code: str) -> str:
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{code}\n{fence}"


def _undo_numbering_table(table: Tag) -> None:
    """Highlighters put the numbers in one column and the code in the next."""
    rows = [row("td", recursive=False) for row in table("tr") if row.td]
    if not rows or any(len(cells) != 2 for cells in rows):
        return
    if not all(_is_gutter(numbers, code) for numbers, code in rows):
        return
    for numbers, _ in rows:
        numbers.extract()
    is_a_listing = not table.pre
    for part in table(["thead", "tbody", "td", "th"]):
        part.name = "span"
    for line in table("tr"):
        line.name = "div"
    table.name = "pre" if is_a_listing else "div"


def _is_gutter(numbers: Tag, code: Tag) -> bool:
    if not _NUMBERS.fullmatch(numbers.get_text()):
        return False
    is_named = _OF_LINE_NUMBERS.search(classes_of(numbers))
    is_code = code.pre or code.find_parent("pre") or _OF_CODE.search(classes_of(code))
    return bool(is_code and (is_named or numbers.pre))


def _is_a_control_or_number(element: Tag) -> bool:
    if element.name == "button":
        names = f"{classes_of(element)} {element.get('aria-label', '')}"
        copies = _OF_A_COPY_BUTTON.search(names) and element.parent and element.parent.pre
        return bool(copies or element.find_parent("pre"))
    is_named = _OF_LINE_NUMBERS.search(classes_of(element))
    if not is_named and "user-select:none" not in str(element.get("style")).replace(" ", ""):
        return False
    is_by_code = element.find_parent("pre") or element.find_previous_sibling("pre")
    is_a_holder = element.name == "code" or element.find(["pre", "code"])
    return bool(is_by_code and not is_a_holder and _NUMBERS.fullmatch(element.get_text()))


def _is_between_lines(text: NavigableString) -> bool:
    beside = [each for each in (text.previous_sibling, text.next_sibling) if each is not None]
    are_lines = all(isinstance(each, Tag) and each.name in _LINES for each in beside)
    return text.isspace() and bool(beside) and are_lines


def _text(element: Tag, has_line_ends: bool) -> str:
    """Where the code has no line ends, a style sheet makes lines of the spans so named."""
    pieces: list[str] = []
    for child in element.children:
        if not isinstance(child, Tag):
            if type(child) is NavigableString and not _is_between_lines(child):
                pieces.append(str(child))
        elif child.name == "br":
            pieces.append("\n")
        elif child.name in _LINES or (not has_line_ends and _OF_A_LINE.search(classes_of(child))):
            if child.name in _LINES and pieces and not pieces[-1].endswith("\n"):
                pieces.append("\n")
            pieces.append(_text(child, has_line_ends).removesuffix("\n") + "\n")
        elif text := _text(child, has_line_ends):
            pieces.append(text)
    return "".join(pieces)
