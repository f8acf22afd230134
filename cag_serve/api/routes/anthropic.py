"""The routes that Anthropic's clients call."""

from dataclasses import replace
from typing import Any

import orjson
from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.errors import MESSAGES_PATH
from cag_serve.api.formats import wire
from cag_serve.api.formats.message_writer import MessageWriter
from cag_serve.api.formats.messages import CountBody, MessagesBody, as_chat
from cag_serve.api.formats.render import respond
from cag_serve.api.intake import Intake
from cag_serve.api.payloads import json_response, read_json, validate
from cag_serve.core.request import without
from cag_serve.engines.upstream.messages import ASKED_AS_MESSAGES, BETAS
from cag_serve.engines.upstream.usage import TOKENS_AN_ATTACHMENT, tokens_in
from cag_serve.serving.router import Router


def add_routes(router: APIRouter, intake: Intake, answering: Router, is_native: bool) -> None:
    """`is_native`: the upstream has these routes too."""

    @router.post(MESSAGES_PATH)
    async def messages(http: Http) -> Response:
        given = await read_json(http)
        body = validate(MessagesBody, given)
        try:
            chat = as_chat(body, given, is_native)
        except wire.Untranslatable as why:
            # Diagnostics compare a request with an earlier message, which may be one of ours.
            if passed := await intake.pass_through(http, without(given, "diagnostics"), str(why)):
                return passed
            raise
        if is_native:
            chat[BETAS] = ",".join(http.headers.getlist("anthropic-beta")) or None
        _, request = intake.chat_request(chat, http)
        request = replace(request, forwarded=request.forwarded | {ASKED_AS_MESSAGES: True})
        reply = await answering.answer(request)
        writer = MessageWriter(reply, intake.name_of(request, reply), body.wants_thinking)
        return await respond(reply, writer, request.stream)

    @router.post(f"{MESSAGES_PATH}/count_tokens")
    async def count_tokens(http: Http) -> Response:
        given = await read_json(http)
        intake.resolve(validate(CountBody, given).model)
        if is_native and (counted := await intake.pass_through(http, given, None)):
            return counted
        prompt = [given.get(name) for name in ("system", "messages", "tools")]
        return json_response({"input_tokens": _estimate(prompt)})


def _estimate(value: Any) -> int:
    """The upstream's tokenizer is not known."""
    if isinstance(value, list):
        return sum(map(_estimate, value))
    if not isinstance(value, dict):
        return tokens_in(len(orjson.dumps(value))) if value else 0
    if value.get("type") in ("base64", "url"):
        return TOKENS_AN_ATTACHMENT
    return len(value) + sum(map(_estimate, value.values()))
