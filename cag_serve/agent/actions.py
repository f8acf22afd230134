"""Runs a step that acts once for a request, however often the request is tried."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from cag_serve.agent import unstorable
from cag_serve.agent.plan import Plan, Step
from cag_serve.agent.results import Result
from cag_serve.core.request import Request


@dataclass(frozen=True, slots=True)
class Action:
    """An item of `Request.actions`: a call of a tool that is not read-only."""

    plan: Plan
    step: Step  # with its references filled in
    call: asyncio.Task[Result]

    @property
    def finished(self) -> Result | None:
        return self.call.result() if self.call.done() and not self.call.cancelled() else None

    async def result(self) -> Result:
        # The call outlives a try that is given up, so that the next try learns its outcome.
        return replace(await asyncio.shield(self.call))


async def once(
    request: Request, plan: Plan, step: Step, begin: Callable[[], asyncio.Task[Result]]
) -> Result:
    """Nothing is awaited between the look at earlier actions and the record of this one."""
    same_call = (action for action in request.actions if _is_same_call(action.step, step))
    if earlier := begun(request, plan, step) or next(same_call, None):
        result = await earlier.result()
        result.step = result.step.model_copy(update={"id": step.id})
        return result
    if any(action.plan is not plan for action in request.actions):
        error = "another plan has acted for this request"
        return Result(step, error=error, unstorable=unstorable.TOOL_FAILED)
    action = Action(plan, step, begin())
    request.actions.append(action)
    return await action.result()


def begun(request: Request, plan: Plan, step: Step) -> Action | None:
    """This step's action in an earlier try, whatever its arguments would be now."""
    of_this_plan = (action for action in request.actions if action.plan is plan)
    return next((action for action in of_this_plan if action.step.id == step.id), None)


def _is_same_call(one: Step, other: Step) -> bool:
    return (one.tool, one.arguments) == (other.tool, other.arguments)
