"""Background work that is tried again when it fails, and that says so."""

import asyncio
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cag_serve.core.budgets import Budget, key_budget
from cag_serve.core.errors import DatabaseDown, OverBudget
from cag_serve.core.shares import Shares, working_for

log = logging.getLogger(__name__)
T = TypeVar("T")
Work = Callable[[], Awaitable[Any]]

RESTART_AFTER = 1.0  # seconds
RECOVERED_AFTER = 5.0  # a restarted task that has run this long is well again
PATIENCE = 10.0  # a task that has failed for this long is stuck


@dataclass(frozen=True, slots=True)
class Trouble:
    since: float
    cause: str


class Tasks:
    """Background tasks that end together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._troubles: dict[str, Trouble] = {}

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Runs `work` once."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def every(self, seconds: float, work: Work) -> None:
        async def repeat() -> None:
            pause = seconds
            while True:
                await asyncio.sleep(pause)
                worked = await self._attempt(work)
                pause = seconds if worked else min(seconds, RESTART_AFTER)

        self.spawn(repeat())

    def keep_running(self, work: Work) -> None:
        """Starts `work` again whenever it fails."""

        async def restart() -> None:
            loop = asyncio.get_running_loop()
            while True:
                recovery = loop.call_later(RECOVERED_AFTER, self._recovered, work)
                if await self._attempt(work):
                    return
                recovery.cancel()
                await asyncio.sleep(RESTART_AFTER)

        self.spawn(restart())

    def stuck(self) -> dict[str, str]:
        """The tasks that keep failing, with the cause of each."""
        now = time.monotonic()
        return {
            name: trouble.cause
            for name, trouble in self._troubles.items()
            if now - trouble.since >= PATIENCE
        }

    def __len__(self) -> int:
        return len(self._running)

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    async def _attempt(self, work: Work) -> bool:
        name = work.__qualname__
        try:
            await work()
        except DatabaseDown:
            return False  # the change log reports it, once for all
        except OverBudget:
            return False  # which says nothing of the task's health
        except (Exception, asyncio.CancelledError) as error:
            if _is_being_cancelled():
                raise
            if name not in self._troubles:
                log.error("%s failed, and will be tried again", name, exc_info=error)
                self._troubles[name] = Trouble(time.monotonic(), type(error).__name__)
            return False
        self._recovered(work)
        return True

    def _recovered(self, work: Work) -> None:
        self._troubles.pop(work.__qualname__, None)

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, OverBudget):
            log.error("A background task failed", exc_info=error)


class Backlog(Generic[T]):
    """Items that are worked off in turn, each tenant's apart. One that fails costs only itself."""

    def __init__(self, work: Callable[[T], Awaitable[None]], limit: int, at_once: int = 1) -> None:
        self.places = Shares(limit)
        self._at_once = at_once  # of one tenant
        self._busy = Counter[str]()
        self._work = work
        self._lanes = defaultdict[str, deque[tuple[T, Budget | None]]](deque)
        self._new_lanes = asyncio.Queue[str]()

    def offer(self, item: T) -> bool:
        """False if there is no room."""
        tenant = working_for.get()
        if not self.places.take(tenant):
            return False
        if self._busy[tenant] < self._at_once:
            self._busy[tenant] += 1
            self._new_lanes.put_nowait(tenant)
        self._lanes[tenant].append((item, key_budget.get()))
        return True

    async def run(self) -> None:
        async with asyncio.TaskGroup() as lanes:
            while True:
                lanes.create_task(self._work_off(await self._new_lanes.get()))

    async def caught_up(self) -> None:
        await self._new_lanes.join()

    async def _work_off(self, tenant: str) -> None:
        working_for.set(tenant)
        lane = self._lanes[tenant]
        while lane:
            self.places.give_back(tenant)
            item, budget = lane.popleft()
            key_budget.set(budget)
            try:
                await self._work(item)
            except OverBudget:
                continue
            except (Exception, asyncio.CancelledError) as error:
                if _is_being_cancelled():
                    raise
                log.warning("%s failed: %r", self._work.__qualname__, error)
        self._busy[tenant] -= 1
        self._new_lanes.task_done()


def _is_being_cancelled() -> bool:
    """And not merely waiting for something that was."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
