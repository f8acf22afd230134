"""The routes that OpenAI's clients call."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.embeddings import Embeddings
from cag_serve.api.formats import responses, wire
from cag_serve.api.formats.render import Completion, respond
from cag_serve.api.formats.response_writer import ResponseWriter
from cag_serve.api.forwarding import NO_SUCH_ROUTE
from cag_serve.api.gate import Visit
from cag_serve.api.intake import ALIAS, Intake, not_served
from cag_serve.api.payloads import json_response, read_json, validate
from cag_serve.core.deltas import Delta
from cag_serve.core.reply import Reply
from cag_serve.core.request import Request
from cag_serve.serving.router import Router


def add_routes(
    router: APIRouter, intake: Intake, answering: Router, embeddings: Embeddings
) -> None:
    started = int(time.time())

    @router.post("/v1/chat/completions")
    async def chat(http: Http) -> Response:
        body, request = intake.chat_request(await read_json(http), http)
        reply = await answering.answer(request)
        writer = Completion(reply, intake.name_of(request, reply), True, body.wants_usage)
        return await respond(reply, writer, request.stream)

    @router.post("/v1/completions")
    async def completions(http: Http) -> Response:
        body, requests = intake.text_requests(await read_json(http), http)
        if len(requests) == 1 and not body.echo:
            reply = await answering.answer(requests[0])
        else:
            reply = await _several(answering, requests, body)
        writer = Completion(reply, intake.name_of(requests[0], reply), False, body.wants_usage)
        return await respond(reply, writer, bool(body.stream))

    @router.post("/v1/responses")
    async def create_response(http: Http) -> Response:
        given = await read_json(http)
        validate(responses.ResponsesBody, given)
        try:
            chat = responses.as_chat(given)
        except wire.Untranslatable as why:
            simpler = responses.as_simpler_chat(given)
            # Many servers have the route, and refuse all tools but functions on it.
            unless = (*NO_SUCH_ROUTE, 400, 422) if simpler else NO_SUCH_ROUTE
            passing = responses.as_passed_through(given, Visit.of(http).sender.admin)
            if passed := await intake.pass_through(http, passing, str(why), unless):
                return passed
            if not simpler:
                raise
            chat = simpler
        _, request = intake.chat_request(chat, http)
        reply = await answering.answer(request)
        writer = ResponseWriter(reply, intake.name_of(request, reply), given)
        return await respond(reply, writer, request.stream)

    @router.post("/v1/embeddings")
    async def embed(http: Http) -> Response:
        given = await read_json(http)
        model = validate(wire.Named, given).model
        if model in (ALIAS, intake.model_name, embeddings.name):
            return json_response(await embeddings.create(given))
        if not intake.forwarding:
            raise not_served(model, [ALIAS, embeddings.name])
        return await intake.forwarding.forward(http)

    @router.get("/v1/models")
    async def list_models() -> Response:
        cards = [_card(name, started) for name in intake.names]
        page = {"has_more": False, "first_id": intake.names[0], "last_id": intake.names[-1]}
        return json_response({"object": "list", "data": cards} | page)  # the page is Anthropic's

    @router.get("/v1/models/{name:path}")
    async def get_model(name: str) -> Response:
        intake.resolve(name)
        return json_response(_card(name, started))


async def _several(answering: Router, requests: list[Request], body: wire.CompletionBody) -> Reply:
    """Each prompt is cached on its own; the reply describes the first."""
    replies = await asyncio.gather(*(answering.answer(replace(r, stream=False)) for r in requests))
    each = body.n or 1

    async def deltas() -> AsyncGenerator[Delta, None]:
        for place, (request, reply) in enumerate(zip(requests, replies)):
            echoes = [Delta(request.question, index) for index in range(each) if body.echo]
            for delta in echoes + reply.ready:
                yield replace(delta, index=place * each + delta.index)

    joined = Reply(replies[0].outcome, deltas(), serial=replies[0].serial)
    return await joined.begin(stream=False)


def _card(name: str, started: int) -> dict[str, Any]:
    """With the fields that OpenAI's clients need, and those that Anthropic's do."""
    date = datetime.fromtimestamp(started, UTC).isoformat()
    card = {"id": name, "object": "model", "created": started, "owned_by": "cag_serve"}
    return card | {"type": "model", "display_name": name, "created_at": date}
