"""An answer on its way to a client, and what it was built from."""

import hashlib
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Literal

from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.ids import new_serial

Kind = Literal["answer", "question", "chat", "none", "handover"]

NO_PLACE = {"section": None, "page": None, "url": None}  # older answers' sources lack these


@dataclass(slots=True)
class Grounding:
    """The evidence behind an answer. The agent fills it in as it works."""

    version: int = 0  # of the knowledge, when it was last known to hold
    sources: list[dict[str, Any]] = field(default_factory=list)  # id, title, snippet
    chunks: list[str] = field(default_factory=list)
    cited: list[str] = field(default_factory=list)  # the chunks that it rests on, most used first
    searches: list[tuple[str, float]] = field(default_factory=list)  # query, relevance to beat
    notes: list[str] = field(default_factory=list)  # the rest of the prompt's evidence
    collections: list[str] | None = None
    without_documents: bool = False  # there were none, so the first to arrive outdates it
    answered: bool = True
    kind: Kind = "answer"
    handover: str | None = None  # how to reach a person, if it is not answered
    draft: bool = False
    lifetime: float | None = None
    plan: str | None = None
    trace: dict[str, Any] | None = None
    unstorable: str | None = None  # why the answer must not be stored
    written: int = 0  # the version of the knowledge that it was written from
    openings: list[int] = field(default_factory=list)  # the wordings whose answers it begins with

    def __post_init__(self) -> None:
        if not self.answered and self.kind == "answer":  # as stored before there were kinds
            self.kind = "none"

    def limit_lifetime(self, seconds: float | None) -> None:
        if seconds is not None:
            self.lifetime = seconds if self.lifetime is None else min(self.lifetime, seconds)


@dataclass(slots=True)
class Answer:
    choices: list[str]
    usage: Usage
    grounding: Grounding
    seconds: float = 0.0  # that it took to generate
    fields: list[dict[str, Any]] = field(default_factory=list)  # each choice's, beside its text
    # Of an answer that is shared between the values of variables: the cases in which a fresh
    # answer agreed with it or did not, and the variables that take many values.
    held_for: list[dict[str, str]] = field(default_factory=list)
    failed_for: list[dict[str, str]] = field(default_factory=list)
    many_valued: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.choices[0]

    @property
    def calls(self) -> list[dict[str, Any]]:
        return [call for given in self.fields for call in given.get("tool_calls", ())]

    @property
    def whole_text(self) -> str:
        """Every choice and tool call."""
        return text_with_calls("\n\n".join(self.choices), self.calls)

    @property
    def digest(self) -> int:
        calls = [json.dumps(call.get("function"), sort_keys=True) for call in self.calls]
        content = hashlib.sha256("\0".join(self.choices + calls).encode()).digest()
        return int.from_bytes(content[:8]) >> 1  # a database's integers are signed

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Answer":
        parts: dict[str, Any] = {
            "usage": Usage(**stored["usage"]),
            "grounding": Grounding(**stored["grounding"]),
        }
        return cls(**stored | parts)


@dataclass(slots=True)
class Outcome:
    cache: Literal["exact", "semantic", "partial", "miss", "bypass"]
    grounding: Grounding
    wording_id: int = 0
    entry_id: int | None = None
    hit_id: int | None = None
    confidence: float | None = None
    reason: str | None = None
    fidelity: str | None = None
    checked: bool = False
    stored: bool = False
    stale: bool = False  # a source has changed
    expired: bool = False  # it is served only because the model has failed


@dataclass(slots=True)
class Reply:
    outcome: Outcome
    rest: AsyncGenerator[Delta, None]
    collapsed: bool = False  # it shares another request's generation
    ready: list[Delta] = field(default_factory=list)
    serial: int = field(default_factory=new_serial)  # ends its completion id, and names its record

    async def begin(self, stream: bool) -> "Reply":
        """Waits for a stream's first delta, or for all of them, so that errors keep a status."""
        async for delta in self.rest:
            self.ready.append(delta)
            if stream:
                break
        return self

    async def deltas(self) -> AsyncGenerator[Delta, None]:
        try:
            for delta in self.ready:
                yield delta
            async for delta in self.rest:
                yield delta
        finally:
            await self.rest.aclose()


def text_with_calls(text: str, calls: list[dict[str, Any]]) -> str:
    functions = (call.get("function") or {} for call in calls)
    called = [f"{function.get('name')}({function.get('arguments')})" for function in functions]
    return "\n".join(filter(None, [text, *called]))
