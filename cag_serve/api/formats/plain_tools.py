"""Responses' custom and namespaced tools as plain functions, for a model that has only those."""

from collections.abc import Iterator
from contextlib import suppress

import orjson

from cag_serve.core.request import Json

_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def with_plain_tools(given: Json) -> Json:
    """Web search is left out: coding agents offer it unasked, and work without it."""
    tools = [_function(tool, namespace) for tool, namespace in _tools_in(given)]
    items = given["input"]
    if isinstance(items, list):
        items = [_item(item) for item in items if item.get("type") != "web_search_call"]
    choice = given.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") == "custom":
        choice = choice | {"type": "function"}
    return given | {"tools": tools, "input": items, "tool_choice": choice}


def call_as_asked(name: str, arguments: str, given: Json) -> Json:
    """The model's call, as a call of the tool that the client described."""
    for tool, namespace in _tools_in(given):
        if _flat_name(tool.get("name"), namespace) == name:
            call = {"name": tool["name"]} | ({"namespace": namespace} if namespace else {})
            if tool["type"] == "custom":
                return call | {"type": "custom_tool_call", "input": _text_in(arguments)}
            return call | {"type": "function_call", "arguments": arguments}
    return {"type": "function_call", "name": name, "arguments": arguments}


def _tools_in(given: Json) -> Iterator[tuple[Json, str | None]]:
    for tool in given.get("tools") or []:
        if tool["type"] == "namespace":
            yield from ((inner, tool["name"]) for inner in tool["tools"])
        elif not tool["type"].startswith("web_search"):
            yield tool, None


def _flat_name(name: str | None, namespace: str | None) -> str | None:
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


def _function(tool: Json, namespace: str | None) -> Json:
    named = {"name": _flat_name(tool.get("name"), namespace)}
    if tool["type"] != "custom":
        return tool | named
    description = f"{tool.get('description', '')}\nGive its whole text as `input`."
    if grammar := (tool.get("format") or {}).get("definition"):
        description += f" The text follows this grammar:\n{grammar}"
    return named | {"type": "function", "description": description.strip(), "parameters": _ONE_TEXT}


def _item(item: Json) -> Json:
    kind = item.get("type")
    if kind == "custom_tool_call_output":
        return item | {"type": "function_call_output"}
    if kind == "custom_tool_call":
        item = item | {"arguments": orjson.dumps({"input": item["input"]}).decode()}
    elif kind != "function_call":
        return item
    name = _flat_name(item["name"], item.get("namespace"))
    return item | {"type": "function_call", "name": name, "namespace": None}


def _text_in(arguments: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(orjson.loads(arguments)["input"])
    return arguments
