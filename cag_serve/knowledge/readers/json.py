"""JSON and JSON Lines: a line an object, each value under its key, so that it stands alone."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cag_serve.knowledge.readers.articles import as_articles, shown_text
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.text.files import Unreadable

LINE_CHARACTERS = 800  # a longer object takes several lines, each of which fits a chunk
NAME_CHARACTERS = 100
NAMING_FIELDS = 2  # an object's first fields, which tell whose its other lines are

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)  # 1.10 is not 1.1
_NAMES_OF_LISTS = ("articles", "article", "translations", "results")
_START_OF_VALUE = re.compile(r"\S")

Field = tuple[str, Any]  # with the keys that lead to it


def from_json(text: str) -> Content:
    allowance = Allowance(len(text))
    lines = []
    try:
        values = list(_values(text))
        if articles := as_articles(_records(values), allowance):
            return articles
        for value in values:
            for line in _lines(value, "", allowance):
                allowance.spend(len(line))
                lines.append(line)
    except json.JSONDecodeError as error:
        raise Unreadable(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    return Content("\n\n".join(lines))


def _records(values: list[Any]) -> list[Any]:
    """An API sends a page of them at a time, under one of these names."""
    records = []
    for value in values:
        if isinstance(value, dict):
            value = next((value[name] for name in _NAMES_OF_LISTS if name in value), value)
        records += value if isinstance(value, list) else [value]
    return records


def _values(text: str) -> Iterator[Any]:
    position = 0
    while start := _START_OF_VALUE.search(text, position):
        value, position = _DECODER.raw_decode(text, start.start())
        yield value


def _lines(value: Any, owner: str, allowance: Allowance) -> Iterator[str]:
    """`owner` says where in the file the value stands."""
    allowance.spend(len(owner))
    if isinstance(value, list):
        for item in value if _is_nested(value) or not owner else [_text(value)]:
            is_row = isinstance(item, list) and not _is_nested(item)
            yield from _lines(_text(item) if is_row else item, owner, allowance)
    elif not isinstance(value, dict):
        yield _line(owner, [_text(value)])
    elif all(isinstance(each, dict) for each in value.values()):  # objects by their names
        for key, each in value.items():
            yield from _lines(each, _path(owner, key), allowance)
    else:
        yield from _object_lines(value, owner, allowance)


def _object_lines(value: dict[str, Any], owner: str, allowance: Allowance) -> Iterator[str]:
    fields = list(_fields(value, "", allowance))
    texts = ((key, _shown(each, allowance)) for key, each in fields if not _is_nested(each))
    own = [f"{key}: {text}" for key, text in texts if text]
    name = "; ".join(text for text in own[:NAMING_FIELDS] if len(text) <= NAME_CHARACTERS)
    line: list[str] = []
    size = 0
    line_owner = owner
    for text in own:
        if len(line) >= NAMING_FIELDS and size + len(text) > LINE_CHARACTERS:
            yield _line(line_owner, line)
            line_owner = _path(owner, name)
            line = []
            size = 0
        line.append(text)
        size += len(text)
    if line:
        yield _line(line_owner, line)
    for key, each in fields:
        if _is_nested(each):
            yield from _lines(each, _path(owner, name, key), allowance)


def _fields(value: dict[str, Any], prefix: str, allowance: Allowance) -> Iterator[Field]:
    for key, each in value.items():
        allowance.spend(len(prefix))
        path = prefix + _text(key)
        if isinstance(each, dict) and not _is_nested(each):
            yield from _fields(each, f"{path} ", allowance)
        else:
            yield path, each


def _is_nested(value: Any) -> bool:
    """Whether it holds objects or lists, which get lines of their own."""
    if isinstance(value, dict):
        return bool(value) and all(isinstance(each, dict) for each in value.values())
    return isinstance(value, list) and any(isinstance(each, dict | list) for each in value)


def _shown(value: Any, allowance: Allowance) -> str:
    return _text(shown_text(value, allowance) if isinstance(value, str) else value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, str):
        return " ".join(value.split())
    return "" if value is None else json.dumps(value)


def _path(*steps: str) -> str:
    return " / ".join(filter(None, map(_text, steps)))


def _line(owner: str, texts: list[str]) -> str:
    text = "; ".join(texts)
    return f"- ({owner}) {text}" if owner else f"- {text}"
