"""A scope in outline: enough to say in which parts two scopes differ, and none of their text."""

import sys
from collections.abc import Collection
from typing import Any

from cag_serve.core.ids import digest_of

DIGITS = 8
# Others go by the name "options", since a client may send any name, and these are shown.
NAMED_OPTIONS = frozenset(
    "temperature top_p seed stop n tools tool_choice response_format reasoning_effort"
    " frequency_penalty presence_penalty logit_bias".split()
)


def outline_of(parts: dict[str, Any]) -> str:
    named = dict(parts)
    options = named.pop("options", {})
    named |= {name: value for name, value in options.items() if name in NAMED_OPTIONS}
    if others := {name: value for name, value in options.items() if name not in NAMED_OPTIONS}:
        named["options"] = others
    digests = (f"{name}={digest_of(part)[:DIGITS]}" for name, part in named.items())
    return sys.intern(",".join(digests))


def names_in(outline: str) -> list[str]:
    return list(_digests(outline))


def only(outline: str, names: Collection[str]) -> str:
    return ",".join(part for part in outline.split(",") if part.partition("=")[0] in names)


def differences(one: str, other: str) -> list[str]:
    ours = _digests(one)
    theirs = _digests(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def _digests(outline: str) -> dict[str, str]:
    return dict(part.split("=") for part in outline.split(",") if part)
