"""Tool calls on a local model. The response parser of transformers reads them."""

import json
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from transformers.cli.serving.utils import get_response_template
from transformers.utils.chat_parsing import ResponseParser

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Json, Message

_UNREADABLE = (ValueError, LookupError, TypeError)


def response_template(tokenizer: Any, model_type: str) -> dict[str, Any]:
    """The model's own, or that of its family. Otherwise Hermes', which `instructions` teaches."""

    def of_family(name: str) -> Any:
        config = SimpleNamespace(model_type=name)
        # Older releases of transformers take the model, and newer ones its config.
        return get_response_template(tokenizer, SimpleNamespace(model_type=name, config=config))

    if "<function=" in str(tokenizer.chat_template):  # Qwen3-Coder has the type of Qwen3
        model_type = "qwen3_5"
    return dict(of_family(model_type) or of_family("qwen2"))


def instructions(tools: list[Json]) -> str:
    """For a model whose chat template knows nothing of tools."""
    functions = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    return (
        f"You can call these functions:\n{functions}\nTo call one, write "
        '<tool_call>{"name": NAME, "arguments": {...}}</tool_call>'
    )


def for_templates(message: Message) -> Message:
    """Chat templates take a call's arguments as a mapping, where the API has a string."""
    if not message.get("tool_calls"):
        return message
    try:
        calls = [
            call | {"function": _with_mapping(call["function"])} for call in message["tool_calls"]
        ]
    except _UNREADABLE:
        problem = "An earlier tool call needs a function whose arguments are a JSON object."
        raise BadRequest(problem, param="messages") from None
    return message | {"tool_calls": calls}


def _with_mapping(function: dict[str, Any]) -> dict[str, Any]:
    arguments = function["arguments"] or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    return function | {"arguments": {**arguments}}


def as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>{message['content']}</tool_response>"}
    calls = (json.dumps(call["function"]) for call in message.get("tool_calls") or [])
    written = "".join(f"<tool_call>{call}</tool_call>" for call in calls)
    return {"role": message["role"], "content": message["content"] + written}


def forcing_schema(tools: list[Json], choice: Any) -> dict[str, Any] | None:
    """The schema of the call that `tool_choice` demands, if it demands one."""
    if choice in (None, "auto"):
        return None
    functions = [tool["function"] for tool in tools]
    if isinstance(choice, dict):
        named = choice.get("function")
        functions = [
            f for f in functions if isinstance(named, dict) and f["name"] == named.get("name")
        ]
    if not functions:
        raise BadRequest("tool_choice names no function in tools.", param="tool_choice")
    schemas: list[dict[str, Any]] = []
    definitions: dict[str, Any] = {}
    for function in functions:
        parameters = dict(function.get("parameters") or {"type": "object", "properties": {}})
        definitions |= parameters.pop("$defs", {})
        schemas.append(
            {
                "type": "object",
                "properties": {"name": {"const": function["name"]}, "arguments": parameters},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
        )
    return {"anyOf": schemas, "$defs": definitions}


async def forced_call(deltas: AsyncGenerator[Delta, None]) -> AsyncGenerator[Delta, None]:
    """For a text that was written under `forcing_schema`."""
    text = ""
    async with aclosing(deltas):
        async for delta in deltas:
            text += delta.text
            if delta.finish:
                ending = replace(delta, text=text)
                with suppress(*_UNREADABLE):  # a stop string or the token limit cut it
                    ending = _calling(replace(delta, text=""), [json.loads(text)])
                yield ending


async def chosen_calls(
    deltas: AsyncGenerator[Delta, None], parser: ResponseParser
) -> AsyncGenerator[Delta, None]:
    """Passes text on as it comes, and gives the calls whole at the end.

    A call that cannot be read, or that the token limit cut, is passed on as text.
    """
    written = ""
    sent = ""
    is_readable = True
    async with aclosing(deltas):
        async for delta in deltas:
            written += delta.text
            passed = replace(delta, text="")
            try:
                if is_readable:
                    passed = _read(delta, parser)
            except _UNREADABLE:
                is_readable = False
            if delta.finish and not is_readable:
                passed = replace(delta, text=written.partition(sent)[2] if sent else written)
            sent += passed.text
            if passed.text or passed.extra or passed.finish:
                yield passed


def _read(delta: Delta, parser: ResponseParser) -> Delta:
    events = parser.feed(delta.text)
    functions = []
    if delta.finish:
        message, last_events = parser.finalize()
        events += last_events
        functions = [call["function"] for call in message.get("tool_calls", [])]
    if functions and delta.finish == "length":
        raise ValueError("the last call may lack arguments")
    chunks = [event for event in events if event["type"] == "region_chunk"]
    text = "".join(chunk["text"] for chunk in chunks if chunk["field"] == "content")
    thoughts = "".join(c["text"] for c in chunks if c["field"] in ("reasoning_content", "thinking"))
    delta = replace(delta, text=text, extra={"reasoning_content": thoughts} if thoughts else None)
    return _calling(delta, functions) if functions else delta


def _calling(delta: Delta, functions: list[dict[str, Any]]) -> Delta:
    calls = []
    for index, function in enumerate(functions):
        name = str(function["name"])
        arguments = function.get("arguments", {})
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        call = {"index": index, "id": f"call_{secrets.token_hex(12)}", "type": "function"}
        calls.append(call | {"function": {"name": name, "arguments": arguments}})
    return replace(delta, tool_calls=calls, finish="tool_calls")
