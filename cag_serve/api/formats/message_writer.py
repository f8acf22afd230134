"""A reply as one of Anthropic's messages, whole or as server-sent events."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from typing import Any

import orjson

from cag_serve.api.errors import anthropic_error, as_failure
from cag_serve.api.formats.blocks import Block, Blocks, BlockStep
from cag_serve.api.formats.render import cag_object, completion_id, event, usage_detail
from cag_serve.core.deltas import Usage
from cag_serve.core.errors import ModelFailed
from cag_serve.core.reply import Reply

# By kind of block: the type of its deltas, and their field.
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "refusal": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class MessageWriter:
    def __init__(self, reply: Reply, model: str, show_thinking: bool) -> None:
        self._reply = reply
        self._model = model
        self._blocks = Blocks(show_thinking, with_signatures=True)

    def whole(self) -> dict[str, Any]:
        self._blocks.read(self._reply)
        content = [self._content(block) for block in self._blocks.all]
        return self._message() | {"content": content} | self._ending()

    async def events(self) -> AsyncGenerator[bytes, None]:
        yield _event("message_start", message=self._message())
        try:
            async with aclosing(self._blocks.stream(self._reply, self._events_of)) as events:
                async for each in events:
                    yield each
        except Exception as error:
            yield event(anthropic_error(as_failure(error)), "error")
            return
        yield _event("message_delta", delta=self._ending(), **self._accounts())
        yield _event("message_stop")

    def _message(self) -> dict[str, Any]:
        return {
            "id": completion_id("msg_", self._reply),
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        } | self._accounts()

    def _accounts(self) -> dict[str, Any]:
        return {"usage": _usage(self._blocks.usage), "cag": cag_object(self._reply.outcome)}

    def _events_of(self, step: BlockStep) -> Iterator[bytes]:
        block = step.block
        if step.action == "open":
            content = self._content(block)
            yield _event("content_block_start", index=block.index, content_block=content)
        elif step.action == "close":
            if block.signature:
                signed = {"type": "signature_delta", "signature": block.signature}
                yield _event("content_block_delta", index=block.index, delta=signed)
            yield _event("content_block_stop", index=block.index)
        else:
            kind, field = _DELTAS[block.kind]
            text = step.text
            if block.kind == "call":
                text = orjson.dumps(self._input(block)).decode()
            delta = {"type": kind, field: text}
            yield _event("content_block_delta", index=block.index, delta=delta)

    def _content(self, block: Block) -> dict[str, Any]:
        if block.kind == "reasoning":
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        if block.kind == "sealed":
            return {"type": "redacted_thinking", "data": block.text}
        if block.kind == "call":
            name = block.call.get("function", {}).get("name")
            call = {"id": block.call.get("id"), "name": name, "input": self._input(block)}
            return {"type": "tool_use"} | call
        return {"type": "text", "text": block.text}

    def _input(self, block: Block) -> dict[str, Any]:
        with suppress(orjson.JSONDecodeError):
            if isinstance(arguments := orjson.loads(block.text or "{}"), dict):
                return arguments
        if self._blocks.choice.finish == "length":
            return {}
        raise ModelFailed("The model called a tool with arguments that are not a JSON object.")

    def _ending(self) -> dict[str, str | None]:
        met = self._blocks.choice.extra.get("stop_sequence")
        if met and self._blocks.choice.finish == "stop":
            return {"stop_reason": "stop_sequence", "stop_sequence": met}
        return {"stop_reason": self._stop_reason(), "stop_sequence": None}

    def _stop_reason(self) -> str:
        choice = self._blocks.choice
        if choice.finish == "length":
            return "max_tokens"
        if choice.finish == "content_filter" or choice.extra.get("refusal"):
            return "refusal"
        return "tool_use" if choice.tool_calls else "end_turn"


def _event(kind: str, **fields: Any) -> bytes:
    return event({"type": kind, **fields}, kind)


def _usage(usage: Usage) -> dict[str, int]:
    """Anthropic's input tokens leave out those that a prompt cache read or wrote."""
    read = usage_detail(usage, "prompt_tokens_details", "cached_tokens")
    written = usage_detail(usage, "prompt_tokens_details", "cache_write_tokens")
    return {
        "input_tokens": max(usage.prompt_tokens - read - written, 0),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.completion_tokens,
    }
