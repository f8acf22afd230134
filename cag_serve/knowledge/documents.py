"""Documents, and the chunks that they are cut into."""

import hashlib
from dataclasses import astuple, dataclass, replace
from fnmatch import fnmatchcase

from cag_serve.settings import SourceType

DEFAULT_TYPE = SourceType()


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    title: str
    collection: str = "default"
    type: str | None = None
    tenants: tuple[str, ...] | None = None  # None: every tenant may read it
    version: str | None = None
    draft: bool = False

    def under(self, types: dict[str, SourceType]) -> "Document":
        """With what its source type adds."""
        name = self.type or type_by_path(self.id, types)
        kind = types.get(name or "", DEFAULT_TYPE)
        tenants = kind.tenants if self.tenants is None else self.tenants
        readers = None if tenants is None else tuple(sorted(tenants))
        return replace(self, type=name, tenants=readers, draft=self.draft or kind.draft)


@dataclass(eq=False, slots=True)
class Chunk:
    id: str
    document: Document
    heading: str
    text: str
    version: int = 0  # of the knowledge, when this chunk last became easier to find

    @classmethod
    def of(cls, document: Document, heading: str, text: str) -> "Chunk":
        content = repr((astuple(document), heading, text)).encode()
        return cls(hashlib.sha256(content).hexdigest()[:20], document, heading, text)

    @property
    def label(self) -> str:
        title = self.document.title
        return (
            self.heading
            if self.heading.startswith(title)
            else f"{title} > {self.heading}".rstrip(" >")
        )

    @property
    def passage(self) -> str:
        return f"{self.label.replace('_', ' ')}\n{self.text}"


@dataclass(frozen=True, slots=True)
class Access:
    """What one request may read."""

    tenant: str
    collections: tuple[str, ...] | None = None

    def allows(self, collection: str, tenants: tuple[str, ...] | None) -> bool:
        return (tenants is None or self.tenant in tenants) and (
            self.collections is None or collection in self.collections
        )


def type_by_path(id: str, types: dict[str, SourceType]) -> str | None:
    matching = (name for name, t in types.items() if any(fnmatchcase(id, p) for p in t.paths))
    return next(matching, None)
