"""What a reader returns, and how large that may grow."""

from dataclasses import dataclass, field
from typing import Any

from cag_serve.text.files import Unreadable

PAGE_BREAK = "\f"

AT_LEAST = 4 << 20  # bytes or characters
AT_MOST = 512 << 20
TIMES_ITS_SIZE = 50


@dataclass(frozen=True, slots=True)
class Content:
    """A document's text, and what it says about itself, such as its front matter."""

    markdown: str
    fields: dict[str, Any] = field(default_factory=dict)
    has_pages: bool = False  # with PAGE_BREAK between them
    may_have_a_title: bool = True  # else its first heading names one part of several
    members: dict[str, "Content"] = field(default_factory=dict)  # an archive's, by path
    skipped: dict[str, str] = field(default_factory=dict)  # why each other member was


class Allowance:
    """Keeps a file's cost in step with its size, however it unpacks or repeats its cells."""

    def __init__(self, file_size: int) -> None:
        self._limit = min(max(AT_LEAST, TIMES_ITS_SIZE * file_size), AT_MOST)
        self._spent = 0

    def spend(self, size: int) -> None:
        if self._spent + size > self._limit:
            raise Unreadable(f"it expands to more than {self._limit >> 20} MB; split it")
        self._spent += size
