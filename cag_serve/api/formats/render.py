"""A reply as an HTTP response, whole or as server-sent events, and as OpenAI's completions."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol

import orjson
from starlette.responses import Response, StreamingResponse

from cag_serve.api.errors import as_failure, openai_error
from cag_serve.api.payloads import json_response
from cag_serve.cache.advice import advice_on
from cag_serve.core.deltas import Choice, Delta, Usage, assemble
from cag_serve.core.ids import completion_ending, show_id
from cag_serve.core.reply import NO_PLACE, Outcome, Reply


def completion_id(prefix: str, reply: Reply) -> str:
    return prefix + completion_ending(reply.outcome.wording_id, reply.outcome.hit_id, reply.serial)


def _headers_of(reply: Reply) -> dict[str, str]:
    """With the upstream's request id and rate limits, if it has been asked by now."""
    upstream = next((delta.headers for delta in reply.ready if delta.headers), {})
    return upstream | {"Cache-Status": _cache_status(reply)}


def _cache_status(reply: Reply) -> str:
    outcome = reply.outcome
    if outcome.cache in ("exact", "semantic"):
        return f"cag; hit; detail={outcome.cache}"
    if outcome.cache in ("miss", "partial"):
        parts = [f"cag; fwd={outcome.cache}"]
    else:
        parts = ["cag; fwd=request" if outcome.stored else "cag; fwd=bypass"]
    if outcome.stored:
        parts.append("stored")
    if reply.collapsed:
        parts.append("collapsed")
    return "; ".join(parts)


def cag_object(outcome: Outcome) -> dict[str, Any]:
    grounding = outcome.grounding
    described = {
        "cache": outcome.cache,
        "checked": outcome.checked,
        "entry_id": outcome.entry_id and show_id(outcome.entry_id),
        "confidence": outcome.confidence and round(outcome.confidence, 4),
        "reason": outcome.reason,
        "fidelity": outcome.fidelity,
        "plan": grounding.plan,
        "answered": grounding.answered,
        "kind": grounding.kind,
        "sources": [NO_PLACE | source for source in grounding.sources],
    }
    # A stored trace holds words of the question that it was made for.
    trace = grounding.trace if outcome.cache in ("miss", "bypass") else None
    optional = {
        "advice": outcome.reason and advice_on(outcome.reason),
        "handover": grounding.handover,
        "draft": grounding.draft,
        "stale": outcome.stale,
        "expired": outcome.expired,
        "trace": trace,
    }
    return described | {name: value for name, value in optional.items() if value}


def event(data: Any, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + orjson.dumps(data) + b"\n\n"


def comment(text: str) -> bytes:
    return f": {' '.join(text.split())}\n\n".encode()


class Writer(Protocol):
    """Puts a reply in one API's format."""

    def whole(self) -> dict[str, Any]: ...

    def events(self) -> AsyncGenerator[bytes, None]: ...


async def respond(reply: Reply, writer: Writer, stream: bool) -> Response:
    if not stream:
        return json_response(writer.whole(), headers=_headers_of(reply))
    headers = _headers_of(reply) | {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    if reply.outcome.fidelity == "replay":  # all there already: one write
        body = b"".join([piece async for piece in writer.events()])
        return Response(body, 200, headers, "text/event-stream")
    return StreamingResponse(writer.events(), 200, headers, "text/event-stream")


@dataclass(frozen=True, slots=True)
class Completion:
    reply: Reply
    model: str
    chat: bool
    with_usage: bool  # in a stream

    def whole(self) -> dict[str, Any]:
        choices, usage = assemble(self.reply.ready)
        envelope = next((delta.envelope for delta in self.reply.ready if delta.envelope), {})
        return envelope | {
            **self._head("chat.completion"),
            "choices": [self._choice(index, choice) for index, choice in enumerate(choices)],
            "usage": _usage(usage),
            "cag": cag_object(self.reply.outcome),
        }

    async def events(self) -> AsyncGenerator[bytes, None]:
        head = self._head("chat.completion.chunk") | ({"usage": None} if self.with_usage else {})
        finishes: dict[int, str | None] = {}
        usage = Usage()
        envelope: dict[str, Any] = {}
        try:
            async with aclosing(self.reply.deltas()) as deltas:
                async for delta in deltas:
                    usage += delta.usage or Usage()
                    envelope = envelope or delta.envelope or {}
                    if delta.progress:
                        yield comment(delta.progress)
                    elif delta.is_of_a_choice:
                        if piece := self._piece(delta, first=delta.index not in finishes):
                            yield event(head | {"choices": [piece]})
                        finishes[delta.index] = delta.finish or finishes.get(delta.index)
        except Exception as error:
            yield event(openai_error(as_failure(error)))
            return
        # Finish reasons wait for the end, when `cag` is known and nothing can fail any more.
        empty: dict[str, Any] = {"delta": {}} if self.chat else {"text": ""}
        for number, (index, finish) in enumerate(finishes.items(), 1):
            choice = {"index": index, **empty, "logprobs": None, "finish_reason": finish}
            chunk = head | {"choices": [choice]}
            if number == len(finishes):
                chunk = envelope | chunk | {"cag": cag_object(self.reply.outcome)}
            yield event(chunk)
        if self.with_usage:
            yield event(head | {"choices": [], "usage": _usage(usage)})
        yield b"data: [DONE]\n\n"

    def _head(self, kind: str) -> dict[str, Any]:
        return {
            "id": completion_id("chatcmpl-" if self.chat else "cmpl-", self.reply),
            "object": kind if self.chat else "text_completion",
            "created": int(time.time()),
            "model": self.model,
        }

    def _choice(self, index: int, choice: Choice) -> dict[str, Any]:
        common = {
            "index": index,
            "logprobs": self._logprobs(choice.logprobs),
            "finish_reason": choice.finish,
        }
        if not self.chat:
            return common | {"text": choice.text}
        calls = {"tool_calls": list(choice.tool_calls.values())} if choice.tool_calls else {}
        content = choice.text or (None if calls or choice.extra else "")
        message = {"role": "assistant", "content": content, "refusal": None}
        return common | {"message": message | calls | choice.extra}

    def _piece(self, delta: Delta, first: bool) -> dict[str, Any] | None:
        common = {
            "index": delta.index,
            "logprobs": self._logprobs(delta.logprobs),
            "finish_reason": None,
        }
        if not self.chat:
            return common | {"text": delta.text} if delta.text or delta.logprobs else None
        fields = {
            "role": first and "assistant",
            "content": delta.text,
            "tool_calls": delta.tool_calls,
        }
        message = {name: value for name, value in fields.items() if value} | (delta.extra or {})
        return common | {"delta": message} if message or delta.logprobs else None

    def _logprobs(self, tokens: list[dict[str, Any]] | None) -> dict[str, Any] | None:
        if not tokens or self.chat:
            return {"content": tokens} if tokens else None
        return {
            "tokens": [token["token"] for token in tokens],
            "token_logprobs": [token["logprob"] for token in tokens],
            "top_logprobs": [
                {t["token"]: t["logprob"] for t in token["top_logprobs"]} for token in tokens
            ],
        }


def usage_detail(usage: Usage, group: str, name: str) -> int:
    """One of the upstream's finer counts, such as its cached prompt tokens."""
    counts = (usage.details or {}).get(group)
    return counts.get(name) or 0 if isinstance(counts, dict) else 0


def _usage(usage: Usage) -> dict[str, Any]:
    return (usage.details or {}) | {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total,
    }
