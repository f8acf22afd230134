"""An entry's scope in words. The scope itself is only a digest."""

from typing import Any

import orjson

from cag_serve.cache.outline import names_in
from cag_serve.cache.pins import tenant_pins
from cag_serve.cache.scope import Scopes
from cag_serve.core.request import text_of
from cag_serve.entries.answers import Answers
from cag_serve.entries.entry import Entry, is_personal
from cag_serve.operating.excerpts import clipped

_MESSAGES = ("system prompt", "history", "tool results")


async def scope_of(entry: Entry, answers: Answers, scopes: Scopes) -> dict[str, Any]:
    """A part is null where its text is not kept: an end user's id, or a very large request."""
    wording = next((w for w in reversed(entry.answering) if w.digest and not w.is_pinned), None)
    request = wording and await answers.request_of(wording)
    parts: dict[str, str | None] = dict.fromkeys(names_in(entry.outline or ""))
    if request:
        given = dict(scopes.place_of(request).parts)
        given |= given.pop("options", {})
        parts.pop("options", None)
        parts |= {name: clipped(_in_words(name, part)) for name, part in given.items()}
    if is_personal(entry.scope):
        parts["end user"] = None
    is_wide = entry.scope == tenant_pins(entry.tenant)
    return {"id": entry.scope, "tenant_wide": is_wide, "parts": parts}


def _in_words(name: str, part: Any) -> str:
    if name == "system prompt":
        return "\n\n".join(map(text_of, part))
    if name in _MESSAGES:
        return "\n".join(f"{message['role']}: {text_of(message)}" for message in part)
    return part if isinstance(part, str) else orjson.dumps(part).decode()
