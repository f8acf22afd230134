"""Clients' schemas on a vocabulary of Qwen's size."""

import json

import pytest

from cag_serve.core.errors import BadRequest, ModelFailed
from cag_serve.core.request import Request
from cag_serve.engines.base import complete
from cag_serve.engines.schemas import json_format

DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
CROSSING = [
    {"anyOf": [{"properties": {f"p{row}{column}": {"type": "string"}}} for column in range(4)]}
    for row in range(14)
]


async def written(engine, schema, max_tokens=20):
    options = {"response_format": json_format(schema)}
    choice, _ = await complete(
        engine, Request.asking("Go.", options=options, max_tokens=max_tokens)
    )
    return choice.text


@pytest.mark.parametrize(
    "schema, opening",
    [
        ({"type": "string", "maxLength": 500}, '"'),
        ({"type": "string", "minLength": 10**8, "maxLength": 10**9}, '"'),
        ({"type": "string", "pattern": "^(a|b)*a(a|b){300}$"}, '"'),
        ({"type": "array", "minItems": 10**9}, "["),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING | {"d40": {"type": "string"}}}, '"'),
    ],
)
async def test_a_schema_with_a_huge_automaton_is_followed(qwen, schema, opening):
    assert (await written(qwen, schema, max_tokens=3)).startswith(opening)


@pytest.mark.parametrize(
    "schema, cause",
    [
        ({"properties": {f"p{n}": True for n in range(2001)}}, "2000 objects"),
        ({"const": "a" * 300_000}, "256 KB"),
        ({"allOf": CROSSING}, "too large"),
        ({"type": "colour"}, "Unusable"),
    ],
)
async def test_past_the_limits_a_schema_is_refused(qwen, schema, cause):
    with pytest.raises(BadRequest, match=cause):
        await written(qwen, schema)


async def test_bounds_are_enforced_and_other_keywords_checked(qwen):
    assert 1000 <= int(await written(qwen, {"type": "integer", "minimum": 1000, "maximum": 1002}))
    assert json.loads(await written(qwen, {"oneOf": [{"const": 1}, {"const": "a"}]})) in (1, "a")
    twins = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2}
    with pytest.raises(ModelFailed, match="uniqueItems"):
        await written(qwen, twins | {"uniqueItems": True})


async def test_json_that_breaks_off_is_a_failure(qwen):
    with pytest.raises(ModelFailed, match="too complex"):
        await written(qwen, {"type": "string", "pattern": r"^((\w{1,100}){1,100}){1,100}$"})
