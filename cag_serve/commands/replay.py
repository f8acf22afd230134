"""Replays a log through the real router, with the log's answers standing in for the model."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from cag_serve.cache.scope import normalise
from cag_serve.commands.logs import Row
from cag_serve.commands.options import StandIn
from cag_serve.commands.scratch import in_folder, scratch_service
from cag_serve.commands.stand_ins import PLACEHOLDER, LoggedAnswers, Truth
from cag_serve.core.errors import StartError
from cag_serve.core.request import Controls, Request
from cag_serve.encoders import models
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import Engine
from cag_serve.engines.loading import load_engine
from cag_serve.settings import Settings
from cag_serve.settings.agent import AgentSettings
from cag_serve.settings.base import DAY
from cag_serve.settings.knowledge import KnowledgeSettings
from cag_serve.settings.model import CheckerSettings

SECONDS_APART = 0.01


@dataclass(slots=True)
class Tally:
    requests: int = 0
    exact: int = 0
    semantic: int = 0
    wrong_exact: int = 0
    wrong_semantic: int = 0
    generations: int = 0
    checked: int = 0  # of the semantic hits
    checks: int = 0

    @property
    def hits(self) -> int:
        return self.exact + self.semantic

    @property
    def wrong(self) -> int:
        return self.wrong_exact + self.wrong_semantic

    @property
    def saved(self) -> float:
        return 1 - self.generations / self.requests

    @property
    def error(self) -> float:
        return self.wrong / max(self.hits, 1)

    def count(self, tier: str, right: bool, checked: bool = False) -> None:
        self.requests += 1
        self.checked += checked
        if tier == "exact":
            self.exact += 1
            self.wrong_exact += not right
        elif tier == "semantic":
            self.semantic += 1
            self.wrong_semantic += not right


def with_answers(rows: list[Row], distinct_label: str | None = None) -> list[Row]:
    """Gives each row that has only a label one fixed answer for that label."""
    complete = []
    for row in rows:
        is_distinct = distinct_label and row.label == distinct_label
        label = f"{row.label} {row.question}" if is_distinct else row.label
        if row.answer is None and label is None:
            raise StartError(
                f"replay needs an answer or a label for {row.question!r}."
                " Name their column with --answer-column or --label-column, or use `analyze`"
            )
        digest = hashlib.sha256(str(label).encode()).hexdigest()[:8]
        complete.append(replace(row, label=label, answer=row.answer or f"{PLACEHOLDER}{digest}_0."))
    return complete


def without_documents(settings: Settings) -> Settings:
    empty = {"knowledge": KnowledgeSettings(sources=[]), "agent": AgentSettings(planning=False)}
    return settings.model_copy(update=empty)


def scratch_settings(settings: Settings, folder: str) -> Settings:
    """The user's matching settings, on an empty cache with no documents."""
    return in_folder(without_documents(settings), folder)


def embedder_for(rows: list[Row], settings: Settings) -> Embedder:
    embedder = models.load_embedder(settings)
    embedder.keep(normalise(row.question) for row in rows)
    return embedder


@dataclass(frozen=True, slots=True)
class Replayed:
    tally: Tally
    truth: Truth
    statistics: dict[str, Any]


async def replay(
    rows: list[Row],
    settings: Settings,
    embedder: Embedder,
    stand_in: StandIn = StandIn.none,
    per_day: float | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Replayed:
    if stand_in is StandIn.labels and not any(row.label for row in rows):
        raise StartError("--checker labels needs a log with labels, and this one has none")
    now = time.time()
    truth = Truth(rows, embedder)
    engine = LoggedAnswers(truth)
    tally = Tally()
    settings, checker = _with_checker(without_documents(settings), stand_in, truth)
    async with scratch_service(settings, engine, lambda: now, embedder, checker) as service:
        for row in rows:
            now += DAY / per_day if per_day else SECONDS_APART
            engine.answers[row.question] = row.answer or ""
            request = Request(row.messages, controls=Controls(read=not row.fresh))
            reply = await service.router.answer(request)
            served = "".join(delta.text for delta in reply.ready)
            tally.count(reply.outcome.cache, truth(row, served), reply.outcome.checked)
            await service.settle()
            advance()
        statistics = await service.operator.statistics.report()
    tally.generations = engine.calls
    tally.checks = statistics["checker"]["checks"]
    return Replayed(tally, truth, statistics)


def _with_checker(
    settings: Settings, stand_in: StandIn, truth: Truth
) -> tuple[Settings, Engine | None]:
    if stand_in is StandIn.none:
        return settings.model_copy(update={"checker": None}), None
    if stand_in is StandIn.model:
        if settings.checker is None:
            raise StartError("--checker model needs a checker, and the settings turn it off")
        return settings, load_engine(settings.checker_model())
    labels = LoggedAnswers(truth, "the log's labels")
    trusted = (settings.checker or CheckerSettings()).model_copy(
        update={"qualify": False, "name": labels.name}
    )
    return settings.model_copy(update={"checker": trusted}), labels
