"""The JSON schema of a plan, made from the schemas of the tools' arguments."""

from collections.abc import Mapping
from typing import Any

from cag_serve.agent.tools import SEARCH, Tool, closed_object
from cag_serve.engines.schemas import is_strict

Json = dict[str, Any]

_DEFINITIONS = ("$defs", "definitions")
_ALTERNATIVES = ("anyOf", "oneOf", "allOf", "prefixItems")
_TYPING = {"type", "enum", "const", "$ref", "properties", *_ALTERNATIVES}
_SCALARS = [{"type": kind} for kind in ("string", "number", "boolean", "null")]
_UNTYPED = {"anyOf": [*_SCALARS, {"type": "array", "items": {"anyOf": _SCALARS}}]}


def plan_schema(
    tools: Mapping[str, Tool], collections: list[str], max_steps: int, prefer_strict: bool
) -> Json:
    """A strict schema has no optional properties, so there null stands for an absent argument."""
    if prefer_strict and is_strict(strict := _schema(tools, collections, max_steps, strict=True)):
        return strict
    return _schema(tools, collections, max_steps, strict=False)


def _schema(
    tools: Mapping[str, Tool], collections: list[str], max_steps: int, strict: bool
) -> Json:
    ids = {"type": "string", "enum": [f"s{number}" for number in range(1, max_steps + 1)]}
    steps = []
    definitions: Json = {}
    for number, (name, tool) in enumerate(tools.items()):
        prefix = f"tool{number}_"  # two tools may each define an `Item`
        for keyword in _DEFINITIONS:
            for title, defined in tool.parameters.get(keyword, {}).items():
                definitions[prefix + title] = _typed(defined, prefix, strict)
        arguments = _typed({"type": "object"} | tool.parameters, prefix, strict)
        if name == SEARCH.name and len(collections) > 1:
            arguments["properties"]["collection"] = {"type": "string", "enum": collections}
        properties = {
            "id": ids,
            "tool": {"type": "string", "enum": [name]},
            "arguments": _all_required(arguments) if strict else arguments,
            "depends_on": {"type": "array", "items": ids},
        }
        required = list(properties) if strict else ["id", "tool", "arguments"]
        steps.append(closed_object(properties, required))
    listing = {"type": "array", "items": {"anyOf": steps}, "minItems": 1, "maxItems": max_steps}
    schema = closed_object({"steps": listing}, ["steps"])
    return schema | {"$defs": definitions} if definitions else schema


def _typed(schema: Any, prefix: str, closed: bool) -> Json:
    """A copy in which every value has a type, as Outlines and strict schemas demand."""
    if not isinstance(schema, dict) or not schema.keys() & _TYPING:
        return _UNTYPED
    typed = {name: value for name, value in schema.items() if name not in _DEFINITIONS}
    for keyword in _DEFINITIONS:
        if schema.get("$ref", "").startswith(place := f"#/{keyword}/"):
            typed["$ref"] = f"#/$defs/{prefix}{schema['$ref'].removeprefix(place)}"
    if "properties" in schema:
        given = schema["properties"]
        typed["properties"] = {name: _typed(given[name], prefix, closed) for name in given}
        if closed:
            typed.setdefault("additionalProperties", False)
    if "items" in schema:
        typed["items"] = _typed(schema["items"], prefix, closed)
    if isinstance(schema.get("additionalProperties"), dict):
        typed["additionalProperties"] = _typed(schema["additionalProperties"], prefix, closed)
    for keyword in schema.keys() & _ALTERNATIVES:
        if keyword == "prefixItems" or "properties" not in schema:  # else they only add rules
            typed[keyword] = [_typed(each, prefix, closed) for each in schema[keyword]]
    return typed


def _all_required(arguments: Json) -> Json:
    if "properties" not in arguments:
        return arguments
    required = arguments.get("required", [])
    properties = {
        name: schema if name in required else {"anyOf": [schema, {"type": "null"}]}
        for name, schema in arguments["properties"].items()
    }
    return arguments | {"properties": properties, "required": list(properties)}
