"""What LangChain tells a cache of a call, as a `Request`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from cag_serve.core.request import Message, Request

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_PER_CALL = {"id", "type", "response_metadata", "usage_metadata"}
_SCHEMA_CLASS = re.compile(r"'response_format', (<class '[^']+'>)")
_ASKS_FOR_JSON = (
    "'json_object'",
    "'json_schema'",
    "'response_format', <class",
    "'response_mime_type', 'application/json'",
)


def request_of(prompt: str, llm_string: str, tenant: str) -> Request:
    """A chat model's prompt is its messages, serialised; any other is plain text."""
    options: dict[str, Any] = {"llm": llm_string}
    if any(sign in llm_string for sign in _ASKS_FOR_JSON):
        options["response_format"] = {"type": "json_object"}
    if named := _SCHEMA_CLASS.search(llm_string):  # LangChain gives its name, and not its fields
        classes = (each for each in _subclasses(BaseModel) if repr(each) == named[1])
        options["schemas"] = sorted({json.dumps(each.model_json_schema()) for each in classes})
    try:
        messages = [_message(each["kwargs"]) for each in json.loads(prompt)]
    except (ValueError, LookupError, TypeError):
        messages = []
    if messages:
        return Request(messages, tenant, options=options)
    return Request.asking(prompt, raw=True, tenant=tenant, options=options)


def _subclasses(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)


def _message(fields: dict[str, Any]) -> Message:
    message = {name: value for name, value in fields.items() if value and name not in _PER_CALL}
    content = fields["content"]
    if isinstance(content, list):
        content = [_part(block) for block in content]
    return message | {"role": _ROLES.get(fields["type"]) or fields["role"], "content": content}


def _part(block: str | dict[str, Any]) -> dict[str, Any]:
    """Providers' own blocks may have no type. All but plain text must be equal for a hit."""
    if isinstance(block, str):
        return {"type": "text", "text": block}
    kind = block.get("type", "text" if block.keys() == {"text"} else None)
    if kind is None or (kind == "text" and not isinstance(block.get("text"), str)):
        return {"type": "block", "block": block}
    return block | {"type": kind}
