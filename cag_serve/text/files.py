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
CLEAR_LEAD = 0.02  # of the likeliest reading over the next, in chardet's confidence
AS_LIKELY = 0.9  # as a share of the best confidence
FEWEST_LETTERS = 3  # unusual ones; fewer may as well be other letters
SAMPLE_BYTES = 200_000  # from which an encoding is told
SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 50_000  # from which a table's separator is told
MAX_CELL_CHARACTERS = 1 << 26

# Such as £ or ½. These bytes are letters in other alphabets, but those would stand in words.
_LONE_SIGN = re.compile(r"(?<![^\W\d])[^\w\0-\x7f\ufffd](?![^\W\d]|[^\0-\x7f])|[½¼°]\b|\bµ|m[²³]|’")
# Of other scripts, or what other code pages' letters turn into in Windows-1252.
_UNUSUAL_LETTER = re.compile(r"[^\W\0-\u036f]|[ðþÐÞŸ]")
_NOT_TEXT = "it is not text, or has too little to tell its encoding by; save it as UTF-8"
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
    if encoding := _evident_encoding(b"\n".join(lines) or data):
        yield encoding


def _evident_encoding(data: bytes) -> str | None:
    """None where two readings are about as likely, unless one is in the usual Windows-1252."""
    sample = data[:SAMPLE_BYTES]
    western = sample.decode("cp1252", "replace")
    if "\0" not in western and not western.isascii() and _LONE_SIGN.sub("", western).isascii():
        return "cp1252"
    readings: dict[str, tuple[float, str]] = {}  # the likeliest first
    for guess in chardet.detect_all(sample, ignore_threshold=True, include_encodings=ENCODINGS):
        if name := guess["encoding"]:
            readings.setdefault(sample.decode(name, "replace"), (guess["confidence"], name))
    if not readings:
        return None
    (best, encoding), (second, _), *_ = *readings.values(), (0, "")
    is_too_little = 0 < len(_UNUSUAL_LETTER.findall(next(iter(readings)))) < FEWEST_LETTERS
    if best - second >= CLEAR_LEAD and not is_too_little:
        return encoding
    is_as_likely = western in readings and readings[western][0] >= AS_LIKELY * best
    return "cp1252" if is_as_likely and not _UNUSUAL_LETTER.search(western) else None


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
            own_lines = lines[first - 1 : last]
            if check_quotes and may_have_run_on and _is_unclosed(own_lines, separator):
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
