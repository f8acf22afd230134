"""Threads and background tasks. Work for hits runs first; the rest yields the processor to it."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Generic, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Pool(ThreadPoolExecutor):
    def __init__(self, name: str, threads: int, niceness: int = 0) -> None:
        super().__init__(threads, name, initializer=_lower_priority, initargs=(niceness,))
        self.threads = threads

    def run(self, work: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self, copy_context().run, work, *args)


def _lower_priority(niceness: int) -> None:
    if niceness and sys.platform == "linux":  # elsewhere it would slow the whole process
        thread = threading.get_native_id()
        now = os.getpriority(os.PRIO_PROCESS, thread)
        os.setpriority(os.PRIO_PROCESS, thread, now + niceness)


for_hits = Pool("hits", min(CORES, 8))
for_misses = Pool("misses", max(2, min(CORES, 8)), niceness=5)
for_upkeep = Pool("upkeep", 2, niceness=10)


class Tasks:
    """Background tasks that log their failures and end together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def every(self, seconds: float, work: Callable[[], Awaitable[Any]]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                await _attempt(work)

        self.spawn(repeat())

    def __len__(self) -> int:
        return len(self._running)

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.wait()

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)


class Backlog(Generic[T]):
    """Items that one background task works off in turn."""

    def __init__(self, work: Callable[[T], Awaitable[None]], limit: int) -> None:
        self._work, self._items = work, asyncio.Queue[T](limit)

    def offer(self, item: T) -> bool:
        """False if there is no room."""
        if has_room := not self._items.full():
            self._items.put_nowait(item)
        return has_room

    async def run(self) -> None:
        while True:
            await _attempt(self._work, await self._items.get())
            self._items.task_done()

    async def caught_up(self) -> None:
        await self._items.join()


async def _attempt(work: Callable[..., Awaitable[Any]], *args: Any) -> None:
    try:
        await work(*args)
    except Exception as error:
        log.warning("%s failed: %r", work.__qualname__, error)
