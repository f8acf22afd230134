import pytest

from cag_serve.knowledge.feeds.logical_types import DECIMAL, declared, from_extended_json
from cag_serve.knowledge.feeds.values import Kind, value_of


def decimal(scale):
    return {"type": "bytes", "name": DECIMAL, "parameters": {"scale": str(scale)}}


def time(name):
    return {"type": "int64", "name": f"io.debezium.time.{name}"}


@pytest.mark.parametrize(
    ("sent", "schema", "text"),
    [
        ("B88=", decimal(2), "19.99"),
        ("+DE=", decimal(2), "-19.99"),
        ("AeJA", decimal(2), "1234.56"),
        ("AQ==", decimal(8), "0.00000001"),
        ("AY7pD/bDc+DuTj8K0g==", decimal(4), "12345678901234567890123456.7890"),
        (19.99, decimal(2), "19.99"),
        ({"scale": 3, "value": "B88="}, None, "1.999"),
        (["B88=", "AQ=="], {"type": "array", "items": decimal(2)}, "19.99, 0.01"),
        (19737, time("Date"), "2024-01-15"),
        (-1, {"name": "org.apache.kafka.connect.data.Date"}, "1969-12-31"),
        (34_200_000, time("Time"), "09:30:00"),
        (-90_000_500_000, time("MicroTime"), "-25:00:00.5"),
        (1529507596945104, time("MicroTimestamp"), "2018-06-20 15:13:16.945104"),
        (1529507596000000001, time("NanoTimestamp"), "2018-06-20 15:13:16.000000001"),
        (-1, time("Timestamp"), "1969-12-31 23:59:59.999"),
        (9223372036825200000, time("MicroTimestamp"), "infinity"),
        (3 * 86_400_000_000, time("MicroDuration"), "3 days"),
        ("2018-06-20T13:13:16Z", time("ZonedTimestamp"), "2018-06-20T13:13:16Z"),
        ("B88=", {"type": "string"}, "B88="),
        ("B88=", declared("decimal(1)"), "199.9"),
        (1529507596000, declared("timestamp_ms"), "2018-06-20 15:13:16"),
        ("WiFi", declared("plain"), "WiFi"),
    ],
)
def test_a_value_is_written_as_the_database_shows_it(sent, schema, text):
    value = value_of("column", sent, schema)
    assert (value.text, value.kind) == (text, Kind.DECODED)


@pytest.mark.parametrize(
    ("column", "sent", "schema", "kind"),
    [
        ("price", "B88=", None, Kind.ENCODED),
        ("price", "AeJA", None, Kind.ENCODED),
        ("prices", ["B88="], None, Kind.ENCODED),
        ("releaseDate", 19737, None, Kind.ENCODED),
        ("updated_at", 1529507596000, None, Kind.ENCODED),
        ("released", 19737, None, Kind.UNCHECKED),
        ("lead_time", 5, None, Kind.UNCHECKED),
        ("name", "Book", None, Kind.UNCHECKED),
        ("name", "A steel kettle", None, Kind.DECODED),
        ("price", "not base64", decimal(2), Kind.MALFORMED),
        ("price", "AQ==", decimal(10**9), Kind.MALFORMED),
        ("day", 2**31, time("Date"), Kind.MALFORMED),
        ("photo", "B88=", {"type": "bytes"}, Kind.BINARY),
        ("tags", ["__debezium_unavailable_value"], None, Kind.UNCHANGED),
        ("counts", list(b"__debezium_unavailable_value"), None, Kind.UNCHANGED),
        ("body", "Look for __debezium_unavailable_value.", None, Kind.DECODED),
    ],
)
def test_a_value_that_cannot_be_trusted_says_so(column, sent, schema, kind):
    assert value_of(column, sent, schema).kind is kind


def test_mongodb_values_lose_their_wrappers():
    sent = """{"_id": {"$oid": "ab"}, "price": {"$numberDecimal": "19.99"},
        "strict": {"$date": 1529507596000}, "relaxed": {"$date": "2018-06-20T15:13:16Z"}}"""
    moment = "2018-06-20 15:13:16 UTC"
    assert list(from_extended_json(sent).values()) == ["ab", "19.99", moment, moment]
