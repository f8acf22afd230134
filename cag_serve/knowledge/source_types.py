"""What a document's source types make of it. Each type can only restrict."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cag_serve.knowledge.documents import Document
from cag_serve.knowledge.patterns import matches
from cag_serve.settings.knowledge import SourceType, is_mistaken_type

DEFAULT_TYPE = SourceType()

Types = dict[str, SourceType]


@dataclass(frozen=True, slots=True)
class Placement:
    """What decides a document's types beside its own fields, and is no part of its chunks' ids."""

    other_paths: Sequence[str] = ()  # its other names on disk, or within a site or bucket
    names_own_type: bool = False  # in its front matter


def types_by_path(paths: Sequence[str], types: Types) -> list[str]:
    # An id that was sent may be written as `./staff/a.md`, or with backslashes.
    plain = (posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/") for path in paths)
    spellings = list({*paths, *plain})
    return [name for name, kind in types.items() if matches(kind.paths, spellings)]


def main_type(paths: Sequence[str], named: str | None, types: Types) -> str | None:
    """The one that is shown, and whose `version_field` is read."""
    return named or next(iter(types_by_path(paths, types)), None)


def restrict(
    document: Document, placement: Placement, types: Types, given: Mapping[str, Any] | None = None
) -> tuple[Document, SourceType]:
    """The document as it is served, and the strictest of its types' rules.

    `given` is the access that a PUT gave its id. That holds whoever has written the text since.
    """
    given = given or {}
    paths = [document.id, *placement.other_paths]
    by_path = [types[name] for name in types_by_path(paths, types)]
    named = given.get("type") or document.type
    by_name = [types[name] for name in (document.type, named) if name in types]
    kinds = by_path + by_name
    assigned = by_path if placement.names_own_type else kinds

    of_types = [kind.tenants for kind in kinds]
    readers = common_readers([document.tenants, given.get("tenants"), *of_types])
    if readers is None and is_mistaken_type(named, types):
        readers = ()
    rules = SourceType(
        max_age=min((kind.max_age for kind in kinds if kind.max_age is not None), default=None),
        serve_stale=bool(assigned) and all(kind.serve_stale for kind in kinds),
    )
    restricted = replace(
        document,
        type=main_type(paths, named, types),
        collection=given.get("collection", document.collection),
        tenants=readers,
        draft=document.draft or any(kind.draft for kind in kinds),
    )
    return restricted, rules


def common_readers(lists: Sequence[Sequence[str] | None]) -> tuple[str, ...] | None:
    limits = [set(tenants) for tenants in lists if tenants is not None]
    return tuple(sorted(set.intersection(*limits))) if limits else None
