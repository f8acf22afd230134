"""Web pages."""

import re
import textwrap
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, CData, Declaration, ProcessingInstruction, Tag
from markdownify import MarkdownConverter

from cag_serve.knowledge.readers import confluence, marks
from cag_serve.knowledge.readers.allowance import Allowance
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.html_code import Listings, holds_a_listing
from cag_serve.knowledge.readers.html_controls import name_icons, write_controls
from cag_serve.knowledge.readers.html_hidden import Styles
from cag_serve.knowledge.readers.html_panels import (
    HEADINGS,
    classes_of,
    find_panels,
    label_panels,
    never_shown,
)
from cag_serve.knowledge.readers.html_tables import dissolve_layouts, table_rows, whole_number
from cag_serve.knowledge.readers.tables import as_markdown
from cag_serve.text.files import Unreadable

MAX_DEPTH = 300  # the converter calls itself for each level
LABELLED_RUN = 600  # characters of a panel, after which its label is said again

_FURNITURE = ["script", "style", "title", "nav", "template", "svg", "search"]
_ROLES_OF_FURNITURE = ["navigation", "search"]
_NUMBERINGS = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}
_PERMALINKS = ("¶", "#", "§", "🔗", "↩", "↩︎", "\u200b", "\uf0c1")
_EMPTY_LINES = re.compile(r"\n(?:[ \t]*\n)+")
_MARKDOWN_HEADING = re.compile(r"#{1,6} .*\Z")
_ROW_GROUPS = {"thead", "tbody", "tfoot"}
_TABLE_PARTS = {"td", "th", "tr", *_ROW_GROUPS}
_ENDED_BY = {
    "p": {"p", "div", "ul", "ol", "li", "table", *HEADINGS, *_TABLE_PARTS},
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "option": {"option"},
    "caption": _TABLE_PARTS,
    "colgroup": _TABLE_PARTS,
    "td": _TABLE_PARTS,
    "th": _TABLE_PARTS,
    "tr": {"tr", *_ROW_GROUPS},
    "thead": _ROW_GROUPS,
    "tbody": _ROW_GROUPS,
}


class _Page(BeautifulSoup):
    """Closes the elements that need no end tag, in which the parser would nest what follows."""

    def handle_starttag(self, name: str, *args: Any, **options: Any) -> Tag | None:
        while self.currentTag and name in _ENDED_BY.get(self.currentTag.name, ()):
            self.handle_endtag(self.currentTag.name)
        if len(self.tagStack) > MAX_DEPTH:
            raise Unreadable("its elements are nested too deeply")
        return super().handle_starttag(name, *args, **options)


class _Converter(MarkdownConverter):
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
            self._last_numbers[id(items)] = whole_number(items, "start", first) - step
        number = whole_number(element, "value", self._last_numbers[id(items)] + step)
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
        rows = table_rows(element, self._texts_of_cells, self._allowance)
        if not rows:
            return f"\n\n{text}\n\n"
        caption = element.find("caption", recursive=False)
        title = self.process_tag(caption).strip() if caption else ""  # type: ignore[attr-defined]
        table = as_markdown(rows, self._allowance, fits_a_grid=not holds_a_listing(text))
        return f"\n\n{title}\n\n{table}\n\n"


def from_html(html: str, url: str = "", allowance: Allowance | None = None) -> Content:
    """`url` is the page's own address, which completes its links.

    HTML that is part of a file spends that file's `allowance`.
    """
    allowance = allowance or Allowance(len(html))
    page = _Page(confluence.with_cdata_as_text(html), "html.parser")
    fields = {"title": page.title.get_text().strip()} if page.title else {}
    confluence.write_macros(page)
    styles = Styles(page, allowance)
    _show_as_clicked(page, styles.hidden())
    for element, tag in styles.marked():
        if element.name not in (tag, "del", "strike", "table", *_ROW_GROUPS, "tr"):
            mark = page.new_tag(tag)
            mark.extend(list(element.contents))
            element.append(mark)
    _complete_links(page, url, allowance)
    write_controls(page)
    name_icons(page)
    for paragraph in page("span", attrs={"data-as": "p"}):  # as Mintlify writes them
        paragraph.name = "p"
    for furniture in [*page(_FURNITURE), *page(role=_ROLES_OF_FURNITURE)]:
        furniture.extract()
    for node in list(page.descendants):
        if isinstance(node, CData | Declaration | ProcessingInstruction):
            node.extract()  # a browser takes these for comments, which the converter leaves out
    listings = Listings(page)
    dissolve_layouts(page)
    markdown = _Converter(allowance, listings).convert_soup(page)
    return Content(listings.put_back(_EMPTY_LINES.sub("\n\n", markdown).strip()), fields)


def _show_as_clicked(page: BeautifulSoup, hidden: list[Tag]) -> None:
    """Opens every tab and accordion, and removes what is hidden even then."""
    panels = find_panels(page, hidden)
    for element in never_shown(hidden, panels):
        if element.name in ("td", "th", "tr"):
            _blank(element)
        else:
            element.extract()
    label_panels(page, panels)


def _complete_links(page: Tag, url: str, allowance: Allowance) -> None:
    base = page.find("base", href=True)
    start = str(base["href"]) if base else ""
    for link in page("a", href=True):
        address = str(link["href"]).strip()
        if address and not address.startswith("#"):
            allowance.spend(len(url) + len(start))
            with suppress(ValueError):  # it is no address
                link["href"] = urljoin(urljoin(url, start), address)


def _blank(element: Tag) -> None:
    """The cells after it and below it stay under their headings."""
    for cell in element(["td", "th"], recursive=False) or [element]:
        cell.clear()
