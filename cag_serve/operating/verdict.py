"""Whether the measured error is within its budget."""

import math
from typing import Any, Literal

TAIL = 0.025  # at each end of the 95% interval

Verdict = Literal["within", "over", "too few"]


def verdict_of(reports: dict[str, Any], budget: float) -> tuple[Verdict, str]:
    """The verdict, and whose it is. Only those who sample all semantic hits evenly have a say."""
    measurers = ("spot_checks", "second_opinion")  # people come first
    for measurer in measurers:
        if reports[measurer]["interval"][0] > budget:
            return "over", measurer
    for measurer in measurers:
        if (reports[measurer]["rate"] or 0) > budget:
            return "too few", measurer  # whatever the other says
    surest = min(reversed(measurers), key=lambda measurer: reports[measurer]["interval"][1])
    is_within = reports[surest]["audits"] and reports[surest]["interval"][1] <= budget
    return "within" if is_within else "too few", surest


def samples_needed(budget: float) -> int:
    """To show that the error is within the budget, if none of them is wrong."""
    return math.ceil(math.log(TAIL) / math.log(1 - budget))
