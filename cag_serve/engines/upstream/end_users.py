"""Keeps two tenants' end users apart at an upstream that may remember them by id."""

import re
from collections.abc import Mapping
from typing import Any

_PREFIX = "tenant/"  # no tenant's name holds a slash
# The keys of `metadata` under which a server may keep a memory.
_NAMES_SOMEONE = re.compile(r".*(user|session|conversation|thread)(_?id)?", re.I)


def with_tenants_ids(fields: Mapping[str, Any], tenant: str) -> dict[str, Any]:
    own = {
        name: _of_tenant(fields[name], tenant)
        for name in ("user", "safety_identifier")
        if name in fields
    }
    if isinstance(metadata := fields.get("metadata"), dict):
        own["metadata"] = {
            name: _of_tenant(value, tenant) if _NAMES_SOMEONE.fullmatch(name) else value
            for name, value in metadata.items()
        }
    return {**fields, **own}


def _of_tenant(id: Any, tenant: str) -> Any:
    """The default tenant's ids stay as they are, unless they could pass for another's."""
    is_plain = tenant == "default" and not str(id).startswith(_PREFIX)
    return id if is_plain or id in (None, "") else f"{_PREFIX}{tenant}/{id}"
