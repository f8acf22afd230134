"""Finds a plan that spares the planner.

A plan that calls a tool serves a question whose text is equal apart from its slots. A plan that
only searches adds to the question's own search, so it can serve any question that needs no tool.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.need import may_need_a_tool
from cag_serve.agent.plan import Plan, only_searches
from cag_serve.agent.plan_cache import KeptPlan, PlanCache
from cag_serve.agent.templates import Template


class Reused(NamedTuple):
    """A plan that was not written for this request, and where it comes from."""

    origin: str
    plan: Plan
    kept: KeptPlan | None = None


async def find_plan(
    attempt: Attempt, cache: PlanCache, operators: list[Template], built_in: list[Template]
) -> Reused | None:
    searching_will_do = not may_need_a_tool(attempt.slots.question, attempt.tools)
    whole = cache.for_equal_question(attempt)
    if not whole and searching_will_do:
        whole = await cache.searches_for_similar_question(attempt)
    if whole:
        return Reused("cached", whole.template.steps, whole)
    if reused := _first_that_fits(operators, attempt):
        return reused

    learned = [
        Reused("template", plan, kept)
        for kept in cache.templates(attempt)
        if (plan := kept.template.fill(attempt.slots))
    ]
    if with_tools := [reused for reused in learned if not only_searches(reused.plan)]:
        return with_tools[0]
    if not searching_will_do:
        return None
    return _first_that_fits(built_in, attempt) or next(iter(learned), None)


def _first_that_fits(templates: Iterable[Template], attempt: Attempt) -> Reused | None:
    for template in templates:
        if attempt.can_repeat(template.steps) and (plan := template.fill(attempt.slots)):
            return Reused("template", plan)
    return None
