"""The marker by which a model says what kind of reply it gives. No client sees it."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from cag_serve.core.deltas import Delta
from cag_serve.core.reply import Kind

KINDS: dict[str, Kind] = {
    "ANSWER": "answer",
    "ASK": "question",
    "CHAT": "chat",
    "NONE": "none",
    "HUMAN": "handover",
}

_NAME = "|".join(KINDS)
_MARKER = re.compile(rf"[\s*]*\[({_NAME})\](?:\*\*(?!\w)|:)?\s*")


@dataclass(slots=True)
class Markers:
    fallback: str  # for a reply that is nothing but a marker
    kinds: dict[int, Kind] = field(default_factory=dict)  # by choice, once its start is read

    async def strip(self, deltas: AsyncGenerator[Delta, None]) -> AsyncGenerator[Delta, None]:
        """Holds a choice's text back only while it may yet be a marker."""
        held: dict[int, str] = {}
        async with aclosing(deltas):
            async for delta in deltas:
                if delta.index in self.kinds:
                    yield delta
                    continue
                text = held.pop(delta.index, "") + delta.text
                if delta.finish or not _may_go_on(text):
                    yield replace(delta, text=self._read(text, delta.index))
                    continue
                held[delta.index] = text
                if (rest := replace(delta, text="")) != Delta(index=delta.index):
                    yield rest
        for index, text in held.items():
            if text:
                yield Delta(self._read(text, index), index)

    def _read(self, text: str, index: int) -> str:
        marker = _MARKER.match(text)
        self.kinds[index] = KINDS[marker[1]] if marker else "answer"
        return (text[marker.end() :] or self.fallback) if marker else text


def _may_go_on(text: str) -> bool:
    if marker := _MARKER.match(text):
        return text[marker.end() :] in ("", "*")
    start = text.lstrip(" \n*")
    return any(f"[{name}]".startswith(start) for name in KINDS)
