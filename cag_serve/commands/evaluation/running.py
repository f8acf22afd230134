"""Asks a log's questions of the real service, in waves, and has each reply graded."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cag_serve.api.formats.render import cag_object
from cag_serve.commands.evaluation.results import Grade, Graded, Money, Run
from cag_serve.commands.logs import Row
from cag_serve.commands.scratch import scratch_service
from cag_serve.core.deltas import assemble
from cag_serve.core.errors import Failure, StartError, describe
from cag_serve.core.reply import Reply
from cag_serve.core.request import Controls, Request, text_of
from cag_serve.core.shares import working_for
from cag_serve.engines.base import Engine
from cag_serve.engines.loading import load_engine
from cag_serve.matching.checker import Checker
from cag_serve.matching.grader import Grader
from cag_serve.operating.totals import Totals
from cag_serve.service import Service
from cag_serve.settings import Settings
from cag_serve.settings.model import ModelSettings
from cag_serve.store.counters import Counters
from cag_serve.text.files import well_formed

GROWTH = 8  # a wave is this many times smaller than all before it, whose answers it can reuse
FIRST_FEW = 5  # replies; if none of them has a grade, the rest of the log is not paid for


@dataclass(frozen=True, slots=True)
class Trial:
    """What to run a log through."""

    settings: Settings
    grader: ModelSettings | None = None  # None: the main model
    concurrency: int = 1
    tenant: str = "default"
    snapshot: str | None = None


def grader_for(main: ModelSettings, named: dict[str, str]) -> ModelSettings | None:
    """Another server is not sent the main model's key, headers or options."""
    if not named:
        return None
    if "base_url" in named:
        inherited = main.model_dump(include={"name", "timeout", "retries", "prices"})
    else:
        inherited = main.model_dump(exclude={"fallbacks"})
    try:
        return ModelSettings.model_validate(inherited | named)
    except ValidationError as error:
        raise StartError(f"the grader: {describe(error)}") from None


def waves(count: int, largest: int) -> Iterator[range]:
    done = 0
    while done < count:
        size = min(largest, max(1, largest // GROWTH) + done // GROWTH)
        yield range(done, min(done + size, count))
        done += size


async def run_log(rows: list[Row], log: str, trial: Trial, advance: Callable[[int], None]) -> Run:
    for model in filter(None, (*trial.settings.writers, trial.grader)):
        model.require_secrets()
    async with scratch_service(trial.settings, snapshot=trial.snapshot) as service:
        working_for.set(trial.tenant)
        grader = load_engine(trial.grader) if trial.grader else service.engine
        try:
            return await _Evaluation(service, grader, trial).run(rows, log, advance)
        finally:
            if trial.grader:
                await grader.close()


class _Evaluation:
    def __init__(self, service: Service, grader: Engine, trial: Trial) -> None:
        self._service = service
        self._trial = trial
        self._grader_name = grader.name
        # Saved only at the end, so that grading is no part of what the service has spent.
        self._grading_counters = Counters(service.store, service.clock)
        prices = (trial.grader or trial.settings.model).prices
        self._grader = Grader(Checker(grader, prices, self._grading_counters))
        self._letters: dict[tuple[str, ...], asyncio.Task[str | None]] = {}

    async def run(self, rows: list[Row], log: str, advance: Callable[[int], None]) -> Run:
        replies: list[Graded] = []
        largest = min(self._trial.concurrency, self._trial.settings.limits.generations)
        for wave in waves(len(rows), largest):
            asked = await asyncio.gather(*(self._ask(rows[place]) for place in wave))
            grading = (self._graded(i + 1, rows[i], reply) for i, reply in zip(wave, asked))
            graded, _ = await asyncio.gather(asyncio.gather(*grading), self._service.settle())
            replies += graded
            if len(replies) >= min(FIRST_FEW, len(rows)):
                self._require_a_grade(replies)
            advance(len(wave))
        statistics = await self._service.operator.statistics.report()
        return Run(
            log=log,
            model=self._service.engine.name,
            grader=self._grader_name,
            warnings=_warnings(statistics),
            money=await self._money(),
            replies=sorted(replies, key=lambda reply: reply.grade.rank),
        )

    def _request(self, row: Row) -> Request:
        return Request(row.messages, self._trial.tenant, controls=Controls(unattended=True))

    async def _ask(self, row: Row) -> Reply | Failure:
        try:
            return await self._service.router.answer(self._request(row))
        except Failure as failure:
            return failure

    async def _graded(self, number: int, row: Row, reply: Reply | Failure) -> Graded:
        history = [well_formed(f"{turn['role']}: {text_of(turn)}") for turn in row.before]
        asked: dict[str, Any] = {"number": number, "question": row.question, "history": history}
        if isinstance(reply, Failure):
            return Graded(**asked, reply=str(reply), grade=Grade.failed)
        choices, _ = assemble(reply.ready)
        text = well_formed(choices[0].text) if choices else ""
        served = cag_object(reply.outcome)
        case = (*history, row.question, text)
        if case not in self._letters:  # a repeat is paid for once, and gets the same grade
            self._letters[case] = asyncio.create_task(self._letter(row, history, text, reply))
        return Graded(
            **asked,
            **{name: served[name] for name in ("kind", "cache", "checked", "reason")},
            reply=text,
            grade=Grade.of(await self._letters[case], served["answered"]),
            sources=[source["id"] for source in served["sources"]],
        )

    async def _letter(self, row: Row, history: list[str], text: str, reply: Reply) -> str | None:
        has_documents = self._service.knowledge.in_use
        try:
            passages = await self._passages(row, reply) if has_documents else []
        except Failure:
            return None
        kind = reply.outcome.grounding.kind
        reference = None if has_documents else row.answer
        return await self._grader.grade(
            row.question, text, passages, kind, self._trial.tenant, history, reference
        )

    async def _passages(self, row: Row, reply: Reply) -> list[str]:
        """The reply's own evidence, and what a new search finds."""
        grounding = reply.outcome.grounding
        own = filter(None, map(self._service.knowledge.corpus.chunks.get, grounding.chunks))
        fresh, notes = await self._service.agent.given_for(self._request(row))
        passages = [chunk.passage for chunk in (*own, *fresh)]
        return list(dict.fromkeys([*passages, *grounding.notes, *notes]))

    def _require_a_grade(self, replies: list[Graded]) -> None:
        grades = {reply.grade for reply in replies}
        if grades == {Grade.failed}:
            raise StartError(f"the model answered no question: {replies[-1].reply}")
        if grades <= {Grade.failed, Grade.ungraded}:
            raise StartError(
                f"the grader, {self._grader_name}, gave no verdict on the first replies."
                " Name a model that can be reached and can judge, with --grader and --grader-url"
            )

    async def _money(self) -> Money:
        served = await self._service.operator.statistics.totals()
        spent = served.by_label("money_spent")
        with_grading = Totals(await self._grading_counters.totals()).by_label("money_spent")
        grading = sum(with_grading.values()) - sum(spent.values())
        return Money(spent=spent, saved=served.net_saving("money"), grading=max(grading, 0))


def _warnings(statistics: dict[str, Any]) -> list[str]:
    """Why the hits may be fewer than the config could give."""
    checker = statistics["checker"]
    warnings = []
    if not checker["on"] and checker["finding"]:
        warnings.append(f"The checker was not used: {checker['finding']}.")
    if late := checker["outcomes"].get("late"):
        warnings.append(f"Checks that took longer than checker.deadline: {late}.")
    return warnings
