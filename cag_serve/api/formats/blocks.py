"""An answer as a row of blocks, which is how Responses and Anthropic's Messages both show it."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Literal

from cag_serve.api.formats import sealing
from cag_serve.api.formats.render import comment
from cag_serve.core.deltas import Choice, Delta, Usage, assemble
from cag_serve.core.reply import Reply
from cag_serve.engines.upstream.messages import thinking_in

Kind = Literal["reasoning", "text", "refusal", "sealed", "call"]  # sealed: for the model alone


@dataclass(slots=True)
class Block:
    kind: Kind
    index: int
    text: str = ""  # of a call, its arguments
    call: dict[str, Any] = field(default_factory=dict)
    annotations: list[dict[str, Any]] = field(default_factory=list)  # of a text
    signature: str = ""  # of reasoning, by Anthropic


@dataclass(frozen=True, slots=True)
class BlockStep:
    action: Literal["open", "grow", "close"]
    block: Block
    text: str = ""


class Blocks:
    """Text is given as it arrives. Calls wait for the end, since their pieces may interleave."""

    def __init__(self, show_reasoning: bool, with_signatures: bool = False) -> None:
        """`with_signatures`: Anthropic's thinking is given back as it came, each in its place."""
        self.all: list[Block] = []
        self.choice = Choice()
        self.usage = Usage()
        self._show_reasoning = show_reasoning
        self._with_signatures = with_signatures
        self._deltas: list[Delta] = []
        self._thinking: dict[int, dict[str, Any]] = {}  # by place, until that is reached

    def read(self, reply: Reply) -> None:
        """A whole answer, when nobody watches the steps."""
        for delta in reply.ready:
            list(self._add(delta))
        list(self._end())

    async def stream(
        self, reply: Reply, events_of: Callable[[BlockStep], Iterator[bytes]]
    ) -> AsyncGenerator[bytes, None]:
        async with aclosing(reply.deltas()) as deltas:
            async for delta in deltas:
                if delta.progress:
                    yield comment(delta.progress)
                for step in self._add(delta):
                    yield b"".join(events_of(step))
        for step in self._end():
            yield b"".join(events_of(step))

    def _add(self, delta: Delta) -> Iterator[BlockStep]:
        self._deltas.append(delta)
        if delta.index:  # neither format has room for a second choice
            return
        extra = delta.extra or {}
        reasoning = extra.get("reasoning_content") or extra.get("reasoning")
        if thinking := self._signed(extra):
            reasoning = None  # a hit has the same text in both
            self._thinking |= thinking
            yield from self._sign()
        pieces: dict[Kind, Any] = {
            "reasoning": self._show_reasoning and reasoning,
            "text": delta.text,
            "refusal": extra.get("refusal"),
        }
        for kind, text in pieces.items():
            if text and isinstance(text, str):
                if not self.all or self.all[-1].kind != kind or self.all[-1].signature:
                    yield from self._think()
                    yield from self._open(kind, {})
                yield self._grow(text)

    def _end(self) -> Iterator[BlockStep]:
        choices, self.usage = assemble(self._deltas)
        self.choice = choices[0]
        if text := next((block for block in self.all if block.kind == "text"), None):
            text.annotations = self.choice.extra.get("annotations", [])
        if not self._signed(self.choice.extra) and (sealed := sealing.seal(self.choice)):
            yield from self._open("sealed", {}, sealed)
        for call in self.choice.tool_calls.values():
            yield from self._think()
            yield from self._open("call", call)
            yield self._grow(call.get("function", {}).get("arguments") or "{}")
        yield from self._think(up_to=max(self._thinking, default=0))
        if self.all:
            yield BlockStep("close", self.all[-1])

    def _signed(self, fields: dict[str, Any]) -> dict[int, dict[str, Any]]:
        return thinking_in(fields) if self._with_signatures else {}

    def _sign(self) -> Iterator[BlockStep]:
        """Ends the reasoning that has been arriving, or gives the thinking that is due."""
        last = self.all[-1] if self.all else None
        if last and last.kind == "reasoning" and not last.signature:
            last.signature = self._thinking.pop(min(self._thinking)).get("signature", "")
        yield from self._think()

    def _think(self, up_to: int = 0) -> Iterator[BlockStep]:
        while self._thinking and min(self._thinking) <= max(up_to, len(self.all)):
            thinking = self._thinking.pop(min(self._thinking))
            if "data" in thinking:
                yield from self._open("sealed", {}, thinking["data"])
            else:
                yield from self._open("reasoning", {})
                yield self._grow(thinking["thinking"])
                self.all[-1].signature = thinking["signature"]

    def _open(self, kind: Kind, call: dict[str, Any], text: str = "") -> Iterator[BlockStep]:
        if self.all:
            yield BlockStep("close", self.all[-1])
        self.all.append(Block(kind, len(self.all), text, call))
        yield BlockStep("open", self.all[-1])

    def _grow(self, text: str) -> BlockStep:
        self.all[-1].text += text
        return BlockStep("grow", self.all[-1], text)
