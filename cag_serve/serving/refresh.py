"""Regenerates the stale entries that are still asked for, the most valuable first."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cag_serve.cache.eviction import svc
from cag_serve.cache.finder import Finder
from cag_serve.core.budgets import key_budget
from cag_serve.core.errors import BadRequest, ModelFailed, OverBudget
from cag_serve.core.request import Controls
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.learner import Learner
from cag_serve.serving.flights import Flights
from cag_serve.serving.generation import Generator

log = logging.getLogger(__name__)

AT_A_TIME = 20  # entries
A_MINUTE = 60  # generations
SAMPLED = 3  # wordings that must agree for the rest to follow them
SPLIT = 32  # wordings regenerated when they do not
REST = 4.0  # under live load, it rests this many times as long as it worked
FIRST_PAUSE = 1.0  # after the model has failed
LONGEST_PAUSE = 300.0


@dataclass(eq=False)
class Refresher:
    table: EntryTable
    finder: Finder
    generator: Generator
    learner: Learner
    flights: Flights
    clock: Callable[[], float]
    pause: float = FIRST_PAUSE
    _latest: deque[float] = field(default_factory=lambda: deque(maxlen=A_MINUTE))

    async def run(self) -> None:
        waiting = self.table.stale
        now = self.clock()
        for entry in sorted(waiting, key=lambda entry: -svc(entry, now))[:AT_A_TIME]:
            if self.generator.knowledge.corpus.withheld:
                return  # answers written without that text would be outdated at its return
            began = time.monotonic()
            waiting.discard(entry)
            try:
                await self._refresh(entry)
            except Exception as error:
                if entry.wordings:
                    waiting.add(entry)
                if not isinstance(error, ModelFailed):
                    raise
                log.warning("A refresh failed (%s), and will be tried again", type(error).__name__)
                await asyncio.sleep(self.pause)
                self.pause = min(2 * self.pause, LONGEST_PAUSE)
                continue
            self.pause = FIRST_PAUSE
            if self.flights:
                await asyncio.sleep(REST * (time.monotonic() - began))

    async def _refresh(self, entry: Entry) -> None:
        stale = sorted((w for w in entry.wordings if w.status == "stale"), key=lambda w: -w.hits)
        if not any(self.clock() < w.expires and w.created <= entry.used for w in stale):
            return  # nobody has asked for a TTL's length, or since the last refresh
        step = max(1, len(stale) // SAMPLED)
        sample = stale[::step][:SAMPLED]
        fresh = [wording for old in sample if (wording := await self._regenerate(old))]
        rest = [wording for wording in stale if wording not in sample]
        if len({wording.entry for wording in fresh}) > 1:
            for old in rest[:SPLIT]:
                await self._regenerate(old)
            self.table.delete(wording for wording in rest[SPLIT:] if wording in self.table)
        elif fresh and fresh[0] in self.table:
            self.table.retire(rest)
            self.table.regroup(rest, fresh[0].entry.id)

    async def _regenerate(self, old: Wording) -> Wording | None:
        request = await self.table.answers.request_of(old)
        if not request or old not in self.table or old.status != "stale" or old.is_pinned:
            return None
        lookup = self.finder.begin(
            replace(request, controls=Controls(ttl=old.deadline - old.created))
        )
        if lookup.scope != old.entry.scope:
            return None  # an end user's own, whose id is not kept
        if len(self._latest) == A_MINUTE:
            await asyncio.sleep(self._latest[0] + 60 - time.monotonic())
        self._latest.append(time.monotonic())
        key_budget.set(request.budget)  # the key that it was written for pays again
        try:
            fresh = await self.generator.unattended(lookup, "refresh")
        except (BadRequest, OverBudget):
            return None
        if not fresh or not fresh.stored:
            return None
        await self.learner.learn(fresh.stored)
        return fresh.stored.wording
