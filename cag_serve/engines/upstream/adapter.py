"""One upstream. Learns from its refusals how each kind of call must be made."""

import logging
from collections.abc import AsyncGenerator, Hashable
from contextlib import aclosing
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import orjson
from cachetools import LRUCache

from cag_serve.core.cache_control import shared_lifetime
from cag_serve.core.deltas import Delta, assemble
from cag_serve.core.errors import ModelFailed, UpstreamRefused
from cag_serve.core.request import Json, Request, text_of, without
from cag_serve.engines.base import is_own_call
from cag_serve.engines.upstream import adaptations, messages, own_calls, responses
from cag_serve.engines.upstream.adaptations import BY_CHAT, CAPS, Adaptations, Leeway, adapted
from cag_serve.engines.upstream.connection import UpstreamConnection, headers_to_pass_on
from cag_serve.engines.upstream.end_users import with_tenants_ids
from cag_serve.engines.upstream.patience import while_it_advances, writes_something
from cag_serve.engines.upstream.reading import Reader, cut_off, is_streamed, objects_in
from cag_serve.engines.upstream.refusals import denial, is_denial, refusal_in
from cag_serve.settings.model import ModelSettings

log = logging.getLogger(__name__)

REMEMBERED_KINDS = 2000  # of call


class _Call(NamedTuple):
    request: Request
    body: Json  # before any adaptation
    leeway: Leeway

    @property
    def kind(self) -> Hashable:
        """Calls of one kind are refused alike. A model may refuse one schema and take another."""
        request, body, leeway = self
        own = (request.purpose, str(body.get("response_format"))) if leeway.is_own else None
        return hash(
            (body["model"], frozenset(body), str(body.get("reasoning_effort")), own, leeway)
        )


class Adapter:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.connection = UpstreamConnection(settings)
        self._is_hosted_api = settings.is_hosted_api
        self._is_personal = settings.is_personal
        self._learned: LRUCache[Hashable, Adaptations] = LRUCache(REMEMBERED_KINDS)
        self._takes_messages = settings.takes_messages
        self._thinking_off = own_calls.switched_off(settings)
        self._options = {name: each for name, each in settings.options.items() if each is not None}

    def model_for(self, request: Request) -> str:
        return request.model or self.settings.name or ""

    async def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Unless the request is for a stream, nothing is yielded before all has arrived."""
        call = _Call(request, self._body(request), self._leeway(request))
        made = self._known_for(call)
        has_begun = False
        while True:
            try:
                if request.stream and adaptations.NO_STOP not in made:
                    async with aclosing(self._deltas(call, made)) as deltas:
                        async for delta in deltas:
                            has_begun = True
                            yield delta
                    self._learn(call, made)
                    return
                for delta in await self._whole(call, made):
                    yield delta
                return
            except UpstreamRefused as refusal:
                more = adaptations.further(refusal, adapted(call.body, made), made, call.leeway)
                if more and not has_begun:
                    made += more
                elif is_denial(refusal):
                    raise denial(refusal.upstream_status) from None
                else:
                    raise

    async def _whole(self, call: _Call, made: Adaptations) -> list[Delta]:
        deltas = [delta async for delta in self._deltas(call, made)]
        self._learn(call, made)
        if not call.leeway.is_own:
            return deltas
        choices, usage = assemble(deltas)
        choice = choices[0]
        if adaptations.ROOM_TO_REASON not in made and own_calls.was_spent_on_reasoning(
            choice, usage
        ):
            again = await self._whole(call, (*made, adaptations.ROOM_TO_REASON))
            return [*again, Delta(usage=usage)]
        text = own_calls.bare_text(choice.text, call.request)
        return [Delta(text, finish=choice.finish, usage=usage, logprobs=choice.logprobs or None)]

    def _body(self, request: Request) -> Json:
        body = _body(request, self.model_for(request))
        if self._is_personal:
            body = with_tenants_ids(body, request.tenant)
        defaults = self._options | (self._thinking_off if request.purpose == "check" else {})
        if any(cap in body for cap in CAPS):
            defaults = without(defaults, *CAPS)
        return defaults | body

    def _leeway(self, request: Request) -> Leeway:
        is_own = is_own_call(request)
        # Background work, such as a refresh, no longer knows in which format its client asked.
        may_be_native = self._takes_messages and request.purpose != "answer" and not request.raw
        is_translated = not is_own and (
            messages.ASKED_AS_MESSAGES in request.forwarded
            or (may_be_native and messages.is_called_for(request.options))
        )
        return Leeway(
            is_own,
            is_translated,
            is_switched_off=request.purpose == "check" and bool(self._thinking_off),
            is_by_messages=is_translated and self._takes_messages,
        )

    def _known_for(self, call: _Call) -> Adaptations:
        """What its kind has needed before, or else what it needs from the start."""
        if (learned := self._learned.get(call.kind)) or call.leeway.is_by_messages:
            return learned or ()
        # Some of OpenAI's models take an image in a tool's result, and then do not see it.
        for_images = (adaptations.ATTACHMENTS_FROM_THE_USER,) if self._is_hosted_api else ()
        return (BY_CHAT, *for_images) if call.leeway.is_translated else for_images

    def _learn(self, call: _Call, made: Adaptations) -> None:
        """Only what has worked is kept, so that one bad request changes nothing for the next."""
        known = self._known_for(call)
        if len(made) > len(known):
            self._learned[call.kind] = made
            names = ", ".join(each.name for each in made if each not in known)
            log.info(
                "%s needs, for a call to %s: %s", call.body["model"], call.request.purpose, names
            )

    def _deltas(self, call: _Call, made: Adaptations) -> AsyncGenerator[Delta, None]:
        deltas = self._exchange(call, made)
        return while_it_advances(deltas, writes_something, self.settings.timeout)

    async def _exchange(self, call: _Call, made: Adaptations) -> AsyncGenerator[Delta, None]:
        request = call.request
        body = adapted(call.body, made)
        route = "completions" if request.raw else "chat/completions"
        betas = None
        translate = None
        if call.leeway.is_by_messages and BY_CHAT not in made:
            betas = body.get(messages.BETAS)
            route, body, translate = "messages", messages.request_for(body), messages.chunks_in
        elif adaptations.BY_RESPONSES in made:
            route, body, translate = "responses", responses.request_for(body), responses.chunks_in
        sent = orjson.dumps(body)
        async with self.connection.post(route, sent, request.purpose, betas) as response:
            await _raise_for_status(response)
            chunks = objects_in(response)
            if translate:
                chunks = translate(chunks, is_streamed(response))
            reader = Reader(streamed=bool(translate) or is_streamed(response))
            is_first = True
            try:
                async for chunk in chunks:
                    for delta in reader.deltas(chunk):
                        yield self._with_headers(delta, response) if is_first else delta
                        is_first = False
                usage = reader.usage(len(sent), self.settings.prices_of(request.model))
            except (ValueError, LookupError, TypeError, AttributeError):
                message = "The upstream's reply is not a completion."
                raise ModelFailed(message, code="upstream_malformed") from None
        if not reader.is_complete:
            raise cut_off()
        yield Delta(usage=usage, envelope=reader.envelope or None)

    def _with_headers(self, delta: Delta, response: aiohttp.ClientResponse) -> Delta:
        # Event streams and the hosted APIs say `no-cache` of every reply, for the sake of proxies.
        routine = self._is_hosted_api or is_streamed(response)
        header = ",".join(response.headers.getall("Cache-Control", []))
        max_age = shared_lifetime(header, no_cache_counts=not routine)
        return replace(delta, max_age=max_age, headers=headers_to_pass_on(response) or None)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    status = response.status
    if status >= HTTPStatus.BAD_REQUEST:
        refusal = refusal_in(status, await response.read(), response.headers.get("Retry-After"))
        refusal.headers = headers_to_pass_on(response)
        raise refusal
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        message = f"The upstream redirects ({status}). Set model.base_url to its final address."
        raise ModelFailed(message, code="upstream_redirects")


def _body(request: Request, model: str) -> Json:
    body = {"model": model, **request.options, **request.forwarded}
    body.pop(messages.ASKED_AS_MESSAGES, None)
    if request.raw:
        body["prompt"] = text_of(request.messages[0])
    else:
        body["messages"] = request.messages
    if request.max_tokens and "max_completion_tokens" not in body:
        body["max_tokens"] = request.max_tokens
    if request.logprobs is not None:
        chat = {"logprobs": True, "top_logprobs": request.logprobs}
        body |= {"logprobs": request.logprobs} if request.raw else chat
    if request.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if is_own_call(request):  # it quotes a client, who may have asked that nothing be kept
        body["store"] = False
    return body
