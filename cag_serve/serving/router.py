"""One request, top to bottom."""

import time
from dataclasses import dataclass, replace

from cag_serve.cache.coherency import Coherency
from cag_serve.core.errors import Failure, NotCached, Outdated, is_outage
from cag_serve.core.reply import Reply
from cag_serve.core.request import Request
from cag_serve.core.shares import working_since
from cag_serve.engines.base import Engine
from cag_serve.fidelity.wrap import wrapped
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.serving.cache import Cache
from cag_serve.serving.flights import NotShared
from cag_serve.serving.recorder import Recorder
from cag_serve.settings.cache import CacheSettings

ATTEMPTS = 4  # a change to the sources can overtake an answer


@dataclass(eq=False)
class Router:
    settings: CacheSettings
    cache: Cache
    coherency: Coherency
    knowledge: KnowledgeBase
    engine: Engine
    recorder: Recorder

    async def answer(self, request: Request) -> Reply:
        working_since.set(time.monotonic())  # so that its later stages keep its place in line
        try:
            return await self._attempts(request)
        except Failure as failure:
            if request.actions:  # a client's own retry would act again
                failure.may_be_retried = False
            elif is_outage(failure) and (reply := await self._expired_answer(request)):
                return reply
            if not isinstance(failure, NotCached):
                self.cache.usage.failed(request.tenant)
            raise

    async def _attempt(self, request: Request, may_share: bool) -> Reply:
        began = time.monotonic()
        cache = self.cache
        lookup = await cache.find(request)
        try:
            reply = cache.deliver(lookup) if lookup.hit else await cache.admit(lookup, may_share)
        except Failure as failure:
            self.recorder.failed(lookup, failure, began)
            raise
        if request.controls.wrap:
            reply.rest = wrapped(self.engine, reply.rest, request, reply.outcome)
        reply.rest = self.coherency.watched(reply.rest, reply.outcome, request.tenant)
        if not lookup.hit:
            reply.rest = self.recorder.generated(reply.rest, lookup, reply, began)
        await reply.begin(request.stream)
        if lookup.hit:
            self.recorder.hit(lookup, reply, began)
        cache.usage.served(lookup, reply, time.monotonic() - began)
        return reply

    async def _attempts(self, request: Request) -> Reply:
        may_share = True
        since = self.knowledge.version
        for _ in range(ATTEMPTS - 1):
            try:
                return await self._attempt(request, may_share)
            except (Outdated, NotShared) as error:
                may_share = may_share and isinstance(error, Outdated)
            if not self.knowledge.invalidations.may_record(request, since):
                request = replace(request, controls=replace(request.controls, write=False))
        return await self._attempt(request, may_share=False)

    async def _expired_answer(self, request: Request) -> Reply | None:
        """One that has outlived its TTL, though none of its sources has changed."""
        asked = request.controls.stale_if_error
        seconds = self.settings.stale_if_error if asked is None else asked
        if not seconds or self.settings.shadow:
            return None
        controls = replace(request.controls, only_if_cached=True, past_expiry=seconds)
        try:
            return await self._attempt(replace(request, controls=controls), may_share=False)
        except (NotCached, Outdated):
            return None
