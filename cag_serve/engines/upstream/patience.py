"""Gives up on an upstream that keeps its connection alive and says nothing."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import ModelTimedOut

T = TypeVar("T")

_KEEP_ALIVE = re.compile(
    rb'\s*(:.*|event:.*|data:\s*(\{\s*("type":\s*"(ping|keep.?alive)".*)?\})?\s*)?'
)


async def while_it_advances(
    pieces: AsyncGenerator[T, None], advances: Callable[[T], bool], seconds: float
) -> AsyncGenerator[T, None]:
    """The time that our own reader takes over a piece does not count."""
    clock = asyncio.get_running_loop().time
    left = seconds
    async with aclosing(pieces):
        while True:
            began = clock()
            try:
                async with asyncio.timeout(left):
                    piece = await anext(pieces)
            except StopAsyncIteration:
                return
            except TimeoutError:
                raise timed_out() from None
            left = seconds if advances(piece) else left - (clock() - began)
            yield piece


def timed_out() -> ModelTimedOut:
    return ModelTimedOut("The upstream model timed out: it wrote nothing for model.timeout.")


def writes_something(delta: Delta) -> bool:
    return bool(delta.text.strip() or delta.tool_calls or delta.extra or delta.finish)


def holds_something(piece: bytes) -> bool:
    return not all(map(_KEEP_ALIVE.fullmatch, piece.splitlines()))
