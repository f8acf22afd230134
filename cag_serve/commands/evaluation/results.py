"""What one run found. It is saved as JSON, and read back by `--against`."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError, computed_field

from cag_serve.core.errors import StartError
from cag_serve.operating.statistics import TIERS


class Grade(StrEnum):
    """The worst comes first."""

    wrong = "wrong"
    failed = "failed"  # the request got an error
    needlessly_declined = "needlessly declined"
    incomplete = "incomplete"
    ungraded = "ungraded"  # the grader gave no verdict
    fairly_declined = "fairly declined"
    good = "good"

    @classmethod
    def of(cls, letter: str | None, answered: bool) -> "Grade":
        if letter is None:
            return cls.ungraded
        if not answered:
            return cls.fairly_declined if letter == "Y" else cls.needlessly_declined
        return {"Y": cls.good, "P": cls.incomplete, "N": cls.wrong}[letter]

    @property
    def rank(self) -> int:
        return list(Grade).index(self)


class Graded(BaseModel):
    number: int  # its place in the log, from 1
    question: str
    history: list[str] = []
    reply: str  # or the error
    grade: Grade
    kind: str | None = None
    cache: str | None = None
    checked: bool = False
    reason: str | None = None
    sources: list[str] = []


class Money(BaseModel):
    spent: dict[str, float]  # by purpose; grading is not among them
    saved: float  # by hits, less checks and all other work that a cache adds
    grading: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> float:
        return sum(self.spent.values())


class Run(BaseModel):
    format: Literal[1] = 1
    log: str
    model: str
    grader: str
    warnings: list[str]
    money: Money
    replies: list[Graded]  # the worst first

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise StartError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError:
            raise StartError(f"{path} is not a report of `cag-serve eval`") from None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grades(self) -> dict[str, int]:
        counts = Counter(reply.grade for reply in self.replies)
        return {grade.value: counts[grade] for grade in reversed(Grade)}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cache(self) -> dict[str, dict[str, int]]:
        """For each way of serving: the replies, those that waited for a check, and the wrong."""
        served = {tier: [each for each in self.replies if each.cache == tier] for tier in TIERS}
        return {
            tier: {
                "replies": len(replies),
                "checked": sum(each.checked for each in replies),
                "wrong": sum(each.grade is Grade.wrong for each in replies),
            }
            for tier, replies in served.items()
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def hit_rate(self) -> float:
        hits = sum(reply.cache in ("exact", "semantic") for reply in self.replies)
        return hits / max(len(self.replies), 1)
