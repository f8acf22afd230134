"""A reply as a response of OpenAI's Responses API, whole or as server-sent events."""

import secrets
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from itertools import count
from typing import Any

from cag_serve.api.errors import as_failure
from cag_serve.api.formats.blocks import Block, Blocks, BlockStep
from cag_serve.api.formats.plain_tools import call_as_asked
from cag_serve.api.formats.render import cag_object, completion_id, event, usage_detail
from cag_serve.core.deltas import Usage
from cag_serve.core.reply import Reply
from cag_serve.engines.upstream.responses import flat

_ECHOED: dict[str, Any] = {
    "instructions": None,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
}
_WHY_CUT = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ID_PREFIXES = {"reasoning": "rs", "sealed": "rs", "text": "msg", "refusal": "msg", "call": "fc"}
# By kind of block: the event that carries its text, and that text's field when it is done.
_TEXT_EVENTS = {
    "reasoning": ("reasoning_summary_text", "text"),
    "text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "call": ("function_call_arguments", "arguments"),
}
_PART_EVENTS = {
    "reasoning": "reasoning_summary_part",
    "text": "content_part",
    "refusal": "content_part",
}


class ResponseWriter:
    def __init__(self, reply: Reply, model: str, given: dict[str, Any]) -> None:
        self._reply = reply
        self._given = given
        self._blocks = Blocks(show_reasoning=bool((given.get("reasoning") or {}).get("summary")))
        self._id_stem = secrets.token_hex(12)
        self._numbers = count()
        echoed = {name: given.get(name, default) for name, default in _ECHOED.items()}
        self._head: dict[str, Any] = echoed | {
            "id": completion_id("resp_", reply),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
        }

    def whole(self) -> dict[str, Any]:
        self._blocks.read(self._reply)
        return self._finished()

    async def events(self) -> AsyncGenerator[bytes, None]:
        yield self._event("created", response=self._head)
        yield self._event("in_progress", response=self._head)
        try:
            async with aclosing(self._blocks.stream(self._reply, self._events_of)) as events:
                async for each in events:
                    yield each
        except Exception as error:
            failure = {"code": "server_error", "message": str(as_failure(error))}
            failed = self._head | {"status": "failed", "error": failure}
            yield self._event("failed", response=failed)
            return
        response = self._finished()
        yield self._event(response["status"], response=response)

    @property
    def _why_cut(self) -> str | None:
        return _WHY_CUT.get(self._blocks.choice.finish or "")

    @property
    def _status(self) -> str:
        return "incomplete" if self._why_cut else "completed"

    def _finished(self) -> dict[str, Any]:
        return self._head | {
            "status": self._status,
            "incomplete_details": self._why_cut and {"reason": self._why_cut},
            "output": [self._item(block, self._status) for block in self._blocks.all],
            "usage": _usage(self._blocks.usage),
            "cag": cag_object(self._reply.outcome),
        }

    def _events_of(self, step: BlockStep) -> Iterator[bytes]:
        block = step.block
        place = self._place(block)
        part_event = _PART_EVENTS.get(block.kind)
        text_event, field = _TEXT_EVENTS.get(block.kind, ("", ""))
        if block.kind == "call" and "input" in self._item(block, self._status):
            text_event = ""  # a custom tool's text is not these arguments, and comes with its item
        logprobs: dict[str, Any] = {"logprobs": []} if block.kind == "text" else {}
        if step.action == "open":
            item = self._item(block, "in_progress")
            yield self._event("output_item.added", output_index=block.index, item=item)
            if part_event:
                yield self._event(f"{part_event}.added", part=_part(block), **place)
        elif step.action == "grow":
            if text_event:
                yield self._event(f"{text_event}.delta", delta=step.text, **place, **logprobs)
        else:
            item = self._item(block, self._status)
            if text_event:
                name = {"name": item["name"]} if block.kind == "call" else {}
                done = {field: block.text} | name | logprobs
                yield self._event(f"{text_event}.done", **done, **place)
            if part_event:
                yield self._event(f"{part_event}.done", part=_part(block), **place)
            yield self._event("output_item.done", output_index=block.index, item=item)

    def _place(self, block: Block) -> dict[str, Any]:
        place = {"item_id": self._id(block), "output_index": block.index}
        if block.kind == "call":
            return place
        return place | {"summary_index" if block.kind == "reasoning" else "content_index": 0}

    def _item(self, block: Block, status: str) -> dict[str, Any]:
        id = self._id(block)
        parts = [_part(block)] if block.text else []
        if block.kind == "sealed":
            return {"id": id, "type": "reasoning", "summary": [], "encrypted_content": block.text}
        if block.kind == "reasoning":
            return {"id": id, "type": "reasoning", "summary": parts}
        if block.kind == "call":
            name = block.call.get("function", {}).get("name")
            call = call_as_asked(name, block.text, self._given)
            return {"id": id, "call_id": block.call.get("id"), "status": status} | call
        message = {"role": "assistant", "content": parts}
        return {"id": id, "type": "message", "status": status} | message

    def _id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self._id_stem}{block.index}"

    def _event(self, kind: str, /, **fields: Any) -> bytes:
        name = f"response.{kind}"
        return event({"type": name, "sequence_number": next(self._numbers), **fields}, name)


def _part(block: Block) -> dict[str, Any]:
    if block.kind == "reasoning":
        return {"type": "summary_text", "text": block.text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": block.text}
    annotations = [flat(note) for note in block.annotations if "type" in note]
    return {"type": "output_text", "text": block.text, "annotations": annotations}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {
            name: usage_detail(usage, "prompt_tokens_details", name)
            for name in ("cached_tokens", "cache_write_tokens")
        },
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total,
    }
