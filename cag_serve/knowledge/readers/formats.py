"""Which reader reads which file."""

import os
from collections.abc import Callable
from email.message import Message
from functools import partial
from typing import Any

from bs4.dammit import EncodingDetector

from cag_serve.knowledge.readers.confinement import TOO_MUCH_MEMORY, read_confined
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.html import from_html
from cag_serve.knowledge.readers.json import from_json
from cag_serve.knowledge.readers.markdown import from_markdown, from_mdx
from cag_serve.knowledge.readers.pdf import read_pdf
from cag_serve.knowledge.readers.rst import from_rst
from cag_serve.knowledge.readers.sheets import from_csv
from cag_serve.knowledge.readers.slides import read_pptx
from cag_serve.knowledge.readers.word import read_docx
from cag_serve.knowledge.readers.xlsx import read_xlsx
from cag_serve.text.files import Unreadable, decode, with_plain_line_ends

PAGE_FORMATS = (".html", ".htm", ".xhtml")
BINARY_FORMATS = (".pdf", ".docx", ".xlsx", ".pptx")  # whose readers take bytes, not text
READERS: dict[str, Callable[[Any], Content]] = {
    ".md": from_markdown,
    ".markdown": from_markdown,
    ".mdx": from_mdx,
    ".txt": Content,
    ".text": Content,
    ".rst": partial(read_confined, from_rst),
    ".csv": from_csv,
    ".tsv": from_csv,
    ".json": from_json,
    ".jsonl": from_json,
    ".ndjson": from_json,
    ".pdf": read_pdf,
    ".docx": read_docx,
    ".xlsx": read_xlsx,
    ".pptx": read_pptx,
}
FORMATS = (*READERS, *PAGE_FORMATS, ".zip")
UNKNOWN_FORMAT = "its format is not one that is read"

_OFFICE = "application/vnd.openxmlformats-officedocument"
FORMAT_OF_TYPE = {
    "text/markdown": ".md",
    "text/x-markdown": ".md",
    "text/x-rst": ".rst",
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "application/json": ".json",
    "application/jsonl": ".jsonl",
    "application/x-ndjson": ".jsonl",
    "application/x-jsonlines": ".jsonl",
    "application/pdf": ".pdf",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
}
# Other formats are sent under these types too, so the name is asked first.
_FORMAT_OF_BROAD_TYPE = {
    "text/plain": ".txt",
    "application/zip": ".zip",
    "application/x-zip-compressed": ".zip",
}


def media_type_of(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()


def charset_of(content_type: str | None) -> str | None:
    header = Message()
    header["Content-Type"] = content_type or ""
    return header.get_content_charset()


def format_of(name: str, content_type: str | None = None) -> str | None:
    """One of FORMATS, or None if nothing reads such a file."""
    media_type = media_type_of(content_type)
    format = FORMAT_OF_TYPE.get(media_type) or os.path.splitext(name)[1].lower()
    return format if format in FORMATS else _FORMAT_OF_BROAD_TYPE.get(media_type)


def is_hidden(name: str) -> bool:
    """Office's lock files count as hidden."""
    return name.startswith((".", "~$"))


def read_as(format: str, data: bytes, url: str = "", charset: str | None = None) -> Content:
    try:
        if format in BINARY_FORMATS:
            return READERS[format](data)
        if format in PAGE_FORMATS:
            charset = charset or EncodingDetector.find_declared_encoding(data, is_html=True)
        text = with_plain_line_ends(decode(data, charset))
        return from_html(text, url) if format in PAGE_FORMATS else READERS[format](text)
    except Unreadable:
        raise
    except MemoryError:
        raise Unreadable(TOO_MUCH_MEMORY) from None
    except Exception as error:  # each format's parser has failures of its own
        reason = str(error).rstrip(".") or type(error).__name__
        raise Unreadable(f"it cannot be read as {format[1:].upper()}: {reason}") from error
