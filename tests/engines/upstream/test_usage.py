"""What passes through is still paid for."""

import pytest

from tests.api.hosted import message, named_events
from tests.engines.upstream.replies import error

USAGE = {"input_tokens": 905, "input_tokens_details": {"cached_tokens": 900}, "output_tokens": 7}
TEXT = [{"type": "text", "text": "Hello."}]
PRICES = {"dear": {"input": 10e6, "cached_input": 1e6, "output": 100e6}}
DELTA = {"type": "response.output_text.delta", "delta": "a"}
DONE = {"type": "response.completed", "response": {"usage": USAGE}}
IN_FULL = (905, 7, 5 * 10 + 900 + 7 * 100)


@pytest.mark.parametrize(
    ("route", "reply", "expected"),
    [
        ("responses", lambda: {"usage": USAGE}, IN_FULL),
        ("responses", lambda: named_events(DELTA, DONE), IN_FULL),
        ("messages", lambda: message(TEXT, stream=False), IN_FULL),
        ("messages", lambda: message(TEXT, stream=True), IN_FULL),
        ("responses", lambda: named_events(DELTA, DELTA), (5, 2, 250)),
        ("images/generations", lambda: {"data": []}, (5, 0, 50)),
        ("responses", lambda: error("No."), (0, 0, None)),
        ("messages/count_tokens", lambda: {"input_tokens": 9}, (0, 0, None)),
    ],
)
async def test_a_forwarded_call_reports_its_usage(fake, engine_at, route, reply, expected):
    server = await fake(lambda _: reply())
    engine = engine_at(server.url, others=PRICES)
    response = await engine.forward("POST", route, "", b'{"model": "dear"}', {})
    async for _ in response.body:
        pass
    usage = response.usage()
    assert (usage.prompt_tokens, usage.completion_tokens, usage.cost) == expected
