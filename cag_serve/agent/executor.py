"""Runs a plan's steps, the independent ones together."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from cag_serve.agent import actions, synthesis, unstorable
from cag_serve.agent.attempt import Attempt
from cag_serve.agent.calls import Calls
from cag_serve.agent.plan import Plan, Step
from cag_serve.agent.results import Result
from cag_serve.agent.tools import BUILT_IN, SEARCH
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, complete

FACT_TOKENS = 24
FACT_CHUNKS = 2  # that a fact is read from

Running = Mapping[str, asyncio.Task[Result]]


@dataclass(eq=False)
class Executor:
    """Gives each step the results that it needs. `Calls` then runs it."""

    engine: Engine
    calls: Calls

    async def run(self, plan: Plan, attempt: Attempt, give_up_early: bool = False) -> list[Result]:
        """The results in the plan's order, which has each step after those that it needs.

        The attempt gets them too, even if the run is cancelled half way.
        """
        running: dict[str, asyncio.Task[Result]] = {}
        for step in plan:
            running[step.id] = asyncio.create_task(self._in_its_turn(step, plan, running, attempt))
        try:
            for finished in asyncio.as_completed(running.values()):
                result = await finished
                outcome = "failed" if result.failure else "done"
                attempt.report(f"step {result.step.id} ({result.step.tool}) {outcome}")
                attempt.note_trouble(result.unstorable)
                if give_up_early and result.failure and result.step.id == plan[0].id:
                    break
        finally:
            results = _stop(running)
            attempt.results += results
        return results

    async def _in_its_turn(
        self, step: Step, plan: Plan, running: Running, attempt: Attempt
    ) -> Result:
        if action := actions.begun(attempt.request, plan, step):
            return await action.result()
        inputs = {id: await running[id] for id in step.depends_on}
        if any(result.failure for result in inputs.values()):
            reason = None if step.tool in BUILT_IN else unstorable.TOOL_FAILED
            return Result(step, error="a step that it needs failed", unstorable=reason)
        began = time.monotonic()
        try:
            result = await self._run(step, plan, inputs, attempt)
        except Exception as error:  # a user's tool can fail in any way
            result = Result.of_error(step, error)
        result.seconds = time.monotonic() - began
        return result

    async def _run(
        self, step: Step, plan: Plan, inputs: dict[str, Result], attempt: Attempt
    ) -> Result:
        values = {id: result.text for id, result in inputs.items() if result.text}
        searched = {id: result for id, result in inputs.items() if result.chunks}
        if step.tool == SEARCH.name:
            earlier = [chunk for result in searched.values() for chunk in result.chunks]
            return await self.calls.search(step.filled(values), earlier, attempt)
        # An exact argument needs the fact itself, not the passage that holds it.
        tokens = 0
        for id in searched.keys() & step.placeholders:
            fact, spent = await self._extract(searched[id], attempt.request)
            values[id] = fact
            tokens += spent
        result = await self.calls.call(step.filled(values), plan, attempt)
        result.tokens = tokens
        return result

    async def _extract(self, result: Result, request: Request) -> tuple[str, int]:
        """The fact that a search was after, and the tokens that it took."""
        question = f"{result.step.arguments['query']}? Reply with the bare name or number only."
        asking = Request.asking(
            question, tenant=request.tenant, max_tokens=FACT_TOKENS, purpose="plan"
        )
        prompt = synthesis.bare_prompt(asking, result.chunks[:FACT_CHUNKS])
        choice, usage = await complete(self.engine, prompt)
        before_citation = choice.text.partition("[")[0]
        return before_citation.strip().rstrip("."), usage.total


def _stop(running: Running) -> list[Result]:
    """The results that are there. The other steps are cancelled."""
    done = [task for task in running.values() if task.done() and not task.cancelled()]
    for task in running.values():
        task.cancel()
    return [task.result() for task in done]
