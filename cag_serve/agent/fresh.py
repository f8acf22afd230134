"""Runs a new plan from the planner, repairs it once, and keeps it if it worked."""

import time
from collections.abc import Callable

from cachetools import TTLCache

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.executor import Executor
from cag_serve.agent.plan import InvalidPlan, Plan, checked
from cag_serve.agent.plan_cache import PlanCache
from cag_serve.agent.planner import Planner
from cag_serve.agent.results import Result
from cag_serve.agent.tools import BUILT_IN
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.settings.agent import AgentSettings

REMEMBERED_REPAIRS = 5000


class FreshPlans:
    def __init__(
        self,
        settings: AgentSettings,
        planner: Planner,
        executor: Executor,
        cache: PlanCache,
        knowledge: KnowledgeBase,
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._planner = planner
        self._executor = executor
        self._cache = cache
        self._knowledge = knowledge
        self._repairs: TTLCache[tuple[object, ...], Plan] = TTLCache(
            REMEMBERED_REPAIRS, settings.plan_ttl, clock
        )

    async def run(self, attempt: Attempt) -> None:
        plan = await self._ask_planner(attempt)
        attempt.origin = "generated"
        results = await self._executor.run(plan, attempt)
        failed = next((result for result in results if result.failure), None)
        if not failed:
            await self._keep(plan, attempt)
        elif attempt.can_repeat(plan):  # a second plan must not act again
            await self._repair(plan, failed, attempt)

    def forget_repairs(self) -> None:
        self._repairs.clear()

    async def _repair(self, first: Plan, failed: Result, attempt: Attempt) -> None:
        """The planner hears which step failed, and never a tool's output."""
        request = attempt.request
        step = failed.step
        what = "failed" if failed.error else "found nothing"
        key = (request.tenant, request.collections, request.question, step.call, what)
        plan = None if request.controls.fresh_plan else self._repairs.get(key)
        if not plan or not attempt.can_repeat(plan):
            failure = f"Step {step.id} ({step.tool}) of an earlier plan {what}. Try another way."
            plan = await self._ask_planner(attempt, failure)
        attempt.notes.append(f"planned again, since step {step.id} {what}")
        results = await self._executor.run(plan, attempt)
        # A way round an operator's tool is for now only: the tool may have an answer next time.
        if any(each.tool not in BUILT_IN for each in first):
            return
        if self._may_keep(plan, attempt):
            self._repairs[key] = plan
        if not any(result.failure for result in results):
            await self._keep(plan, attempt)

    async def _ask_planner(self, attempt: Attempt, failure: str = "") -> Plan:
        attempt.report("planning")
        request = attempt.request
        access = Access(request.tenant, request.collections)
        collections = self._knowledge.corpus.collections(access)
        began = time.monotonic()
        plan, tokens = await self._planner.plan(
            request.question, request.tenant, attempt.tools, collections, failure
        )
        attempt.planning_tokens += tokens
        attempt.planning_seconds += time.monotonic() - began
        if isinstance(plan, InvalidPlan):
            raise plan
        return checked(plan, attempt.tools, self._settings.max_steps)

    async def _keep(self, plan: Plan, attempt: Attempt) -> None:
        if self._may_keep(plan, attempt):
            await self._cache.admit(plan, attempt)

    def _may_keep(self, plan: Plan, attempt: Attempt) -> bool:
        return (
            self._settings.plan_cache
            and attempt.may_be_remembered
            and attempt.can_repeat(plan)
            and not attempt.trouble
        )
