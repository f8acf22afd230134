"""Runs one step whose arguments are known, unless its result is remembered."""

import asyncio
import inspect
import json
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

from jsonschema_rs import validate

from cag_serve.agent import hops, unstorable
from cag_serve.agent.actions import Actions
from cag_serve.agent.attempt import Attempt
from cag_serve.agent.plan import PLACEHOLDER, Plan, Step
from cag_serve.agent.results import RememberedResults, Result, as_text
from cag_serve.agent.tools import CALCULATOR, Caller, Tool
from cag_serve.core.request import Request
from cag_serve.core.workers import Workers
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.retrieval import Retriever

RESULT_CHARACTERS = 4000


@dataclass(eq=False)
class Calls:
    """Searches and calls of tools."""

    knowledge: KnowledgeBase
    retriever: Retriever
    actions: Actions
    remembered: RememberedResults
    clock: Callable[[], float]
    workers: Workers

    async def search(self, step: Step, earlier: list[Chunk], attempt: Attempt) -> Result:
        """`earlier` is what the searches that this one builds on have found."""
        if "query" not in step.arguments:
            return Result(step, error="it has no query")
        request = attempt.request
        access = _access(step, request)
        context = (request.question, *(chunk.id for chunk in earlier)) if earlier else ()
        key = (
            _key(step, attempt),
            context,
            attempt.edition,
            access.collections,
            self._last_change(access),
        )
        if known := self._recall(key, step, attempt):
            return known
        query = PLACEHOLDER.sub(" ", str(step.arguments["query"])).strip()
        searches = await self.workers.for_misses.run(
            hops.search, self.retriever, query, request.question, earlier, access, attempt.edition
        )
        return self._remember(key, Result(step, searches=searches), attempt)

    async def call(self, step: Step, plan: Plan, attempt: Attempt) -> Result:
        try:
            return await self._call(step, plan, attempt)
        except (ValueError, ArithmeticError, SyntaxError) as error:
            result = Result.of_error(step, error)
            if step.tool == CALCULATOR.name:  # the plan is at fault, and would be again
                result.unstorable = None
            return result

    async def _call(self, step: Step, plan: Plan, attempt: Attempt) -> Result:
        request = attempt.request
        tool = attempt.tools[step.tool]
        if request.controls.unattended and not tool.read_only:
            return Result(step, error="it may not act now", unstorable=unstorable.TOOL_WITHHELD)
        validate(tool.parameters, step.arguments, validate_formats=False, offline=True)
        run = partial(_run, tool, step, Caller(request.tenant, request.user))
        if not tool.read_only:
            return await self.actions.once(request, plan, step, run)
        if not tool.cacheable:
            return Result(step, await run())
        key = _key(step, attempt)
        if known := self._recall(key, step, attempt):
            return known
        result = Result(step, await run())
        if tool.ttl is not None:
            result.expires = self.clock() + tool.ttl
        return self._remember(key, result, attempt)

    def _recall(self, key: Hashable, step: Step, attempt: Attempt) -> Result | None:
        return None if attempt.request.controls.fresh_plan else self.remembered.get(key, step)

    def _remember(self, key: Hashable, result: Result, attempt: Attempt) -> Result:
        if attempt.may_be_remembered and not result.failure:
            self.remembered.keep(key, result)
        return result

    def _last_change(self, access: Access) -> int:
        changed_at = self.knowledge.corpus.changed_at
        names = access.collections or changed_at.keys()
        return max((changed_at.get(name, 0) for name in names), default=0)


async def _run(tool: Tool, step: Step, caller: Caller) -> str:
    assert tool.run
    arguments = deepcopy(step.arguments)  # the tool may change its own copy
    run: Callable[..., object] = tool.run
    output: object
    if inspect.iscoroutinefunction(tool.run):
        output = run(arguments, caller)
    else:
        output = await asyncio.to_thread(run, arguments, caller)
    if inspect.isawaitable(output):
        output = await output
    return as_text(output, RESULT_CHARACTERS)


def _key(step: Step, attempt: Attempt) -> Hashable:
    version = attempt.tools[step.tool].version
    return attempt.request.tenant, step.tool, version, json.dumps(step.arguments, sort_keys=True)


def _access(step: Step, request: Request) -> Access:
    """A step can narrow the request's collections, never widen them."""
    named = step.arguments.get("collection")
    allowed = request.collections
    if named and (allowed is None or named in allowed):
        return Access(request.tenant, (str(named),))
    return Access(request.tenant, allowed)
