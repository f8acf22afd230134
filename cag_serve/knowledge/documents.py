"""Documents, and the chunks that they are cut into."""

import hashlib
from dataclasses import dataclass

from cag_serve.core.request import Request

CHUNK_ID_LENGTH = 20
REMOTE_MARK = "://"  # in an id; no path within a folder has two slashes in a row


@dataclass(frozen=True, slots=True)
class Document:
    """Its fields are hashed into its chunks' ids, which stored answers and pins refer to."""

    id: str
    title: str
    collection: str = "default"
    type: str | None = None
    tenants: tuple[str, ...] | None = None  # None: every tenant may read it
    version: str | None = None
    draft: bool = False
    url: str | None = None  # where a person can open it


@dataclass(eq=False, slots=True)
class Chunk:
    id: str
    document: Document
    heading: str
    text: str
    version: int = 0  # of the knowledge, when this chunk last became easier to find
    page: int | None = None  # or slide, from 1

    @classmethod
    def of(cls, document: Document, heading: str, text: str, page: int | None = None) -> "Chunk":
        content: tuple[object, ...] = (_identity(document), heading, text)
        if document.url or page:  # only where set, so that other chunks keep their stored ids
            content += (document.url, page)
        id = hashlib.sha256(repr(content).encode()).hexdigest()[:CHUNK_ID_LENGTH]
        return cls(id, document, heading, text, page=page)

    @property
    def label(self) -> str:
        title = self.document.title
        if self.heading.startswith(title):
            return self.heading
        return f"{title} > {self.heading}".rstrip(" >")

    @property
    def passage(self) -> str:
        return f"{self.label.replace('_', ' ')}\n{self.text}"


@dataclass(frozen=True, slots=True)
class Access:
    """What one request may read."""

    tenant: str
    collections: tuple[str, ...] | None = None

    @classmethod
    def of(cls, request: Request) -> "Access":
        return cls(request.tenant, request.collections)

    def allows(self, collection: str, tenants: tuple[str, ...] | None) -> bool:
        is_reader = tenants is None or self.tenant in tenants
        is_wanted = self.collections is None or collection in self.collections
        return is_reader and is_wanted


def _identity(document: Document) -> tuple[object, ...]:
    return (
        document.id,
        document.title,
        document.collection,
        document.type,
        document.tenants,
        document.version,
        document.draft,
    )
