"""The queue of things that an operator should look at."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Row, select

from cag_serve.core.ids import show_id
from cag_serve.entries.entry import Wording
from cag_serve.store.schema import reviews
from cag_serve.store.store import Store

# An erasure flips this bit of a pin's id, so that every replica names its hashed copy alike.
HASHED_COPY = 4
IS_OPEN = reviews.c.edit.is_(None)
UNSIGNED = "has_unsigned_comment"  # on a request of which no record was kept
_PRIVATE = ("scope", "written_for_user", UNSIGNED)


def item_id(wording: Wording, kind: str) -> int:
    """One item of each kind a wording, with an id that is no entry's."""
    return (wording.id | HASHED_COPY) ^ {"drift": 1, "feedback": 2, "unpinned": 3}[kind]


class ReviewQueue:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock

    def add(
        self,
        id: int,
        kind: str,
        question: str,
        scope: str,
        user: str | None,
        served: Wording,
        **details: Any,
    ) -> None:
        """`user` asked `question`, and got the answer of `served`. An `id` is queued once.

        The item's `entry_id` is its own id, so that a correction reaches that question alone.
        """
        details |= {
            "kind": kind,
            "question": question,
            "scope": scope,
            "entry_id": show_id(id),
            "served_entry_id": show_id(served.entry.id),
            "cached_question": served.shown_question,
            "written_for_user": served.user,
        }
        origin = {"tenant": served.entry.tenant, "user": user, "created": self._clock()}
        self._store.insert(reviews, id=id, details=details, **origin)

    def unpinned(self, pin: Wording, answer: str | None, why: str) -> None:
        """An operator wrote that answer, so it is not dropped unseen."""
        id = item_id(pin, "unpinned")
        scope = pin.entry.scope
        self.add(id, "unpinned", pin.shown_question, scope, None, pin, answer=answer, reason=why)

    async def item(self, id: int) -> Row[Any] | None:
        return await self._store.row(reviews, id)

    async def items(self, tenant: str | None, limit: int, offset: int) -> dict[str, Any]:
        wanted = [IS_OPEN, *([reviews.c.tenant == tenant] if tenant else [])]
        newest = select(reviews).where(*wanted).order_by(reviews.c.created.desc(), reviews.c.id)
        rows, total = await self._store.page(newest, limit, offset)
        return {"object": "list", "data": list(map(_shown, rows)), "total": total}

    async def dismiss(self, id: int) -> None:
        await self._store.execute(reviews.delete().where(reviews.c.id == id))

    def pin_is_back(self, pin: Wording) -> None:
        self._store.delete(reviews, item_id(pin, "unpinned"))


def _shown(row: Row[Any]) -> dict[str, Any]:
    details = {name: value for name, value in row.details.items() if name not in _PRIVATE}
    return {"id": show_id(row.id), "tenant": row.tenant, "created": row.created, **details}
