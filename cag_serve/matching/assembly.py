"""The parts that decide whether a stored answer serves a question, and that learn to."""

import heapq
import logging
from collections.abc import Callable
from itertools import islice

from cag_serve.core.workers import Pool
from cag_serve.encoders import models
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import Engine
from cag_serve.entries.entry import Entry
from cag_serve.entries.table import EntryTable
from cag_serve.matching.absolutes import Absolutes
from cag_serve.matching.checker import Checker
from cag_serve.matching.checks import Checks
from cag_serve.matching.exam import Exam
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.fit import VERIFIED
from cag_serve.matching.free_hits import FreeHits
from cag_serve.matching.grader import Grader
from cag_serve.matching.labels import Labels
from cag_serve.matching.learner import Learner
from cag_serve.matching.matcher import Matcher
from cag_serve.matching.pricing import Pricing
from cag_serve.matching.questions import QuestionVectors
from cag_serve.matching.rewordings import Rewordings
from cag_serve.settings import Settings
from cag_serve.settings.model import CheckerSettings
from cag_serve.store.counters import Counters
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

PREPARED = 4000  # wordings


class Matching:
    def __init__(
        self,
        settings: Settings,
        table: EntryTable,
        store: Store,
        embedder: Embedder,
        multilingual: models.DocumentModels,
        checker_engine: Engine | None,
        main_engine: Engine | None,
        counters: Counters,
        pool: Pool,
        clock: Callable[[], float],
    ) -> None:
        """`main_engine` grades; None where it is too small to."""
        self._embedder = embedder
        self._pool = pool
        entailment = models.load_entailment(settings)
        self.verifier = models.VerifierInUse(settings, entailment)
        self.fingerprints = Fingerprinter(entailment.is_name, settings.cache.glossary)
        self.vectors = QuestionVectors(embedder, multilingual, self.fingerprints)
        self.labels = Labels(
            table, store, settings.cache.error_budget, self._models_of, pool, clock
        )

        rewordings = Rewordings(embedder, entailment)
        free_hits = FreeHits(self.vectors, self.fingerprints, rewordings, self.verifier)
        self.matcher = Matcher(table, self.vectors, Absolutes(self.fingerprints), free_hits)
        prices = settings.checker_model().prices
        checker = Checker(checker_engine, prices, counters) if checker_engine else None
        checking = settings.checker or CheckerSettings()
        self.exam = Exam(checker, checking.qualify, checking.deadline)
        self.pricing = Pricing(checker)
        self.checks = Checks(checker, self.exam, self.pricing, checking.deadline)
        main = main_engine and Checker(main_engine, settings.model.prices, counters)
        grading = main or checker
        self._grader = Grader(grading, self.checks.background_deadline) if grading else None
        self.learner = Learner(table, self.matcher, self.checks, self.labels, pool, clock)

    @property
    def grader(self) -> Grader | None:
        """Only beside a checker that has passed its exam."""
        return self._grader if self.exam.is_passed else None

    def prepare(self, entries: list[Entry]) -> None:
        """Reads the wordings of the entries used last, so that their first hits need not."""
        voters = (entry for entry in entries if len(entry.wordings) > 1)
        latest = heapq.nlargest(PREPARED, voters, key=lambda entry: entry.used)
        for wording in islice((w for entry in latest for w in entry.wordings), PREPARED):
            self.fingerprints.of(wording.question, tenant=wording.entry.tenant)

    async def take_up_verifier(self) -> None:
        if await self.verifier.take_up_newer(self._pool):
            self.labels.forget(VERIFIED)
            log.info("Now verifying with %s", self.verifier.name)

    def _models_of(self, kind: str) -> str:
        return self._embedder.identity + (self.verifier.name if kind == VERIFIED else "")
