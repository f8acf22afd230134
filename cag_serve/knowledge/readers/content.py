"""What a reader returns."""

from dataclasses import dataclass, field
from typing import Any

PAGE_BREAK = "\f"


@dataclass(frozen=True, slots=True)
class Content:
    """A document's text, and what it says about itself, such as its front matter."""

    markdown: str
    fields: dict[str, Any] = field(default_factory=dict)
    has_pages: bool = False  # with PAGE_BREAK between them
    may_have_a_title: bool = True  # else its first heading names one part of several
    members: dict[str, "Content"] = field(default_factory=dict)  # an archive's, by path
    skipped: dict[str, str] = field(default_factory=dict)  # why each other member was
