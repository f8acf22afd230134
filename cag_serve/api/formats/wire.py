"""OpenAI's request bodies, checked and turned into a `Request`."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from cag_serve.core.cache_control import directives_of
from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Controls, Message, Request
from cag_serve.fidelity.wrap import checked_schema
from cag_serve.settings.cache import FidelityMode, VariableName

_FRESH = re.compile(r"\s*/fresh(\s+|$)")
_FORWARDED = (
    "user",
    "metadata",
    "store",
    "safety_identifier",
    "service_tier",
    "cache_control",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "max_completion_tokens",
)
_OF_THE_REPLY = ("stream", "stream_options", "max_tokens", "echo", "logprobs", "top_logprobs")
_NOT_OPTIONS = {"model", "messages", "prompt", "cag", *_OF_THE_REPLY, *_FORWARDED}
_NO_EFFECT = {
    "n": 1,
    "stop": [],
    "tools": [],
    "logit_bias": {},
    "response_format": {"type": "text"},
}


class Untranslatable(BadRequest):
    """A request that a chat completion cannot express. It is a 400 if it cannot pass through."""

    def __init__(self, what: str, param: str | None = None, advice: str = "") -> None:
        message = f"{what} has no counterpart in a chat completion. {advice}".strip()
        super().__init__(message, param=param)


class Open(BaseModel):
    """Unknown fields pass, and count towards the scope."""

    model_config = ConfigDict(extra="allow", strict=True)


class Tagged(Open):
    """Its `type` names the field that holds its content."""

    type: str

    @model_validator(mode="after")
    def _has_its_content(self) -> Self:
        if self.type in type(self).model_fields and getattr(self, self.type) is None:
            raise ValueError(f"type {self.type} needs `{self.type}`")
        return self


class Part(Tagged):
    text: str | None = None


class ChatMessage(Open):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None
    tool_calls: list[dict[str, Any]] | None = None

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.content is None and self.role not in ("assistant", "function"):
            raise ValueError(f"a {self.role} message needs `content`")
        return self


class Function(Open):
    name: str
    parameters: dict[str, Any] | None = None


class ToolSpec(Tagged):
    function: Function | None = None


class JsonSchema(Open):
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")


class ResponseFormat(Tagged):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class CagOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    ttl: float | None = Field(default=None, ge=0)
    fidelity: FidelityMode | None = None
    wrap: str | None = None
    collections: list[str] | None = None
    namespace: str | None = Field(default=None, max_length=1000)
    variables: dict[VariableName, Annotated[str, Field(max_length=2000)]] = Field(
        default={}, max_length=32
    )
    question: str | None = Field(default=None, pattern=r"\S")
    read_only: bool = False


class StreamOptions(Open):
    include_usage: bool | None = None


Stop = Annotated[str, Field(min_length=1, max_length=1000)]
TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]


class Named(Open):
    model: str = "cag"


class Generating(Named):
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    n: int | None = Field(default=None, ge=1, le=128)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    logit_bias: dict[TokenId, Annotated[float, Field(ge=-100, le=100)]] | None = None
    response_format: ResponseFormat | None = None
    tools: list[ToolSpec] | None = None
    user: str | None = None
    cag: CagOptions | None = None

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)


class ChatBody(Generating):
    messages: list[ChatMessage] = Field(min_length=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(default=None, ge=0, le=20)
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] | None = None


class CompletionBody(Generating):
    prompt: str | Annotated[list[str], Field(min_length=1, max_length=128)]
    logprobs: int | None = Field(default=None, ge=0, le=20)
    echo: bool | None = None


class EmbeddingBody(Named):
    input: str | Annotated[list[str], Field(min_length=1, max_length=2048)]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None


def plain(parts: list[dict[str, Any]]) -> Any:
    """A lone text part as a string, so that it shares the entries of chat's usual form."""
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts


def to_request(
    body: Generating,
    given: dict[str, Any],
    messages: list[Message],
    cache_control: str,
    **fields: Any,
) -> Request:
    """`given` is the body as it came, so that the model gets it unchanged."""
    options = {
        name: value
        for name, value in given.items()
        if name not in _NOT_OPTIONS and value is not None and value != _NO_EFFECT.get(name)
    }
    if "tools" not in options:  # Responses takes these with no tools, and chat refuses them
        options.pop("parallel_tool_calls", None)
        if options.get("tool_choice") in ("auto", "none"):
            del options["tool_choice"]
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    cag = body.cag or _NO_OPTIONS
    wrap = None
    if cag.wrap is not None:
        schema = (options.pop("response_format", {}).get("json_schema") or {}).get("schema")
        wrap = (cag.wrap, checked_schema(cag.wrap, schema))
    request = Request(
        messages,
        options=options,
        collections=None if cag.collections is None else tuple(cag.collections),
        namespace=cag.namespace,
        variables=cag.variables,
        marked_question=cag.question,
        max_tokens=(body.max_completion_tokens if isinstance(body, ChatBody) else None)
        or body.max_tokens,
        stream=bool(body.stream),
        forwarded={name: given[name] for name in _FORWARDED if given.get(name) is not None},
        controls=Controls(
            ttl=cag.ttl,
            fidelity=cag.fidelity,
            wrap=wrap,
            unattended=cag.read_only,
            **_directives(cache_control),
        ),
        **fields,
    )
    if cag.question is not None and cag.question not in request.question:
        message = "cag.question must be a part of the last user message, letter for letter."
        raise BadRequest(message, param="cag.question")
    if fresh := _FRESH.match(request.question):
        controls = replace(request.controls, read=False, fresh_plan=True)
        return replace(
            request,
            messages=request.with_question(request.question[fresh.end() :]),
            marked_question=cag.question and _FRESH.sub("", cag.question, count=1),
            controls=controls,
        )
    return request


_NO_OPTIONS = CagOptions()


def _directives(header: str) -> dict[str, Any]:
    if not header:
        return {}
    given = directives_of(header)
    return {
        "read": "no-cache" not in given,
        "write": "no-store" not in given,
        "only_if_cached": "only-if-cached" in given,
        "max_age": _seconds(given, "max-age"),
        "stale_if_error": _seconds(given, "stale-if-error"),
    }


def _seconds(directives: dict[str, str], name: str) -> float | None:
    if name not in directives:
        return None
    if not re.fullmatch(r"[0-9]{1,12}", directives[name]):
        raise BadRequest(f"Cache-Control: {name} takes a whole number of seconds.")
    return float(directives[name])
