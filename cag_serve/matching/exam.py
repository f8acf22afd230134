"""The near misses that a model must see through before its verdicts are used."""

import asyncio
import json
import logging
from pathlib import Path
from typing import Any, Literal

from cag_serve.matching.checker import Checker, Verdicts
from cag_serve.matching.prompt import Case

log = logging.getLogger(__name__)

CASES = Path(__file__).with_name("exam.json")
LEAST_PASSED = 0.75  # of the good answers; not one bad answer may pass
AT_ONCE = 4
DEADLINE = 60.0  # seconds for one case
FIRST_PAUSE = 2.0  # before a checker that could not be reached is tried again
LONGEST_PAUSE = 300.0

Standing = Literal["off", "waiting", "failed", "passed", "trusted"]


class Exam:
    def __init__(self, checker: Checker | None, qualify: bool) -> None:
        self.standing: Standing = "waiting" if qualify else "trusted"
        self.finding: str | None = None
        self.first_try = asyncio.Event()
        self._checker = checker
        if checker is None:
            self.standing = "off"

    @property
    def is_passed(self) -> bool:
        return self.standing in ("passed", "trusted")

    async def sit(self) -> None:
        pause = FIRST_PAUSE
        while self.standing == "waiting":
            await self._try()
            self.first_try.set()
            if self.standing == "waiting":
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        self.first_try.set()

    async def _try(self) -> None:
        """Stops as soon as the model has failed, since a start waits for this."""
        cases = json.loads(CASES.read_bytes())
        good = sum(case["verdicts"].count("Y") for case in cases)
        refused = 0
        for batch in _batches(cases):
            replies = await asyncio.gather(*map(self._ask, batch))
            for case, verdicts in zip(batch, replies):
                if verdicts.failure:
                    self.finding = "it could not be reached"
                    return
                if verdicts.given is None:
                    return self._end("failed", "it did not reply with one letter for each answer")
                for verdict, right in zip(verdicts.given, case["verdicts"]):
                    if right == "Y":
                        refused += verdict.letter == "N"
                    elif verdict.letter == "Y":
                        return self._end("failed", f"it passed a near miss ({case['kind']})")
            if good - refused < LEAST_PASSED * good:
                return self._end("failed", f"it refused {refused} good answers")
        self._end("passed", f"it passed {good - refused} of {good} good answers, and no near miss")

    async def _ask(self, case: dict[str, Any]) -> Verdicts:
        assert self._checker
        asked = Case(case["question"], case["answers"], tenant="")
        return await self._checker.ask(asked, "exam", DEADLINE)

    def _end(self, standing: Standing, finding: str) -> None:
        self.standing = standing
        self.finding = finding
        log.info("The checker %s its exam: %s", standing, finding)


def _batches(cases: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """One case first: a model that cannot judge often shows it there, at little cost."""
    rest = [cases[start : start + AT_ONCE] for start in range(1, len(cases), AT_ONCE)]
    return [cases[:1], *rest]
