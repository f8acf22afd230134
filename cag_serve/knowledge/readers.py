"""Turns a file into Markdown, with its title and any front matter."""

import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import yaml

from cag_serve.text.files import Unreadable, csv_rows, decode

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\r?\n(.*?)\r?\n---[ \t]*(?:\r?\n|\Z)", re.S)
_pdfium = threading.Lock()  # PDFium is not thread-safe


@dataclass(frozen=True, slots=True)
class Content:
    markdown: str
    fields: dict[str, Any] = field(default_factory=dict)


def read_markdown(text: str) -> Content:
    if found := _FRONT_MATTER.match(text):
        try:
            fields = yaml.load(found[1], yaml.BaseLoader)  # as text, so that 1.10 is not 1.1
        except yaml.YAMLError:
            fields = None
        if isinstance(fields, dict):
            return Content(text[found.end() :], {k.lower(): v for k, v in fields.items()})
    return Content(text)


def _from_html(html: str) -> Content:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    fields = {"title": page.title.get_text().strip()} if page.title else {}
    for furniture in page(["script", "style", "title", "nav", "template", "svg"]):
        furniture.decompose()
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
    )
    return Content(converter.convert_soup(page), fields)


def _read_docx(data: bytes) -> Content:
    import mammoth

    no_images = mammoth.images.img_element(lambda image: {})
    return _from_html(mammoth.convert_to_html(io.BytesIO(data), convert_image=no_images).value)


def _read_pdf(data: bytes) -> Content:
    import pypdfium2

    with _pdfium, pypdfium2.PdfDocument(data) as pdf:
        pages = [page.get_textpage().get_text_bounded() for page in pdf]
    if not any(page.strip() for page in pages):
        raise Unreadable("it holds no text; a scan needs OCR first")
    return Content(
        re.sub("[\x02\ufffe]", "", "\n\n".join(pages))
    )  # marks of a hyphen at a line's end


def _read_xlsx(data: bytes) -> Content:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = []
    for name in book.sheet_names:
        rows = (
            [_cell(value) for value in row]
            for row in book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        )
        if records := "\n\n".join(_records(rows)):
            sheets.append(f"## {name}\n\n{records}")
    return Content("\n\n".join(sheets))


def _read_csv(data: bytes) -> Content:
    return Content("\n\n".join(_records(row for _, row in csv_rows(decode(data)))))


def _cell(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _records(table: Iterable[list[str]]) -> Iterator[str]:
    """A line a row, each value under its column's name, so that a row stands alone in a chunk."""
    rows = [[" ".join(cell.split()) for cell in row] for row in table if any(row)]
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(Counter(filled).most_common(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    header = next((i for i, cells in enumerate(filled) if cells >= usual), 0)
    if usual < 2 or header >= len(rows) - 1:
        header = len(rows)
    for row in rows[:header]:  # a title above the header
        yield "- " + " ".join(filter(None, row))
    for row in rows[header + 1 :]:
        cells = zip_longest(rows[header], row, fillvalue="")
        yield "- " + "; ".join(
            f"{name}: {value}" if name else value for name, value in cells if value
        )


READERS: dict[str, Callable[[bytes], Content]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), lambda data: read_markdown(decode(data))),
    **dict.fromkeys((".txt", ".text", ".rst"), lambda data: Content(decode(data))),
    **dict.fromkeys((".html", ".htm"), lambda data: _from_html(decode(data))),
    **dict.fromkeys((".csv", ".tsv"), _read_csv),
    ".pdf": _read_pdf,
    ".docx": _read_docx,
    ".xlsx": _read_xlsx,
}
