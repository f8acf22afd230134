"""What each budget has spent today, in UTC, over all replicas.

A call first holds what it may cost, and is settled when it ends. If its replica dies, the hold stays.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, select

from cag_serve.core.budgets import Budget
from cag_serve.core.errors import DatabaseDown, OverBudget
from cag_serve.core.ids import new_id
from cag_serve.core.tasks import Tasks
from cag_serve.settings.base import DAY
from cag_serve.store.database import add_up
from cag_serve.store.schema import spending
from cag_serve.store.store import Store

SETTLED = 0  # the "call" that sums those which have ended
PATIENCE = 20.0  # seconds that a call waits to see what those under way leave of a budget
POLL = 0.05


@dataclass(slots=True)
class Call:
    budgets: Sequence[Budget]
    day: int
    id: int = field(default_factory=new_id)
    cost: float = 0.0
    may_hold: bool = False  # the database may have its hold


class Spending:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock
        self._tasks = Tasks()
        self._ended: list[Call] = []
        self._writing = asyncio.Lock()
        self._used_up: dict[Budget, int] = {}  # and on which day
        self._lines = defaultdict[str, asyncio.Lock](asyncio.Lock)

    def today(self) -> int:
        return int(self._clock() // DAY)

    async def hold(self, call: Call, amount: float) -> None:
        """Raises OverBudget. Follow it with `end`, however it returns."""
        give_up = time.monotonic() + PATIENCE
        async with self._lines[call.budgets[0].account]:  # so that only the first in line polls
            while True:
                self._refuse_if_used_up(call)
                call.may_hold = True
                full = await self._store.run(partial(_hold, call, amount))
                if not full:
                    return
                used_up = [budget for budget, spent in full.items() if spent >= budget.per_day]
                self._used_up |= dict.fromkeys(used_up, call.day)
                self._refuse_if_used_up(call)
                if time.monotonic() >= give_up:
                    message = "The calls under way may use up what is left of spend_per_day."
                    raise OverBudget(message, retry_after="5")
                await asyncio.sleep(POLL)

    def end(self, call: Call) -> None:
        """Replaces its hold by its cost, even if the task that made it is being cancelled."""
        if call.may_hold:
            call.may_hold = False
            self._ended.append(call)
            self._tasks.spawn(self._write_the_ended())

    async def settle(self) -> None:
        """Waits until the calls that have ended are written, if the database is there."""
        await asyncio.shield(self._tasks.spawn(self._write_the_ended()))

    async def spent_today(self) -> dict[str, float]:
        """By account."""
        await self.settle()
        wanted = spending.c.day == self.today(), spending.c.call == SETTLED
        rows = await self._store.rows(select(spending).where(*wanted))
        return {row.account: row.amount for row in rows}

    async def prune(self) -> None:
        await self._store.execute(spending.delete().where(spending.c.day < self.today() - 1))

    async def _write_the_ended(self) -> None:
        async with self._writing:
            ended, self._ended = self._ended, []
            try:
                if ended:
                    await self._store.run(partial(_settle, ended))
            except DatabaseDown:
                self._ended += ended

    def _refuse_if_used_up(self, call: Call) -> None:
        for budget in call.budgets:
            if self._used_up.get(budget) == call.day:
                refusal = OverBudget(
                    f"This {budget.owner}'s spend_per_day is used up. "
                    "Until midnight UTC, only answers that need no model are served.",
                    retry_after=str(math.ceil(DAY - self._clock() % DAY)),
                )
                refusal.may_be_retried = False
                raise refusal


def _hold(call: Call, amount: float, connection: Connection) -> dict[Budget, float]:
    """Holds `amount`, or else returns the budgets that have no room, with what each has spent."""
    # Adding nothing locks the sums, so that two replicas cannot both take the last of a budget.
    _add_up(connection, {(call.day, budget.account): 0.0 for budget in call.budgets})
    full = {}
    for budget in call.budgets:
        its_own = spending.c.day == call.day, spending.c.account == budget.account
        rows = connection.execute(select(spending).where(*its_own))
        amounts = {row.call: row.amount for row in rows}
        if sum(amounts.values()) >= budget.per_day:
            full[budget] = amounts[SETTLED]
    if not full:
        hold = {"day": call.day, "call": call.id, "amount": amount}
        connection.execute(spending.insert(), [hold | {"account": b.account} for b in call.budgets])
    return full


def _settle(ended: list[Call], connection: Connection) -> None:
    costs = defaultdict[tuple[int, str], float](float)
    for call in ended:
        for budget in call.budgets:
            costs[call.day, budget.account] += call.cost
    _add_up(connection, costs)
    connection.execute(spending.delete().where(spending.c.call.in_([call.id for call in ended])))


def _add_up(connection: Connection, amounts: dict[tuple[int, str], float]) -> None:
    rows = [
        {"day": day, "account": account, "call": SETTLED, "amount": amount}
        for (day, account), amount in sorted(amounts.items())  # so that replicas cannot deadlock
    ]
    add_up(connection, spending.c.amount, rows)
