"""A chat completion by way of Anthropic's Messages route, with its prompt cache and thinking."""

from collections.abc import AsyncIterator, Iterator
from itertools import takewhile

import orjson

from cag_serve.core.prompt_caching import mark_of
from cag_serve.core.request import Json, Message, without
from cag_serve.engines.upstream.usage import in_chats_words

# In `Request.forwarded`: the client asked in this format. It is not sent.
ASKED_AS_MESSAGES = "asked_as_messages"
# Thinking blocks travel in a chat message's `reasoning_details`, each with its place.
THINKING_FORMAT = "anthropic-messages"  # not OpenRouter's name: its details come in pieces
THINKING_BLOCKS = ("thinking", "redacted_thinking")
TOOL_FAILED = {"type": "text", "text": "The tool failed."}  # chat has no field for it
UNTITLED = "document.pdf"
BETAS = "betas"  # an option here, since it shapes the answer, and a header there
DEFAULT_MAX_TOKENS = 8192  # the route needs a limit, and background work has none
TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
# Options that chat does not have.
OWN_OPTIONS = (BETAS, "context_management", "inference_geo", "output_config", "speed")
_FAILURES = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


def request_for(chat: Json) -> Json:
    """What has no counterpart stays as it is, for the upstream to take or refuse."""
    body = dict(chat)
    turns = body.pop("messages")
    system = list(takewhile(lambda turn: turn["role"] in ("system", "developer"), turns))
    if system:
        body["system"] = [block for turn in system for block in _blocks(turn["content"])]
    body["messages"] = _turns(turns[len(system) :])
    if "max_tokens" not in body:
        budget = (body.get("thinking") or {}).get("budget_tokens", 0)
        body["max_tokens"] = body.pop("max_completion_tokens", budget + DEFAULT_MAX_TOKENS)
    for name in (BETAS, "stream_options", "store"):
        body.pop(name, None)
    if stop := body.pop("stop", None):
        body["stop_sequences"] = stop
    if user := body.pop("user", None):
        body["metadata"] = {"user_id": user}
    if body.get("service_tier") == "default":
        body["service_tier"] = "standard_only"
    if "tools" in body:
        body["tools"] = list(map(_tool, body["tools"]))
    choice, in_parallel = body.pop("tool_choice", None), body.pop("parallel_tool_calls", True)
    if choice or not in_parallel:
        one_at_a_time = {} if in_parallel else {"disable_parallel_tool_use": True}
        body["tool_choice"] = _tool_choice(choice or "auto") | one_at_a_time
    output = dict(body.get("output_config", {}))
    if (effort := body.pop("reasoning_effort", None)) == "none":
        body.setdefault("thinking", {"type": "disabled"})
    elif effort:
        output["effort"] = effort
    if schema := body.pop("response_format", {}).get("json_schema"):
        output["format"] = {"type": "json_schema", "schema": schema.get("schema")}
    return body | ({"output_config": output} if output else {})


def is_called_for(options: Json) -> bool:
    """Whether Anthropic's chat route would refuse or ignore some of them."""
    has_a_schema = "json_schema" in options.get("response_format", {})
    return has_a_schema or not options.keys().isdisjoint(("thinking", *OWN_OPTIONS))


def without_thinking(message: Message) -> Message:
    """Another provider cannot read Anthropic's signatures."""
    return without(message, "reasoning_details") if thinking_in(message) else message


def detail_of(block: Json, place: int) -> Json:
    detail = {"format": THINKING_FORMAT, "index": place}
    if block["type"] == "redacted_thinking":
        return detail | {"type": "reasoning.encrypted", "data": block["data"]}
    signed = {"text": block["thinking"], "signature": block.get("signature", "")}
    return detail | {"type": "reasoning.text"} | signed


def thinking_in(fields: Json) -> dict[int, Json]:
    """A chat message's thinking blocks, by their place among all of its blocks."""
    return {
        detail.get("index", 0): _thinking_block(detail)
        for detail in fields.get("reasoning_details") or []
        if isinstance(detail, dict) and detail.get("format") == THINKING_FORMAT
    }


def _thinking_block(detail: Json) -> Json:
    if "data" in detail:
        return {"type": "redacted_thinking", "data": detail["data"]}
    signature = detail.get("signature", "")
    return {"type": "thinking", "thinking": detail.get("text", ""), "signature": signature}


def _turns(messages: list[Message]) -> list[Json]:
    turns: list[Json] = []
    after_a_result = False
    for message in messages:
        is_a_result = message["role"] == "tool"
        role = {"tool": "user", "developer": "system"}.get(message["role"], message["role"])
        blocks = [_result(message)] if is_a_result else _content(message)
        if blocks:
            blocks[-1] = blocks[-1] | mark_of(message)
        if after_a_result and role == "user":
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
        after_a_result = is_a_result
    return turns


def _content(message: Message) -> list[Json]:
    blocks = _blocks(message.get("content"))
    for call in message.get("tool_calls") or []:
        function = call["function"]
        use = {"name": function["name"], "input": orjson.loads(function["arguments"] or "{}")}
        blocks.append({"type": "tool_use", "id": call["id"]} | use)
    for place, block in sorted(thinking_in(message).items()):
        blocks.insert(place, block)
    return blocks


def _result(message: Message) -> Json:
    blocks = _blocks(message["content"])
    result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    if blocks[:1] == [TOOL_FAILED]:
        return result | {"is_error": True, "content": blocks[1:]}
    return result | {"content": blocks}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [_block(part) | mark_of(part) for part in parts if part.get("text") != ""]


def _block(part: Json) -> Json:
    match part:
        case {"type": "image_url", "image_url": {"url": url}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": url} as file}:
            title = {} if file.get("filename") in (None, UNTITLED) else {"title": file["filename"]}
            return {"type": "document", "source": _source(url)} | title
    return part


def _source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data}


def _tool(tool: Json) -> Json:
    fields = without(tool, "type", "function")
    fields |= tool["function"]
    fields["input_schema"] = fields.pop("parameters", {"type": "object"})
    return fields


def _tool_choice(choice: str | Json) -> Json:
    if isinstance(choice, dict):
        return {"type": "tool", "name": choice["function"]["name"]}
    return {"type": next(kind for kind, in_chat in TOOL_CHOICES.items() if in_chat == choice)}


async def chunks_in(objects: AsyncIterator[Json], streamed: bool) -> AsyncIterator[Json]:
    """A message, or its events, as the chunks of a streamed chat completion."""
    reader = _EventReader()
    async for given in objects:
        for event in [given] if streamed else _events_of(given):
            yield reader.chunk(event)


def _events_of(message: Json) -> Iterator[Json]:
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": message, "usage": message.get("usage")}


class _EventReader:
    def __init__(self) -> None:
        self._block: Json = {}
        self._usage: Json = {}
        self._has_called = False
        self._has_arguments = False

    def chunk(self, event: Json) -> Json:
        fields: Json = {}
        finish = None
        match event.get("type"):
            case "error":
                return {"error": event["error"] | {"code": _FAILURES.get(event["error"]["type"])}}
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                fields = self._start(event["content_block"], event["index"])
            case "content_block_delta":
                fields = self._grow(event["delta"], event["index"])
            case "content_block_stop":
                fields = self._stop(event["index"])
            case "message_delta":
                self._count(event)
                finish = event["delta"].get("stop_reason")
                fields = {"stop_sequence": event["delta"].get("stop_sequence")}
        choice = {"delta": fields, "finish_reason": finish}
        return {"choices": [choice], "usage": in_chats_words(self._usage)}

    def _count(self, holder: Json) -> None:
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count}

    def _start(self, block: Json, index: int) -> Json:
        self._block = dict(block)
        if block["type"] != "tool_use":
            return {"content": block.get("text")} | self._thought(block.get("thinking"))
        self._has_called = True
        self._has_arguments = False
        call = {"index": index, "id": block["id"], "function": {"name": block["name"]}}
        return {"tool_calls": [call]}

    def _grow(self, delta: Json, index: int) -> Json:
        if arguments := delta.get("partial_json"):
            self._has_arguments = True
            return {"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}
        for name in delta.keys() & {"thinking", "signature"}:
            self._block[name] = self._block.get(name, "") + delta[name]
        return {"content": delta.get("text")} | self._thought(delta.get("thinking"))

    def _stop(self, index: int) -> Json:
        block = self._block
        if block["type"] in THINKING_BLOCKS:
            return {"reasoning_details": [detail_of(block, index)]}
        if block["type"] == "tool_use" and not self._has_arguments:
            return self._grow({"partial_json": orjson.dumps(block["input"]).decode()}, index)
        return {} if block["type"] in ("text", "tool_use") else {"content_parts": [block]}

    def _thought(self, text: str | None) -> Json:
        """Calls are written last, so thinking that follows one waits until its block is whole."""
        return {} if self._has_called else {"reasoning_content": text}
