import json

import pytest
from outlines_core.json_schema import build_regex_from_schema

from cag_serve.agent.plan_schema import plan_schema
from cag_serve.agent.planner import Planner
from cag_serve.agent.tools import BUILT_IN, Tool
from cag_serve.core.deltas import Delta
from cag_serve.engines.base import TextEngine
from cag_serve.engines.schemas import Schema, is_strict
from cag_serve.settings.agent import AgentSettings

TEXT = {"type": "string"}


def tools_with(**parameters):
    added = {name: Tool(name, name, given, None) for name, given in parameters.items()}
    return BUILT_IN | added


def taking(value, **rest):
    return {"type": "object", "properties": {"value": value}, "required": ["value"], **rest}


def fits(schema, tool, **arguments):
    step = {"id": "s1", "tool": tool, "arguments": arguments, "depends_on": []}
    return Schema(schema, "plan").fault_of({"steps": [step]}) is None


@pytest.mark.parametrize(
    ("value", "example"),
    [
        ({"title": "Value"}, "tea"),
        ({"description": "Anything", "default": None}, 7),
        (True, ["tea"]),
        ({"type": "array", "items": {"title": "Item"}}, [1]),
        ({"anyOf": [{"title": "Any"}, {"type": "null"}]}, 1.5),
        ({"type": "object", "additionalProperties": {"title": "Any"}}, {"a": 1}),
    ],
)
def test_outlines_takes_an_untyped_argument(value, example):
    schema = plan_schema(tools_with(keep=taking(value)), [], 2, prefer_strict=False)
    build_regex_from_schema(json.dumps(schema))
    assert fits(schema, "keep", value=example)


def test_two_tools_may_define_the_same_name():
    tools = tools_with(
        name=taking({"$ref": "#/$defs/Item"}, **{"$defs": {"Item": TEXT}}),
        count=taking({"$ref": "#/definitions/Item"}, definitions={"Item": {"type": "integer"}}),
    )
    schema = plan_schema(tools, [], 2, prefer_strict=True)
    assert fits(schema, "name", value="tea") and fits(schema, "count", value=7)
    assert not fits(schema, "name", value=7)


def test_a_schema_is_strict_unless_a_tool_takes_any_object():
    strict = plan_schema(tools_with(keep=taking({})), ["a", "b"], 2, prefer_strict=True)
    assert is_strict(strict) and fits(strict, "search", query="tea", collection=None)
    lenient = plan_schema(tools_with(keep={"type": "object"}), ["a", "b"], 2, prefer_strict=True)
    assert not is_strict(lenient) and fits(lenient, "keep", any=1)
    assert fits(lenient, "search", query="tea")


async def test_null_stands_for_an_absent_argument_unless_it_is_required():
    class Scripted(TextEngine):
        async def generate(self, request):
            step = {"id": "s1", "tool": "keep", "arguments": {"value": None, "note": None}}
            yield Delta(json.dumps({"steps": [step]}), finish="stop")

    planner = Planner(Scripted("m"), AgentSettings())
    (step,), _ = await planner.plan("Keep it", "default", tools_with(keep=taking({})), [])
    assert step.arguments == {"value": None}
