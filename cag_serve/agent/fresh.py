"""Runs a new plan from the planner, repairs it once, and keeps it if it worked."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from cachetools import TTLCache

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.executor import Executor
from cag_serve.agent.plan import InvalidPlan, Plan, checked
from cag_serve.agent.plan_cache import PlanCache
from cag_serve.agent.planner import Planner
from cag_serve.agent.results import Result
from cag_serve.agent.tools import BUILT_IN
from cag_serve.knowledge.corpus import Corpus
from cag_serve.knowledge.documents import Access


@dataclass(eq=False)
class FreshPlans:
    planner: Planner
    executor: Executor
    cache: PlanCache
    corpus: Corpus
    repairs: TTLCache[Hashable, Plan]

    async def run(self, attempt: Attempt) -> None:
        plan = await self._ask_planner(attempt)
        attempt.origin = "generated"
        results = await self.executor.run(plan, attempt)
        failed = next((result for result in results if result.failure), None)
        if failed and attempt.can_repeat(plan):  # a second plan must not act again
            await self._repair(plan, failed, attempt)
        elif not failed and self._may_keep(plan, attempt):
            await self.cache.admit(plan, attempt)

    async def _repair(self, first: Plan, failed: Result, attempt: Attempt) -> None:
        """The planner hears which step failed, and never a tool's output."""
        request = attempt.request
        step = failed.step
        what = "failed" if failed.error else "found nothing"
        key = (request.tenant, request.collections, request.question, step.call, what)
        plan = None if request.controls.fresh_plan else self.repairs.get(key)
        if not plan or not attempt.can_repeat(plan):
            failure = f"Step {step.id} ({step.tool}) of an earlier plan {what}. Try another way."
            plan = await self._ask_planner(attempt, failure)
        attempt.notes.append(f"planned again, since step {step.id} {what}")
        results = await self.executor.run(plan, attempt)
        # A way round an operator's tool is for now only: the tool may have an answer next time.
        if all(each.tool in BUILT_IN for each in first) and self._may_keep(plan, attempt):
            self.repairs[key] = plan
            if not any(result.failure for result in results):
                await self.cache.admit(plan, attempt)

    async def _ask_planner(self, attempt: Attempt, failure: str = "") -> Plan:
        attempt.report("planning")
        request = attempt.request
        collections = self.corpus.collections(Access.of(request))
        began = time.monotonic()
        plan, tokens = await self.planner.plan(
            request.question, request.tenant, attempt.tools, collections, failure
        )
        attempt.planning_tokens += tokens
        attempt.planning_seconds += time.monotonic() - began
        if isinstance(plan, InvalidPlan):
            raise plan
        return checked(plan, attempt.tools, self.planner.settings.max_steps)

    def _may_keep(self, plan: Plan, attempt: Attempt) -> bool:
        is_sound = attempt.can_repeat(plan) and not attempt.trouble
        return self.planner.settings.plan_cache and attempt.may_record() and is_sound
