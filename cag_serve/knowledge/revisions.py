"""A new state of one document."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from cag_serve.knowledge.chunking import TITLE_CHARACTERS, chunk, title_heading
from cag_serve.knowledge.credentials import holds_credentials
from cag_serve.knowledge.documents import Chunk, Document
from cag_serve.knowledge.patterns import matches
from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.front_matter import UnclearReaders, stated_readers
from cag_serve.knowledge.source_types import (
    DEFAULT_TYPE,
    Placement,
    Types,
    common_readers,
    main_type,
    restrict,
)
from cag_serve.settings.knowledge import is_mistaken_type
from cag_serve.text.files import Unreadable, well_formed

ACCESS_FIELDS = ("tenants", "collection", "type")
FILE_ORIGINS = ("file", "unreadable")
UNKNOWN_TABLE = "table"  # the origin of a row that was stored without its table's name
MEMBER = "member"  # the origin of a document in an archive
MAX_ID = 500  # characters
MAX_FIELD = 4000  # characters; each chunk's id is hashed from the fields
LONGEST_KEPT_TEXT = 200_000  # characters
EXCLUDED = "it matches knowledge.exclude"


def table_origin(name: str) -> str:
    return f"table:{name}"


@dataclass(frozen=True, slots=True)
class TableEvent:
    """Where in a source database a revision comes from."""

    origins: tuple[str, ...]  # one for each way to name the table, the fullest first
    position: list[Any]  # in that database's log
    truncates: bool = False


@dataclass(frozen=True, slots=True)
class Revision:
    id: str
    origin: str  # file, unreadable, api, member, or a table's
    document: Document | None = None  # None deletes it
    chunks: list[Chunk] = field(default_factory=list)
    placement: Placement = Placement()
    digest: str | None = None  # of the file, to tell whether it needs reading again
    problem: str | None = None  # why the file is unreadable
    event: TableEvent | None = None
    members: list["Revision"] = field(default_factory=list)  # an archive's
    skipped: dict[str, str] = field(default_factory=dict)  # why each other member was, by id
    # It stops the document being served, and keeps its chunks for its return.
    withholds: bool = False
    text: str | None = None  # kept, so that it can be edited
    title_is_given: bool = False  # by a PUT
    replaces: str | None = None  # the access that an edit found, and has carried over
    new_readers: dict[str, Any] = field(default_factory=dict)  # what a PUT changes of that access

    @classmethod
    def of(
        cls,
        id: str,
        origin: str,
        content: Content,
        types: Types,
        *,
        other_paths: Sequence[str] = (),
        exclude: Sequence[str] = (),
        digest: str | None = None,
        event: TableEvent | None = None,
        typed: str | None = None,
        **given: Any,
    ) -> "Revision":
        """`given` holds the document's fields, such as `url`. Front matter supplies the others.

        Raises Unreadable for what must not be indexed.
        """
        paths = [id, *other_paths]
        if matches(exclude, paths):
            raise Unreadable(EXCLUDED)
        given = {name: value for name, value in given.items() if value is not None}
        markdown = well_formed(content.markdown)
        fields = _stated_fields(paths, content, types, given.get("type")) | given
        if not event:  # a table's mapping alone says what is indexed, and for whom
            if holds_credentials(id, markdown):
                raise Unreadable("it holds passwords or keys")
            fields["tenants"] = _readers(content, types, given)
        document = Document(id, **{name: storable(value) for name, value in fields.items()})
        placement = Placement(other_paths, bool(document.type) and "type" not in given)
        if is_mistaken_type(document.type, types):
            if restrict(document, placement, types)[0].tenants == ():
                raise UnclearReaders(f"its type {document.type!r} is not one of knowledge.types")

        members = []
        skipped = {f"{id}/{path}": why for path, why in content.skipped.items()}
        shared: dict[str, Any] = given | {"title": None, "exclude": exclude}
        for path, member in content.members.items():
            # A member is restricted by its archive's types too.
            its_paths = [*paths, *(f"{archive}/{storable(path)}" for archive in other_paths)]
            its_id = f"{id}/{storable(path)}"
            try:
                members.append(
                    cls.of(its_id, MEMBER, member, types, other_paths=its_paths, **shared)
                )
            except Unreadable as error:
                skipped[its_id] = str(error)
        return cls(
            id,
            origin,
            document,
            chunk(document, markdown, content.has_pages),
            placement,
            digest=digest,
            event=event,
            members=members,
            skipped={storable(member): storable(why) for member, why in skipped.items()},
            text=None if event else _editable(content, typed),
        )

    def withdrawn(self) -> "Revision":
        """In place of one that cannot be stored: the old text is outdated all the same."""
        origin = "unreadable" if self.origin == "file" else self.origin
        return replace(self, origin=origin, document=None, chunks=[], members=[])


def _stated_fields(
    paths: list[str], content: Content, types: Types, given_type: str | None
) -> dict[str, Any]:
    stated = {
        name: str(value)[:MAX_FIELD]
        for name, value in content.fields.items()
        if value is not None and not isinstance(value, list | dict)
    }
    named_type = given_type or stated.get("type")
    kind = types.get(main_type(paths, named_type, types) or "", DEFAULT_TYPE)
    title = stated.get("title") or title_heading(content) or paths[0].rpartition("/")[2]
    return {
        "title": title[:TITLE_CHARACTERS],
        "type": named_type,
        "version": stated.get(kind.version_field.lower()),
        "draft": _is_draft(stated),
        "url": web_address(stated.get("url", "")),
    }


def _readers(content: Content, types: Types, given: dict[str, Any]) -> Sequence[str] | None:
    """Front matter can only narrow them, even by a type that the given one has displaced."""
    own_type = content.fields.get("type")
    if isinstance(own_type, list | dict) and any(kind.tenants for kind in types.values()):
        raise UnclearReaders("its front matter's `type` must be one name")
    is_displaced = "type" in given and isinstance(own_type, str) and own_type in types
    narrowing = [
        stated_readers(content, types),
        types[str(own_type)].tenants if is_displaced else None,
    ]
    if narrowing == [None, None]:
        return given.get("tenants")  # in their given order, which its chunks' ids depend on
    return common_readers([given.get("tenants"), *narrowing])


def _editable(content: Content, typed: str | None) -> str | None:
    text = typed or content.markdown
    stated = {name: value for name, value in content.fields.items() if isinstance(value, str)}
    if stated and not typed:
        text = f"---\n{yaml.safe_dump(stated, allow_unicode=True, sort_keys=False)}---\n\n{text}"
    return storable(text) if 0 < len(text) <= LONGEST_KEPT_TEXT else None


def storable(value: Any) -> Any:
    """Without lone surrogates and NULs, which databases refuse."""
    if isinstance(value, str):
        return well_formed(value).replace("\0", "\ufffd")
    if isinstance(value, list | tuple):
        return type(value)(map(storable, value))
    return value


def _is_draft(stated: dict[str, str]) -> bool:
    is_marked = stated.get("draft", "").lower() in ("true", "yes", "1")
    return is_marked or stated.get("status", "").lower() == "draft"


def web_address(url: str) -> str | None:
    """Site generators also keep a page's relative path under this name."""
    return url if url.lower().startswith(("http://", "https://")) else None


def is_usable_id(id: str) -> bool:
    return 0 < len(id) <= MAX_ID and storable(id) == id
