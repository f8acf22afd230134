"""The marks that tell an upstream how much of a prompt to cache. They do not shape the answer."""

from typing import Any

from cag_serve.core.request import Message

_MARKS = {"cache_control", "prompt_cache_breakpoint"}


def mark_of(fields: dict[str, Any]) -> dict[str, Any]:
    """Anthropic's mark, to be added to another form of the same thing."""
    return {"cache_control": fields["cache_control"]} if fields.get("cache_control") else {}


def unmarked(fields: dict[str, Any]) -> dict[str, Any]:
    """A content part or a tool without its marks."""
    if _MARKS.isdisjoint(fields):
        return fields
    return {name: value for name, value in fields.items() if name not in _MARKS}


def unmarked_messages(messages: list[Message]) -> list[Message]:
    return list(map(_unmarked_message, messages))


def _unmarked_message(message: Message) -> Message:
    message = unmarked(message)
    if not isinstance(message.get("content"), list):
        return message
    parts = list(map(unmarked, message["content"]))
    if parts == message["content"]:
        return message  # stored pins know this form by its digest
    # A client makes a text into a list of one part in order to mark it.
    is_one_text = len(parts) == 1 and parts[0].keys() == {"type", "text"}
    return message | {"content": parts[0]["text"] if is_one_text else parts}
