"""Threads. No kind of work queues behind another, and tenants take turns."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from cag_serve.core.shares import working_for, working_since
from cag_serve.core.turns import RecentTenants, Turns

T = TypeVar("T")
Job = tuple[Future[Any], Callable[[], Any]]

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
MAX_THREADS = 8  # of one pool; more would only contend for the interpreter

# Niceness also yields to other processes, so it is slight. Beside a busy one, these threads get
# a third and a quarter of the processor; at 10 they would get a tenth.
BEHIND_HITS = 3
BEHIND_MISSES = 5


class Pool(ThreadPoolExecutor):
    """Runs jobs in the order in which they come."""

    def __init__(self, name: str, threads: int, niceness: int = 0) -> None:
        super().__init__(threads, name, initializer=lower_priority, initargs=(niceness,))
        self.threads = threads

    def run(self, work: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self, work, *args)


class SharedPool(Pool):
    """Tenants get equal time. One may use `threads` at once, and one more is kept for the others."""

    def __init__(
        self,
        name: str,
        threads: int,
        niceness: int = 0,
        recent_tenants: RecentTenants | None = None,
    ) -> None:
        """With `recent_tenants`, a tenant that is not alone leaves a core idle for the others' hits."""
        super().__init__(name, threads + 1, niceness)
        self._recent_tenants = recent_tenants
        self.threads = threads
        self._turns = Turns[Job](threads + 1, self._allowed_to)
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return self._turns.waiting

    def submit(self, work: Callable[..., T], /, *args: Any, **named: Any) -> Future[T]:
        future = Future[T]()
        job = future, partial(work, *args, **named)
        with self._lock:
            self._turns.add(working_for.get(), job, working_since.get() or time.monotonic())
            turn = self._turns.start()
        if turn:
            super().submit(self._work_from, turn)
        return future

    def _allowed_to(self, tenant: str) -> int:
        is_alone = self._recent_tenants is None or self._recent_tenants.is_alone(tenant)
        return self.threads if is_alone else self.threads - 1

    def _work_from(self, turn: tuple[str, Job] | None) -> None:
        while turn:
            tenant, job = turn
            began = time.monotonic()
            _run(*job)
            with self._lock:
                self._turns.finish(tenant, time.monotonic() - began)
                turn = self._turns.start()


def _run(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


class Workers:
    """One replica's thread pools, by who waits for the work."""

    def __init__(self) -> None:
        threads = max(2, min(CORES, MAX_THREADS))
        self.recent_tenants = RecentTenants()
        self.for_hits = SharedPool("hits", threads)
        self.for_misses = SharedPool("misses", threads, BEHIND_HITS, self.recent_tenants)
        self.for_changes = SharedPool("changes", threads)  # reads files, uploads and events
        self.for_the_lease = Pool("lease", 1)  # applies the change log, and does nothing else
        self.for_upkeep = SharedPool("upkeep", 2, BEHIND_MISSES)

    @property
    def shared(self) -> dict[str, SharedPool]:
        return {
            "hits": self.for_hits,
            "misses": self.for_misses,
            "changes": self.for_changes,
            "upkeep": self.for_upkeep,
        }

    def close(self) -> None:
        for pool in (*self.shared.values(), self.for_the_lease):
            pool.shutdown(wait=False)


def lower_priority(niceness: int) -> None:
    """Of the calling thread."""
    if niceness and sys.platform == "linux":  # elsewhere it would slow the whole process
        thread = threading.get_native_id()
        now = os.getpriority(os.PRIO_PROCESS, thread)
        os.setpriority(os.PRIO_PROCESS, thread, now + niceness)
