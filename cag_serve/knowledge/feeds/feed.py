"""Applies a database's change events, whichever way they came."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import FIFOCache

from cag_serve.knowledge.base import REFUSED, KnowledgeBase
from cag_serve.knowledge.feeds.debezium import Message
from cag_serve.knowledge.feeds.records import Records
from cag_serve.knowledge.feeds.translation import Translation
from cag_serve.knowledge.revisions import storable

log = logging.getLogger(__name__)

SKIPPED_KEPT = 1000


@dataclass(frozen=True, slots=True)
class Applied:
    changed: list[str]
    skipped: dict[str, str]


class Feed:
    def __init__(self, knowledge: KnowledgeBase) -> None:
        self.skipped: FIFOCache[str, str] = FIFOCache(SKIPPED_KEPT)
        self._knowledge = knowledge
        self._turn = asyncio.Lock()  # a batch builds on what the one before it stored
        self._warned_of: set[str] = set()

    async def apply(self, messages: Sequence[Message]) -> Applied:
        """Returns once the changes are durable. Raises only what is worth another try."""
        async with self._turn:
            translation = Translation(self._knowledge.settings, Records(self._knowledge.store))
            await self._knowledge.workers.for_changes.run(translation.translate, messages)
            changed, refused = await self._knowledge.save(translation.revisions)
        problems = translation.skipped | dict.fromkeys(refused, REFUSED)
        skipped = {storable(name): problem for name, problem in problems.items()}
        for revision in translation.revisions:
            self.skipped.pop(revision.id, None)
        self.skipped.update(skipped)
        for name, problem in skipped.items():
            log.warning("Skipped the event for %a: %s", name, problem)
        if columns := translation.unchecked - self._warned_of:
            self._warned_of |= columns
            log.warning(
                "These columns came with no schema and are indexed as sent, which is wrong for"
                " a decimal, date or time: %a. Turn schemas on, or list them in `columns`",
                sorted(columns),
            )
        return Applied(list(dict.fromkeys(changed)), skipped)
