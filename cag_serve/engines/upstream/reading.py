"""Reads a chat or text completion, whole or in chunks, as the compatible servers write it."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any

import aiohttp
import orjson

from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.errors import ModelDown
from cag_serve.core.request import without
from cag_serve.engines.upstream.calls import CallNumbers
from cag_serve.engines.upstream.refusals import late_refusal
from cag_serve.engines.upstream.usage import priced, tokens_in
from cag_serve.settings.model import Prices

_USUAL = {"role", "content", "tool_calls"}
# The server writes these itself. `obfuscation` pads one chunk.
_OWN_FIELDS = {"id", "object", "created", "model", "choices", "usage", "cag", "obfuscation"}
_BROKE_OFF = {"error", "abort", "insufficient_system_resource", "network_error"}
_FINISHES = {
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence", "tool_use"), "stop"),
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety", "recitation", "sensitive"), "content_filter"),
}


def is_streamed(response: aiohttp.ClientResponse) -> bool:
    return response.content_type == "text/event-stream"


async def objects_in(response: aiohttp.ClientResponse) -> AsyncIterator[dict[str, Any]]:
    """The body, or the data of each of its events."""
    if not is_streamed(response):
        yield orjson.loads(await response.read())
        return
    data = b""
    async for line in response.content:
        if not line.startswith(b"data:"):
            continue
        data += line.removeprefix(b"data:").strip()
        if data in (b"", b"[DONE]"):
            data = b""
            continue
        try:
            event = orjson.loads(data)
        except ValueError:  # an event may have several lines
            continue
        data = b""
        yield event
    if data:
        raise cut_off()


def cut_off() -> ModelDown:
    return ModelDown("The upstream's answer was cut off.", code="upstream_cut_off")


class Reader:
    """Turns the chunks of one reply into deltas."""

    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        self._calls: defaultdict[int, CallNumbers] = defaultdict(CallNumbers)
        self._begun: set[int] = set()
        self._finished: set[int] = set()
        self._written = 0  # bytes
        self._usage: dict[str, Any] = {}
        self.envelope: dict[str, Any] = {}

    @property
    def is_complete(self) -> bool:
        return bool(self._finished) and self._begun <= self._finished

    def deltas(self, chunk: dict[str, Any]) -> Iterator[Delta]:
        if chunk.get("error"):
            raise late_refusal(chunk["error"])
        self._usage = chunk.get("usage") or self._usage
        self.envelope |= {name: chunk[name] for name in chunk.keys() - _OWN_FIELDS if chunk[name]}
        for choice in chunk.get("choices") or []:
            delta = self._delta(choice)
            if delta.is_of_a_choice:
                (self._finished if delta.finish else self._begun).add(delta.index)
                self._written += len(delta.text.encode())
                yield delta

    def usage(self, sent_bytes: int, prices: Prices) -> Usage:
        estimate = {
            "prompt_tokens": tokens_in(sent_bytes),
            "completion_tokens": tokens_in(self._written),
        }
        return priced(self._usage or estimate, prices)

    def _delta(self, choice: dict[str, Any]) -> Delta:
        if choice.get("error"):
            raise late_refusal(choice["error"])
        index = choice.get("index") or 0
        message = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        extra = {name: value for name, value in without(message, *_USUAL).items() if value}
        text = message.get("content") or ""
        if isinstance(text, list):
            extra |= _beside_the_text(text)
            text = _text_in(text)
        calls = [
            self._calls[index].numbered(piece, is_whole=not self._streamed)
            for piece in message.get("tool_calls") or []
        ]
        return Delta(
            text=text,
            index=index,
            finish=self._finish(choice.get("finish_reason"), index),
            tool_calls=calls or None,
            logprobs=_logprobs(choice.get("logprobs") or {}),
            extra=extra or None,
        )

    def _finish(self, given: str | None, index: int) -> str | None:
        if not given and self._streamed:
            return None
        finish = (given or "stop").lower().partition(":")[0]  # Gemini may add ": CAUSE"
        if finish in _BROKE_OFF:
            raise cut_off()
        finish = _FINISHES.get(finish, finish)
        return "tool_calls" if finish == "stop" and self._calls[index] else finish


def _text_in(parts: str | list[dict[str, Any]]) -> str:
    if isinstance(parts, str):
        return parts
    return "".join(part["text"] for part in parts if part.get("type", "text") == "text")


def _beside_the_text(parts: list[dict[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for part in parts:
        kind = part.get("type", "text")
        if kind in ("thinking", "refusal"):
            name = "reasoning_content" if kind == "thinking" else kind
            fields[name] = fields.get(name, "") + _text_in(part[kind])
        elif kind != "text":
            fields.setdefault("content_parts", []).append(part)
    return fields


def _logprobs(given: dict[str, Any]) -> list[dict[str, Any]] | None:
    if "tokens" not in given:
        return given.get("content")
    tops = given.get("top_logprobs") or [None] * len(given["tokens"])
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": t, "logprob": p} for t, p in (top or {}).items()],
        }
        for token, logprob, top in zip(given["tokens"], given["token_logprobs"], tops, strict=True)
    ]
