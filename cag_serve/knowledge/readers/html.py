"""Makes a web page hold what its reader sees, with its forms' values and its tables' icons."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, CData, Declaration, ProcessingInstruction, Tag

from cag_serve.knowledge.readers import confluence
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.html_code import Listings
from cag_serve.knowledge.readers.html_hidden import Styles
from cag_serve.knowledge.readers.html_panels import HEADINGS, find_panels, label_panels, never_shown
from cag_serve.knowledge.readers.html_writer import PageWriter
from cag_serve.text.files import Unreadable

MAX_DEPTH = 300  # the converter calls itself for each level

_FURNITURE = ["script", "style", "title", "nav", "template", "svg", "search"]
_ROLES_OF_FURNITURE = ["navigation", "search"]
_EMPTY_LINES = re.compile(r"\n(?:[ \t]*\n)+")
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

_TICKED = ("checkbox", "radio")
_WITHOUT_VALUE = ("hidden", "password", "file", "image", "submit", "reset", "button")
_NAMING = ("alt", "aria-label", "title")


class _Page(BeautifulSoup):
    """Closes the elements that need no end tag, in which the parser would nest what follows."""

    def handle_starttag(self, name: str, *args: Any, **options: Any) -> Tag | None:
        while self.currentTag and name in _ENDED_BY.get(self.currentTag.name, ()):
            self.handle_endtag(self.currentTag.name)
        if len(self.tagStack) > MAX_DEPTH:
            raise Unreadable("its elements are nested too deeply")
        return super().handle_starttag(name, *args, **options)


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
    _write_controls(page)
    _name_icons(page)
    for paragraph in page("span", attrs={"data-as": "p"}):  # as Mintlify writes them
        paragraph.name = "p"
    for furniture in [*page(_FURNITURE), *page(role=_ROLES_OF_FURNITURE)]:
        furniture.extract()
    for node in list(page.descendants):
        if isinstance(node, CData | Declaration | ProcessingInstruction):
            node.extract()  # a browser takes these for comments, which the converter leaves out
    listings = Listings(page)
    _dissolve_layouts(page)
    markdown = PageWriter(allowance, listings).convert_soup(page)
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


def _dissolve_layouts(page: Tag) -> None:
    """Turns the tables that only arrange the page into plain blocks."""
    for table in page("table"):
        parts = [each for each in table(["tr", "td", "th"]) if each.find_parent("table") is table]
        has_headings = any(part.name == "th" for part in parts)
        holds_a_page = not has_headings and table.find(["table", "h1", "h2"])
        is_a_frame = sum(part.name != "tr" for part in parts) == 1
        if holds_a_page or is_a_frame or table.get("role") == "presentation":
            for part in (table, *parts):
                part.name = "div"


def _write_controls(page: Tag) -> None:
    named = {label.get("for") for label in page("label") if label.get_text().strip()}
    switches = {label.get("for") for label in page("label")} - named - {None}  # as of a menu
    for field in page("input"):
        is_a_switch = field.get("id") in switches and field.find_parent(["td", "li"]) is None
        field.replace_with("" if is_a_switch else f" {_value(field)} ")
    for choice in page("select"):
        options = choice("option")
        chosen = [each for each in options if each.has_attr("selected")] or options
        choice.replace_with(f" {', '.join(each.get_text().strip() for each in chosen)} ")
    for control in page(["button", "textarea", "label"]):
        control.insert(0, " ")
        control.append(" ")


def _name_icons(page: Tag) -> None:
    """In a cell that holds nothing else, a tick's or a cross's name is the value."""
    for cell in page(["td", "th"]):
        if cell.find(True) and not cell.get_text().strip():
            names = (each.get(name) for each in cell(True) for name in _NAMING)
            cell.append(str(next(filter(None, names), "")))
        elif cell.svg and (title := cell.svg.title) and title.get_text() == cell.get_text().strip():
            cell.append(title.get_text())


def _value(field: Tag) -> str:
    kind = str(field.get("type", "")).lower()
    if kind in _TICKED:
        return "[x]" if field.has_attr("checked") else "[ ]"
    return "" if kind in _WITHOUT_VALUE else str(field.get("value", ""))
