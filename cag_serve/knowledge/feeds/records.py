"""What is remembered of each row, for the events that carry only a part of it."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, select

from cag_serve.core.ids import digest_of
from cag_serve.knowledge.feeds.debezium import Event, Row
from cag_serve.knowledge.feeds.positions import Position
from cag_serve.knowledge.revisions import Revision, storable
from cag_serve.store.schema import documents
from cag_serve.store.store import Store

MARK_LENGTH = 16


class RowRecord(list[Any]):
    """A row's position, then its marks and the texts of its columns, as `documents.position`."""

    @classmethod
    def of(cls, position: Position, marks: Iterable[str], texts: dict[str, str]) -> "RowRecord":
        kept = {storable(name): storable(text) for name, text in texts.items()}
        return cls([*position, {"marks": sorted(marks), "texts": kept}])

    @property
    def marks(self) -> set[str]:
        return set(self._notes.get("marks", ()))

    @property
    def texts(self) -> dict[str, str]:
        return dict(self._notes.get("texts", {}))

    def __ge__(self, stored: Sequence[Any]) -> bool:
        """Whether it may replace `stored`, which is asked within the write's transaction."""
        return not Position.stored_in(self).is_behind(Position.stored_in(stored))

    @property
    def _notes(self) -> dict[str, Any]:
        return self[-1] if self and isinstance(self[-1], dict) else {}


def marks_of(event: Event, row: Row) -> set[str]:
    """A hash of each value that the row may be found by: its key's, where that is known."""
    return {
        digest_of(ascii([event.origins[0], name, value.text]))[:MARK_LENGTH]
        for name, value in row.items()
        if (name in event.key if event.key else not value.may_be_filler)
    }


class Records:
    """The stored records, as a batch that is not yet written will leave them. It blocks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwritten: dict[str, tuple[RowRecord, bool]] = {}

    def note(self, revision: Revision) -> None:
        assert revision.event
        self._unwritten[revision.id] = (RowRecord(revision.event.position), bool(revision.document))

    def of(self, event: Event, id: str) -> RowRecord:
        found = self._unwritten
        if id not in found:
            found = self._stored(event, documents.c.id == id)
        return found[id][0] if id in found else RowRecord()

    def with_marks(self, event: Event, marks: set[str]) -> dict[str, bool]:
        """The ids of the rows that have them all, and whether each still has a document."""
        if not marks:
            return {}
        as_text = cast(documents.c.position, Text)
        found = self._stored(event, *map(as_text.contains, marks)) | self._unwritten
        return {id: exists for id, (record, exists) in found.items() if marks <= record.marks}

    def _stored(
        self, event: Event, *wanted: ColumnElement[bool]
    ) -> dict[str, tuple[RowRecord, bool]]:
        # A row that was edited by PUT still belongs to its table.
        is_ours = documents.c.origin.in_([*event.origins, "api"])
        query = select(documents).where(is_ours, *wanted)
        rows = self._store.run_from_thread(lambda connection: connection.execute(query).all())
        return {row.id: (RowRecord(row.position or ()), bool(row.details)) for row in rows}
