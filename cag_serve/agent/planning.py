"""Gathers a hard question's evidence by a plan: a cached one, a template's, or a new one."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Hashable
from dataclasses import replace
from functools import partial

from cachetools import TTLCache

from cag_serve.agent import unstorable
from cag_serve.agent.attempt import Attempt
from cag_serve.agent.calls import Calls
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.executor import Executor
from cag_serve.agent.fresh import FreshPlans
from cag_serve.agent.need import mentions, needs_a_plan
from cag_serve.agent.plan import Plan, checked
from cag_serve.agent.plan_cache import KeptPlan, PlanCache
from cag_serve.agent.planner import Planner
from cag_serve.agent.reuse import find_plan
from cag_serve.agent.slots import slots_of
from cag_serve.agent.templates import LIBRARY, load_templates
from cag_serve.agent.tools import BUILT_IN, SEARCH, added_tools, load_tools
from cag_serve.core import extras
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request
from cag_serve.core.tasks import Tasks
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import Engine
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.settings import Settings
from cag_serve.store.counters import Counters

REMEMBERED_REPAIRS = 5000
ENOUGH_FOUND = 0.5  # of what a fresh plan finds, for a reused one to pass its audit


class Planning:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        retriever: Retriever,
        embedder: Embedder,
        counters: Counters,
        clock: Callable[[], float],
    ) -> None:
        agent = settings.agent
        knowledge = retriever.knowledge
        pool = knowledge.workers.for_misses
        self.settings = agent
        self.tasks = Tasks()
        self.tools = load_tools(agent.tools)
        self.cache = PlanCache(knowledge.store, embedder, agent.plan_ttl, clock, pool)
        self._knowledge = knowledge
        self._counters = counters
        self._clock = clock
        self._templates = load_templates(agent.templates)
        self._built_in = load_templates([LIBRARY])
        self._prices = (agent.planner or settings.model).prices
        self._audits_owed = 0.0
        self._calls = Calls(retriever, pool, self.tasks, agent.timeout, clock)
        self._executor = Executor(engine, self._calls)
        repairs = TTLCache[Hashable, Plan](REMEMBERED_REPAIRS, agent.plan_ttl, clock)
        planner = Planner(engine, agent)
        self._fresh = FreshPlans(planner, self._executor, self.cache, knowledge.corpus, repairs)
        knowledge.invalidations.listeners.append(self._invalidated)

    @property
    def depends_on_the_caller(self) -> bool:
        return not all(tool.cacheable for tool in self.tools.values())

    @property
    def may_act(self) -> bool:
        return not all(tool.read_only for tool in self.tools.values())

    async def start(self) -> None:
        for name, server in self.settings.mcp.items():
            extras.require("mcp", "agent.mcp")
            from cag_serve.agent.mcp import connect

            self.tools |= await connect(name, server, self.tasks)
        await self.cache.load()

    async def close(self) -> None:
        if self.settings.planner:
            await self._executor.engine.close()

    def is_needed(self, request: Request, evidence: Evidence) -> bool:
        if request.actions:  # an earlier try has acted, and the answer must say so
            return True
        if not self.settings.planning or request.turn != len(request.messages) - 1:
            return False
        if not evidence.searches and not added_tools(self.tools):
            return False
        by_their_words = [template for template in self._templates if template.aspects]
        return needs_a_plan(request.question, evidence, self.tools, by_their_words)

    async def run(
        self, request: Request, evidence: Evidence, grounding: Grounding
    ) -> AsyncGenerator[str, None]:
        """Yields progress. Adds what the steps found to `evidence`, which holds one search."""
        progress: asyncio.Queue[str | None] = asyncio.Queue()
        attempt = self._attempt(request, evidence, progress.put_nowait)
        working = asyncio.create_task(self._work(attempt))
        working.add_done_callback(lambda _: progress.put_nowait(None))
        try:
            while line := await progress.get():
                yield line
            await working
        finally:
            working.cancel()
        attempt.hand_over(evidence, grounding, self._clock())
        self._counters.add("plans", grounding.plan or "direct")

    def _attempt(
        self, request: Request, evidence: Evidence, report: Callable[[str], None]
    ) -> Attempt:
        names = self.tools.keys() & BUILT_IN if request.without_tools else self.tools
        tools = {name: tool for name, tool in self.tools.items() if name in names}
        may_search = self._knowledge.in_use and request.collections != ()
        if not may_search and not request.actions:
            tools.pop(SEARCH.name, None)
        may_record = partial(self._knowledge.invalidations.may_record, request, evidence.version)
        slots = slots_of(request.question)
        attempt = Attempt(request, slots, tools, evidence.edition, report, may_record)
        # The planner still sees a tool that is withheld, so that its plan shows what is missing.
        acting = (tool for tool in tools.values() if not tool.read_only)
        if request.controls.unattended and any(mentions(request.question, t) for t in acting):
            attempt.note_trouble(unstorable.TOOL_WITHHELD)
        return attempt

    async def _work(self, attempt: Attempt) -> None:
        async with attempt.within_limits(self.settings.timeout):
            if actions := attempt.request.actions:
                # Its searches are made again, since a change to the documents caused this try.
                attempt.origin = "generated"
                await self._executor.run(actions[0].plan, attempt)
            elif not await self._reuse(attempt):
                await self._fresh.run(attempt)

    async def _reuse(self, attempt: Attempt) -> bool:
        """False if no plan fits, or if the one that did began badly."""
        if not self.settings.plan_cache or attempt.request.controls.fresh_plan:
            return False
        reused = await find_plan(attempt, self.cache, self._templates, self._built_in)
        if not reused:
            return False
        plan = checked(reused.plan, attempt.tools, self.settings.max_steps)
        attempt.origin = reused.origin
        results = await self._executor.run(plan, attempt, give_up_early=True)
        if reused.kept:
            self.cache.note(reused.kept, worked=not any(result.failure for result in results))
        if results[0].failure:
            attempt.notes.append("a reused plan's first result was poor")
            attempt.results.clear()
            return False
        if reused.kept:
            attempt.confidence = reused.kept.confidence
            self._audits_owed += self.settings.audit_rate if attempt.may_record() else 0
            if self._audits_owed >= 1:
                self._audits_owed -= 1
                self.tasks.spawn(self._audit(attempt, reused.kept))
        return True

    async def _audit(self, reused: Attempt, kept: KeptPlan) -> None:
        """Checks a reused plan against a fresh one."""
        controls = replace(reused.request.controls, unattended=True, fresh_plan=True, write=False)
        request = replace(reused.request, controls=controls, actions=[])
        fresh = Attempt(request, reused.slots, reused.tools, reused.edition)
        async with fresh.within_limits(self.settings.timeout):
            await self._fresh.run(fresh)
        tokens, tenant = fresh.planning_tokens, request.tenant
        self._counters.add("tokens_spent", "audit", amount=tokens, tenant=tenant)
        self._counters.add("money_spent", "audit", amount=self._prices.of(tokens, 0), tenant=tenant)
        worked = [result for result in fresh.results if not result.failure]
        if wanted := {result.chunks[0].id if result.chunks else result.text for result in worked}:
            found = {chunk.id for result in reused.results for chunk in result.chunks}
            found |= {result.text for result in reused.results}
            self.cache.note(kept, worked=len(wanted & found) / len(wanted) >= ENOUGH_FOUND)

    async def _invalidated(self, order: Invalidation) -> None:
        if order.kind in ("all", "erase"):
            self._calls.remembered.clear()
            self._fresh.repairs.clear()
        tenant, user = order.erased
        if tenant is not None:
            self.cache.erase(tenant, user)
