"""Every erasure, in the database and in a folder beside it, which a restore does not take back."""

import logging
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson
from sqlalchemy import ColumnElement, select

from cag_serve.core.errors import StartError, Unavailable
from cag_serve.core.ids import show_id
from cag_serve.store.database import insert_new
from cag_serve.store.schema import erasures
from cag_serve.store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Order:
    """To erase a tenant, one of its end users, or one request. It holds no text."""

    id: int
    tenant: str
    user: str | None  # a pseudonym
    created: float
    rows: list[int] | None = None  # the ids of a request's record and then of its traces


@dataclass(eq=False)
class ErasureLog:
    folder: Path
    store: Store

    async def enter(self, order: Order) -> None:
        """Before it is carried out, so that a start finishes what a crash has left."""
        row = asdict(order) | {"done": False}
        await self.store.run(lambda db: insert_new(db, erasures, [row]))
        try:
            self._write(order)
        except OSError as error:
            raise Unavailable(
                f"The erasure is not done, since erasure_log cannot be written: {error.strerror}."
            ) from None

    async def close(self, order: Order) -> None:
        its_row = erasures.update().where(erasures.c.id == order.id)
        await self.store.execute(its_row.values(done=True))

    async def orders(self, *wanted: ColumnElement[bool]) -> list[Order]:
        columns = (erasures.c[name] for name in Order.__slots__)
        rows = await self.store.rows(select(*columns).where(*wanted))
        return [Order(**row._asdict()) for row in rows]

    def copy(self, orders: list[Order]) -> None:
        """Another node may have taken them, and this one may be the next to start."""
        try:
            for order in orders:
                self._write(order)
        except OSError as error:
            log.error("Erasures cannot be noted in %s: %s", self.folder, error.strerror)

    async def outstanding(self) -> list[Order]:
        """Those that the database has forgotten, or has not seen through."""
        known = await self.orders()
        self.copy(known)
        names = {self._path(order).name for order in known}
        forgotten = [_read(path) for path in self.folder.glob("*.json") if path.name not in names]
        unfinished = await self.orders(~erasures.c.done)
        return sorted(forgotten + unfinished, key=lambda order: order.created)

    def _path(self, order: Order) -> Path:
        return self.folder / f"{show_id(order.id)}.json"

    def _write(self, order: Order) -> None:
        path = self._path(order)
        if path.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{self.store.replica}")
        with unfinished.open("wb") as file:
            file.write(orjson.dumps(order))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)


def _read(path: Path) -> Order:
    try:
        return Order(**orjson.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise StartError(
            f"{path} is not a readable note of an erasure; mend or delete it"
        ) from None
