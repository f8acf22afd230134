"""The keys that are made while the server runs. Only their hashes are kept."""

import hashlib
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Row, select

from cag_serve.core.budgets import Budget
from cag_serve.core.errors import BadRequest, DatabaseDown, NotFound
from cag_serve.core.ids import new_id
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import keys
from cag_serve.store.store import Store, rows_with

SECRET_PREFIX = "cag-sk-"
PUBLIC_PREFIX = "cag-pk-"
PREFIXES = (SECRET_PREFIX, PUBLIC_PREFIX)
SHOWN_CHARACTERS = 4  # of a key's end, to tell it by


@dataclass(frozen=True, slots=True)
class Terms:
    name: str | None = None
    collections: list[str] | None = None
    origins: list[str] | None = None  # with these it is public
    expires: float | None = None
    spend_per_day: float | None = None


@dataclass(frozen=True, slots=True)
class MadeKey:
    id: int
    tenant: str
    created: float
    digest: str
    ending: str
    terms: Terms

    @classmethod
    def from_row(cls, row: Row[Any]) -> "MadeKey":
        return cls(row.id, row.tenant, row.created, row.digest, row.ending, Terms(**row.terms))

    @property
    def budget(self) -> Budget | None:
        per_day = self.terms.spend_per_day
        return None if per_day is None else Budget.of_key(self.id, per_day)


def hashed(secret: str) -> str:
    """Keys are looked up by this, so that timing says nothing about them."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Keys:
    def __init__(self, store: Store, changes: ChangeLog, clock: Callable[[], float]) -> None:
        self.origins: set[str] = set()  # revoked keys' too, so that their pages can read the 401
        self._store = store
        self._changes = changes
        self._clock = clock
        self._by_digest: dict[str, MadeKey] = {}
        changes.follow("keys", self._changed)

    def all(self) -> list[MadeKey]:
        return sorted(self._by_digest.values(), key=lambda key: -key.created)

    def tenants(self) -> set[str]:
        return {key.tenant for key in self._by_digest.values()}

    def has_expired(self, key: MadeKey) -> bool:
        return key.terms.expires is not None and key.terms.expires <= self._clock()

    async def find(self, secret: str) -> MadeKey | None:
        if not (self._changes.is_current or await self._changes.renew()):
            why = self._changes.why_behind
            raise DatabaseDown(f"The key cannot be checked, since {why}.")
        return self._by_digest.get(hashed(secret))

    async def load(self) -> None:
        self._keep([MadeKey.from_row(row) for row in await self._store.rows(select(keys))])

    async def make(self, tenant: str, terms: Terms) -> tuple[MadeKey, str]:
        """Returns it with its secret, once every replica accepts it."""
        secret = (PUBLIC_PREFIX if terms.origins else SECRET_PREFIX) + secrets.token_hex(24)
        ending = secret[-SHOWN_CHARACTERS:]
        key = MadeKey(new_id(), tenant, self._clock(), hashed(secret), ending, terms)
        if self.has_expired(key):
            message = "expires has passed. Give a date and time, or seconds since 1970."
            raise BadRequest(message, param="expires")
        await self._write(keys.insert().values(asdict(key)).returning(keys.c.id))
        await self._changes.everywhere()
        return key, secret

    async def revoke(self, id: int) -> None:
        """Returns once no replica accepts it."""
        was_there = await self._delete(keys.c.id == id)
        await self._changes.everywhere()  # also on a retry, whose first try may not have waited
        if not was_there:
            raise NotFound("No key has that id.")

    async def erase(self, order: Invalidation) -> None:
        """A tenant's keys go with it. Each replica does this as it applies the order."""
        tenant, user = order.erased
        if tenant and not user:
            await self._delete(keys.c.tenant == tenant, keys.c.created <= order.created)
            await self.load()

    async def _delete(self, *which: ColumnElement[bool]) -> bool:
        return await self._write(keys.delete().where(*which).returning(keys.c.id))

    async def _write(self, statement: Executable) -> bool:
        """Whether it changed any key."""

        def commit(connection: Connection) -> bool:
            position = self._store.next_position(connection)
            ids = list(connection.execute(statement).scalars())
            self._store.announce(connection, position, {"keys": ids} if ids else {})
            return bool(ids)

        return await self._store.run(commit)

    async def _changed(self, ids: list[int], position: int) -> None:
        rows = await self._store.run(lambda connection: rows_with(connection, keys.c.id, ids))
        others = [key for key in self._by_digest.values() if key.id not in ids]
        self._keep(others + [MadeKey.from_row(row) for row in rows])

    def _keep(self, made: list[MadeKey]) -> None:
        self._by_digest = {key.digest: key for key in made}
        self.origins |= {origin for key in made for origin in key.terms.origins or ()}
