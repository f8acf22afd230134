"""One replica: loads its parts, runs their background work, and closes them."""

import asyncio
import gc
from contextlib import suppress

from cag_serve.core.errors import Failure, StartError
from cag_serve.service.operator import OperatorTools
from cag_serve.service.parts import Parts
from cag_serve.serving.recorder import SAVE_EVERY
from cag_serve.settings.base import DAY
from cag_serve.store.changelog import HEARTBEAT, POLL

EXAM_WAIT = 20.0  # seconds; after that the server starts, and the exam goes on behind it
TIDY_EVERY = 600.0


class Service(Parts):
    """Make it inside the event loop that will serve, then `await start()`."""

    async def start(self) -> "Service":
        self.operator = OperatorTools(self)
        try:
            await self._load()
            self.tasks.every(POLL, self.changes.poll)
            self.tasks.every(HEARTBEAT, self.changes.keep_lease)
            self.tasks.keep_running(self.matching.exam.sit)
            await self.operator.erasure.repeat_the_forgotten()
            await self.library.start(self.tasks)
        except Exception as error:
            await self.close()
            if isinstance(error, Failure):
                raise StartError(str(error)) from None
            raise
        self._start_background_work()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.matching.exam.first_try.wait(), EXAM_WAIT)
        await self.changes.catch_up()
        return self

    async def settle(self) -> None:
        """Waits until the audits, the learner and the search have nothing left to do."""
        await self.library.reading_ahead
        for backlog in self.backlogs().values():
            await backlog.caught_up()
        await self.matching.labels.refit()

    async def tidy(self) -> None:
        await self.knowledge.invalidations.forget(older_than=self.settings.cache.max_ttl + DAY)
        if self.changes.is_leader:
            await self.operator.retention.delete_the_old()
            await self.changes.prune()
            await self.counters.prune()
            await self.spending.prune()

    async def close(self) -> None:
        for tasks in (self.tasks, self._one_off_tasks, self.planning.tasks):
            await tasks.cancel()
        await self.archive.close()
        with suppress(Failure):
            await self.table.save_touches()
            await self.recorder.save()
            await self.operator.load.count_losses()
            await self.counters.save()
            await self.spending.settle()
            await self.matching.labels.save_cutoffs()
            await self.changes.leave()
        await self.store.close()
        await self.planning.close()
        for engine in {self.engine, self.checker_engine or self.engine}:
            await engine.close()
        self.workers.close()

    async def _load(self) -> None:
        self.changes.follow("wordings", self.table.follow)
        self.changes.follow("labels", self.matching.labels.follow)
        self.changes.follow("plans", self.planning.cache.follow)
        self.changes.follow("archived", self.archive.ledger.follow)
        await self.changes.open(self.library.sources.places)
        await self.keys.load()
        await self.knowledge.load()
        gc.disable()  # a million new objects would each be scanned many times over
        try:
            repairs = await self.workers.for_upkeep.run(self.table.load, self.matching.vectors.of)
        finally:
            gc.enable()
        self.table.save(repairs)
        await self.archive.load()
        self.eviction.make_room(self.clock())
        await self.matching.labels.load()
        await self.workers.for_upkeep.run(self.matching.prepare, list(self.table.entries.values()))
        await self.planning.start()
        await self.changes.catch_up()

    def _start_background_work(self) -> None:
        tasks = self.tasks
        for backlog in self.backlogs().values():
            tasks.keep_running(backlog.run)
        tasks.every(0.5, self.table.save_touches)
        tasks.every(1, self.operator.load.count_losses)
        tasks.every(SAVE_EVERY, self.recorder.save)
        tasks.every(1, self.counters.save)
        tasks.every(5, self.spending.settle)
        tasks.every(3, self.operator.notes.publish)
        tasks.every(0.5, self.matching.labels.refit)
        tasks.every(2, self.matching.take_up_verifier)
        tasks.every(60, self.matching.labels.save_cutoffs)
        tasks.every(min(TIDY_EVERY, self.settings.cache.retention / 2), self.tidy)
        tasks.every(10, self.operator.erasure.review_the_verifier)
        tasks.every(10, self.changes.as_leader(self.operator.retention.trim_logs))
        tasks.every(10, self.changes.as_leader(self.operator.training.train_if_due))
        if self.settings.cache.archive:
            tasks.every(1, self.archive.probe)
            tasks.every(30, self.changes.as_leader(self.archive.tidy))
        if self.settings.cache.refresh:
            tasks.every(1, self.changes.as_leader(self.refresher.run))
