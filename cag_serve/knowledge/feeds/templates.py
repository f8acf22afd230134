"""Fills a table's templates from a row."""

from cag_serve.knowledge.feeds.debezium import Row, Unusable
from cag_serve.knowledge.feeds.values import Kind
from cag_serve.settings.knowledge import COLUMN, TableMapping

_PROBLEMS = {
    Kind.ENCODED: "looks like an encoded decimal or time, and the event has no schema:"
    " turn schemas on, or give its type in the table's `columns`",
    Kind.MALFORMED: "does not fit its type",
    Kind.BINARY: "is binary",
    Kind.UNCHANGED: "was left out as unchanged, and its text is not stored:"
    " take a snapshot, or set REPLICA IDENTITY FULL",
}


def fill(template: str, row: Row) -> str:
    return COLUMN.sub(lambda found: row[found[1]].text or "", template)


def id_of(mapping: TableMapping, row: Row) -> str | None:
    """None if the row lacks what its id is made of."""
    columns = COLUMN.findall(mapping.id)
    if any(name not in row or row[name].kind is Kind.UNCHANGED for name in columns):
        return None
    if columns and not any(row[name].text for name in columns):
        return None
    return fill(mapping.id, row)


def certain_id(mapping: TableMapping, row: Row) -> str | None:
    """Of a row that may hold only its key."""
    id = id_of(mapping, row)
    if id is None or any(row[name].may_be_filler for name in COLUMN.findall(mapping.id)):
        return None
    return id


def text_of(mapping: TableMapping, row: Row) -> str:
    if mapping.text:
        return fill(mapping.text, row)
    written = [name for name in _all_but_binary(row) if row[name].text is not None]
    return "\n".join(f"{name}: {row[name].text}" for name in written)


def shown_columns(mapping: TableMapping, row: Row) -> list[str]:
    """Those that the document is made of. Raises Unusable unless each has a text to trust."""
    templates = [mapping.text or "", mapping.title or "", *(mapping.tenants or ())]
    names = COLUMN.findall(" ".join(templates))
    if not mapping.text:
        names += _all_but_binary(row)
    for name in names:
        if name not in row:
            raise Unusable(f"it has no column {name!a}, which knowledge.tables names")
        if problem := _PROBLEMS.get(row[name].kind):
            raise Unusable(f"its column {name!a} {problem}")
    return names


def _all_but_binary(row: Row) -> list[str]:
    return [name for name, value in row.items() if value.kind is not Kind.BINARY]
