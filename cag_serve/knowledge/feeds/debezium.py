"""Reads Debezium's JSON envelopes."""

import json
from dataclasses import dataclass
from typing import Any

from cag_serve.knowledge.feeds.logical_types import Schema, declared, fields_of, from_extended_json
from cag_serve.knowledge.feeds.positions import Position
from cag_serve.knowledge.feeds.values import Value, value_of
from cag_serve.knowledge.revisions import table_origin
from cag_serve.settings.knowledge import TableMapping

Row = dict[str, Value]

MONGODB_KEY = "_id"
_ROW_OPERATIONS = ("c", "r", "u", "d", "t")
# Of changes, schema changes, heartbeats, transactions and notifications.
_TELLING_FIELDS = {"op", "ddl", "ts_ms", "status", "aggregate_type"}


class Unusable(Exception):
    """Why an event cannot be applied. It quotes none of the event's values."""


@dataclass(frozen=True, slots=True)
class Message:
    """An event as it was delivered. Only Kafka delivers a key."""

    name: str  # to find it by, where it names no row
    value: Any
    key: Any = None


@dataclass(frozen=True, slots=True)
class Event:
    operation: str
    table_names: list[str]  # the fullest first
    mapping: TableMapping
    position: Position
    key: list[str]  # the primary key's columns, where they are known
    before: Row
    after: Row
    undecoded: Row  # whichever of the two names the row, as it was sent

    @property
    def origins(self) -> tuple[str, ...]:
        return tuple(map(table_origin, self.table_names))


def is_from_debezium(value: Any) -> bool:
    payload = _payload(value)
    is_tombstone = payload is None
    return is_tombstone or (isinstance(payload, dict) and bool(payload.keys() & _TELLING_FIELDS))


def event_of(message: Message, tables: dict[str, TableMapping]) -> Event | None:
    """None for one that changes no row of a mapped table."""
    if not is_from_debezium(message.value):
        raise Unusable("it is not a Debezium envelope in JSON")
    envelope = _payload(message.value)
    if envelope is None or envelope.get("op") not in _ROW_OPERATIONS:
        return None
    source = envelope.get("source")
    if not isinstance(source, dict):
        raise Unusable("it has no source")
    names = _table_names(source)
    mapping = next((tables[name] for name in names if name in tables), None)
    if mapping is None:
        return None

    schemas = _column_schemas(message.value, mapping)
    before = envelope.get("before") or envelope.get("filter")
    after = envelope.get("after")
    is_mongodb = "collection" in source
    if is_mongodb and not before and not after and message.key:
        before = f'{{"{MONGODB_KEY}": {_payload(message.key)["id"]}}}'
    return Event(
        envelope["op"],
        names,
        mapping,
        Position.of(envelope),
        [MONGODB_KEY] if is_mongodb else mapping.key,
        _row(before, schemas),
        _row(after, schemas),
        _undecoded(after or before),
    )


def _payload(value: Any) -> Any:
    return value["payload"] if isinstance(value, dict) and "payload" in value else value


def _table_names(source: dict[str, Any]) -> list[str]:
    table = str(source.get("table") or source.get("collection"))
    within = [source[key] for key in ("schema", "db") if source.get(key)]
    return [f"{name}.{table}" for name in within] + [table]


def _column_schemas(value: dict[str, Any], mapping: TableMapping) -> dict[str, Schema]:
    sides = fields_of(value.get("schema") or {})
    sent = fields_of(sides.get("after") or sides.get("before") or {})
    return {name: declared(kind) for name, kind in mapping.columns.items()} | sent


def _row(sent: Any, schemas: dict[str, Schema]) -> Row:
    if isinstance(sent, str):  # a MongoDB document, whose values name their own types
        return {name: value_of(name, value, {}) for name, value in from_extended_json(sent).items()}
    return {name: value_of(name, value, schemas.get(name)) for name, value in (sent or {}).items()}


def _undecoded(sent: Any) -> Row:
    row = json.loads(sent) if isinstance(sent, str) else sent or {}
    return {name: Value(None if value is None else str(value)) for name, value in row.items()}
