"""One question's work by plans: what was run for it, and what came of that."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from cag_serve.agent import unstorable
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.plan import InvalidPlan, Plan
from cag_serve.agent.results import Result
from cag_serve.agent.slots import Slots
from cag_serve.agent.tools import Tool, added_tools
from cag_serve.core.errors import Failure
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request


@dataclass(slots=True)
class Attempt:
    """One try at gathering a question's evidence by plans."""

    request: Request
    slots: Slots
    tools: dict[str, Tool]
    edition: str  # the versions that the conversation names, for every search
    report: Callable[[str], None] = lambda progress: None
    may_record: Callable[[], bool] = lambda: False  # not under no-store, nor after an erasure
    origin: str = "direct"
    confidence: float | None = None  # in the plan, if it was reused
    results: list[Result] = field(default_factory=list)
    planning_tokens: int = 0
    planning_seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    trouble: str | None = None  # the first reason why another try might do better

    def note_trouble(self, reason: str | None) -> None:
        self.trouble = self.trouble or reason

    def can_repeat(self, plan: Plan) -> bool:
        return all(step.tool in self.tools and self.tools[step.tool].read_only for step in plan)

    @asynccontextmanager
    async def within_limits(self, seconds: float) -> AsyncIterator[None]:
        """Leaves it with what it has, and with a note of why there is no more."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            self.notes.append("it ran out of time")
            self.note_trouble(unstorable.OUT_OF_TIME)
        except Failure as error:
            self.notes.append(f"no usable plan: {error}")
            self.note_trouble(unstorable.PLANNER_FAILED)
        except InvalidPlan as error:
            self.notes.append(f"no usable plan: {error}")
            # Small models write such plans every time. Little is lost, unless a tool went unused.
            if added_tools(self.tools):
                self.note_trouble(unstorable.PLANNER_FAILED)

    def hand_over(self, evidence: Evidence, grounding: Grounding, now: float) -> None:
        evidence.tokens += self.planning_tokens
        for result in self.results:
            evidence.add(result.searches)
            evidence.tokens += result.tokens
            if result.expires is not None:
                grounding.limit_lifetime(result.expires - now)
        evidence.tool_results += dict.fromkeys(self._tool_results())
        grounding.plan = self.origin if self.results else "direct"
        grounding.trace = self._trace()
        grounding.unstorable = grounding.unstorable or self._why_unstorable()

    def _tool_results(self) -> list[str]:
        lines = [_gave(result) for result in self.results if result.text]
        for action in self.request.actions:
            result = action.finished
            if result and not result.error:
                lines.append(_gave(result))
            else:
                lines.append(f"{action.step.call} was started, and did not report success.")
        return lines

    def _why_unstorable(self) -> str | None:
        if self.trouble:
            return self.trouble
        used = (self.tools[result.step.tool] for result in self.results)
        if self.request.actions or not all(tool.cacheable for tool in used):
            return unstorable.TOOL_NOT_CACHEABLE
        return None

    def _trace(self) -> dict[str, Any]:
        return {
            "planning": {
                "seconds": round(self.planning_seconds, 4),
                "tokens": self.planning_tokens,
            },
            "confidence": self.confidence and round(self.confidence, 3),
            "steps": [result.describe() for result in self.results],
            "notes": self.notes,
        }


def _gave(result: Result) -> str:
    return f"{result.step.call} gave: {result.text}"
