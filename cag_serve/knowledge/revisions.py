"""A new state of one document, and how it is written to the database."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, select

from cag_serve.knowledge.chunking import chunk, first_heading
from cag_serve.knowledge.documents import DEFAULT_TYPE, Chunk, Document, type_by_path
from cag_serve.knowledge.readers import Content
from cag_serve.settings import SourceType
from cag_serve.store.database import insert_new, upsert
from cag_serve.store.schema import chunks, documents

FILE_ORIGINS = ("file", "unreadable")


@dataclass(frozen=True, slots=True)
class Revision:
    id: str
    origin: str  # file, unreadable, api or table
    document: Document | None = None  # None deletes it
    chunks: list[Chunk] = field(default_factory=list)
    digest: str | None = None  # of the file, to tell whether it needs reading again
    position: list[Any] | None = None  # in the source database's log

    @classmethod
    def of(
        cls, id: str, origin: str, content: Content, types: dict[str, SourceType], **given: Any
    ) -> "Revision":
        """`given` holds the document's fields; front matter supplies those that it lacks."""
        fields = {name: str(value) for name, value in content.fields.items() if value is not None}
        marks = {name: given.pop(name, None) for name in ("digest", "position")}
        given = {name: value for name, value in given.items() if value is not None}
        kind = given.get("type") or fields.get("type")
        rules = types.get(kind or type_by_path(id, types) or "", DEFAULT_TYPE)
        title = fields.get("title") or first_heading(content.markdown) or id.rpartition("/")[2]
        draft = fields.get("draft", "").lower() in ("true", "yes", "1")
        read: dict[str, Any] = {
            "title": title[:300],
            "type": kind,
            "version": fields.get(rules.version_field.lower()),
            "draft": draft or fields.get("status", "").lower() == "draft",
        }
        document = Document(id, **read | given)
        return cls(id, origin, document, chunk(document, content.markdown), **marks)


def write(connection: Connection, revisions: Sequence[Revision], version: int) -> list[str]:
    """Returns the ids of the documents that changed."""
    return list(dict.fromkeys(r.id for r in revisions if _write(connection, r, version)))


def _write(connection: Connection, revision: Revision, version: int) -> bool:
    stored = connection.execute(select(documents).where(documents.c.id == revision.id)).first()
    if stored and revision.position and stored.position and revision.position < stored.position:
        return False  # it arrived out of order
    if not stored and not revision.document and revision.origin == "api":
        return False
    # An API change keeps the file's digest, so it holds until the file itself changes.
    row: dict[str, Any] = {"details": revision.document and asdict(revision.document)}
    row |= {"origin": revision.origin}
    row |= {"digest": revision.digest} if revision.origin in FILE_ORIGINS else {}
    row |= {"position": revision.position} if revision.position else {}
    put = upsert(connection, documents).values(id=revision.id, **row)
    connection.execute(put.on_conflict_do_update(index_elements=["id"], set_=row))

    old = set(connection.scalars(select(chunks.c.id).where(chunks.c.document == revision.id)))
    if gone := old - {chunk.id for chunk in revision.chunks}:
        by_id = chunks.delete().where(chunks.c.id == bindparam("gone"))
        connection.execute(by_id, [{"gone": id} for id in gone])
    added = [
        {
            "id": c.id,
            "document": revision.id,
            "heading": c.heading,
            "text": c.text,
            "version": version,
        }
        for c in revision.chunks
        if c.id not in old
    ]
    insert_new(connection, chunks, added)
    return bool(gone or added) or bool(stored and stored.details) != bool(revision.document)
