"""A snapshot's bytes: JSON Lines under gzip, whose checksum covers them all.

    {"snapshot": "cag_serve", "format": 1, "schema": "0005", "created": 1798761600.0}
    {"table": "answers", "columns": ["id", "answer", "request"]}
    [17, {"choices": ["Hello."]}, null]
    {"rows": 1}

`schema` is the migration that the tables were at. Bytes are in base64.
"""

import base64
import gzip
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

NAME = "cag_serve"
FORMAT = 1
COMPRESSION = 3  # vectors are half of the bytes, and hardly shrink
LONGEST_LINE = 256 << 20
LONGEST_HEADER = 4096
ROWS_AT_ONCE = 1000
DAMAGE = (gzip.BadGzipFile, zlib.error, EOFError, ValueError, LookupError, TypeError)
# The tables that it holds. These have rules of their own: in documents, entries, orders and merge.
MERGED = ("documents", "chunks", "wordings", "answers", "invalidations", "cutoffs")
# Rows with an id, a tenant, a user and an age. The store gets those that it lacks.
COPIED = ("labels", "plans", "reviews")
CARRIED = MERGED + COPIED


class Header(NamedTuple):
    format: int
    schema: str
    created: float


class Batch(NamedTuple):
    table: str
    columns: list[str]
    values: Sequence[Sequence[Any]]


def write(file: IO[bytes], schema: str, batches: Iterable[Batch]) -> None:
    with gzip.GzipFile("", "wb", COMPRESSION, file) as packed:
        header = Header(FORMAT, schema, time.time())
        packed.write(_line({"snapshot": NAME} | header._asdict()))
        count = 0
        for rows in batches:
            packed.write(_line({"table": rows.table, "columns": rows.columns}))
            packed.write(b"".join(_line(list(row)) for row in rows.values))
            count += len(rows.values)
        packed.write(_line({"rows": count}))


def header_of(path: Path) -> Header | None:
    """None for a file that does not begin as a snapshot does."""
    with path.open("rb") as file:
        try:
            first = orjson.loads(gzip.GzipFile(fileobj=file).readline(LONGEST_HEADER))
            if first["snapshot"] != NAME:
                return None
            return Header(int(first["format"]), str(first.get("schema")), first.get("created", 0))
        except DAMAGE:
            return None


def read(path: Path) -> Iterator[Batch]:
    """Raises one of `DAMAGE`, at the latest after the last rows."""
    with gzip.open(path) as packed:
        packed.readline(LONGEST_HEADER)
        heading: dict[str, Any] = {}
        values: list[Any] = []
        count = 0
        while line := packed.readline(LONGEST_LINE):
            value = orjson.loads(line)
            is_a_row = isinstance(value, list)
            if values and (not is_a_row or len(values) == ROWS_AT_ONCE):
                yield Batch(heading["table"], heading["columns"], values)
                values = []
            if is_a_row:
                values.append(value)
                count += 1
            else:
                heading = value
        if heading != {"rows": count} or values:
            raise ValueError("rows are missing")


def _line(value: Any) -> bytes:
    return orjson.dumps(value, _base64, orjson.OPT_APPEND_NEWLINE)


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()
