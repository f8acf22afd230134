"""The routes that Anthropic's clients call."""

from dataclasses import replace
from typing import Any

import orjson
from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api import wire
from cag_serve.api.message_writer import MessageWriter
from cag_serve.api.messages import CountBody, MessagesBody, as_chat, as_passed_through
from cag_serve.api.openai import OpenAiRoutes
from cag_serve.api.render import MESSAGES_PATH, event_response, headers_of, json_response
from cag_serve.engines.upstream.messages import ASKED_AS_MESSAGES, BETAS
from cag_serve.engines.upstream.usage import tokens_in
from cag_serve.serving.router import Router

BODIES: dict[str, type[BaseModel]] = {
    MESSAGES_PATH: MessagesBody,
    f"{MESSAGES_PATH}/count_tokens": CountBody,
}
TOKENS_AN_ATTACHMENT = 1600  # what a large image costs at Anthropic


class AnthropicRoutes:
    def __init__(self, openai: OpenAiRoutes, answering: Router) -> None:
        self._openai = openai
        self._answering = answering
        self._is_native = openai.upstream.takes_messages
        self.handlers = dict(zip(BODIES, (self.messages, self.count_tokens)))
        self.router = APIRouter()
        for path, handler in self.handlers.items():
            self.router.add_api_route(path, handler, methods=["POST"])

    async def messages(self, http: Http) -> Response:
        given = wire.parse_json(await http.body())
        body = wire.validate(MessagesBody, given)
        try:
            chat = as_chat(body, given, self._is_native)
        except wire.Untranslatable as why:
            if passed := await self._openai.pass_through(http, as_passed_through(given), str(why)):
                return passed
            raise
        if self._is_native:
            chat[BETAS] = ",".join(http.headers.getlist("anthropic-beta")) or None
        _, request = self._openai.chat_request(chat, http)
        request = replace(request, forwarded=request.forwarded | {ASKED_AS_MESSAGES: True})
        reply = await self._answering.answer(request)
        writer = MessageWriter(reply, self._openai.name_of(request, reply), body.wants_thinking)
        if request.stream:
            return await event_response(reply, writer.events())
        return json_response(writer.whole(), headers=headers_of(reply))

    async def count_tokens(self, http: Http) -> Response:
        given = wire.parse_json(await http.body())
        self._openai.resolve(wire.validate(CountBody, given).model)
        if self._is_native and (counted := await self._openai.pass_through(http, given, None)):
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
