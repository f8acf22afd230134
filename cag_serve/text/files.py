"""Text and tables as people save them."""

import csv
import io
from collections import Counter

import charset_normalizer

ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
csv.field_size_limit(1 << 26)


class Unreadable(ValueError):
    """A file that cannot be read; the message says why."""


def decode(data: bytes) -> str:
    best = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    if best is None or "\0" in str(best):
        raise Unreadable("it is not text; save it as UTF-8")
    return str(best).removeprefix("\ufeff")


def csv_rows(text: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    hint, _, rest = text.partition("\n")
    declared = hint.strip().lower().removeprefix("sep=") if hint.lower().startswith("sep=") else ""
    if declared:  # Excel's own first line
        text = "\n" + rest
    separator = declared[:1] or max(",;\t|", key=lambda s: _regularity(text[:50_000], s))
    try:
        return _split(text, separator)
    except csv.Error as error:
        raise Unreadable(str(error)) from None


def _split(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, row) for line, row in rows if any(row)]


def _regularity(sample: str, separator: str) -> tuple[int, int]:
    """How many rows share one width; csv.Sniffer is misled by a title above the header."""
    widths = Counter(len(row) for _, row in _split(sample, separator) if len(row) > 1)
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))
