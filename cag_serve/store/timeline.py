"""Notices a database that has gone back in time, as after a failover, a restore or a copied file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, Row, bindparam, or_, select

from cag_serve.store.schema import changes, head

# A position alone is not enough: a restored database reaches it again, with other changes.
Change = Row[int, int, float]

_SEEN_AND_NEWEST = (
    select(changes.c.id, changes.c.replica, changes.c.created)
    .where(
        or_(
            changes.c.id == bindparam("seen"),
            changes.c.id == select(head.c.position).scalar_subquery(),
        )
    )
    .order_by(changes.c.id)
)


class LostPlace(Exception):
    """What this replica holds in memory no longer follows from the database."""


def newest_change(connection: Connection, seen: Change | None) -> Change | None:
    """Raises LostPlace unless the log still holds `seen`."""
    found = connection.execute(_SEEN_AND_NEWEST, {"seen": seen.id if seen else 0}).all()
    if seen and seen not in found:
        raise LostPlace("the database no longer holds a change that this replica has seen")
    return found[-1] if found else None


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._inode = path.stat().st_ino
        self._modified = 0
        self._position = 0

    def was_replaced(self) -> bool:
        """Open connections would go on using a file that has been moved away or deleted."""
        try:
            return self._path.stat().st_ino != self._inode
        except OSError:
            return True

    def was_overwritten(self) -> bool:
        """The journal hides an older copy from queries, so this reads the file without it."""
        with suppress(OSError, sqlite3.Error):  # it may be half written, and is read again
            modified = self._path.stat().st_mtime_ns
            if modified != self._modified:
                with closing(
                    sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)
                ) as file:
                    [position] = file.execute(
                        "SELECT ifnull(max(position), 0) FROM head"
                    ).fetchone()
                if position < self._position:
                    return True
                self._modified = modified
                self._position = position
        return False
