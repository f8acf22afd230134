"""Who may read a page, by its own word. What cannot be understood keeps it from being indexed."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cag_serve.knowledge.readers.content import Content
from cag_serve.settings.base import Tenant
from cag_serve.text.files import Unreadable

EVERY_TENANT = "*"
# How other tools restrict a page. To ignore them would open it to all.
_FOREIGN_RESTRICTIONS = ("access", "private", "readers", "roles", "visibility")
_OPEN = ("", "all", "everyone", "false", "no", "public")
# Another format's reader may have run its lines together, or escaped its signs.
_UNREAD_BLOCK = re.compile(r"[\s\ufeff\\]*(?:---|\+\+\+)(.{0,4000}?)(?:---|\+\+\+)", re.S)
_TENANTS_FIELD = re.compile(r"\btenants?[\"']? ?[:=]", re.I)
_NAMES = TypeAdapter(list[Tenant])


def stated_readers(content: Content) -> list[str] | None:
    """None if it names none. Raises Unreadable."""
    block = _UNREAD_BLOCK.match(content.markdown)
    if block and _TENANTS_FIELD.search(block[1]):
        raise Unreadable("`tenants` is understood only in a Markdown file's YAML front matter")
    for name, value in content.fields.items():
        if _is_foreign_restriction(name, value):
            raise Unreadable(
                f"its front matter's `{name}` is not understood; use `tenants: [a, b]`"
            )
    stated = content.fields.get("tenants", EVERY_TENANT)
    if isinstance(stated, str):
        stated = [name.strip() for name in stated.split(",")]
    if stated == [EVERY_TENANT]:
        return None
    try:
        return _NAMES.validate_python(stated)
    except ValidationError:
        raise Unreadable("its front matter's `tenants` is not a list of tenants' names") from None


def _is_foreign_restriction(name: str, value: Any) -> bool:
    if name.startswith("tenant"):
        return name != "tenants"
    is_open = isinstance(value, str) and value.lower() in _OPEN
    return name in _FOREIGN_RESTRICTIONS and not is_open
