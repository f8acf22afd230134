"""Has a model grade a reply against evidence: for the error figure, and for `cag-serve eval`."""

from collections.abc import Sequence
from dataclasses import dataclass

from cag_serve.core.reply import Kind
from cag_serve.matching.checker import Checker
from cag_serve.matching.prompt import GRADE, Case
from cag_serve.matching.verdicts import Letter


@dataclass(eq=False)
class Grader:
    checker: Checker  # around the model that grades
    deadline: float | None = None

    async def grade(
        self,
        question: str,
        answer: str,
        passages: Sequence[str],
        kind: Kind,
        tenant: str,
        context: Sequence[str] = (),
        reference: str | None = None,
    ) -> Letter | None:
        """Good, incomplete or wrong; a decline is fair (Y) or needless (N). None: no verdict."""
        case = Case(question, [answer], tenant, GRADE, passages, context, reference)
        verdicts = await self.checker.ask(case, "grade", self.deadline)
        if verdicts.given is None:
            return None
        letter = verdicts.given[0].letter
        return "Y" if letter == "P" and kind in ("none", "handover") else letter
