"""Writes revisions to the database, and reads documents back."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from cag_serve.core.errors import Conflict
from cag_serve.knowledge.documents import REMOTE_MARK, Chunk, Document
from cag_serve.knowledge.revisions import (
    ACCESS_FIELDS,
    FILE_ORIGINS,
    MEMBER,
    UNKNOWN_TABLE,
    Revision,
    TableEvent,
)
from cag_serve.knowledge.source_types import Placement
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.database import insert_new, upsert
from cag_serve.store.schema import chunks, documents
from cag_serve.store.store import Store, rows_with

log = logging.getLogger(__name__)

UNFINISHED = "unfinished"  # no file has this digest, so after a crash it is read again
_BESIDE_THE_DOCUMENT = ("placement", "members", "order", "text", "title_is_given")


@dataclass(slots=True)
class Writing:
    """One transaction. It deletes all that is outdated, and adds as many chunks as it has room for."""

    revisions: Sequence[Revision]
    room: float  # in chunks
    version: int = 0
    changed: dict[str, None] = field(default_factory=dict)  # the documents' ids, in order
    unfinished: dict[str, Revision] = field(default_factory=dict)


async def publish(
    store: Store, changes: ChangeLog, topic: str, change: Callable[[Connection, int], list[Any]]
) -> None:
    """Returns once every replica has it. `change` gets its version, and returns the changed ids."""

    def commit(connection: Connection) -> None:
        version = store.next_position(connection)
        ids = change(connection, version)
        store.announce(connection, version, {topic: ids} if ids else {})

    await store.run(commit)
    await changes.everywhere()


def write(writing: Writing, connection: Connection, version: int) -> list[str]:
    writing.version = version
    for revision in writing.revisions:
        for single in _one_per_document(connection, revision):
            writing.unfinished.pop(single.id, None)  # an earlier revision, which this one replaces
            if not _write(connection, single, writing):
                writing.unfinished[single.id] = replace(single, replaces=None)
    return list(writing.changed)


def read_details(details: dict[str, Any]) -> tuple[Document, Placement]:
    fields = {name: value for name, value in details.items() if name not in _BESIDE_THE_DOCUMENT}
    return Document(**fields), Placement(**details.get("placement", {}))


def access_of(details: dict[str, Any] | None) -> str:
    """Equal for two states of a document that give it the same readers."""
    given = details or {}
    return json.dumps([given.get(name) for name in ACCESS_FIELDS])


def given_readers(connection: Connection) -> dict[str, dict[str, Any]]:
    """By id, the access that a PUT has given."""
    query = select(documents.c.id, documents.c.readers).where(documents.c.readers.is_not(None))
    return {row.id: row.readers for row in connection.execute(query)}


def in_reading_order(listed: list[Row[Any]], stored: list[Row[Any]]) -> list[Row[Any]]:
    """Sorts chunks' rows by what their documents' rows say."""
    orders = (row.details.get("order", ()) for row in stored if row.details)
    places = {id: place for order in orders for place, id in enumerate(order)}
    return sorted(listed, key=lambda row: places.get(row.id, 0))


def place(connection: Connection, id: str, other_paths: Sequence[str]) -> bool:
    """Gives a stored document these other paths. Returns whether it had others."""
    its_row = documents.c.id == id
    details = connection.scalar(select(documents.c.details).where(its_row))
    if not details:
        return False
    _, placement = read_details(details)
    if list(placement.other_paths) == list(other_paths):
        return False
    moved = asdict(replace(placement, other_paths=other_paths))
    connection.execute(
        documents.update().where(its_row).values(details=details | {"placement": moved})
    )
    return True


def read_chunk(row: Row[Any], document: Document) -> Chunk:
    return Chunk(row.id, document, row.heading, row.text, row.version, row.page)


def _details(revision: Revision) -> dict[str, Any] | None:
    if revision.document is None:
        return None
    details = asdict(revision.document)
    if revision.placement != Placement():
        details["placement"] = asdict(revision.placement)
    if len(revision.chunks) > 1:
        details["order"] = [chunk.id for chunk in revision.chunks]
    if revision.members:
        details["members"] = [member.id for member in revision.members]
    if revision.text:
        details["text"] = revision.text
    if revision.title_is_given:
        details["title_is_given"] = True
    return details


def _one_per_document(connection: Connection, revision: Revision) -> list[Revision]:
    event = revision.event
    if event is None or not event.truncates:
        return [revision]
    rows = connection.scalars(select(documents.c.id).where(documents.c.origin.in_(event.origins)))
    return [Revision(id, revision.origin, event=event) for id in rows]


def _write(connection: Connection, revision: Revision, writing: Writing) -> bool:
    """Returns whether nothing of it is left to write."""
    stored = connection.execute(select(documents).where(documents.c.id == revision.id)).first()
    if stored and revision.event and not _table_may_write(revision, revision.event, stored):
        return True
    if not stored and not revision.document and revision.origin == "api":
        return True
    is_anothers = stored and stored.origin != MEMBER and stored.details
    if revision.origin == MEMBER and is_anothers and not revision.document:
        return True

    before = stored.details if stored else None
    details = _details(revision)
    if revision.replaces and access_of(before) not in (revision.replaces, access_of(details)):
        raise Conflict("Another request has just changed who may read this document.")
    if _differs(revision, before):
        writing.changed[revision.id] = None
    is_whole = revision.withholds or _write_chunks(connection, revision, writing, before is None)
    for member in [*revision.members, *_former_members(revision, before)]:
        is_whole &= _write(connection, member, writing)

    row: dict[str, Any] = {"details": details, "origin": revision.origin}
    if revision.origin in FILE_ORIGINS:
        # An API change keeps the file's digest, so it holds until the file itself changes.
        if is_whole and not revision.withholds:
            row["digest"] = revision.digest
        elif REMOTE_MARK not in revision.id:  # an earlier receipt has a remote one fetched again
            row["digest"] = UNFINISHED
    if revision.new_readers:
        readers = ((stored and stored.readers) or {}) | revision.new_readers
        row["readers"] = {name: value for name, value in readers.items() if value is not None}
        writing.changed[revision.id] = None
    elif stored and stored.readers and not details and revision.origin == "api":
        if not _has_a_source(connection, stored):
            row["readers"] = None
    if revision.event:
        row["position"] = revision.event.position
    put = upsert(connection, documents).values(id=revision.id, **row)
    connection.execute(put.on_conflict_do_update(index_elements=["id"], set_=row))
    return is_whole


def _has_a_source(connection: Connection, stored: Row[Any]) -> bool:
    """Whether a file, a table or an archive may write it again."""
    if stored.digest or stored.position:
        return True
    above = [stored.id[:end] for end, sign in enumerate(stored.id) if sign == "/"]
    archives = (row.details for row in rows_with(connection, documents.c.id, above) if row.details)
    return any(stored.id in archive.get("members", ()) for archive in archives)


def _former_members(revision: Revision, before: dict[str, Any] | None) -> list[Revision]:
    present = {member.id for member in revision.members}
    return [Revision(id, MEMBER) for id in (before or {}).get("members", ()) if id not in present]


def _table_may_write(revision: Revision, event: TableEvent, stored: Row[Any]) -> bool:
    was_a_row = stored.origin == "api" and stored.position and not stored.digest
    if was_a_row or stored.origin in (*event.origins, UNKNOWN_TABLE):
        return not stored.position or event.position >= stored.position  # else it came late
    is_taken = bool(stored.details or stored.digest)
    if is_taken and revision.document:
        log.warning(
            "Skipped the row %r from %s: that id is taken (%s). "
            "Give the table's id a prefix in knowledge.tables",
            revision.id,
            revision.origin,
            stored.origin,
        )
    return not is_taken


def _differs(revision: Revision, details: dict[str, Any] | None) -> bool:
    """In what the chunks' ids do not show."""
    if details is None or revision.document is None:
        return (details is None) != (revision.document is None)
    if len(revision.chunks) > 1 and details.get("order") != [c.id for c in revision.chunks]:
        return True
    _, before = read_details(details)
    after = revision.placement
    has_moved = list(before.other_paths) != list(after.other_paths)
    return has_moved or before.names_own_type != after.names_own_type


def _write_chunks(
    connection: Connection, revision: Revision, writing: Writing, was_absent: bool
) -> bool:
    """Returns whether there was room for all."""
    its_own = chunks.c.document == revision.id
    old = set(connection.scalars(select(chunks.c.id).where(its_own)))
    gone = old - {chunk.id for chunk in revision.chunks}
    if gone:
        by_id = chunks.delete().where(chunks.c.id == bindparam("gone"))
        connection.execute(by_id, [{"gone": id} for id in gone])
    if old and was_absent:  # they were withheld, and are new to the answers written meanwhile
        connection.execute(chunks.update().where(its_own).values(version=writing.version))
    missing = [chunk for chunk in revision.chunks if chunk.id not in old]
    added = [
        {
            "id": chunk.id,
            "document": revision.id,
            "heading": chunk.heading,
            "text": chunk.text,
            "page": chunk.page,
            "version": writing.version,
        }
        for chunk in missing[: int(min(writing.room, len(missing)))]
    ]
    insert_new(connection, chunks, added)
    writing.room -= len(added)
    if gone or added:
        writing.changed[revision.id] = None
    return len(added) == len(missing)
