"""A plan or learned template that worked, with its record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import Row

from cag_serve.agent.learning import LearnedTemplate
from cag_serve.agent.plan import Plan
from cag_serve.agent.tools import BUILT_IN, Tool

MIN_CONFIDENCE = 0.5


@dataclass(eq=False, slots=True)
class KeptPlan:
    id: int
    tenant: str
    user: str | None  # a pseudonym
    created: float
    question: str | None  # None for a template
    template: LearnedTemplate
    versions: dict[str, str]  # of the tools that it uses, and of those that the planner passed over
    successes: int = 1
    failures: int = 0
    collections: list[str] | None = None  # that its request was held to

    @classmethod
    def from_row(cls, row: Row[Any]) -> "KeptPlan":
        details = row.details | {"template": LearnedTemplate(**row.details["template"])}
        return cls(row.id, row.tenant, row.user, row.created, **details)

    @property
    def confidence(self) -> float:
        """The share of its uses that worked, by Laplace's rule of succession."""
        return (self.successes + 1) / (self.successes + self.failures + 2)

    @property
    def details(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "template": self.template.model_dump(),
            "versions": self.versions,
            "successes": self.successes,
            "failures": self.failures,
            "collections": self.collections,
        }

    def holds_with(self, tools: Mapping[str, Tool]) -> bool:
        """Not if a tool has come, changed or begun to act since the planner chose."""
        steps = self.template.steps
        return (
            self.confidence >= MIN_CONFIDENCE
            and all(step.tool in tools and tools[step.tool].read_only for step in steps)
            and self.versions == versions_for(steps, tools)
        )


def versions_for(plan: Plan, tools: Mapping[str, Tool]) -> dict[str, str]:
    names = {step.tool for step in plan} | (tools.keys() - BUILT_IN.keys())
    return {name: tools[name].version for name in names}


def survives_storage(plan: Plan) -> bool:
    """The database's JSON holds no integer beyond 64 bits, and no infinity."""
    arguments = [step.arguments for step in plan]
    try:
        return bool(orjson.loads(orjson.dumps(arguments)) == arguments)
    except orjson.JSONEncodeError:
        return False
