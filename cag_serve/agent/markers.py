"""The marker by which a model says what kind of reply it gives. No client sees it."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from cag_serve.core.deltas import Delta
from cag_serve.core.reply import Kind

SEARCH = "SEARCH"
KINDS: dict[str, Kind] = {
    "ANSWER": "answer",
    "ASK": "question",
    "CHAT": "chat",
    "NONE": "none",
    "HUMAN": "handover",
    SEARCH: "none",  # where it may not search
}

_MARKER = re.compile(rf"[\s*]*\[({'|'.join(KINDS)})\](?:\*\*(?!\w)|:)?\s*")


@dataclass(slots=True)
class Markers:
    """Reads the markers of one generation."""

    decline: str  # for a reply that has nothing to show
    may_search: bool = False
    kinds: dict[int, Kind] = field(default_factory=dict)  # by choice, once its start is read
    query: str | None = None  # that the model wants searched for, in place of a reply

    async def strip(self, deltas: AsyncGenerator[Delta, None]) -> AsyncGenerator[Delta, None]:
        """Holds a choice's text back only while it may yet be a marker."""
        held: dict[int, str] = {}
        async with aclosing(deltas):
            async for delta in deltas:
                if delta.index not in self.kinds:
                    text = held.pop(delta.index, "") + delta.text
                    if not delta.finish and _is_undecided(text):
                        held[delta.index] = text
                        delta = replace(delta, text="")
                    else:
                        delta = replace(delta, text=self._shown(text, delta.index))
                if self.query:
                    delta = Delta(usage=delta.usage)
                if delta != Delta(index=delta.index):
                    yield delta
        for index, text in held.items():
            if shown := self._shown(text, index):
                yield Delta(shown, index)

    def _shown(self, text: str, index: int) -> str:
        marker = _MARKER.match(text)
        self.kinds[index] = KINDS[marker[1]] if marker else "answer"
        if not marker:
            return text
        rest = text[marker.end() :]
        if marker[1] == SEARCH and self.may_search and rest.strip():
            self.query = rest.strip()
            return ""
        return rest if rest and marker[1] != SEARCH else self.decline


def _is_undecided(text: str) -> bool:
    if marker := _MARKER.match(text):
        return marker[1] == SEARCH or text[marker.end() :] in ("", "*")
    return any(f"[{name}]".startswith(text.lstrip(" \n*")) for name in KINDS)
