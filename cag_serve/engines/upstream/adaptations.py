"""Ways to change a request that a model has refused, and which of them a refusal calls for."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

import orjson

from cag_serve.core.errors import UpstreamRefused
from cag_serve.core.prompt_caching import unmarked, unmarked_messages
from cag_serve.core.request import Json, Message, without
from cag_serve.engines.upstream import messages, turns
from cag_serve.engines.upstream.own_calls import SWITCHES

REASONING_TOKENS = 8192  # on top of the cap that the reply itself needs
LONGEST_ID = 64  # at OpenAI
_IDS = ("user", "safety_identifier", "prompt_cache_key")
CAPS = ("max_tokens", "max_completion_tokens")
_MALFORMED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
# OpenAI refuses logprobs with a 403, and a model on the wrong route with a 404.
_REFUSING = (*_MALFORMED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_UNKNOWN = r"unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed"
# Narrower, since "unknown user" or "user not allowed" refuses the value, and must stand.
_NO_SUCH_FIELD = (
    r"unknown (name|field|parameter)|unrecognized request argument|extra.(forbidden|inputs)"
)
_NO_SUCH_ROUTE = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
_OF_THINKING = r"reasoning|thinking|effort"
_STREAM = r"(?<![a-z])stream(?!_options)"
_OF_A_FORMAT = r"response_format|text\.format|schema|strict|grammar|json_object"


@dataclass(frozen=True, slots=True)
class Adaptation:
    name: str
    signs: tuple[str, ...]  # patterns, all of which are in a refusal that calls for it
    change: Callable[[Json], Json]

    def is_called_for(self, refusal: UpstreamRefused) -> bool:
        said = f"{refusal.param} {refusal.code} {refusal}"
        return all(re.search(sign, said, re.IGNORECASE) for sign in self.signs)


Adaptations = tuple[Adaptation, ...]


def _without(*names: str) -> Callable[[Json], Json]:
    return lambda body: without(body, *names)


def _dropping(name: str, *signs: str) -> Adaptation:
    return Adaptation(f"no {name}", (rf"(?<![a-z]){name}(?![a-z])", *signs), _without(name))


def _renaming(old: str, new: str) -> Adaptation:
    def change(body: Json) -> Json:
        return {new if name == old else name: value for name, value in body.items()}

    return Adaptation(f"{new} for {old}", (old, _UNKNOWN), change)


def _streamed(body: Json) -> Json:
    if body.get("stream"):
        return body
    return body | {"stream": True, "stream_options": {"include_usage": True}}


def _rewriting(rewrite: Callable[[list[Message]], list[Message]]) -> Callable[[Json], Json]:
    def change(body: Json) -> Json:
        return body | {"messages": rewrite(body["messages"])} if "messages" in body else body

    return change


def _without_marks(body: Json) -> Json:
    body = _rewriting(unmarked_messages)(unmarked(body))
    return body | {"tools": list(map(unmarked, body["tools"]))} if "tools" in body else body


def _portable(body: Json) -> Json:
    """Without what only Anthropic's own route takes."""
    body = without(_without_marks(body), *messages.OWN_OPTIONS)
    return body | {"messages": list(map(messages.without_thinking, body["messages"]))}


def _with_short_ids(body: Json) -> Json:
    ids = {name: str(body[name]) for name in _IDS if name in body}
    too_long = {name: id.encode() for name, id in ids.items() if len(id) > LONGEST_ID}
    return body | {name: hashlib.sha256(id).hexdigest() for name, id in too_long.items()}


def _raising_effort(effort: str) -> Adaptation:
    def change(body: Json) -> Json:
        if "reasoning" in body:
            return body | {"reasoning": {"effort": effort}}
        return body | {"reasoning_effort": effort} if "reasoning_effort" in body else body

    return Adaptation(f"{effort} reasoning", (_OF_THINKING,), change)


def _with_room(body: Json) -> Json:
    return body | {name: body[name] + REASONING_TOKENS for name in CAPS if name in body}


def _lenient(body: Json) -> Json:
    given = body.get("response_format", {}).get("json_schema")
    if not given:
        return body
    json_schema = without(given, "strict")
    return body | {"response_format": {"type": "json_schema", "json_schema": json_schema}}


def _any_json(body: Json) -> Json:
    """The schema moves into the instructions."""
    given = body.get("response_format", {}).get("json_schema")
    if not given:
        return body
    demand = f"Reply with JSON alone, to this schema: {orjson.dumps(given['schema']).decode()}"
    said = list(body["messages"])
    if said[0]["role"] == "system" and isinstance(said[0]["content"], str):
        demand = f"{said.pop(0)['content']}\n{demand}"
    said.insert(0, {"role": "system", "content": demand})
    return body | {"messages": said, "response_format": {"type": "json_object"}}


# The route is no part of the body, and the translation comes after every other change.
BY_RESPONSES = Adaptation("the Responses route", (r"v1/responses|Responses API",), dict)
BY_CHAT = Adaptation("the chat route", (), _portable)
ROOM_TO_REASON = Adaptation("room to reason", (r"max_\w*tokens",), _with_room)
NO_STOP = _dropping("stop")
ATTACHMENTS_FROM_THE_USER = Adaptation(
    "tools' attachments in a user turn",
    (r"image|file|tool",),
    _rewriting(turns.with_attachments_from_the_user),
)
# These leave the answer as it would be, so they are made to a client's request too.
_HARMLESS = (
    BY_RESPONSES,
    _renaming("max_tokens", "max_completion_tokens"),
    _renaming("max_completion_tokens", "max_tokens"),
    _dropping("stream_options"),
    _dropping("store", _UNKNOWN),
    _dropping("prompt_cache_key", _UNKNOWN),
    _dropping("prompt_cache_options", _UNKNOWN),
    _dropping("prompt_cache_retention", _UNKNOWN),
    Adaptation("no prompt-cache marks", ("cache_control|cache_breakpoint",), _without_marks),
    Adaptation("short ids", ("|".join(_IDS), r"long|length|characters"), _with_short_ids),
    _dropping("metadata", r"only allowed when .store."),
    Adaptation(
        "system for developer", (r"developer|\brole",), _rewriting(turns.with_system_for_developer)
    ),
    ATTACHMENTS_FROM_THE_USER,
    *(
        _dropping(name, _NO_SUCH_FIELD)
        for name in ("metadata", "service_tier", "safety_identifier", "user")
    ),
    # Last, since a refusal of something else may quote the whole request.
    Adaptation("streaming", (_STREAM,), _streamed),
    Adaptation("no streaming", (_STREAM, _UNKNOWN), _without("stream", "stream_options")),
)
_OPTIONAL = (
    Adaptation("no logprobs", ("logprobs",), _without("logprobs", "top_logprobs")),
    _dropping("temperature"),
    _dropping("logit_bias"),
    NO_STOP,
)
_FORMATS = (
    Adaptation("a schema that is not strict", (_OF_A_FORMAT,), _lenient),
    Adaptation("json_object for json_schema", (_OF_A_FORMAT,), _any_json),
    Adaptation("no response_format", (_OF_A_FORMAT,), _without("response_format")),
)
# A client of Messages has to give a limit, and asks for thinking in Anthropic's words.
_FOR_TRANSLATIONS = (
    *_HARMLESS,
    _dropping("thinking"),
    _dropping("reasoning_effort"),
    Adaptation("no cap", (r"max_\w*tokens", r"too large|at most|range|<="), _without(*CAPS)),
)
_THINKING_ON = Adaptation("no switch for thinking", (_OF_THINKING,), _without(*SWITCHES))
# Some models always think, and some servers know no such switch.
_FOR_SWITCHES = (
    _dropping("chat_template_kwargs"),
    _dropping("reasoning_effort", f"{_NO_SUCH_FIELD}|unsupported parameter"),
    _raising_effort("minimal"),
    _raising_effort("low"),
    _THINKING_ON,
)
_FOR_OWN_CALLS = (*_HARMLESS, *_OPTIONAL, ROOM_TO_REASON, *_FORMATS)
_BARE = (*_OPTIONAL, Adaptation("no cap or store", (), _without(*CAPS, "store", "stream_options")))


def adapted(body: Json, adaptations: Adaptations) -> Json:
    for adaptation in adaptations:
        body = adaptation.change(body)
    return body


@dataclass(frozen=True, slots=True)
class Leeway:
    """How far a call may be changed."""

    is_own: bool
    is_translated: bool  # its client asked in Anthropic's format
    is_switched_off: bool  # it was the server that turned its thinking off
    is_by_messages: bool  # it is meant for Anthropic's own route


def further(refusal: UpstreamRefused, body: Json, made: Adaptations, leeway: Leeway) -> Adaptations:
    """What to try next, if anything. `body` was refused, with the adaptations `made`."""

    def untried(adaptations: Adaptations) -> Adaptations:
        return tuple(each for each in adaptations if each not in made and _changes(each, body))

    if leeway.is_by_messages and BY_CHAT not in made:
        return (BY_CHAT,) if refusal.upstream_status in _NO_SUCH_ROUTE else ()
    if refusal.upstream_status not in _REFUSING:
        return ()
    for_a_client = _FOR_TRANSLATIONS if leeway.is_translated else _HARMLESS
    allowed = _FOR_OWN_CALLS if leeway.is_own else for_a_client
    for_switches = _FOR_SWITCHES if leeway.is_switched_off else ()
    for adaptation in untried((*allowed, *for_switches)):
        if adaptation.is_called_for(refusal):
            return (adaptation,)
    if leeway.is_own and refusal.upstream_status in _MALFORMED:  # it does not say what is wrong
        return untried(for_switches[-1:]) or untried(_BARE) or untried(_FORMATS)[:1]
    return ()


def _changes(adaptation: Adaptation, body: Json) -> bool:
    return "messages" in body if adaptation is BY_RESPONSES else adaptation.change(body) != body
