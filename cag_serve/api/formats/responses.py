"""A request to OpenAI's Responses API, without stored state, as a chat completion's body."""

from typing import Any

from pydantic import Field

from cag_serve.api.formats import sealing
from cag_serve.api.formats.plain_tools import with_plain_tools
from cag_serve.api.formats.wire import CagOptions, Named, Untranslatable, plain
from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Message, without
from cag_serve.engines.upstream.turns import with_results_after_their_calls

_NEED_STATE = ("previous_response_id", "conversation", "background", "prompt")
_TRANSLATED = {
    "input",
    "instructions",
    "max_output_tokens",
    "tools",
    "tool_choice",
    "text",
    "reasoning",
}
_DROPPED = {"store", "include", "truncation", "stream_options", "top_logprobs", "client_metadata"}
_SEND_THE_TURNS = "This server keeps no responses: send store: false, and whole turns in input."


class ResponsesBody(Named):
    input: str | list[dict[str, Any]] = Field(min_length=1)
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    tools: list[dict[str, Any]] | None = None
    text: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None
    stream: bool | None = None
    cag: CagOptions | None = None


def as_chat(given: dict[str, Any]) -> dict[str, Any]:
    if stateful := next((name for name in _NEED_STATE if given.get(name)), None):
        raise Untranslatable(stateful, stateful, _SEND_THE_TURNS)
    chat = without(given, *_TRANSLATED, *_DROPPED, *_NEED_STATE)
    items = given["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if given.get("instructions"):
        items = [{"role": "system", "content": given["instructions"]}, *items]
    if given.get("store") is False:  # true asks for state here, and for a stored completion there
        chat["store"] = False
    try:
        chat["messages"] = _messages(items)
        chat["tools"] = [_nested(tool, "function") for tool in given.get("tools") or []]
        choice = given.get("tool_choice")
        text = given.get("text") or {}
        chat["tool_choice"] = _nested(choice, "function") if isinstance(choice, dict) else choice
        if form := text.get("format"):
            chat["response_format"] = _nested(form, "json_schema") if "schema" in form else form
    except (LookupError, TypeError, AttributeError) as error:
        message = f"An input item, tool or format is incomplete: {error}"
        raise BadRequest(message, param="input") from None
    effort = (given.get("reasoning") or {}).get("effort")
    limits = {"max_tokens": given.get("max_output_tokens"), "verbosity": text.get("verbosity")}
    return chat | limits | {"reasoning_effort": effort}


def as_simpler_chat(given: dict[str, Any]) -> dict[str, Any] | None:
    """For an upstream that does not take the request as it is."""
    try:
        return as_chat(with_plain_tools(given))
    except (BadRequest, LookupError, TypeError, AttributeError):
        return None


def as_passed_through(given: dict[str, Any], is_admin: bool) -> dict[str, Any]:
    """A tenant leaves nothing at the upstream, and its items lose the ids that could load others."""
    items = given["input"]
    if isinstance(items, list):
        items = [item for item in items if not _is_sealed(item)]
        if not is_admin:
            items = [_without_id(item) for item in items if not _is_only_a_summary(item)]
    return given | {"input": items} | ({} if is_admin else {"store": False})


def _is_sealed(item: dict[str, Any]) -> bool:
    return str(item.get("encrypted_content")).startswith(sealing.PREFIX)


def _is_only_a_summary(item: dict[str, Any]) -> bool:
    has_content = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not has_content


def _kind_of(item: dict[str, Any]) -> Any:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _without_id(item: dict[str, Any]) -> dict[str, Any]:
    if _kind_of(item) == "item_reference":  # it is nothing else, and is refused
        return item
    return without(item, "id")


def _nested(flat: dict[str, Any], kind: str) -> dict[str, Any]:
    if flat["type"] != kind:
        raise Untranslatable(f"The tool {flat['type']!r}", "tools")
    return {"type": kind, kind: without(flat, "type")}


def _messages(items: list[dict[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    sealed: dict[int, str] = {}  # by the place of the message that holds the calls
    unplaced = None
    for item in items:
        kind = _kind_of(item)
        if kind == "message":
            messages.append({"role": item["role"], "content": _content(item["content"])})
        elif kind == "function_call" and not item.get("namespace"):
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(call)
            if unplaced:
                sealed[len(messages) - 1] = unplaced
                unplaced = None
        elif kind == "function_call_output":
            content = _content(item["output"])
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": content})
        elif kind != "reasoning":
            advice = _SEND_THE_TURNS if kind == "item_reference" else ""
            raise Untranslatable(f"The item {kind!r}", "input", advice)
        elif _is_sealed(item):
            unplaced = item["encrypted_content"]
    restored = [sealing.restore(each, sealed.get(place)) for place, each in enumerate(messages)]
    return with_results_after_their_calls(restored)


def _content(content: Any) -> Any:
    return plain([_part(part) for part in content]) if isinstance(content, list) else content


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("file_url") or (part["type"] == "input_image" and part.get("file_id")):
        raise Untranslatable(f"This {part['type']}", "input")
    if part["type"] == "input_image":
        return {
            "type": "image_url",
            "image_url": {"url": part["image_url"], "detail": part.get("detail", "auto")},
        }
    if part["type"] == "input_file":
        return _nested(part | {"type": "file"}, "file")
    if part["type"] not in ("input_text", "output_text", "text", "refusal"):
        raise Untranslatable(f"The part {part['type']!r}", "input")
    return {"type": "text", "text": part["refusal" if part["type"] == "refusal" else "text"]}
