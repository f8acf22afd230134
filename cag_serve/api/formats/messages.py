"""A request to Anthropic's Messages API, as a chat completion's body."""

import json
from typing import Any, Literal

from pydantic import Field

from cag_serve.api.formats import sealing
from cag_serve.api.formats.wire import CagOptions, Named, Open, Untranslatable, plain
from cag_serve.core.errors import BadRequest
from cag_serve.core.prompt_caching import mark_of, unmarked, unmarked_messages
from cag_serve.core.request import Json, Message, without
from cag_serve.engines.upstream.messages import (
    THINKING_BLOCKS,
    TOOL_CHOICES,
    TOOL_FAILED,
    UNTITLED,
    detail_of,
)

_NOT_IN_CHAT = ("resumption", "compaction", "container", "mcp_servers", "fallbacks")
_TRANSLATED = {"system", "stop_sequences", "metadata", "tool_choice", "output_config", "thinking"}
_DROPPED = {"diagnostics", "thread", *_NOT_IN_CHAT}
_ONLY_NATIVE = {"cache_control", "context_management"}
_OF_A_FUNCTION = {"type", "name", "input_schema", "description", "strict"}
_NOT_PARTS = ("tool_use", "tool_result", *THINKING_BLOCKS)


class Turn(Open):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]


class Metadata(Open):
    user_id: str | None = None


class CountBody(Named):
    messages: list[Turn] = Field(min_length=1)


class MessagesBody(CountBody):
    max_tokens: int = Field(ge=1)
    system: str | list[Json] | None = None
    metadata: Metadata | None = None
    stop_sequences: list[str] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: dict[str, Any] | None = None
    output_config: dict[str, Any] | None = None
    thinking: dict[str, Any] | None = None
    stream: bool | None = None
    cag: CagOptions | None = None

    @property
    def wants_thinking(self) -> bool:
        return bool(self.thinking and self.thinking.get("type") != "disabled")


def as_chat(body: MessagesBody, given: dict[str, Any], native: bool = False) -> dict[str, Any]:
    """`given` is the body as it came. The fields that are not known here pass as they are.

    `native`: it will be turned back for Anthropic's own route, so what only that takes is kept.
    """
    if given.get("thread"):  # on this code, Anthropic's clients send the whole conversation
        message = "This server keeps no threads. Send the whole conversation."
        raise BadRequest(message, code="thread_unsupported_request", param="thread")
    if name := next((name for name in _NOT_IN_CHAT if given.get(name)), None):
        raise Untranslatable(name, name)
    left_out = _TRANSLATED | _DROPPED | (set() if native else _ONLY_NATIVE)
    chat = without(given, *left_out)
    turns = [Turn(role="system", content=body.system)] if body.system else []
    try:
        _require_no_compaction(chat.get("context_management") or {})
        messages = [each for turn in turns + body.messages for each in _messages(turn, native)]
        chat["messages"] = messages if native else unmarked_messages(messages)
        chat["tools"] = [_tool(tool, native) for tool in body.tools or []]
        chat |= _tool_choice(body.tool_choice) if body.tool_choice else {}
        chat |= _output(body.output_config or {}, native)
    except (LookupError, TypeError, AttributeError) as error:
        raise BadRequest(f"A content block, tool or format is incomplete: {error}") from None
    return chat | {
        "stop": body.stop_sequences,
        "user": body.metadata and body.metadata.user_id,
        "thinking": body.thinking if native or body.wants_thinking else None,
        "service_tier": "default" if given.get("service_tier") == "standard_only" else None,
    }


def _require_no_compaction(management: dict[str, Any]) -> None:
    if any(edit["type"].startswith("compact") for edit in management.get("edits") or []):
        raise Untranslatable("Compaction", "context_management")


def _messages(turn: Turn, native: bool) -> list[Message]:
    if isinstance(turn.content, str):
        return [{"role": turn.role, "content": turn.content}]
    blocks = turn.content
    parts = [_part(block, native) for block in blocks if block["type"] not in _NOT_PARTS]
    message: Message = {"role": turn.role, "content": _content(parts) if parts else None}
    if uses := [block for block in blocks if block["type"] == "tool_use"]:
        message["tool_calls"] = list(map(_call, uses))
        for use in uses:
            message |= mark_of(use)
    for place, block in enumerate(blocks):
        if str(block.get("data")).startswith(sealing.PREFIX):
            message = sealing.restore(message, block["data"])
        elif native and (block["type"] == "redacted_thinking" or block.get("signature")):
            message.setdefault("reasoning_details", []).append(detail_of(block, place))
    results = [_result(block, native) for block in blocks if block["type"] == "tool_result"]
    return [*results, message] if parts or uses else results


def _content(parts: list[dict[str, Any]]) -> Any:
    return parts if any(map(mark_of, parts)) else plain(parts)


def _part(block: Json, native: bool) -> dict[str, Any]:
    kind = block["type"]
    if kind == "text":
        return {"type": "text", "text": block["text"]} | mark_of(block)
    source = block.get("source") or {}
    form = (kind, source.get("type"))
    if native and (block.get("citations") or {}).get("enabled"):
        raise Untranslatable("A reply with citations", "messages")
    is_usual = form[1] == "base64" and unmarked(block).keys() <= {"type", "source", "title"}
    if native and kind in ("image", "document") and not is_usual:
        return block
    if form == ("image", "url"):
        return {"type": "image_url", "image_url": {"url": source["url"]}}
    if form == ("image", "base64"):
        return {"type": "image_url", "image_url": {"url": _data_url(source)}} | mark_of(block)
    if form == ("document", "text"):
        return {"type": "text", "text": source["data"]}
    if form == ("document", "base64"):
        file = {"filename": block.get("title") or UNTITLED, "file_data": _data_url(source)}
        return {"type": "file", "file": file} | mark_of(block)
    raise Untranslatable(f"This {kind!r} block", "messages")


def _data_url(source: dict[str, Any]) -> str:
    return f"data:{source['media_type']};base64,{source['data']}"


def _call(block: Json) -> dict[str, Any]:
    function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
    return {"id": block["id"], "type": "function", "function": function}


def _result(block: Json, native: bool) -> Message:
    content = block.get("content") or ""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    parts = [TOOL_FAILED] if block.get("is_error") else []
    parts += [_part(each, native) for each in blocks]
    result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _content(parts)}
    return result | mark_of(block)


def _tool(tool: dict[str, Any], native: bool) -> dict[str, Any]:
    if tool.get("type") not in (None, "custom"):
        raise Untranslatable(f"The tool {tool['type']!r}", "tools")
    function = {"name": tool["name"], "parameters": tool["input_schema"]}
    function |= {name: tool[name] for name in ("description", "strict") if name in tool}
    rest = {name: tool[name] for name in tool if native and name not in _OF_A_FUNCTION}
    return {"type": "function", "function": function} | rest


def _tool_choice(choice: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if choice.get("disable_parallel_tool_use"):
        fields["parallel_tool_calls"] = False
    if choice["type"] == "tool":
        fields["tool_choice"] = {"type": "function", "function": {"name": choice["name"]}}
    else:
        fields["tool_choice"] = TOOL_CHOICES[choice["type"]]
    return fields


def _output(config: dict[str, Any], native: bool) -> dict[str, Any]:
    fields = {"reasoning_effort": config["effort"]} if config.get("effort") else {}
    rest = without(config, "effort", "format")
    if native and rest:
        fields["output_config"] = rest
    if form := config.get("format"):
        schema = {"name": "reply", "schema": form["schema"]}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return fields
