"""Documents that are sent by a PUT, and what a new text keeps of the one that it replaces."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from sqlalchemy import select

from cag_serve.core.errors import BadRequest, Conflict
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.chunking import title_heading
from cag_serve.knowledge.documents import Document
from cag_serve.knowledge.files import SourceFiles
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.front_matter import EVERY_TENANT
from cag_serve.knowledge.revisions import ACCESS_FIELDS, LONGEST_KEPT_TEXT, MAX_ID, Revision
from cag_serve.knowledge.source_types import Placement
from cag_serve.knowledge.storage import access_of, read_details
from cag_serve.store.schema import documents
from cag_serve.text.files import Unreadable

MANY = 500  # documents; past this, all that lack vectors are looked for at once
RETRIES = 2  # after another writer has changed the readers that an edit was to keep

Details = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Upload:
    content: Content
    fields: dict[str, Any]  # of the document; None where the request is silent
    text: str | None = None  # as it was typed


@dataclass(eq=False)
class Editing:
    knowledge: KnowledgeBase
    files: SourceFiles

    def id_for(self, name: str, tenant: str) -> str:
        """Many tenants have a faq.md, and each must find its own again."""
        known = self.knowledge.corpus.documents
        own = f"{tenant}/{name}"
        readers = known[name].tenants if name in known else None
        is_anothers = readers is not None and tenant not in readers
        return self.id_for(own, tenant) if own in known or is_anothers else name

    async def put(self, id: str, upload: Upload) -> tuple[Revision, bool]:
        """What was stored, and whether it changed anything."""
        for _ in range(RETRIES):
            with suppress(Conflict):
                return await self._put(id, upload)
        return await self._put(id, upload)

    async def delete(self, id: str) -> bool:
        _require_usable(id)
        return await self._revise(Revision(id, "api"))

    async def text_of(self, id: str) -> tuple[str | None, bool]:
        """For editing, and whether it is whole. One that was not kept is made from its chunks."""
        details, _ = await self._stored(id)
        if details and "text" in details:
            return details["text"], True
        text = self._pieced_together(id)
        return text if 0 < len(text) <= LONGEST_KEPT_TEXT else None, False

    async def _put(self, id: str, upload: Upload) -> tuple[Revision, bool]:
        _require_usable(id)
        before, readers = await self._stored(id)
        try:
            revision = await self.knowledge.workers.for_changes.run(
                self._revision, id, upload, before, readers
            )
        except Unreadable as error:
            raise BadRequest(f"The document is refused: {error}.") from None
        return revision, await self._revise(revision)

    async def _stored(self, id: str) -> tuple[Details | None, Details]:
        """The document, and the access that earlier PUTs have given its id."""
        query = select(documents.c.details, documents.c.readers).where(documents.c.id == id)
        rows = await self.knowledge.store.rows(query)
        return (rows[0].details, rows[0].readers or {}) if rows else (None, {})

    async def _revise(self, revision: Revision) -> bool:
        if changed := await self.knowledge.revise([revision]):
            await self.knowledge.embedding.run(changed if len(changed) < MANY else None)
        return bool(changed)

    def _revision(
        self, id: str, upload: Upload, before: Details | None, readers: Details
    ) -> Revision:
        named = {name: value for name, value in upload.fields.items() if value is not None}
        content = upload.content
        file = self.files.listed.get(id)  # its rules hold even while it is not indexed
        placement = Placement(file.other_paths if file else ())
        kept: dict[str, Any] = {"collection": file.collection} if file else {}
        if before:
            document, placement = read_details(before)
            kept = self._kept(document, before, content)
            if placement.names_own_type and "type" not in named:  # it stays the page's own word
                content = replace(content, fields={"type": kept.pop("type")} | content.fields)
        given = {name: value for name, value in (kept | named).items() if value != ""}
        if named.get("tenants") == [EVERY_TENANT]:
            del given["tenants"]
        revision = Revision.of(
            id,
            "api",
            content,
            self.knowledge.settings.types,
            other_paths=placement.other_paths,
            typed=upload.text,
            **given,
        )
        in_force = (before or {}) | readers
        changed = [n for n in ACCESS_FIELDS if n in named and given.get(n) != in_force.get(n)]
        had_a_given_title = bool(before and before.get("title_is_given")) and "title" not in named
        return replace(
            revision,
            title_is_given=bool(named.get("title")) or had_a_given_title,
            replaces=access_of(before),
            new_readers={name: given.get(name) for name in changed},
        )

    def _kept(self, document: Document, before: Details, content: Content) -> dict[str, Any]:
        """Whatever decides its readers, and the rest unless the new text has its own."""
        kept = {name: getattr(document, name) for name in ACCESS_FIELDS}
        stated = content.fields.keys()
        types = self.knowledge.settings.types.values()
        if stated.isdisjoint({"version", *(kind.version_field.lower() for kind in types)}):
            kept["version"] = document.version
        if "url" not in stated:
            kept["url"] = document.url
        has_new_heading = self._is_titled_by_its_text(document) and title_heading(content)
        if before.get("title_is_given") or not ("title" in stated or has_new_heading):
            kept["title"] = document.title
        return kept

    def _is_titled_by_its_text(self, document: Document) -> bool:
        chunks = self.knowledge.corpus.chunks_of(document.id)
        headings = {chunk.heading.partition(" > ")[0] for chunk in chunks}
        return document.title in (*headings, document.id.rpartition("/")[2])

    def _pieced_together(self, id: str) -> str:
        pieces = []
        above: list[str] = []
        for heading, chunks in groupby(self.knowledge.corpus.chunks_of(id), lambda c: c.heading):
            path = heading.split(" > ") if heading else []
            for level, title in enumerate(path, 1):
                if path[:level] != above[:level]:
                    pieces.append(f"{'#' * level} {title}")
            pieces += [chunk.text for chunk in chunks]
            above = path
        return "\n\n".join(pieces)


def _require_usable(id: str) -> None:
    if not 0 < len(id) <= MAX_ID or "\0" in id:
        raise BadRequest(f"A document's id holds 1 to {MAX_ID} characters, and no NUL.")
