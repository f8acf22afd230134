"""What a public key may do. Anyone can read it off a page, so it only asks the documents."""

import ipaddress
from dataclasses import dataclass

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request as Http
from starlette.types import ASGIApp, Receive, Scope, Send

from cag_serve.agent.planning import Planning
from cag_serve.agent.tools import added_tools
from cag_serve.api.errors import ApiError
from cag_serve.api.rates import Rates
from cag_serve.api.senders import Sender
from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Controls, Message, Request, attachments_of, text_of
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.versions import named_in
from cag_serve.serving.keys import Keys
from cag_serve.settings.access import PublicLimits

ROUTES = ("/v1/chat/completions", "/cag/feedback")
MOST_BYTES = 256 << 10
HISTORY = 6  # earlier messages that reach the model
SAMPLING = {"temperature", "top_p"}  # which clients send unasked; they are dropped
IPV6_HOUSEHOLD = 64  # bits


@dataclass(eq=False)
class PublicRules:
    limits: PublicLimits
    knowledge: KnowledgeBase
    rates: Rates
    planning: Planning

    def admit(self, sender: Sender, http: Http) -> None:
        """Before the body is read."""
        path = http.scope["path"]
        if http.headers.get("origin") not in (sender.origins or ()):
            raise _forbidden("works only from the origins that it was made for")
        if path not in ROUTES:
            raise _forbidden(f"may call only {' and '.join(ROUTES)}")
        visitor = visitor_of(http, self.limits.proxies)
        # The visitor's first, so that one who is refused takes nothing from the others.
        self.rates.take((sender.key_id, path, visitor), self.limits.visitor_requests_per_minute)
        self.rates.take((sender.key_id, path), self.limits.requests_per_minute)

    def plain(self, request: Request) -> Request:
        """The conversation alone: a visitor steers neither the model nor the cache."""
        if not all(map(_is_a_turn, request.messages)) or request.messages[-1]["role"] != "user":
            raise _forbidden("takes the text of user and assistant turns, ending in a question")
        if unwanted := _extras_of(request):
            raise _forbidden(f"may not set {unwanted[0][:100]}", unwanted[0][:100])
        if not self.knowledge.corpus.collections(Access(request.tenant, request.collections)):
            raise _forbidden("only asks the documents, and there are none for it to read")
        longest = self.limits.question_characters
        if len(request.question) > longest:
            message = f"A question may have {longest} characters."
            raise BadRequest(message, code="question_too_long", param="messages")
        turns = self._turns_kept(request)
        given = request.controls
        return Request(
            [{"role": turn["role"], "content": text_of(turn)[:longest]} for turn in turns],
            request.tenant,
            collections=request.collections,
            # Where there are none, visitors share answers with the tenant's other keys.
            without_tools=bool(added_tools(self.planning.tools)),
            max_tokens=min(request.max_tokens or self.limits.max_tokens, self.limits.max_tokens),
            stream=request.stream,
            controls=Controls(
                write=given.write, only_if_cached=given.only_if_cached, unattended=True
            ),
        )

    def _turns_kept(self, request: Request) -> list[Message]:
        """The latest, after the exchange that last named a version if that is older."""
        messages = request.messages
        cut = max(len(messages) - HISTORY - 1, 0)
        versioned = self.knowledge.corpus.versioned(Access.of(request))
        for place in reversed(range(len(messages)) if versioned else ()):
            said = text_of(messages[place])[: self.limits.question_characters]
            if messages[place]["role"] == "user" and named_in(said, versioned):
                return messages[place:cut][:2] + messages[cut:]
        return messages[cut:]


def _is_a_turn(message: Message) -> bool:
    is_text = not (attachments_of(message) or message.get("tool_calls"))
    return is_text and message["role"] in ("user", "assistant")


def _extras_of(request: Request) -> list[str]:
    given = {
        "model": request.model,
        "logprobs": request.logprobs is not None,
        "cag.namespace": request.namespace,
        "cag.variables": request.variables,
        "cag.question": request.marked_question,
        "cag.wrap": request.controls.wrap,
    }
    return sorted(request.options.keys() - SAMPLING) + [name for name in given if given[name]]


def _forbidden(rule: str, param: str | None = None) -> ApiError:
    return ApiError(403, f"A public key {rule}.", param=param)


def visitor_of(http: Http, proxies: int) -> str:
    """The address that the outermost proxy saw. What stands before it, anyone can have written."""
    hops = ",".join(http.headers.getlist("x-forwarded-for")).split(",")
    named = hops[-proxies:][0].strip() if proxies else ""
    if named.count(":") == 1 or named.startswith("["):  # some proxies add the port
        named = named.rpartition(":")[0].strip("[]")
    try:
        address = ipaddress.ip_address(named or (http.client.host if http.client else ""))
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or ipaddress.ip_network((int(address), IPV6_HOUSEHOLD), False))


class PublicOrigins(CORSMiddleware):
    """Lets the pages that a public key names call the public routes."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        exposed = ["Cache-Status", "Retry-After", "X-Should-Retry"]
        super().__init__(app, allow_methods=["POST"], allow_headers=["*"], expose_headers=exposed)
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        applies = self._keys.origins and scope.get("path") in ROUTES
        await (super().__call__ if applies else self.app)(scope, receive, send)

    def is_allowed_origin(self, origin: str) -> bool:
        return origin in self._keys.origins
