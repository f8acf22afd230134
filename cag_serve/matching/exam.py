"""The near misses that a model must see through, in time, before its verdicts are used."""

import asyncio
import json
import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cag_serve.core.shares import NO_TENANT
from cag_serve.matching.checker import Checker, Verdicts
from cag_serve.matching.outage import FINDINGS, Cause
from cag_serve.matching.prompt import Case

log = logging.getLogger(__name__)

CASES = Path(__file__).with_name("exam.json")
MOST_REFUSED = 0.25  # of the good answers
MOST_HALF_PASSED = 0.25  # of the near misses may get a P, and not one a Y
AT_ONCE = 4
SLIPS = 3  # calls in one sitting that fail with no other call beside them
MOST_PASSES_OWED = 4

# Seconds.
PATIENCE = 60.0  # a late reply is waited for: a first call may load a model, or learn its dialect
SLOW = 30.0  # with such a deadline, cases in turn would take too long
FIRST_PAUSE = {"waiting": 2.0, "failed": 10.0}
LONGEST_PAUSE = {"waiting": 300.0, "failed": 6 * 3600.0}  # a reply is paid for; an error is not

Standing = Literal["off", "waiting", "failed", "passed", "trusted"]
_FAILING = (Cause.MISJUDGES, Cause.NO_VERDICT, Cause.LATE)


@dataclass(frozen=True, slots=True)
class Setback:
    trouble: Cause
    finding: str
    retry_after: float = 0.0


class Paper:
    """The cases that are left, and the marks so far. They outlast an outage or a rate limit."""

    def __init__(self) -> None:
        self.left: list[dict[str, Any]] = json.loads(CASES.read_bytes())
        self.right = Counter("".join(case["verdicts"] for case in self.left))
        self.refused = 0
        self._half_passed = 0

    def mark(self, case: dict[str, Any], letters: str) -> None:
        pairs = list(zip(case["verdicts"], letters))
        self.refused += pairs.count(("Y", "N")) + pairs.count(("Y", "P"))
        self._half_passed += pairs.count(("N", "P"))
        self.left.remove(case)

    @property
    def fault(self) -> str | None:
        if self.refused > MOST_REFUSED * self.right["Y"]:
            return f"it refused {self.refused} good answers"
        if self._half_passed > MOST_HALF_PASSED * self.right["N"]:
            return f"it took {self._half_passed} wrong answers for incomplete ones"
        return None


class Exam:
    def __init__(self, checker: Checker | None, qualify: bool, deadline: float) -> None:
        self.standing: Standing = "off"
        if checker:
            self.standing = "waiting" if qualify else "trusted"
        self.finding: str | None = None
        self.first_try = asyncio.Event()
        self.checker = checker
        self._deadline = deadline
        self._trouble: Cause | None = None

    @property
    def is_passed(self) -> bool:
        return self.standing in ("passed", "trusted")

    def report(self) -> dict[str, Any]:
        report = {"on": self.is_passed, "exam": self.standing, **self.condition()}
        if checker := self.checker:
            tokens = {"read": checker.prompt_tokens, "cached": checker.cached_tokens}
            report |= {"seconds": checker.seconds, "prompt_tokens": tokens}
        return report

    def condition(self) -> dict[str, Any]:
        """Whether there is a working checker, and if not, why."""
        cause: str | None = self._trouble
        finding = self.finding
        if self.checker is None:
            cause, finding = "off", "there is no checker"
        elif not self.is_passed and not cause:
            cause, finding = "sitting", "it is sitting its exam"
        elif self.is_passed and (outage := self.checker.outage.cause):
            cause, finding = outage, FINDINGS[outage]
        return {"working": not cause, "cause": cause, "finding": finding}

    async def sit(self) -> None:
        """Tries again and again, at longer and longer pauses, until the checker passes."""
        paper = Paper()
        pause = 0.0
        misjudged = 0
        while self.checker and not self.is_passed:
            left = len(paper.left)
            setback = await self._work_on(paper)
            for _ in range(min(misjudged, MOST_PASSES_OWED)):  # or it would pass in the end by luck
                setback = setback or await self._work_on(Paper())
            self._note(setback, paper)
            self.first_try.set()
            if not setback or self._is_final(setback):
                break
            misjudged += setback.trouble == Cause.MISJUDGES
            if self.standing == "failed":
                paper = Paper()
            elif len(paper.left) < left:
                pause = 0.0
            wanted = max(2 * pause, FIRST_PAUSE[self.standing], setback.retry_after)
            pause = min(wanted, LONGEST_PAUSE[self.standing])
            await asyncio.sleep(pause)
        self.first_try.set()

    async def _work_on(self, paper: Paper) -> Setback | None:
        """Stops as soon as the model has failed, since a start waits for this.

        One case goes first, since a model that cannot judge often shows it there. A case that
        fails beside others is asked again, with only as many at once as got through.
        """
        is_slow = self._deadline >= SLOW
        most = len(paper.left) if is_slow else AT_ONCE
        at_once = most if is_slow else 1
        slips = 0
        while cases := paper.left[:at_once]:
            replies = await asyncio.gather(*map(self._ask, cases))
            setbacks = list(
                filter(None, (self._mark(paper, *each) for each in zip(cases, replies)))
            )
            for setback in setbacks:
                slips += len(cases) == 1
                is_hopeless = setback.trouble == Cause.MISJUDGES or slips == SLIPS
                if is_hopeless or (len(cases) == 1 and setback.retry_after):
                    return setback
            at_once = max(len(cases) - len(setbacks), 1) if setbacks else most
        return None

    async def _ask(self, case: dict[str, Any]) -> Verdicts:
        assert self.checker
        passages = case.get("passages", ())
        asked = Case(case["question"], case["answers"], NO_TENANT, passages=passages)
        return await self.checker.ask(asked, "exam", max(PATIENCE, self._deadline))

    def _mark(self, paper: Paper, case: dict[str, Any], reply: Verdicts) -> Setback | None:
        if reply.trouble:
            return Setback(reply.trouble, FINDINGS[reply.trouble], reply.retry_after)
        letters = "".join(verdict.counts_as for verdict in reply.given or ())
        if any(given == "Y" != right for right, given in zip(case["verdicts"], letters)):
            return Setback(Cause.MISJUDGES, f"it passed a near miss ({case['kind']})")
        if reply.seconds > self._deadline:
            times = f"it took {reply.seconds:.1f} s, and may take {self._deadline:g}"
            return Setback(Cause.LATE, f"{FINDINGS[Cause.LATE]} ({times})")
        paper.mark(case, letters)
        return Setback(Cause.MISJUDGES, paper.fault) if paper.fault else None

    def _is_final(self, setback: Setback) -> bool:
        """A model in this process would only say the same again."""
        assert self.checker
        is_its_reply = setback.trouble in (Cause.MISJUDGES, Cause.NO_VERDICT)
        return is_its_reply and self.checker.engine.is_local

    def _note(self, setback: Setback | None, paper: Paper) -> None:
        self._trouble = setback.trouble if setback else None
        if setback:
            self.standing = "failed" if setback.trouble in _FAILING else "waiting"
            self.finding = setback.finding
            log.warning("The checker is not in use: %s", self.finding)
        else:
            good = paper.right["Y"]
            self.standing = "passed"
            self.finding = (
                f"it passed {good - paper.refused} of {good} good answers, and no near miss"
            )
            log.info("The checker passed its exam: %s", self.finding)
