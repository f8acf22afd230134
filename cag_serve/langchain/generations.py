"""LangChain's generations as an answer to store, and back."""

import re
from collections.abc import Sequence
from typing import Any

import orjson
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request, text_of, without
from cag_serve.engines.upstream.usage import tokens_in

_FIELD = "langchain"  # of a stored choice; it holds the whole message
_ENDING = re.compile(r"(finish|stop|done|completion)_?reason|status|incomplete_details", re.I)
_FINISHED = ("stop", "end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token")
_CALLED = ("tool_calls", "tool_call", "tool_use")
_REASONING = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
_REPLAYED_BLOCKS = ("text", "tool_use", "tool_call", "function_call", *_REASONING)
_NOT_REPLAYED = ("refusal", "audio", "images", "tool_outputs")


def deltas_of(generations: Sequence[Generation], request: Request) -> list[Delta]:
    """None at all, unless each generation is finished and can be given back as it is."""
    if not generations or not all(map(_may_be_replayed, generations)):
        return []
    try:
        deltas = [_delta(generation, index) for index, generation in enumerate(generations)]
    except (orjson.JSONEncodeError, orjson.JSONDecodeError):
        return []
    return [*deltas, Delta(usage=_usage(request, generations))]


def tools_called(deltas: list[Delta]) -> list[dict[str, Any]]:
    names = {call["function"]["name"] for delta in deltas for call in delta.tool_calls or ()}
    return [{"type": "function", "function": {"name": name}} for name in sorted(names)]


def generations_of(answer: Answer, is_raw: bool, is_exact: bool) -> list[Generation]:
    if is_raw:
        return [Generation(text=text) for text in answer.choices]
    fields = answer.fields or [{}] * len(answer.choices)
    return [
        _chat_generation(text, each.get(_FIELD), is_exact)
        for text, each in zip(answer.choices, fields)
    ]


def _chat_generation(text: str, stored: dict[str, Any] | None, is_exact: bool) -> ChatGeneration:
    if stored is None:
        return ChatGeneration(message=AIMessage(text))
    stored = _copy(stored)  # the caller may change what it is given
    message = stored["message"]
    if not is_exact:  # a model's reasoning is about the question that it was asked
        message["additional_kwargs"] = {}
        if isinstance(message["content"], list):
            message["content"] = _text_blocks(message["content"])
    if stored["is_parsed"]:
        message["additional_kwargs"]["parsed"] = orjson.loads(text)
    return ChatGeneration(message=AIMessage(**message), generation_info=stored["info"])


def _text_blocks(blocks: list[Any]) -> list[Any]:
    """With no ids, since a provider refuses the id of a text whose reasoning is missing."""
    return [
        block if isinstance(block, str) else without(block, "id")
        for block in blocks
        if _kind_of(block) == "text"
    ]


def _delta(generation: Generation, index: int) -> Delta:
    message = getattr(generation, "message", None)
    if not isinstance(message, AIMessage):
        return Delta(generation.text, index, "stop")
    whole = {
        "content": message.content,
        "tool_calls": message.tool_calls,
        "additional_kwargs": without(message.additional_kwargs, "parsed"),
        "response_metadata": _described(without(message.response_metadata, "id")),
        "usage_metadata": message.usage_metadata,
    }
    stored = {
        "message": whole,
        "info": _described(generation.generation_info),
        "is_parsed": message.additional_kwargs.get("parsed") is not None,
    }
    text = _text_of(message)
    if stored["is_parsed"]:
        orjson.loads(text)  # a hit will rebuild the object from it
    calls = [
        {"index": place, "function": {"name": call["name"], "arguments": _json(call["args"])}}
        for place, call in enumerate(message.tool_calls)
    ]
    finish = "tool_calls" if calls else "stop"
    return Delta(text, index, finish, tool_calls=calls or None, extra={_FIELD: _copy(stored)})


def _may_be_replayed(generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    details = (generation.generation_info or {}) | (message.response_metadata if message else {})
    endings = [value for name, value in details.items() if value and _ENDING.fullmatch(name)]
    # Some providers give a member of an enum.
    words = [str(getattr(ending, "name", ending)).lower() for ending in endings]
    if not all(word in _FINISHED + _CALLED for word in words):
        return False
    if message is None:
        return True
    if not isinstance(message, AIMessage) or message.invalid_tool_calls:
        return False
    others = message.additional_kwargs
    blocks = message.content if isinstance(message.content, list) else []
    has_unread_call = not message.tool_calls and (
        others.get("function_call") or others.get("tool_calls")
    )
    return (
        not has_unread_call
        and not any(map(others.get, _NOT_REPLAYED))
        and all(_kind_of(block) in _REPLAYED_BLOCKS for block in blocks)
    )


def _kind_of(block: str | dict[str, Any]) -> str | None:
    if isinstance(block, str) or block.keys() == {"text"}:
        return "text"
    return block.get("type")


def _text_of(message: AIMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    blocks = _text_blocks(message.content)
    return "".join(block if isinstance(block, str) else block.get("text", "") for block in blocks)


def _usage(request: Request, generations: Sequence[Generation]) -> Usage:
    message = getattr(generations[0], "message", None)
    if reported := getattr(message, "usage_metadata", None):
        return Usage(reported["input_tokens"], reported["output_tokens"])
    read = sum(len(text_of(message)) for message in request.messages)
    written = sum(len(generation.text) for generation in generations)
    return Usage(tokens_in(read), tokens_in(written))


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def _copy(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value))


def _described(metadata: Any) -> Any:
    """Metadata may hold a provider's own objects, for which their text will do."""
    return orjson.loads(orjson.dumps(metadata, default=str))
