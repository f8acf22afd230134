"""The bytes that a row takes, as either database counts them."""

from typing import Any

from sqlalchemy import JSON, ColumnElement, Integer, Table, Text, cast, func, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import GenericFunction

ROW_BYTES = 200  # beside its texts


class byte_length(GenericFunction[int]):
    type = Integer()
    inherit_cache = True


@compiles(byte_length, "sqlite")
def _in_sqlite(element: byte_length, compiler: SQLCompiler, **options: Any) -> str:
    return f"length(CAST({compiler.process(element.clauses, **options)} AS BLOB))"


@compiles(byte_length, "postgresql")
def _in_postgres(element: byte_length, compiler: SQLCompiler, **options: Any) -> str:
    return f"octet_length({compiler.process(element.clauses, **options)})"


def bytes_in(table: Table) -> ColumnElement[int]:
    texts = (cast(column, Text) for column in table.c if isinstance(column.type, JSON))
    return sum((func.coalesce(byte_length(text), 0) for text in texts), literal(ROW_BYTES))
