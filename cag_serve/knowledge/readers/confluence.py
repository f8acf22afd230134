"""Turns Confluence's storage format, which its API gives, into the HTML that its readers see."""

import html
import re

from bs4 import Tag

from cag_serve.knowledge.readers.html_panels import PANEL

_ITS_ELEMENT = re.compile(r"<(?:ac|ri):[a-z]")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_UNSHOWN = [
    "ac:parameter",
    "ac:default-parameter",
    "ac:placeholder",
    "ac:task-id",
    "ac:task-uuid",
    "ac:adf-attribute",
    "ac:adf-fallback",
]
_LIKE = {
    "ac:plain-text-body": "pre",
    "ac:rich-text-body": "div",
    "ac:adf-content": "div",
    "ac:layout-cell": "div",
    "ac:caption": "div",
    "ac:task-list": "ul",
    "ac:task": "li",
}
_NOTICES = ("info", "note", "tip", "warning")
_SIGNS = {"tick": "✓", "cross": "✗"}


def with_cdata_as_text(text: str) -> str:
    """In XML it is text, though in HTML it is a comment."""
    if not _ITS_ELEMENT.search(text) and not text.lstrip().startswith("<?xml"):
        return text
    return _CDATA.sub(lambda found: html.escape(found[1], quote=False), text)


def write_macros(page: Tag) -> None:
    for macro in page(["ac:structured-macro", "ac:macro"]):
        _write_macro(macro)
    for link in page("ac:link"):
        if not link.get_text().strip() and (target := link.find(re.compile("^ri:"))):
            link.append(str(target.get("ri:content-title") or target.get("ri:filename") or ""))
    for status in page("ac:task-status"):
        status.replace_with("[x] " if status.get_text().strip() == "complete" else "[ ] ")
    for icon in page("ac:emoticon"):
        sign = _SIGNS.get(str(icon.get("ac:name"))) or icon.get("ac:emoji-fallback", "")
        icon.replace_with(str(sign))
    for element in page(_UNSHOWN):
        element.extract()
    for element in page(list(_LIKE)):
        element.name = _LIKE[element.name]


def _write_macro(macro: Tag) -> None:
    kind = str(macro.get("ac:name"))
    parameters = {
        each.get("ac:name"): each.get_text().strip()
        for each in macro("ac:parameter", recursive=False)
    }
    title = parameters.get("title") or parameters.get("key") or ""
    if parameters.get("hidden") == "true":
        macro.clear()
    elif not macro.find(["ac:rich-text-body", "ac:plain-text-body"]):
        macro.append(title)  # such as a status, within a line
    elif label := title or (kind.capitalize() if kind in _NOTICES else ""):
        macro.name = PANEL
        macro["label"] = label
