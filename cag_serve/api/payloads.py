"""JSON as it comes in and goes out. Routes parse their own: it is faster, and keeps it as it came."""

import re
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.core.errors import BadRequest, TooLarge, describe

B = TypeVar("B", bound=BaseModel)
MAX_DEPTH = 64
MAX_VALUES = 500_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return Response(body, status, headers, "application/json")


async def read_json(http: Http) -> Any:
    return parse_json(await http.body())


async def read_body(http: Http, model: type[B]) -> B:
    return validate(model, await read_json(http))


def validate(model: type[B], value: Any) -> B:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        raise BadRequest(describe(error), param=str(place[0]) if place else None) from None


def parse_json(body: bytes) -> Any:
    _refuse_too_many_values(body)  # first, since parsing takes ten times the memory
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"The body is not valid JSON: {error}") from None
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        _refuse_deep_nesting(value)
    return value


def _refuse_too_many_values(body: bytes) -> None:
    if len(body) > MAX_VALUES and _separators(body) > MAX_VALUES:
        bare, strings = _STRING.subn(b"", body, count=2 * MAX_VALUES)
        if strings == 2 * MAX_VALUES or _separators(bare) > MAX_VALUES:
            raise TooLarge(f"The body holds more than {MAX_VALUES} values.")


def _refuse_deep_nesting(value: Any) -> None:
    level = [[value]]
    for _ in range(MAX_DEPTH + 1):
        inner = (each for item in level for each in (item.values() if type(item) is dict else item))
        if not (level := [each for each in inner if type(each) in (dict, list)]):
            return
    raise BadRequest(f"The body is nested deeper than {MAX_DEPTH} levels.")


def _separators(body: bytes) -> int:
    return sum(map(body.count, b"{[,"))
