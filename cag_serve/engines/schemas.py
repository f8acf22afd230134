"""Checks JSON against a client's schema, in bounded time and without fetching anything."""

import json
import re
from typing import Any

import jsonschema_rs

from cag_serve.core.errors import BadRequest

MAX_REFERENCES = 32  # each few can double the work
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)": ')


class Schema:
    def __init__(self, given: dict[str, Any], param: str) -> None:
        """`param` names the request's field, for the error if the schema is unusable."""
        if len(_REFERENCE.findall(json.dumps(given))) > MAX_REFERENCES:
            raise BadRequest(f"The schema may hold {MAX_REFERENCES} $refs.", param=param)
        try:
            self._validator = jsonschema_rs.validator_for(
                given, validate_formats=False, offline=True
            )
        except ValueError as error:
            problem = str(error).partition("\n")[0][:300]
            raise BadRequest(f"Unusable JSON schema: {problem}", param=param) from None

    def fault_of(self, value: Any) -> str | None:
        """Where `value` breaks the schema, and which rule."""
        for error in self._validator.iter_errors(value):
            return f"{'.'.join(map(str, ['$', *error.instance_path]))}: {error.kind.name}"
        return None


def json_format(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAI enforces a schema only if it is marked strict, and refuses the mark on most."""
    strict = {"strict": True} if is_strict(schema) else {}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema} | strict}


def is_strict(schema: Any) -> bool:
    """Whether every value has a type, and every object needs all its properties and no others."""
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf", "$ref"}:
        return False
    properties = schema.get("properties", {})
    if properties or "object" in schema.get("type", ""):
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or properties.keys() != set(schema.get("required", [])):
            return False
    inner = [*properties.values(), *schema.get("anyOf", []), *schema.get("$defs", {}).values()]
    if "array" in schema.get("type", ""):
        inner.append(schema.get("items"))
    return all(map(is_strict, inner))
