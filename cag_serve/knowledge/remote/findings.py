"""What a poll of a remote source finds. Each item's id is its URL."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Protocol

Validators = dict[str, str]  # whatever tells the source that an item has not changed


class SourceDown(Exception):
    """Why a source cannot be listed, or not to its end. It holds no secret."""


@dataclass(frozen=True, slots=True)
class Fetched:
    id: str
    paths: tuple[str, ...]  # whose source types hold for it
    validators: Validators
    content_type: str | None = None
    data: bytes = b""
    problem: str | None = None  # why its bytes were not taken


@dataclass(frozen=True, slots=True)
class Unchanged:
    id: str


@dataclass(frozen=True, slots=True)
class Gone:
    """The source itself says that it is not to be indexed."""

    id: str
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Failed:
    """It cannot be had just now, so what is stored of it stays."""

    id: str
    problem: str
    hides_others: bool = False  # it may have listed items that nothing else does


Finding = Fetched | Unchanged | Gone | Failed


class Remote(Protocol):
    name: str
    collection: str

    def poll(self, known: Mapping[str, Validators]) -> AsyncGenerator[Finding]:
        """A known item that it does not mention is gone, unless it raises SourceDown."""


def too_large(limit: int) -> str:
    return f"it is larger than the limit of {limit} bytes"
