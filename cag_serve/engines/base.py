"""What every engine takes and gives."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from cag_serve.core.deltas import Choice, Delta, Usage, assemble
from cag_serve.core.errors import ModelFailed
from cag_serve.core.request import Message, Request

OnFailure = Callable[[str, str], None]  # is told a model's name, and the kind of its failure


class Engine(Protocol):
    name: str
    is_local: bool  # it runs in this process, where time is the cost

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]: ...

    def shorten(self, text: str, tokens: int, of: int) -> str:
        """The start of `text`, which is `of` tokens long, in at most `tokens` tokens."""

    def asking_for_letters(self, request: Request, alphabet: str, count: int) -> Request:
        """`request` with what makes the reply `count` letters, and gives their probabilities."""

    def is_dead(self) -> bool: ...

    async def close(self) -> None: ...


class OwnCall(Request):
    """A request that the server makes up while a client waits for its answer."""


@dataclass(frozen=True, slots=True)
class LetterCall(Request):
    """A local engine replies with one letter for each of `prompts`, and each letter's odds."""

    prompts: list[list[Message]] = field(default_factory=list)


def is_own_call(request: Request) -> bool:
    """Whether its options are the server's, and so can be given up if a model refuses them."""
    return isinstance(request, OwnCall) or request.purpose in ("check", "plan", "warm")


@dataclass(frozen=True, slots=True)
class RawResponse:
    """An upstream's response, not yet read. Call `close` whether it is read or not."""

    status: int
    headers: dict[str, str]  # those that are safe to pass on, in lower case
    body: AsyncIterator[bytes]
    close: Callable[[], None]
    usage: Callable[[], Usage] = Usage  # priced; for what has been read of the body


@runtime_checkable
class Forwarder(Protocol):
    """An engine with a server behind it, which may have routes that we do not serve."""

    async def forward(
        self, method: str, route: str, query: str, body: bytes, headers: Mapping[str, str]
    ) -> RawResponse:
        """`route` is the decoded path below the base URL; `query` is as the client sent it."""


async def complete(engine: Engine, request: Request) -> tuple[Choice, Usage]:
    choices, usage = assemble([delta async for delta in engine.generate(request)])
    return choices[0], usage


async def all_choices(engine: Engine, request: Request) -> AsyncGenerator[Delta, None]:
    """Asks again until there are `n` choices; many engines give one whatever is asked."""
    given = 0
    wanted = request.options.get("n", 1)
    while given < wanted:
        offset = given
        async with aclosing(engine.generate(request)) as deltas:
            async for delta in deltas:
                if offset + delta.index < wanted:
                    given = max(given, offset + delta.index + 1)
                    yield replace(delta, index=offset + delta.index) if offset else delta
        if (seed := request.options.get("seed")) is not None:
            request = replace(request, options=request.options | {"seed": seed + 1})


class TextEngine:
    """All of an engine but `generate`, for one that has no model in this process."""

    is_local = False

    def __init__(self, name: str) -> None:
        self.name = name

    def shorten(self, text: str, tokens: int, of: int) -> str:
        return text[: len(text) * tokens // of]

    def asking_for_letters(self, request: Request, alphabet: str, count: int) -> Request:
        return request

    def is_dead(self) -> bool:
        return False

    async def close(self) -> None:
        return


class AbsentEngine(TextEngine):
    """For a cache whose answers come from elsewhere: only its caller can generate."""

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        raise ModelFailed("This cache has no model to generate with.")
