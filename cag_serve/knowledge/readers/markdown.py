"""Markdown, as it is rendered."""

import re

from markdown_it import MarkdownIt

from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.front_matter import split_front_matter
from cag_serve.knowledge.readers.html import from_html
from cag_serve.knowledge.readers.markdown_hidden import without_hidden

_PARSER = MarkdownIt().disable("inline")
_IMPORTS = re.compile(r"""\A(?:\s*import [^'"]*['"][^'"\n]+['"];?[ \t]*$)+""", re.M)


def from_markdown(text: str) -> Content:
    fields, body = split_front_matter(text)
    return Content(_with_tables_read(without_hidden(body)), fields)


def from_mdx(text: str) -> Content:
    """Without the imports at its top, which are for the compiler."""
    content = from_markdown(text)
    return Content(_IMPORTS.sub("", content.markdown), content.fields)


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
