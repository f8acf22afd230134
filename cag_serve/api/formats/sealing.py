"""Carries a model's reasoning and thought signatures through a format with no field for them.

Many models refuse the next turn of a tool loop without them. They go to the client as one opaque
string, which it sends back, so the server keeps nothing. It is encoded, not encrypted.
"""

import base64
from typing import Any

from pydantic import BaseModel

from cag_serve.api.payloads import parse_json
from cag_serve.core.deltas import Choice
from cag_serve.core.errors import BadRequest, Failure
from cag_serve.core.request import Message, without

PREFIX = "cag1:"
_SHOWN = {"refusal", "annotations", "audio", "images"}
_OF_EVERY_CALL = {"id", "type", "function"}


class _Sealed(BaseModel):
    message: dict[str, Any]
    calls: dict[str, dict[str, Any]]  # by id


def seal(choice: Choice) -> str | None:
    if not choice.tool_calls:
        return None
    calls = {
        str(call.get("id")): rest
        for call in choice.tool_calls.values()
        if (rest := without(call, *_OF_EVERY_CALL))
    }
    message = without(choice.extra, *_SHOWN)
    if not message and not calls:
        return None
    packed = _Sealed(message=message, calls=calls).model_dump_json()
    return PREFIX + base64.b64encode(packed.encode()).decode()


def restore(message: Message, sealed: object) -> Message:
    """`message` with what was sealed. Another server's string means nothing to our upstream."""
    if not isinstance(sealed, str) or not sealed.startswith(PREFIX):
        return message
    try:
        found = _Sealed.model_validate(parse_json(base64.b64decode(sealed[len(PREFIX) :])))
    except (ValueError, Failure):
        raise BadRequest("A reasoning item has been altered. Send it back as it came.") from None
    calls = [found.calls.get(call["id"], {}) | call for call in message.get("tool_calls", ())]
    return found.message | message | ({"tool_calls": calls} if calls else {})
