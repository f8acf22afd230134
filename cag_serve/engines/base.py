"""What every engine takes and gives."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from cag_serve.request import Request


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )

    @property
    def total(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of one choice. `extra` holds other message fields, such as `refusal`."""

    text: str = ""
    index: int = 0
    finish: str | None = None
    usage: Usage | None = None
    tool_calls: list[dict[str, Any]] | None = None
    logprobs: list[dict[str, Any]] | None = None
    extra: dict[str, Any] | None = None
    progress: str | None = None


@dataclass(slots=True)
class Choice:
    text: str = ""
    finish: str | None = None
    tool_calls: dict[int, dict[str, Any]] = field(default_factory=dict)
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    name: str

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]: ...

    def shorten(self, text: str, tokens: int, of: int) -> str:
        """The start of `text`, which is `of` tokens long, in at most `tokens` tokens."""

    def is_dead(self) -> bool: ...

    async def close(self) -> None: ...


def assemble(deltas: Iterable[Delta]) -> tuple[list[Choice], Usage]:
    choices: dict[int, Choice] = {}
    usage = Usage()
    for delta in deltas:
        choice = choices.setdefault(delta.index, Choice())
        choice.text += delta.text
        choice.finish = delta.finish or choice.finish
        choice.logprobs += delta.logprobs or []
        for name, value in (delta.extra or {}).items():
            known = choice.extra.get(name)
            choice.extra[name] = known + value if isinstance(known, str | list) else value
        for piece in delta.tool_calls or []:
            _extend_call(choice.tool_calls.setdefault(piece.get("index", 0), {}), piece)
        if delta.usage:
            usage += delta.usage
    return [choices[index] for index in sorted(choices)], usage


async def complete(engine: Engine, request: Request) -> tuple[Choice, Usage]:
    choices, usage = assemble([delta async for delta in engine.generate(request)])
    return choices[0], usage


async def all_choices(engine: Engine, request: Request) -> AsyncGenerator[Delta, None]:
    """Asks again until there are `n` choices; many engines give one whatever is asked."""
    given, wanted = 0, request.options.get("n", 1)
    while given < wanted:
        offset = given
        async with aclosing(engine.generate(request)) as deltas:
            async for delta in deltas:
                if offset + delta.index < wanted:
                    given = max(given, offset + delta.index + 1)
                    yield replace(delta, index=offset + delta.index) if offset else delta
        if (seed := request.options.get("seed")) is not None:
            request = replace(request, options=request.options | {"seed": seed + 1})


def _extend_call(call: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, value in piece.items():
        if name == "function" and value:
            function = call.setdefault("function", {"name": "", "arguments": ""})
            for part in ("name", "arguments"):
                function[part] += value.get(part) or ""
        elif name != "index" and value is not None:
            call[name] = value
