"""What every request passes first: its key, its origin, its rate and its size."""

from collections.abc import Awaitable, Callable, Container
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cag_serve.api import pages, public
from cag_serve.api.errors import ApiError, error_response
from cag_serve.api.rates import Rates, generations_in
from cag_serve.api.senders import Sender, Senders
from cag_serve.core.budgets import key_budget
from cag_serve.core.errors import NotFound, Overloaded, TooLarge
from cag_serve.core.request import Request
from cag_serve.core.shares import Shares, working_for
from cag_serve.service import Service

OPEN_PATHS = {"/health", *pages.PAGES}  # no data
TENANTS_PATHS = ("/cag/feedback", "/cag/search", "/openapi.json")  # beside those under /v1
SIGNED_PATH = "/cag/changes"  # Debezium's sink can sign what it sends, but cannot send a key
Handler = Callable[[Http], Awaitable[Response]]


@dataclass(slots=True)
class Visit:
    """Who asks, and what is left to enforce once a route has read the body."""

    sender: Sender
    public_rules: public.PublicRules
    rates: Rates
    per_minute: int | None = None  # the tenant's rate; an admin's routes have none

    @staticmethod
    def of(http: Http) -> "Visit":
        visit: Visit = http.scope["visit"]
        return visit

    def confine(self, request: Request) -> Request:
        request = self.sender.within_its_collections(request)
        return self.public_rules.plain(request) if self.sender.is_public else request

    def count_generations(self, fields: dict[str, Any], prompts: int = 1) -> None:
        total = generations_in(fields, prompts)
        if total > 1 and self.per_minute:
            self.rates.take_generations(self.sender.tenant, self.per_minute, total)


class Gate:
    def __init__(self, app: ASGIApp, service: Service, direct: dict[str, Handler]) -> None:
        """`direct` holds the POST routes that skip FastAPI's own layers, for speed."""
        settings = service.settings
        self.places = Shares(settings.limits.requests)
        self._app = app
        self._settings = settings
        self._direct = direct
        self._draining = service.draining
        self._recent_tenants = service.workers.recent_tenants
        self._webhook_secret = settings.knowledge.webhook_secret()
        self._senders = Senders(settings.auth, service.keys)
        self._rates = Rates()
        limits = settings.auth.public
        if service.engine.is_local:  # whose own, lower default a public request must not raise
            most = min(limits.max_tokens, settings.model.max_tokens)
            limits = limits.model_copy(update={"max_tokens": most})
        self._public = public.PublicRules(limits, service.knowledge, self._rates, service.planning)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        with ExitStack() as held:
            await self._handle(scope, receive, send, held)

    async def _handle(self, scope: Scope, receive: Receive, send: Send, held: ExitStack) -> None:
        try:
            held.enter_context(self._draining.awaited())
            if scope["path"] == SIGNED_PATH and "webhook-signature" in Http(scope).headers:
                http = Http(scope, await self._admit_signed(scope, receive))
            else:
                http = Http(scope, await self._admit(scope, receive, held))
            handler = self._direct.get(scope["path"]) if scope["method"] == "POST" else None
            respond = await handler(http) if handler else self._app
        except ClientDisconnect:
            return
        except Exception as error:
            return await error_response(error, scope["path"])(scope, receive, send)
        await respond(scope, http.receive, send)

    async def _admit(self, scope: Scope, receive: Receive, held: ExitStack) -> Receive:
        """What the request takes is given back when `held` closes."""
        http = Http(scope)
        path = scope["path"]
        if path in OPEN_PATHS:
            return receive
        if path not in self._direct:
            _refuse_a_wrong_base_url(path, self._direct)
        sender = await self._senders.identify(http)
        scope["visit"] = Visit(sender, self._public, self._rates)
        if path.startswith("/v1/") or path in TENANTS_PATHS:
            most = self._admit_tenant(sender, http, held)
        elif sender.admin:
            most = self._settings.limits.document_bytes
        else:
            raise ApiError(403, "This route needs an admin key.")
        return _limited(receive, most, http.headers.get("content-length", ""))

    def _admit_tenant(self, sender: Sender, http: Http, held: ExitStack) -> int:
        """Returns how large its body may be."""
        limits = self._settings.limits
        its_own = self._settings.auth.limits_of(sender.tenant)
        most = min(limits.request_bytes, its_own.max_request_bytes or limits.request_bytes)
        if sender.is_public:
            self._public.admit(sender, http)
            most = min(most, public.MOST_BYTES)
        self._recent_tenants.note_request(sender.tenant)
        held.callback(working_for.reset, working_for.set(sender.tenant))
        held.callback(key_budget.reset, key_budget.set(sender.budget))
        if not held.enter_context(self.places.place()):
            raise Overloaded(f"{limits.requests} requests are under way already.")
        if rate := its_own.requests_per_minute:
            self._rates.take(sender.tenant, rate)
            Visit.of(http).per_minute = rate
        return most

    async def _admit_signed(self, scope: Scope, receive: Receive) -> Receive:
        """The signature covers the body, which is therefore read here and handed on."""
        if not self._webhook_secret:
            raise ApiError(401, "Set knowledge.webhook_secret_env to accept signed requests.")
        headers = Http(scope).headers
        most = self._settings.limits.document_bytes
        body = await Http(scope, _limited(receive, most, headers.get("content-length", ""))).body()
        try:
            Webhook(self._webhook_secret).verify(body, dict(headers), json_parse=False)
        except WebhookVerificationError as error:
            raise ApiError(401, f"The signature is refused: {error}.") from None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return again


def _limited(receive: Receive, most: int, declared: str) -> Receive:
    def check(size: int) -> None:
        if size > most:
            message = f"The body is larger than the limit of {most} bytes."
            raise TooLarge(message, code="request_too_large")

    check(int(declared) if declared.isdecimal() else 0)
    received = 0

    async def limited() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return limited


def _refuse_a_wrong_base_url(path: str, routes: Container[str]) -> None:
    for meant in (f"/v1{path}", path.removeprefix("/v1")):
        if meant != path and meant in routes:
            raise NotFound(
                f"The route is {meant}, not {path}. The base URL ends in /v1 for OpenAI's "
                "clients, and before it for Anthropic's.",
            )
