"""The cache as the router sees it: find, deliver, admit."""

import time
from dataclasses import dataclass

from cag_serve.cache.finder import Finder
from cag_serve.cache.hits import Hits
from cag_serve.cache.lookup import Lookup
from cag_serve.core.reply import Reply
from cag_serve.core.request import Request
from cag_serve.fidelity.delivery import Fidelity
from cag_serve.serving.audits import Auditor
from cag_serve.serving.first_turns import FirstTurns
from cag_serve.serving.misses import Misses
from cag_serve.serving.usage import UsageLog


@dataclass(eq=False)
class Cache:
    finder: Finder
    hits: Hits
    misses: Misses
    fidelity: Fidelity
    auditor: Auditor
    first_turns: FirstTurns
    usage: UsageLog

    async def find(self, request: Request) -> Lookup:
        began = time.monotonic()
        lookup = await self.rehearse(request, check=True)
        self.auditor.sample(lookup)
        self.usage.looked_up(lookup, time.monotonic() - began)
        return lookup

    async def rehearse(self, request: Request, check: bool) -> Lookup:
        """`find` with nothing counted or sampled."""
        why_fresh = None if self.fidelity.can_serve(request) else "logprobs need a fresh generation"
        lookup = await self.finder.find(request, why_fresh)
        if check and lookup.is_open and self._may_wait_for_a_check(lookup):
            await self.finder.check(lookup)
        return lookup

    def deliver(self, lookup: Lookup) -> Reply:
        assert lookup.hit
        outcome = self.hits.use(lookup)
        self.first_turns.hit(lookup)
        return Reply(outcome, self.fidelity.deliver(lookup.hit.answer, lookup.request, outcome))

    async def admit(self, lookup: Lookup, may_share: bool) -> Reply:
        self.hits.opened(lookup)
        return await self.misses.answer(lookup, may_share)

    def _may_wait_for_a_check(self, lookup: Lookup) -> bool:
        controls = lookup.request.controls
        if controls.past_expiry:  # the model has failed, so nothing else is left
            return lookup.unseen is not None
        if self.finder.is_shadow and not controls.dry_run:
            return False
        return not (controls.only_if_cached or self.misses.is_under_way(lookup))
