"""Who may read a page, by its own word. What cannot be understood keeps it from being indexed."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.source_types import Types
from cag_serve.knowledge.unclear_readers import FOREIGN_RESTRICTIONS, UnclearReaders
from cag_serve.settings.base import Tenant

EVERY_TENANT = "*"
_OPEN = ("", "all", "everyone", "false", "no", "public")
# Another format's reader may have run its lines together, or escaped its signs.
_FENCE = r"(?:---|\+\+\+)"
_UNREAD_BLOCK = re.compile(
    rf"[\s\ufeff\\]*{_FENCE}(.{{0,4000}}?{_FENCE}|.{{0,4000}}?(?:\n\n|\Z))", re.S
)
_FIELD = re.compile(r"""\b(\w{1,20})["']? ?[:=][ \t]{0,8}(?:"([^"\n]*)"|(?=['\[]?([\w.@-]*)))""")
_NAMES = TypeAdapter(list[Tenant])


def stated_readers(content: Content, types: Types) -> list[str] | None:
    """None if it names none. Raises UnclearReaders."""
    _refuse_an_unread_restriction(content.markdown, types)
    for name, value in content.fields.items():
        if name != "tenants" and _restricts(name, value):
            raise UnclearReaders(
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
        raise UnclearReaders("its front matter's `tenants` is not a list of names") from None


def _refuse_an_unread_restriction(markdown: str, types: Types) -> None:
    """As in TOML, in a text file, or where the closing `---` is missing."""
    block = _UNREAD_BLOCK.match(markdown)
    for name, quoted, bare in _FIELD.findall(block[1]) if block else ():
        value = quoted or bare
        is_a_restricted_type = (
            name == "type" and value in types and types[value].tenants is not None
        )
        if is_a_restricted_type or _restricts(name.lower(), value or None):
            raise UnclearReaders(
                f"`{name}` is understood only in valid YAML between two `---`, in a Markdown file"
            )


def _restricts(name: str, value: Any) -> bool:
    is_open = isinstance(value, str) and value.lower() in _OPEN
    return name.startswith("tenant") or (name in FOREIGN_RESTRICTIONS and not is_open)
