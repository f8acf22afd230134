"""A chat completion by way of OpenAI's Responses route, for models that demand it."""

from collections.abc import AsyncIterator, Iterator

from cag_serve.core.request import Json, Message, attachments_of, text_of, without
from cag_serve.engines.upstream.usage import in_chats_words

# Reasoning travels in a chat message's `reasoning_details`, in the form that OpenRouter gave it.
REASONING_FORMAT = "openai-responses-v1"
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def request_for(chat: Json) -> Json:
    """What has no counterpart stays as it is, for the upstream to take or refuse."""
    body = {_RENAMED.get(name, name): value for name, value in chat.items()}
    body["input"] = [item for message in body.pop("messages") for item in _items_of(message)]
    body["include"] = [*body.get("include", []), "reasoning.encrypted_content"]
    body.setdefault("store", False)
    body.pop("stream_options", None)
    if body.pop("logprobs", None):
        body["include"].append("message.output_text.logprobs")
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = body.get("reasoning", {}) | {"effort": effort}
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity}
    if response_format := body.pop("response_format", None):
        body["text"] = body.get("text", {}) | {"format": flat(response_format)}
    if "tools" in body:
        body["tools"] = list(map(_tool, body["tools"]))
    if isinstance(body.get("tool_choice"), dict):
        body["tool_choice"] = flat(body["tool_choice"])
    return body


async def chunks_in(objects: AsyncIterator[Json], streamed: bool) -> AsyncIterator[Json]:
    """A response, or its events, as the chunks of a streamed chat completion."""
    async for given in objects:
        for chunk in _chunks_of_event(given) if streamed else _chunks_of_response(given):
            yield chunk


def flat(nested: Json) -> Json:
    """Chat nests a thing's fields under the name of its type; Responses does not."""
    kind = nested["type"]
    return without(nested, kind) | nested.get(kind, {})


def _tool(tool: Json) -> Json:
    lenient = {"strict": False} if tool["type"] == "function" else {}  # as is chat's default
    return lenient | flat(tool)


def _items_of(message: Message) -> Iterator[Json]:
    role = message["role"]
    if role == "tool":
        call_id = message.get("tool_call_id")
        output = (
            list(map(_part, message["content"])) if attachments_of(message) else text_of(message)
        )
        yield {"type": "function_call_output", "call_id": call_id, "output": output}
        return
    for detail in message.get("reasoning_details") or []:
        if detail.get("format") == REASONING_FORMAT and detail.get("data"):
            reasoning = {"type": "reasoning", "summary": [], "encrypted_content": detail["data"]}
            yield reasoning | ({"id": detail["id"]} if detail.get("id") else {})
    content = text_of(message) if role == "assistant" else message.get("content")
    if isinstance(content, list):
        yield {"role": role, "content": list(map(_part, content))}
    elif content or role != "assistant":
        yield {"role": role, "content": content}
    for call in message.get("tool_calls") or []:
        yield {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}


def _part(part: Json) -> Json:
    match part:
        case {"type": "text"}:
            return {"type": "input_text", "text": part["text"]}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def _chunks_of_response(response: Json) -> Iterator[Json]:
    for item in response.get("output") or []:
        if item["type"] == "message":
            for part in item["content"]:
                fields = {"content": part.get("text"), "refusal": part.get("refusal")}
                yield _chunk(fields, part.get("logprobs"))
        yield _chunk(_fields_of(item))
    yield _last_chunk(response)


def _chunks_of_event(event: Json) -> Iterator[Json]:
    kind = event.get("type")
    if kind == "response.output_text.delta":
        yield _chunk({"content": event["delta"]}, event.get("logprobs"))
    elif kind == "response.refusal.delta":
        yield _chunk({"refusal": event["delta"]})
    elif kind == "response.output_item.done":
        yield _chunk(_fields_of(event["item"]))
    elif kind in _FINAL_EVENTS:
        yield _last_chunk(event["response"])
    elif kind == "error":
        yield {"error": event.get("error") or event}


def _fields_of(item: Json) -> Json:
    """What a finished item adds to the message, beside text."""
    if item["type"] == "function_call":
        function = {"name": item["name"], "arguments": item["arguments"]}
        return {"tool_calls": [{"id": item["call_id"], "function": function}]}
    if item["type"] == "reasoning" and item.get("encrypted_content"):
        detail = {"type": "reasoning.encrypted", "format": REASONING_FORMAT, "id": item["id"]}
        return {"reasoning_details": [detail | {"data": item["encrypted_content"]}]}
    if item["type"] == "message":
        notes = [note for part in item["content"] for note in part.get("annotations") or []]
        return {"annotations": [{"type": note["type"], note["type"]: note} for note in notes]}
    return {}


def _chunk(fields: Json, logprobs: list[Json] | None = None) -> Json:
    return {"choices": [{"delta": fields, "logprobs": {"content": logprobs or None}}]}


def _last_chunk(response: Json) -> Json:
    status = response["status"]
    finish = "stop" if status == "completed" else "error"
    if status == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        finish = "content_filter" if reason == "content_filter" else "length"
    usage = in_chats_words(response.get("usage") or {})
    return {"choices": [{"finish_reason": finish}], "usage": usage, "error": response.get("error")}
