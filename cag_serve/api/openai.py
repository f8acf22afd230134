"""The routes that OpenAI's clients call."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api import responses, rights, wire
from cag_serve.api.embeddings import Embeddings
from cag_serve.api.errors import ApiError
from cag_serve.api.forwarding import NO_SUCH_ROUTE, Forwarding
from cag_serve.api.generations import count_generations
from cag_serve.api.render import Completion, event_response, headers_of, json_response
from cag_serve.api.response_writer import ResponseWriter
from cag_serve.core.deltas import Delta
from cag_serve.core.reply import Reply
from cag_serve.core.request import Message, Request
from cag_serve.serving.router import Router
from cag_serve.settings import Settings

ALIAS = "cag"
BODIES: dict[str, type[BaseModel]] = {
    "/v1/chat/completions": wire.ChatBody,
    "/v1/completions": wire.CompletionBody,
    "/v1/responses": responses.ResponsesBody,
    "/v1/embeddings": wire.EmbeddingBody,
}


class OpenAiRoutes:
    """Bodies are parsed here rather than by FastAPI: it is faster, and keeps them as they came."""

    def __init__(
        self,
        settings: Settings,
        answering: Router,
        model_name: str,
        embeddings: Embeddings,
        forwarding: Forwarding | None,
    ) -> None:
        self.upstream = settings.model
        self._settings = settings
        self._answering = answering
        self._model_name = model_name
        self._embeddings = embeddings
        self._forwarding = forwarding
        self._started = int(time.time())
        self.router = APIRouter()
        self.handlers = dict(
            zip(BODIES, (self.chat, self.completions, self.responses, self.embeddings))
        )
        for path, handler in self.handlers.items():
            self.router.add_api_route(path, handler, methods=["POST"])
        self.router.add_api_route("/v1/models", self.models)
        self.router.add_api_route("/v1/models/{name:path}", self.model)

    async def chat(self, http: Http) -> Response:
        body, request = self.chat_request(wire.parse_json(await http.body()), http)
        reply = await self._answering.answer(request)
        return await self._render(Completion(reply, self.name_of(request, reply), chat=True), body)

    async def completions(self, http: Http) -> Response:
        given = wire.parse_json(await http.body())
        body = wire.validate(wire.CompletionBody, given)
        prompts = [body.prompt] if isinstance(body.prompt, str) else body.prompt
        self._admit(given, http, len(prompts))
        requests = [
            self._request(
                body,
                given,
                [{"role": "user", "content": prompt}],
                http,
                raw=True,
                logprobs=body.logprobs,
            )
            for prompt in prompts
        ]
        if len(requests) == 1 and not body.echo:
            reply = await self._answering.answer(requests[0])
        else:
            reply = await self._several(requests, body)
        name = self.name_of(requests[0], reply)
        return await self._render(Completion(reply, name, chat=False), body)

    async def responses(self, http: Http) -> Response:
        given = wire.parse_json(await http.body())
        wire.validate(responses.ResponsesBody, given)
        try:
            chat = responses.as_chat(given)
        except wire.Untranslatable as why:
            simpler = responses.as_simpler_chat(given)
            # Many servers have the route, and refuse all tools but functions on it.
            unless = (*NO_SUCH_ROUTE, 400, 422) if simpler else NO_SUCH_ROUTE
            passing = responses.as_passed_through(given, http.scope["caller"].admin)
            if passed := await self.pass_through(http, passing, str(why), unless):
                return passed
            if not simpler:
                raise
            chat = simpler
        _, request = self.chat_request(chat, http)
        reply = await self._answering.answer(request)
        writer = ResponseWriter(reply, self.name_of(request, reply), given)
        if request.stream:
            return await event_response(reply, writer.events())
        return json_response(writer.whole(), headers=headers_of(reply))

    async def embeddings(self, http: Http) -> Response:
        given = wire.parse_json(await http.body())
        model = wire.validate(wire.Named, given).model
        if model in (ALIAS, self._model_name, self._embeddings.name):
            return json_response(await self._embeddings.create(given))
        if not self._forwarding:
            raise _not_served(model, [ALIAS, self._embeddings.name])
        return await self._forwarding.forward(http)

    async def models(self) -> Response:
        names = self._names()
        page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}  # Anthropic's
        return json_response({"object": "list", "data": list(map(self._card, names))} | page)

    async def model(self, name: str) -> Response:
        self.resolve(name)
        return json_response(self._card(name))

    def chat_request(
        self, given: Any, http: Http, tenant: str | None = None
    ) -> tuple[wire.ChatBody, Request]:
        limit = self._settings.limits.messages
        messages = given.get("messages") if isinstance(given, dict) else None
        if isinstance(messages, list) and len(messages) > limit:
            raise ApiError(
                400, f"A request may hold {limit} messages (limits.messages).", param="messages"
            )
        body = wire.validate(wire.ChatBody, given)
        self._admit(given, http)
        logprobs = (body.top_logprobs or 0) if body.logprobs else None
        request = self._request(body, given, given["messages"], http, logprobs=logprobs)
        return body, replace(request, tenant=tenant) if tenant else request

    async def pass_through(
        self,
        http: Http,
        given: dict[str, Any],
        why: str | None,
        unless: Collection[int] = NO_SUCH_ROUTE,
    ) -> Response | None:
        """None if there is no upstream, or if it does not take the request either."""
        if not self._forwarding:
            return None
        model = self.resolve(given.get("model", ALIAS)) or self._model_name
        return await self._forwarding.pass_through(http, given | {"model": model}, why, unless)

    def resolve(self, name: str) -> str | None:
        """None for the main model."""
        if name in (ALIAS, self._model_name):
            return None
        if name not in self.upstream.others:
            raise _not_served(name, self._names())
        return name

    def name_of(self, request: Request, reply: Reply) -> str:
        fallback = next((delta.model for delta in reply.ready if delta.model), None)
        return fallback or request.model or self._model_name

    def _admit(self, given: dict[str, Any], http: Http, prompts: int = 1) -> None:
        if self._forwarding and not http.scope["caller"].admin:
            rights.require_own(given, self.upstream)
        count_generations(http, given, prompts)

    def _request(
        self,
        body: wire.Generating,
        given: dict[str, Any],
        messages: list[Message],
        http: Http,
        **fields: Any,
    ) -> Request:
        control = ",".join(http.headers.getlist("cache-control"))
        tenant = http.scope["caller"].tenant
        model = self.resolve(body.model)
        asked = wire.to_request(
            body, given, messages, control, tenant=tenant, model=model, **fields
        )
        confined: Request = http.scope["visit"].confine(asked)
        return confined

    async def _several(self, requests: list[Request], body: wire.CompletionBody) -> Reply:
        """Each prompt is cached on its own; the reply describes the first."""
        replies = await asyncio.gather(
            *(self._answering.answer(replace(r, stream=False)) for r in requests)
        )
        each = body.n or 1

        async def deltas() -> AsyncGenerator[Delta, None]:
            for place, (request, reply) in enumerate(zip(requests, replies)):
                echoes = [Delta(request.question, index) for index in range(each) if body.echo]
                for delta in echoes + reply.ready:
                    yield replace(delta, index=place * each + delta.index)

        joined = Reply(replies[0].outcome, deltas(), serial=replies[0].serial)
        return await joined.begin(stream=False)

    async def _render(self, completion: Completion, body: wire.Generating) -> Response:
        if body.stream:
            return await event_response(completion.reply, completion.events(body.wants_usage))
        return completion.whole()

    def _names(self) -> list[str]:
        return list(dict.fromkeys([self._model_name, ALIAS, *self.upstream.others]))

    def _card(self, name: str) -> dict[str, Any]:
        """With the fields that OpenAI's clients need, and those that Anthropic's do."""
        started = datetime.fromtimestamp(self._started, UTC)
        card = {"id": name, "object": "model", "created": self._started, "owned_by": "cag_serve"}
        return card | {"type": "model", "display_name": name, "created_at": started.isoformat()}


def _not_served(name: str, served: list[str]) -> ApiError:
    message = f"The model {name[:200]!r} is not served here. Use one of: {', '.join(served)}."
    return ApiError(404, message, code="model_not_found", param="model")
