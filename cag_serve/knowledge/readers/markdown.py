"""Markdown and its front matter."""

import re
from typing import Any

import yaml
from markdown_it import MarkdownIt

from cag_serve.knowledge.readers.allowance import Allowance
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.html import from_html
from cag_serve.knowledge.readers.markdown_hidden import without_hidden
from cag_serve.knowledge.unclear_readers import FOREIGN_RESTRICTIONS, UnclearReaders
from cag_serve.text.files import Unreadable, with_plain_line_ends

_PARSER = MarkdownIt().disable("inline")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.S)
_IMPORTS = re.compile(r"""\A(?:\s*import [^'"]*['"][^'"\n]+['"];?[ \t]*$)+""", re.M)
_FIRST_FIELD = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[a-z][\w-]*:")
_FIELD_OF_ACCESS = re.compile(r"^[ \t]*(?:type|draft|status)[ \t]*:", re.I | re.M)
_RESTRICTION = re.compile(
    rf"^[ \t]*(?:tenant\w*|{'|'.join(FOREIGN_RESTRICTIONS)})[ \t]*:", re.I | re.M
)
_NOT_YAML = "its front matter is not valid YAML; quote values that hold a colon"


def from_markdown(text: str) -> Content:
    fields, body = split_front_matter(text)
    return Content(_with_tables_read(without_hidden(body)), fields)


def from_mdx(text: str) -> Content:
    """Without the imports at its top, which are for the compiler."""
    content = from_markdown(text)
    return Content(_IMPORTS.sub("", content.markdown), content.fields)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    text = with_plain_line_ends(text)
    found = _FRONT_MATTER.match(text)
    fields = _fields(found[1]) if found else None
    if found is None or fields is None:
        return {}, text
    return fields, text[found.end() :]


def _with_tables_read(text: str) -> str:
    """Merged cells can only be written as HTML, whose tags would fill a chunk."""
    if "<table" not in text:
        return text
    lines = text.split("\n")
    allowance = Allowance(len(text))
    pieces = []
    position = 0
    for token in _PARSER.parse(text):
        html = token.content.strip()
        is_table = html.startswith("<table") and html.endswith("</table>")
        if token.type == "html_block" and token.level == 0 and token.map and is_table:
            first, after = token.map
            pieces += [*lines[position:first], from_html(html, allowance=allowance).markdown]
            position = after
    return "\n".join(pieces + lines[position:])


def _flat(value: Any) -> Any:
    """Text, a list of texts, or {} for anything deeper, which aliases can make vast."""
    items = value if isinstance(value, list) else [value]
    return value if all(isinstance(item, str) for item in items) else {}


def _fields(block: str) -> dict[str, Any] | None:
    """None where the block is ordinary text between two rules."""
    try:
        fields = yaml.load(block, yaml.BaseLoader)  # as text, so that 1.10 is not 1.1
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        fields = None
    if isinstance(fields, dict):
        return {name.lower(): _flat(value) for name, value in fields.items()}
    if _RESTRICTION.search(block):
        raise UnclearReaders(_NOT_YAML)
    if _FIELD_OF_ACCESS.search(block):
        # Without these fields the document could reach readers that it is not for.
        raise Unreadable(_NOT_YAML)
    return {} if _FIRST_FIELD.match(block) else None
