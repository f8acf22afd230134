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
from cag_serve.matching.by_judge import ByJudge
from cag_serve.matching.by_verdicts import ByVerdicts
from cag_serve.matching.checker import Checker
from cag_serve.matching.checks import Checks
from cag_serve.matching.decoys import Decoys
from cag_serve.matching.exam import Exam
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.judge import Judge
from cag_serve.matching.labels import Labels
from cag_serve.matching.learner import Learner
from cag_serve.matching.matcher import Matcher
from cag_serve.matching.objections import Objections
from cag_serve.matching.pricing import Pricing
from cag_serve.matching.questions import QuestionVectors
from cag_serve.matching.rewordings import Rewordings
from cag_serve.matching.texts import Texts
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
        checker_engine: Engine | None,
        counters: Counters,
        pool: Pool,
        clock: Callable[[], float],
    ) -> None:
        self._embedder = embedder
        self._pool = pool
        entailment = models.load_entailment(settings)
        self.verifier = models.VerifierInUse(settings, entailment)
        self.fingerprints = Fingerprinter(entailment.is_name, settings.cache.glossary)
        self.vectors = QuestionVectors(embedder, self.fingerprints)
        self.labels = Labels(
            table, store, settings.cache.error_budget, self._models_of, pool, clock
        )

        rewordings = Rewordings(embedder, entailment)
        objections = Objections(embedder, entailment, self.fingerprints, rewordings)
        texts = Texts(table, Absolutes(self.fingerprints), self.verifier)
        self.matcher = Matcher(
            table,
            self.vectors,
            self.fingerprints,
            ByVerdicts(table, self.vectors, self.fingerprints, objections, texts, Decoys(table)),
            ByJudge(self.vectors, self.fingerprints, rewordings, objections, texts),
        )

        prices = settings.checker_model().prices
        checker = Checker(checker_engine, prices, counters) if checker_engine else None
        checking = settings.checker or CheckerSettings()
        self.exam = Exam(checker, checking.qualify, checking.deadline)
        self.pricing = Pricing(checker)
        self.checks = Checks(checker, self.exam, self.labels, self.pricing, checking.deadline)
        self.judge = Judge(self.vectors, entailment, self.fingerprints)
        self.learner = Learner(
            table, self.matcher, self.judge, self.checks, self.labels, pool, clock
        )

    def prepare(self, entries: list[Entry]) -> None:
        """Reads the wordings of the entries used last, so that their first hits need not."""
        voters = (entry for entry in entries if len(entry.wordings) > 1)
        latest = heapq.nlargest(PREPARED, voters, key=lambda entry: entry.used)
        for wording in islice((w for entry in latest for w in entry.wordings), PREPARED):
            self.fingerprints.of(wording.question, tenant=wording.entry.tenant)

    async def take_up_verifier(self) -> None:
        if await self.verifier.take_up_newer(self._pool):
            self.labels.forget("verified")
            log.info("Now verifying with %s", self.verifier.name)

    def _models_of(self, kind: str) -> str:
        return self._embedder.identity + (self.verifier.name if kind == "verified" else "")
