"""Debezium's and MongoDB's encodings of numbers and times, written as a person reads them."""

import base64
import json
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

Schema = dict[str, Any]

EPOCH = datetime(1970, 1, 1)
MILLI = 10**3  # ticks a second
MICRO = 10**6
NANO = 10**9
MAX_SCALE = 16383  # PostgreSQL's
INFINITIES = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
CONNECT = "org.apache.kafka.connect.data"
DECIMAL = f"{CONNECT}.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

_WRAPPERS = ("$oid", "$uuid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")


class Binary(ValueError):
    """The value is bytes, which have no text."""


def show(value: Any, schema: Schema) -> str:
    """Raises an error for a value that does not fit its schema."""
    name = schema.get("name")
    if value is None:
        return ""
    if name == DECIMAL:
        return _decimal(value, int(schema["parameters"]["scale"]))
    if name == VARIABLE_DECIMAL or (not schema and _is_variable_decimal(value)):
        return _decimal(value["value"], value["scale"])
    if name in _TEMPORAL:
        return _TEMPORAL[name](value)
    if schema.get("type") == "bytes":
        raise Binary
    if isinstance(value, list):
        return ", ".join(show(each, schema.get("items", {})) for each in value)
    if isinstance(value, dict):
        return _structure(value, schema)
    return str(value)


def declared(column_type: str) -> Schema:
    """The schema for a type in a table's `columns`."""
    name, _, scale = column_type.rstrip(")").partition("(")
    if name == "decimal":
        return {"name": DECIMAL, "parameters": {"scale": scale}}
    return {"name": _DECLARED.get(name, name)}


def fields_of(schema: Schema) -> dict[str, Schema]:
    return {field["field"]: field for field in schema.get("fields") or []}


def _timestamp(ticks: int, per_second: int) -> str:
    if ticks in INFINITIES:
        return INFINITIES[ticks]
    seconds, rest = divmod(ticks, per_second)
    moment = EPOCH + timedelta(seconds=seconds)
    return moment.isoformat(" ") + _fraction(rest, per_second)


def _structure(value: dict[str, Any], schema: Schema) -> str:
    fields = fields_of(schema)
    parts = []
    for name, each in value.items():
        if each is not None and fields.get(name, {}).get("type") != "bytes":
            its_schema = fields.get(name) or schema.get("values", {})
            parts.append(f"{name}: {show(each, its_schema)}")
    return f"({', '.join(parts)})"


def _is_variable_decimal(value: Any) -> bool:
    is_pair = isinstance(value, dict) and value.keys() == {"scale", "value"}
    return is_pair and isinstance(value["value"], str)


def _decimal(value: str | float, scale: int) -> str:
    if not isinstance(value, str):  # the converter's decimal.format is NUMERIC
        return str(value)
    if abs(scale) > MAX_SCALE:
        raise ValueError("no database has this scale")
    unscaled = int.from_bytes(base64.b64decode(value, validate=True), signed=True)
    return format(Decimal(f"{unscaled}E{-scale}"), "f")


def _date(days: int) -> str:
    return date.isoformat(EPOCH + timedelta(days=days))


def _time(ticks: int, per_second: int) -> str:
    """MySQL's may be negative, or longer than a day."""
    seconds, rest = divmod(abs(ticks), per_second)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    sign = "-" if ticks < 0 else ""
    return f"{sign}{hours:02d}:{minutes:02d}:{seconds:02d}{_fraction(rest, per_second)}"


def _duration(ticks: int, per_second: int) -> str:
    length = timedelta(seconds=abs(ticks) / per_second)
    sign = "-" if ticks < 0 else ""
    return sign + str(length).removesuffix(", 0:00:00")


def _fraction(ticks: int, per_second: int) -> str:
    return format(Decimal(ticks) / per_second, "f").removeprefix("0")


_TEMPORAL: dict[str, Callable[[int], str]] = {
    "io.debezium.time.Date": _date,
    "io.debezium.time.Time": partial(_time, per_second=MILLI),
    "io.debezium.time.MicroTime": partial(_time, per_second=MICRO),
    "io.debezium.time.NanoTime": partial(_time, per_second=NANO),
    "io.debezium.time.Timestamp": partial(_timestamp, per_second=MILLI),
    "io.debezium.time.MicroTimestamp": partial(_timestamp, per_second=MICRO),
    "io.debezium.time.NanoTimestamp": partial(_timestamp, per_second=NANO),
    "io.debezium.time.MicroDuration": partial(_duration, per_second=MICRO),
    "io.debezium.time.NanoDuration": partial(_duration, per_second=NANO),
    f"{CONNECT}.Date": _date,
    f"{CONNECT}.Time": partial(_time, per_second=MILLI),
    f"{CONNECT}.Timestamp": partial(_timestamp, per_second=MILLI),
}
_DECLARED = {
    "date": "io.debezium.time.Date",
    "time_ms": "io.debezium.time.Time",
    "time_us": "io.debezium.time.MicroTime",
    "time_ns": "io.debezium.time.NanoTime",
    "timestamp_ms": "io.debezium.time.Timestamp",
    "timestamp_us": "io.debezium.time.MicroTimestamp",
    "timestamp_ns": "io.debezium.time.NanoTimestamp",
}


def from_extended_json(text: str) -> Any:
    """MongoDB's, in the strict form of events and the relaxed form of their keys."""
    return json.loads(text, object_hook=_unwrapped)


def _unwrapped(value: dict[str, Any]) -> Any:
    for wrapper in _WRAPPERS:
        if wrapper in value:
            return value[wrapper]
    if "$date" in value:
        return _moment(value["$date"])
    if "$timestamp" in value:
        return _moment(value["$timestamp"]["t"] * MILLI)
    if "$binary" in value:
        binary = value["$binary"]
        return binary["base64"] if isinstance(binary, dict) else binary
    return value


def _moment(value: int | str) -> str:
    is_written_out = isinstance(value, str) and "T" in value
    if is_written_out:
        return str(value).replace("T", " ").replace("Z", " UTC")
    return f"{_timestamp(int(value), MILLI)} UTC"
