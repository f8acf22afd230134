"""One generation for any number of identical requests at once."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Hashable
from contextlib import aclosing

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import (
    ModelDown,
    OverBudget,
    Overloaded,
    Unavailable,
)
from cag_serve.core.reply import Outcome
from cag_serve.core.shares import Shares, working_for

MAX_JOINED = 1024  # of one tenant's requests that share the generation of another


class NotShared(Exception):
    """Another asker's generation cannot serve this one: it is private, or it broke off."""


class Flight:
    """Runs apart from its listeners, and is cancelled when the last one leaves."""

    def __init__(
        self, outcome: Outcome, deltas: AsyncGenerator[Delta, None], on_end: Callable[[], None]
    ) -> None:
        self.outcome = outcome
        self.tenant = working_for.get()
        self._deltas: list[Delta] = []
        self._error: Exception | None = None
        self._news = asyncio.Event()
        self.listeners = 0
        self.is_cancelled = False
        self._ended = False
        self._on_end = on_end
        self._task = asyncio.create_task(self._run(deltas))

    async def listen(self) -> AsyncGenerator[Delta, None]:
        self.listeners += 1
        heard = 0
        try:
            while heard < len(self._deltas) or not self._ended:
                if heard == len(self._deltas):
                    await self._news.wait()
                    continue
                yield self._deltas[heard]
                heard += 1
            if self._error:
                raise self._error
        finally:
            self.listeners -= 1
            if not self.listeners and not self._ended:
                self.cancel(Unavailable("The generation was cancelled."))

    def cancel(self, error: Unavailable) -> None:
        self._error = error
        self.is_cancelled = True
        self._end()
        self._task.cancel()

    async def overhear(self, is_streamed: bool) -> AsyncGenerator[Delta, None]:
        """Listens as another asker, who gets neither its progress nor an answer that is private."""
        has_begun = False
        try:
            async with aclosing(self.listen()) as deltas:
                async for delta in deltas:
                    if delta.max_age == 0:
                        raise NotShared
                    if not delta.progress:
                        has_begun = True
                        yield delta
        except OverBudget:  # that of its starter's key
            raise NotShared from None
        except ModelDown:
            if has_begun and not is_streamed:  # its own client has seen nothing, so may start anew
                raise NotShared from None
            raise

    async def _run(self, deltas: AsyncGenerator[Delta, None]) -> None:
        try:
            async with aclosing(deltas):
                async for delta in deltas:
                    self._deltas.append(delta)
                    self._wake()
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._on_end()
            self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()


class Flights:
    def __init__(self, limit: int) -> None:
        self.places = Shares(limit)
        self._flying: dict[Hashable, Flight] = {}

    def __len__(self) -> int:
        return len(self._flying)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._flying

    def cancel(self, error: Unavailable) -> None:
        for flight in list(self._flying.values()):
            flight.cancel(error)

    def join(self, key: Hashable) -> Flight:
        """A flight has one tenant, since its key holds the scope."""
        flight = self._flying[key]
        joined = (f.listeners - 1 for f in self._flying.values() if f.tenant == flight.tenant)
        if sum(joined) >= MAX_JOINED:
            raise Overloaded(f"{MAX_JOINED} requests are waiting for shared answers already.")
        return flight

    def start(self, key: Hashable, outcome: Outcome, deltas: AsyncGenerator[Delta, None]) -> Flight:
        tenant = working_for.get()
        if not self.places.take(tenant):
            raise Overloaded(
                f"{self.places.limit} answers are being generated already (limits.generations)."
            )

        def end() -> None:
            del self._flying[key]
            self.places.give_back(tenant)

        self._flying[key] = Flight(outcome, deltas, end)
        return self._flying[key]
