"""Text and tables as people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import chardet
import webencodings

ENCODINGS = [
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc-jp", "iso-2022-jp", "gb18030", "big5", "cp949"),
    *("koi8-r", "cp866", "cp850", "mac-roman"),
]
FEW_SIGNS = 2  # distinct bytes beyond ASCII
SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 50_000  # from which a table's separator is told
MAX_CELL_CHARACTERS = 1 << 26

_ONE_BYTE_A_LETTER = ("windows", "koi", "mac", "ibm", "cp8")  # as chardet's names start
_NOT_TEXT = "it is not text in a known encoding; save it as UTF-8"
_SPACE_AFTER_QUOTE = re.compile(r'(?<=") +')

NumberedRow = tuple[int, list[str]]  # with the line on which it starts


class Unreadable(ValueError):
    """A file that cannot be read; the message says why."""


def decode(data: bytes, declared: str | None = None) -> str:
    """`declared` is the encoding that the file or its sender names."""
    for encoding in _encodings(data, declared):
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(encoding)):
                return text.removeprefix("\ufeff")
    raise Unreadable(_NOT_TEXT)


def _encodings(data: bytes, declared: str | None) -> Iterator[str]:
    """UTF-8 comes first: other text is never valid as it, and labels are often stale."""
    if b"\x1b$" not in data:  # as ISO-2022 is, which is made of ASCII
        yield "utf-8"
    if known := webencodings.lookup(declared or ""):
        yield known.codec_info.name
    # The telling lines may lie far into a file. Those of UTF-16 cannot be taken apart.
    lines = [] if b"\0" in data else [line for line in data.splitlines() if not line.isascii()]
    guess = chardet.detect(b"\n".join(lines) or data, include_encodings=ENCODINGS)["encoding"]
    # A lone sign such as £ is a letter in other alphabets, and too little to tell them by.
    has_little = len({byte for byte in set(data) if byte > 127}) <= FEW_SIGNS
    if guess:
        yield "cp1252" if has_little and guess.lower().startswith(_ONE_BYTE_A_LETTER) else guess


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    """Joins the surrogate pairs that escapes leave, and marks a lone half as unreadable."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def csv_rows(text: str, check_quotes: bool = True) -> list[NumberedRow]:
    """The rows that hold anything."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)  # the whole process's, so not set on import
    lines = io.StringIO(text, newline="").readlines()
    if declared := re.match(r"sep=([^\r\n])", text, re.I):  # Excel's own first line
        separator = declared[1]
        lines[0] = "\n"
    else:
        sample = io.StringIO(text[:SAMPLE_CHARACTERS], newline="").readlines()
        separator = max(SEPARATORS, key=lambda candidate: _regularity(sample, candidate))
    return list(_split(lines, separator, check_quotes))


def _split(lines: list[str], separator: str, check_quotes: bool) -> Iterator[NumberedRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 1
    try:
        for row in reader:
            last = reader.line_num
            may_have_run_on = last > first or last == len(lines)
            if (
                check_quotes
                and may_have_run_on
                and _is_unclosed(lines[first - 1 : last], separator)
            ):
                raise Unreadable(
                    f"line {first} opens a quote that is not closed; "
                    'close it, and write a quote within a field as ""'
                )
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield first, cells
            first = last + 1
    except csv.Error as error:
        raise Unreadable(f"line {first}: {error}") from None


def _is_unclosed(lines: list[str], separator: str) -> bool:
    """An open quote takes in the rows after it, up to the end or to another field's quote."""
    tidied = [_SPACE_AFTER_QUOTE.sub("", line) for line in lines]
    # On one line a stray quote costs no other row, so only the end of the data counts.
    reader = csv.reader(
        [*tidied, "\n"], delimiter=separator, skipinitialspace=True, strict=len(lines) > 1
    )
    try:
        next(reader)
    except csv.Error:
        return True
    return reader.line_num > len(lines)


def _regularity(sample: list[str], separator: str) -> tuple[int, int]:
    """How many rows share one width; csv.Sniffer is misled by a title above the header."""
    rows = _split(sample, separator, check_quotes=False)
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
