"""Turns a file into Markdown that holds what its reader sees, and nothing else."""

import re
from functools import partial

from cag_serve.core.errors import BadRequest
from cag_serve.knowledge.readers.archive import OFFICE_FORMATS, read_zip
from cag_serve.knowledge.readers.confinement import read_confined
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.formats import (
    PAGE_FORMATS,
    READERS,
    UNKNOWN_FORMAT,
    charset_of,
    format_of,
    read_as,
)
from cag_serve.knowledge.readers.front_matter import split_front_matter
from cag_serve.knowledge.readers.html import from_html
from cag_serve.knowledge.readers.markdown import from_markdown
from cag_serve.text.files import Unreadable

__all__ = ["READERS", "Content", "format_of", "read", "read_markdown"]

LINE_COST = 100  # of a compressed file's allowance: each line may become a chunk

_PAGE = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html|head|body)[\s>]", re.I)
_FRAGMENT = re.compile(
    r"\s*<(?:p|div|h[1-6]|table|ul|ol|dl|article|section|main|header|nav|aside|figure"
    r"|blockquote|pre|details|button|input|style|ac:[\w-]+)[\s>]",
    re.I,
)
_CODE = re.compile(r"<pre[\s>].*?(?:</pre>|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)", re.S | re.I)
_MARKDOWN_BLOCK = re.compile(r"^(?:#{1,6} |```|[-*] |\|)", re.M)


def read(data: bytes, name: str, content_type: str | None = None, url: str = "") -> Content:
    """By the content type where that names a format, else by the name. Raises Unreadable."""
    format = format_of(name, content_type)
    if format is None:
        raise Unreadable(UNKNOWN_FORMAT)
    if format not in (".zip", *OFFICE_FORMATS):
        return read_as(format, data, url, charset_of(content_type))
    content = read_confined(read_zip if format == ".zip" else partial(read_as, format), data)
    lines = sum(each.markdown.count("\n") for each in (content, *content.members.values()))
    Allowance(len(data)).spend(LINE_COST * lines)
    return content


def read_markdown(text: str, name: str = "") -> Content:
    """For text that a request brought. It may be HTML instead."""
    try:
        fields, body = split_front_matter(text)
        if not _is_html(body, format_of(name)):
            return from_markdown(text)
        page = from_html(body)
        return Content(page.markdown, page.fields | fields)
    except Unreadable as error:
        raise BadRequest(f"The text cannot be read: {error}.", param="text") from None


def _is_html(text: str, format: str | None) -> bool:
    if _PAGE.match(text) or "</ac:" in text and not _is_markdown(text):
        return True
    # Markdown may start with HTML too, and may be a page's text under the page's name.
    is_tagged = text.lstrip().startswith("<") and text.rstrip().endswith(">")
    if format in PAGE_FORMATS and (is_tagged or "</" in text and not _is_markdown(text)):
        return True
    return is_tagged and bool(_FRAGMENT.match(text)) and not _is_markdown(text)


def _is_markdown(text: str) -> bool:
    return bool(_MARKDOWN_BLOCK.search(_CODE.sub("", text)))
