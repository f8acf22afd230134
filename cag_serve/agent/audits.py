"""Checks a sample of reused plans against fresh ones."""

from dataclasses import replace

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.fresh import FreshPlans
from cag_serve.agent.kept_plan import KeptPlan
from cag_serve.agent.limits import within_limits
from cag_serve.agent.plan_cache import PlanCache
from cag_serve.agent.results import Result
from cag_serve.core.tasks import Tasks
from cag_serve.settings.agent import AgentSettings
from cag_serve.settings.model import Prices
from cag_serve.store.counters import Counters

ENOUGH_FOUND = 0.5  # of what the fresh plan finds


class PlanAudits:
    def __init__(
        self,
        settings: AgentSettings,
        fresh_plans: FreshPlans,
        cache: PlanCache,
        prices: Prices,
        counters: Counters,
        tasks: Tasks,
    ) -> None:
        self._settings = settings
        self._fresh_plans = fresh_plans
        self._cache = cache
        self._prices = prices
        self._counters = counters
        self._tasks = tasks
        self._owed = 0.0  # audits

    def sample(self, reused: Attempt, kept: KeptPlan) -> None:
        if not reused.may_be_remembered:
            return
        self._owed += self._settings.audit_rate
        if self._owed >= 1:
            self._owed -= 1
            self._tasks.spawn(self._audit(reused, kept))

    async def _audit(self, reused: Attempt, kept: KeptPlan) -> None:
        fresh = _unattended(reused)
        async with within_limits(fresh, self._settings.timeout):
            await self._fresh_plans.run(fresh)
        tokens, tenant = fresh.planning_tokens, reused.request.tenant
        self._counters.add("tokens_spent", "audit", amount=tokens, tenant=tenant)
        self._counters.add("money_spent", "audit", amount=self._prices.of(tokens, 0), tenant=tenant)
        if wanted := {_best_of(result) for result in fresh.results if not result.failure}:
            found = {chunk.id for result in reused.results for chunk in result.chunks}
            found |= {result.text for result in reused.results}
            self._cache.note(kept, worked=len(wanted & found) / len(wanted) >= ENOUGH_FOUND)


def _unattended(reused: Attempt) -> Attempt:
    controls = replace(reused.request.controls, unattended=True, fresh_plan=True, write=False)
    request = replace(reused.request, controls=controls, actions=[])
    return Attempt(
        request, reused.slots, reused.tools, lambda progress: None, lambda: False, reused.edition
    )


def _best_of(result: Result) -> str:
    return result.chunks[0].id if result.chunks else result.text
