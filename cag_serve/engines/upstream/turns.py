"""The same conversation, in forms that more servers take."""

from itertools import groupby

from cag_serve.core.request import Message, attachments_of, text_of

_ATTACHED = "The attachment follows in the next user message."


def with_system_for_developer(messages: list[Message]) -> list[Message]:
    return [each | {"role": "system"} if each["role"] == "developer" else each for each in messages]


def with_results_after_their_calls(messages: list[Message]) -> list[Message]:
    """Chat allows no message between a call and its result; Responses does."""
    groups: list[list[Message]] = []
    by_call: dict[str, list[Message]] = {}
    for message in messages:
        if group := by_call.get(message.get("tool_call_id", "")):
            group.append(message)
        else:
            groups.append([message])
            by_call |= {call["id"]: groups[-1] for call in message.get("tool_calls", ())}
    return [message for group in groups for message in group]


def with_attachments_from_the_user(messages: list[Message]) -> list[Message]:
    """Moves tools' images and files to a user turn after their results, where chat allows them."""
    moved: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message["role"] == "tool"):
        parts = []
        for message in run:
            if are_results and (attachments := attachments_of(message)):
                label = f"From the tool call {message.get('tool_call_id')}:"
                parts += [{"type": "text", "text": label}, *attachments]
                message = message | {"content": f"{text_of(message)}\n{_ATTACHED}".lstrip()}
            moved.append(message)
        if parts:
            moved.append({"role": "user", "content": parts})
    return moved
