"""Lets a client's body in: as a `Request` for a model that is served here, or on to the upstream."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api import rights
from cag_serve.api.formats import wire
from cag_serve.api.forwarding import NO_SUCH_ROUTE, Forwarding
from cag_serve.api.gate import Visit
from cag_serve.api.payloads import validate
from cag_serve.core.errors import BadRequest, NotFound
from cag_serve.core.reply import Reply
from cag_serve.core.request import Message, Request
from cag_serve.engines.base import Forwarder
from cag_serve.service import Service

ALIAS = "cag"


class Intake:
    def __init__(self, service: Service) -> None:
        self.model_name = service.engine.name
        self._settings = service.settings
        self.names = list(dict.fromkeys([self.model_name, ALIAS, *self._settings.model.others]))
        self.forwarding = None
        if isinstance(service.engine, Forwarder):
            self.forwarding = Forwarding(service.engine, self._settings.model, service.counters)

    def chat_request(
        self, given: Any, http: Http, tenant: str | None = None
    ) -> tuple[wire.ChatBody, Request]:
        limit = self._settings.limits.messages
        messages = given.get("messages") if isinstance(given, dict) else None
        if isinstance(messages, list) and len(messages) > limit:
            message = f"A request may hold {limit} messages (limits.messages)."
            raise BadRequest(message, param="messages")
        body = validate(wire.ChatBody, given)
        self._admit(given, http)
        logprobs = (body.top_logprobs or 0) if body.logprobs else None
        request = self._request(body, given, given["messages"], http, logprobs=logprobs)
        return body, replace(request, tenant=tenant) if tenant else request

    def text_requests(self, given: Any, http: Http) -> tuple[wire.CompletionBody, list[Request]]:
        """One for each prompt."""
        body = validate(wire.CompletionBody, given)
        prompts = [body.prompt] if isinstance(body.prompt, str) else body.prompt
        self._admit(given, http, len(prompts))
        chats = ([{"role": "user", "content": prompt}] for prompt in prompts)
        fields = {"raw": True, "logprobs": body.logprobs}
        return body, [self._request(body, given, chat, http, **fields) for chat in chats]

    async def pass_through(
        self,
        http: Http,
        given: dict[str, Any],
        why: str | None,
        unless: Collection[int] = NO_SUCH_ROUTE,
    ) -> Response | None:
        """None if there is no upstream, or if it does not take the request either."""
        if not self.forwarding:
            return None
        model = self.resolve(given.get("model", ALIAS)) or self.model_name
        return await self.forwarding.pass_through(http, given | {"model": model}, why, unless)

    def resolve(self, name: str) -> str | None:
        """None for the main model."""
        if name in (ALIAS, self.model_name):
            return None
        if name not in self._settings.model.others:
            raise not_served(name, self.names)
        return name

    def name_of(self, request: Request, reply: Reply) -> str:
        fallback = next((delta.model for delta in reply.ready if delta.model), None)
        return fallback or request.model or self.model_name

    def _admit(self, given: dict[str, Any], http: Http, prompts: int = 1) -> None:
        if self.forwarding and not Visit.of(http).sender.admin:
            rights.require_own(given, self._settings.model)
        Visit.of(http).count_generations(given, prompts)

    def _request(
        self,
        body: wire.Generating,
        given: dict[str, Any],
        messages: list[Message],
        http: Http,
        **fields: Any,
    ) -> Request:
        visit = Visit.of(http)
        control = ",".join(http.headers.getlist("cache-control"))
        fields |= {"tenant": visit.sender.tenant, "model": self.resolve(body.model)}
        return visit.confine(wire.to_request(body, given, messages, control, **fields))


def not_served(name: str, served: list[str]) -> NotFound:
    message = f"The model {name[:200]!r} is not served here. Use one of: {', '.join(served)}."
    return NotFound(message, code="model_not_found", param="model")
