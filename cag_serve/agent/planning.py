"""Gathers a hard question's evidence by a plan: a cached one, a template's, or a new one."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from functools import partial

from cag_serve.agent import unstorable
from cag_serve.agent.actions import Actions
from cag_serve.agent.attempt import Attempt
from cag_serve.agent.audits import PlanAudits
from cag_serve.agent.calls import Calls
from cag_serve.agent.evidence import Evidence
from cag_serve.agent.executor import Executor
from cag_serve.agent.fresh import FreshPlans
from cag_serve.agent.limits import within_limits
from cag_serve.agent.need import mentions, needs_a_plan
from cag_serve.agent.plan_cache import PlanCache
from cag_serve.agent.planner import Planner
from cag_serve.agent.results import RememberedResults
from cag_serve.agent.reuse import PlanReuse
from cag_serve.agent.slots import slots_of
from cag_serve.agent.templates import LIBRARY, load_templates
from cag_serve.agent.tools import BUILT_IN, SEARCH, added_tools, load_tools
from cag_serve.core import extras
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Request
from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Workers
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import Engine
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.knowledge.retrieval import Retriever
from cag_serve.settings import Settings
from cag_serve.store.counters import Counters
from cag_serve.store.store import Store


class Planning:
    """Builds the parts that plan, and is the one way in to them."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        knowledge: KnowledgeBase,
        retriever: Retriever,
        store: Store,
        embedder: Embedder,
        counters: Counters,
        clock: Callable[[], float],
        workers: Workers,
    ) -> None:
        agent = settings.agent
        self.settings = agent
        self.tasks = Tasks()
        self.tools = load_tools(agent.tools)
        self.cache = PlanCache(store, embedder, agent.plan_ttl, clock, workers)
        self._knowledge = knowledge
        self._counters = counters
        self._clock = clock
        self._templates = load_templates(agent.templates)
        self._planner = Planner(engine, agent)
        self._results = RememberedResults(clock)

        actions = Actions(self.tasks, agent.timeout)
        calls = Calls(knowledge, retriever, actions, self._results, clock, workers)
        self._executor = Executor(engine, calls)
        library = load_templates([LIBRARY])
        self._reuse = PlanReuse(agent, self.cache, self._templates, library, self._executor)
        self._fresh = FreshPlans(agent, self._planner, self._executor, self.cache, knowledge, clock)
        prices = (agent.planner or settings.model).prices
        self._audits = PlanAudits(agent, self._fresh, self.cache, prices, counters, self.tasks)
        knowledge.on_invalidation.append(self._invalidated)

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
            await self._planner.engine.close()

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
        may_record = partial(self._knowledge.may_record, request, evidence.version)
        slots = slots_of(request.question)
        attempt = Attempt(request, slots, tools, report, may_record, evidence.edition)
        # The planner still sees a tool that is withheld, so that its plan shows what is missing.
        acting = (tool for tool in tools.values() if not tool.read_only)
        if request.controls.unattended and any(mentions(request.question, t) for t in acting):
            attempt.note_trouble(unstorable.TOOL_WITHHELD)
        return attempt

    async def _work(self, attempt: Attempt) -> None:
        async with within_limits(attempt, self.settings.timeout):
            if actions := attempt.request.actions:
                # Its searches are made again, since a change to the documents caused this try.
                attempt.origin = "generated"
                await self._executor.run(actions[0].plan, attempt)
            elif reused := await self._reuse.run(attempt):
                if reused.kept:
                    self._audits.sample(attempt, reused.kept)
            else:
                await self._fresh.run(attempt)

    async def _invalidated(self, order: Invalidation) -> None:
        if order.kind in ("all", "erase"):
            self._results.clear()
            self._fresh.forget_repairs()
        if order.kind == "erase":
            tenant, user = json.loads(order.value)
            self.cache.erase(tenant, user)
