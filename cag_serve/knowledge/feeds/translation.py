"""Turns a batch of change events into revisions."""

from collections.abc import Iterable

from cag_serve.core.errors import DatabaseDown
from cag_serve.knowledge.feeds import templates
from cag_serve.knowledge.feeds.debezium import Event, Message, Row, Unusable, event_of
from cag_serve.knowledge.feeds.records import Records, RowRecord, marks_of
from cag_serve.knowledge.feeds.values import Kind, Value
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.revisions import MAX_ID, Revision, TableEvent, is_usable_id
from cag_serve.settings.knowledge import COLUMN, KnowledgeSettings

_NOT_FROM_COLUMNS = ("type", "title")


class Translation:
    """For one batch, in a thread. An event that it cannot use costs only itself."""

    def __init__(self, settings: KnowledgeSettings, records: Records) -> None:
        self._settings = settings
        self._records = records
        self.revisions: list[Revision] = []
        self.skipped: dict[str, str] = {}  # why, by the row's id or the message
        self.unchecked: set[str] = set()  # columns that were indexed with no schema

    def translate(self, messages: Iterable[Message]) -> None:
        for message in messages:
            name = message.name
            try:
                if event := event_of(message, self._settings.tables):
                    name += f" of {event.table_names[0]} at {_place(event)}"
                    self._apply(event)
            except DatabaseDown:
                raise
            except Unusable as problem:
                self.skipped[name] = str(problem)
            except Exception as error:  # a malformed event can fail in any way
                self.skipped[name] = f"it is malformed ({type(error).__name__})"

    def _apply(self, event: Event) -> None:
        if event.operation == "t":
            record = RowRecord.of(event.position, (), {})
            truncation = TableEvent(event.origins, record, truncates=True)
            revision = Revision(event.table_names[0], event.origins[0], event=truncation)
            self.revisions.append(revision)
        elif event.operation == "d":
            for id in self._ids_before(event):
                self._delete(event, id, marks_of(event, event.before))
        elif event.after:
            self._write(event)
        else:
            problem = "it has no row: set capture.mode to change_streams_update_full"
            if not event.before:
                raise Unusable(problem)
            for id in self._ids_before(event):
                self._withdraw(event, id, event.before, problem)
        self._delete_undecoded_id(event)

    def _write(self, event: Event) -> None:
        id = templates.id_of(event.mapping, event.after)
        former_ids = self._former_ids(event, id)
        for former in former_ids:
            self._delete(event, former, ())
        if id is None:
            raise Unusable("it has no value for the columns of its id")
        if not is_usable_id(id):
            raise Unusable(f"its id {id[:MAX_ID]!a} is not 1 to {MAX_ID} characters of text")
        try:
            self._add(self._document(event, id, self._completed(event, id, former_ids)))
        except Unusable as problem:
            self._withdraw(event, id, event.after, str(problem))

    def _document(self, event: Event, id: str, row: Row) -> Revision:
        mapping = event.mapping
        shown = templates.shown_columns(mapping, row)
        unchecked = [name for name in shown if row[name].kind is Kind.UNCHECKED]
        self.unchecked.update(f"{event.table_names[0]}.{name}" for name in unchecked)
        texts = {name: text for name in shown if (text := row[name].text) is not None}
        record = RowRecord.of(event.position, marks_of(event, row), texts)
        fields = {
            name.lower(): value.text
            for name, value in row.items()
            if name.lower() not in _NOT_FROM_COLUMNS
        }
        return Revision.of(
            id,
            event.origins[0],
            Content(templates.text_of(mapping, row), fields),
            self._settings.types,
            event=TableEvent(event.origins, record),
            title=templates.fill(mapping.title, row) if mapping.title else None,
            type=mapping.type,
            collection=mapping.collection,
            tenants=mapping.tenants and tuple(templates.fill(t, row) for t in mapping.tenants),
        )

    def _completed(self, event: Event, id: str, former_ids: dict[str, RowRecord]) -> Row:
        """PostgreSQL leaves a large value out of an update that did not change it."""
        row = dict(event.after)
        left_out = [name for name, value in row.items() if value.kind is Kind.UNCHANGED]
        if not left_out:
            return row
        stored = next(iter(former_ids.values()), None) or self._records.of(event, id)
        for name in left_out:
            if name in event.before and not event.before[name].may_be_filler:
                row[name] = event.before[name]
            elif name in stored.texts:
                row[name] = Value(stored.texts[name])
        return row

    def _former_ids(self, event: Event, id: str | None) -> dict[str, RowRecord]:
        """Where an update has changed a column of the id."""
        if event.operation != "u":
            return {}
        if former := templates.certain_id(event.mapping, event.before):
            ids = [former]
        elif event.key and not set(COLUMN.findall(event.mapping.id)) <= set(event.key):
            marks = self._key_marks(event, event.after)
            is_in_place = id and is_usable_id(id) and marks <= self._records.of(event, id).marks
            ids = [] if is_in_place else list(self._records.with_marks(event, marks))
        else:
            ids = []
        usable = filter(is_usable_id, ids)
        return {each: self._records.of(event, each) for each in usable if each != id}

    def _key_marks(self, event: Event, row: Row) -> set[str]:
        """A part of the key would find other rows too."""
        if missing := [name for name in event.key if name not in row or row[name].text is None]:
            raise Unusable(f"it has no value for {missing[0]!a}, a column of the table's key")
        return marks_of(event, row)

    def _ids_before(self, event: Event) -> list[str]:
        """Unless the table's replica identity is full, the event has only the row's key."""
        if not event.before:
            raise Unusable(
                "it does not say which row it deletes: turn on MongoDB's pre-images, or use Kafka"
            )
        if id := templates.certain_id(event.mapping, event.before):
            return [id]
        marks = self._key_marks(event, event.before)
        found = self._records.with_marks(event, marks)
        existing = [id for id, exists in found.items() if exists]
        as_sent = templates.id_of(event.mapping, event.before)
        if as_sent and (as_sent in found or not marks):  # its zeros were the row's own
            return [as_sent]
        if found and (event.key or len(existing) <= 1):
            return existing or list(found)
        raise Unusable(
            f"its key fits {len(existing)} stored rows:"
            " give the table's `key` and take a snapshot, or set REPLICA IDENTITY FULL"
        )

    def _delete_undecoded_id(self, event: Event) -> None:
        """Version 0.1 made ids of values as they were sent, such as a date's count of days."""
        row = event.after or event.before
        id = templates.id_of(event.mapping, event.undecoded)
        if id and event.operation != "c" and id != templates.id_of(event.mapping, row):
            if is_usable_id(id) and self._records.of(event, id):
                self._delete(event, id, ())

    def _withdraw(self, event: Event, id: str, row: Row, problem: str) -> None:
        """The row has changed, so its old text must not be served."""
        self._delete(event, id, marks_of(event, row))
        self.skipped[id] = problem

    def _delete(self, event: Event, id: str, marks: Iterable[str]) -> None:
        if is_usable_id(id):
            record = RowRecord.of(event.position, marks, {})
            self._add(Revision(id, event.origins[0], event=TableEvent(event.origins, record)))

    def _add(self, revision: Revision) -> None:
        self.revisions.append(revision)
        self.skipped.pop(revision.id, None)
        self._records.note(revision)


def _place(event: Event) -> str:
    return ":".join(str(part) for part in event.position if part) or "no position"
