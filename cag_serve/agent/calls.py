"""Runs one step whose arguments are known, unless its result is remembered."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

from cachetools import LRUCache
from jsonschema_rs import validate

from cag_serve.agent import actions, hops, unstorable
from cag_serve.agent.attempt import Attempt
from cag_serve.agent.plan import PLACEHOLDER, Plan, Step
from cag_serve.agent.results import Result, as_text
from cag_serve.agent.tools import CALCULATOR, Caller, Tool
from cag_serve.core.request import Request
from cag_serve.core.tasks import Tasks
from cag_serve.core.workers import Pool
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.knowledge.versions import in_edition

RESULT_CHARACTERS = 4000
REMEMBERED = 10_000  # results


@dataclass(eq=False)
class Calls:
    """Searches and calls of tools."""

    retriever: Retriever
    pool: Pool
    tasks: Tasks
    timeout: float  # of a call that acts
    clock: Callable[[], float]
    remembered: LRUCache[Hashable, Result] = field(default_factory=lambda: LRUCache(REMEMBERED))

    async def search(self, step: Step, earlier: list[Chunk], attempt: Attempt) -> Result:
        """`earlier` is what the searches that this one builds on have found."""
        if "query" not in step.arguments:
            return Result(step, error="it has no query")
        request = attempt.request
        access = _access(step, request)
        context = (request.question, *(chunk.id for chunk in earlier)) if earlier else ()
        state = (attempt.edition, access.collections, self._last_change(access))
        key = (_key(step, attempt), context, state)
        if known := self._recall(key, step, attempt):
            return known
        query = PLACEHOLDER.sub(" ", str(step.arguments["query"])).strip()
        question, edition = request.question, attempt.edition

        def search() -> dict[str, Found]:
            plain = in_edition(query or question, edition)
            followed = hops.follow(self.retriever, question, query, earlier, access, edition)
            return followed or {plain: self.retriever.search(plain, access)}

        searches = await self.pool.run(search)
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
            return await actions.once(request, plan, step, lambda: self._begin(step, run))
        if not tool.cacheable:
            return Result(step, await run())
        key = _key(step, attempt)
        if known := self._recall(key, step, attempt):
            return known
        result = Result(step, await run())
        if tool.ttl is not None:
            result.expires = self.clock() + tool.ttl
        return self._remember(key, result, attempt)

    def _begin(self, step: Step, run: Callable[[], Awaitable[str]]) -> asyncio.Task[Result]:
        async def outcome() -> Result:
            try:
                async with asyncio.timeout(self.timeout):
                    return Result(step, await run())
            except Exception as error:  # a user's tool can fail in any way
                return Result.of_error(step, error)

        return self.tasks.spawn(outcome())

    def _recall(self, key: Hashable, step: Step, attempt: Attempt) -> Result | None:
        known = None if attempt.request.controls.fresh_plan else self.remembered.get(key)
        if known is None or (known.expires is not None and known.expires <= self.clock()):
            return None
        return replace(known, step=step, cached=True)

    def _remember(self, key: Hashable, result: Result, attempt: Attempt) -> Result:
        if attempt.may_record() and not result.failure:
            self.remembered[key] = result
        return result

    def _last_change(self, access: Access) -> int:
        changed_at = self.retriever.knowledge.corpus.changed_at
        names = access.collections or changed_at.keys()
        return max((changed_at.get(name, 0) for name in names), default=0)


async def _run(tool: Tool, step: Step, caller: Caller) -> str:
    assert tool.run
    arguments = deepcopy(step.arguments)  # the tool may change its own copy
    output: object
    if inspect.iscoroutinefunction(tool.run):
        output = tool.run(arguments, caller)
    else:
        output = await asyncio.to_thread(tool.run, arguments, caller)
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
