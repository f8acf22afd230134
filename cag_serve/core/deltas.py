"""An answer in pieces, as a model writes it, and those pieces put together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_STREAMED = {"arguments", "data", "transcript"}  # in pieces, within `function_call` and `audio`


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0  # those of the completion that the client does not see
    details: dict[str, Any] | None = None  # the upstream's usage, but for its three totals
    cost: float | None = None  # at the prices of the upstream that answered, if all is priced

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        is_priced = all(each.cost is not None or not each.total for each in (self, other))
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            _sum_of(self.details, other.details),
            sum(costs) if costs and is_priced else None,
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
    max_age: float | None = None  # how long the model's server lets a shared cache keep it
    headers: dict[str, str] | None = None  # on the first: the upstream's request ids and limits
    model: str | None = None  # on the first: the fallback that answers, if one does
    envelope: dict[str, Any] | None = None  # on the last: the upstream's fields beside `choices`

    @property
    def is_of_a_choice(self) -> bool:
        return bool(self.text or self.finish or self.tool_calls or self.extra or self.logprobs)


@dataclass(slots=True)
class Choice:
    text: str = ""
    finish: str | None = None
    tool_calls: dict[int, dict[str, Any]] = field(default_factory=dict)
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


def assemble(deltas: Iterable[Delta]) -> tuple[list[Choice], Usage]:
    choices: dict[int, Choice] = {}
    usage = Usage()
    for delta in deltas:
        choice = choices.setdefault(delta.index, Choice())
        choice.text += delta.text
        choice.finish = delta.finish or choice.finish
        choice.logprobs += delta.logprobs or []
        for name, value in (delta.extra or {}).items():
            choice.extra[name] = _joined(choice.extra.get(name), value)
        for piece in delta.tool_calls or []:
            _extend_call(choice.tool_calls.setdefault(piece.get("index", 0), {}), piece)
        if delta.usage:
            usage += delta.usage
    return [choices[index] for index in sorted(choices)], usage


def _joined(known: Any, more: Any) -> Any:
    """Texts and lists grow from piece to piece. An object gains fields."""
    if isinstance(known, dict) and isinstance(more, dict):
        new = {name: value for name, value in more.items() if value is not None}
        grown = {name: _joined(known.get(name), new[name]) for name in new.keys() & _STREAMED}
        return known | new | grown
    if type(known) in (str, list) and type(more) is type(known):
        return known + more
    return more


def _extend_call(call: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, value in piece.items():
        if name == "function" and value:
            function = call.setdefault("function", {"name": "", "arguments": ""})
            for part in ("name", "arguments"):
                function[part] += value.get(part) or ""
        elif name != "index" and value is not None:
            call[name] = value


def _sum_of(first: Any, second: Any) -> Any:
    """Adds up the counts in two usages' details."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {name: _sum_of(first.get(name), second.get(name)) for name in first | second}
    if type(first) in (int, float) and type(second) in (int, float):
        return first + second
    return first if second is None else second
