import asyncio
import json

import pytest
from aiohttp import web

from cag_serve.core.errors import ModelTimedOut
from cag_serve.core.request import Request
from cag_serve.engines.base import complete
from tests.engines.upstream.replies import piece

STREAM = "text/event-stream"


def dripping(content_type, pieces):
    async def body():
        for each in pieces:
            yield each.encode()
            await asyncio.sleep(0.02)

    return lambda _: web.Response(body=body(), content_type=content_type)


def data(given):
    return f"data: {json.dumps(given)}\n\n"


@pytest.mark.parametrize(
    ("content_type", "sign_of_life"),
    [
        ("application/json", "\n"),
        (STREAM, ": still here\n\n"),
        (STREAM, 'event: ping\ndata: {"type": "ping"}\n\n'),
    ],
)
async def test_keep_alives_do_not_put_off_the_timeout(fake, engine_at, content_type, sign_of_life):
    server = await fake(dripping(content_type, [sign_of_life] * 100))
    engine = engine_at(server.url, timeout=0.2)
    with pytest.raises(ModelTimedOut):
        await complete(engine, Request.asking("Hello?", stream=content_type == STREAM))
    with pytest.raises(ModelTimedOut):
        response = await engine.forward("POST", "responses", "", b"{}", {})
        async for _ in response.body:
            pass


async def test_empty_chunks_are_keep_alives_and_words_are_not(fake, engine_at):
    def engine_for(server):
        return engine_at(server.url, timeout=0.8)

    asked = Request.asking("Hello?", stream=True)
    end = [data(piece("stop"))]
    empty = await fake(dripping(STREAM, [data(piece(content=""))] * 60 + end))
    with pytest.raises(ModelTimedOut):
        await complete(engine_for(empty), asked)
    slow = await fake(dripping(STREAM, [data(piece(content="a"))] * 60 + end))
    assert (await complete(engine_for(slow), asked))[0].text == "a" * 60
