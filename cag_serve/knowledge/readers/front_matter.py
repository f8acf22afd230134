"""A page's front matter. A restriction in it that is not understood keeps it from being indexed."""

import re
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from cag_serve.knowledge.readers.content import Content
from cag_serve.settings.base import Tenant
from cag_serve.settings.knowledge import SourceType
from cag_serve.text.files import Unreadable, with_plain_line_ends

# Other tools' fields, with the values that leave a page open.
_TO_ALL = ("", "all", "everyone", "public")
FOREIGN_RESTRICTIONS = {
    **dict.fromkeys(("access", "readers", "roles", "visibility"), _TO_ALL),
    **dict.fromkeys(("confidential", "internal", "private", "restricted"), ("", "false", "no")),
    "public": ("", "true", "yes"),
}

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.S)
_FIRST_FIELD = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[a-z][\w-]*:")
_FIELD_OF_ACCESS = re.compile(r"^[ \t]*(?:type|draft|status)[ \t]*:", re.I | re.M)
_RESTRICTION = re.compile(
    rf"^[ \t]*(?:tenant\w*|{'|'.join(FOREIGN_RESTRICTIONS)})[ \t]*:", re.I | re.M
)
_NOT_YAML = "its front matter is not valid YAML; quote values that hold a colon"

EVERY_TENANT = "*"
# Another format's reader may have run its lines together, or escaped its signs.
_FENCE = r"(?:---|\+\+\+)"
_UNREAD_BLOCK = re.compile(
    rf"[\s\ufeff\\]*{_FENCE}(.{{0,4000}}?{_FENCE}|.{{0,4000}}?(?:\n\n|\Z))", re.S
)
_FIELD = re.compile(r"""\b(\w{1,20})["']? ?[:=][ \t]{0,8}(?:"([^"\n]*)"|(?=['\[]?([\w.@-]*)))""")
_NAMES = TypeAdapter(list[Tenant])


class UnclearReaders(Unreadable):
    """Its message keeps one opening, since archives and remote sources store only the message."""

    OPENING = "it is not clear who may read it"

    def __init__(self, why: str) -> None:
        super().__init__(f"{self.OPENING}: {why}")


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    text = with_plain_line_ends(text)
    found = _FRONT_MATTER.match(text)
    fields = _fields(found[1]) if found else None
    if found is None or fields is None:
        return {}, text
    return fields, text[found.end() :]


def _fields(block: str) -> dict[str, Any] | None:
    """None where the block is ordinary text between two rules."""
    try:
        fields = yaml.load(block, yaml.BaseLoader)  # as text, so that 1.10 is not 1.1
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        fields = None
    if isinstance(fields, dict):
        sections = (value for value in fields.values() if isinstance(value, dict))
        if any(name.lower() == "tenants" for section in sections for name in section):
            raise UnclearReaders("its front matter's `tenants` must not stand under another field")
        return {name.lower(): _flat(value) for name, value in fields.items()}
    if _RESTRICTION.search(block):
        raise UnclearReaders(_NOT_YAML)
    if _FIELD_OF_ACCESS.search(block):
        # Without these fields the document could reach readers that it is not for.
        raise Unreadable(_NOT_YAML)
    return {} if _FIRST_FIELD.match(block) else None


def _flat(value: Any) -> Any:
    """Text, a list of texts, or {} for anything deeper, which aliases can make vast."""
    items = value if isinstance(value, list) else [value]
    return value if all(isinstance(item, str) for item in items) else {}


def stated_readers(content: Content, types: Mapping[str, SourceType]) -> list[str] | None:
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


def _refuse_an_unread_restriction(markdown: str, types: Mapping[str, SourceType]) -> None:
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


def is_about_access(name: str) -> bool:
    return name.startswith("tenant") or name in FOREIGN_RESTRICTIONS


def _restricts(name: str, value: Any) -> bool:
    if name not in FOREIGN_RESTRICTIONS:
        return is_about_access(name)
    return not (isinstance(value, str) and value.lower() in FOREIGN_RESTRICTIONS[name])
