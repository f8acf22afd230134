"""What a step gave."""

import json
from dataclasses import dataclass, field
from typing import Any

from cag_serve.agent import unstorable
from cag_serve.agent.plan import Step
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.retrieval import Found

ERROR_CHARACTERS = 200
STORABLE_INTEGERS = range(-(2**63), 2**63)


@dataclass(slots=True)
class Result:
    """What came of one step."""

    step: Step  # with its references filled in
    text: str = ""
    searches: dict[str, Found] = field(default_factory=dict)
    error: str | None = None
    unstorable: str | None = None  # why an answer that lacks this result must not be stored
    expires: float | None = None
    cached: bool = False
    seconds: float = 0.0
    tokens: int = 0

    @classmethod
    def of_error(cls, step: Step, error: Exception) -> "Result":
        first_line = str(error).partition("\n")[0]
        message = f"{type(error).__name__}: {as_text(first_line, ERROR_CHARACTERS)}"
        return cls(step, error=message, unstorable=unstorable.TOOL_FAILED)

    @property
    def chunks(self) -> list[Chunk]:
        """Those of its first search."""
        return next((found.chunks for found in self.searches.values()), [])

    @property
    def failure(self) -> str | None:
        if self.error:
            return self.error
        return None if self.text or self.chunks else "it found nothing"

    def describe(self) -> dict[str, Any]:
        step = json.dumps(self.step.model_dump(), default=str)
        return {
            **json.loads(step, parse_int=_storable_integer),
            "seconds": round(self.seconds, 4),
            "tokens": self.tokens,
            "cached": self.cached,
            "failure": self.failure,
        }


def as_text(output: object, characters: int) -> str:
    """Cut short, and without the lone surrogates that no JSON can hold."""
    return str(output)[:characters].encode(errors="replace").decode()


def _storable_integer(digits: str) -> int | str:
    return int(digits) if int(digits) in STORABLE_INTEGERS else digits
