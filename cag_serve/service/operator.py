"""Builds what an operator looks at the cache with, and changes it with."""

from functools import partial

from cag_serve.operating.browsing import Browser
from cag_serve.operating.editing.corrections import Corrections
from cag_serve.operating.editing.edits import Edits
from cag_serve.operating.editing.homes import Homes
from cag_serve.operating.editing.pinning import Pinning
from cag_serve.operating.editing.reach import Reach
from cag_serve.operating.editing.undoing import Undoing
from cag_serve.operating.erasure.erasure import Erasure
from cag_serve.operating.feedback import Feedback
from cag_serve.operating.fixes import Fixes
from cag_serve.operating.health import Health
from cag_serve.operating.load import Load
from cag_serve.operating.notes import ReplicaNotes
from cag_serve.operating.overview import Overview
from cag_serve.operating.requests import RecentRequests
from cag_serve.operating.retention import Retention
from cag_serve.operating.self_training import SelfTraining
from cag_serve.operating.spot_checks import SpotChecks
from cag_serve.operating.statistics import Statistics
from cag_serve.operating.unanswered import Unanswered
from cag_serve.service.parts import Parts
from cag_serve.serving.explanations import Explanations


class OperatorTools:
    def __init__(self, parts: Parts) -> None:
        settings = parts.settings
        labels = parts.matching.labels
        for_misses = parts.workers.for_misses
        self.feedback = Feedback(
            parts.table,
            parts.archive,
            parts.hits,
            labels,
            parts.review,
            parts.store,
            parts.changes,
            parts.clock,
        )
        self.retention = Retention(
            settings.cache, parts.table, parts.store, parts.workers.for_upkeep, parts.clock
        )
        self.requests = RecentRequests(parts.store, parts.table, for_misses, parts.recorder.save)
        self._build_editing(parts)
        self.spot_checks = SpotChecks(
            self.requests, self.feedback, labels, parts.store, parts.changes
        )
        self.explanations = Explanations(
            parts.cache, parts.table, labels, parts.matching.vectors, for_misses
        )
        limits = {
            "generations": parts.flights.places,
            "lookups": parts.candidates.places,
            "checks": parts.matching.checks.places,
        }
        self.load = Load(
            limits, parts.backlogs(), parts.workers, parts.store, parts.changes, parts.counters
        )
        self.statistics = Statistics(
            settings,
            parts.counters,
            parts.table,
            labels,
            parts.matching.exam,
            parts.matching.checks,
            parts.checker_engine.name if parts.checker_engine else None,
            parts.matching.verifier,
            parts.knowledge,
            parts.library.sources,
            parts.proposals,
            self.load,
        )
        self.notes = ReplicaNotes(
            parts.store,
            parts.changes,
            parts.proposals,
            parts.library.sources,
            self.load,
            parts.tasks,
        )
        self.overview = Overview(self.statistics, parts.keys.tenants)
        self.erasure = Erasure(
            settings,
            parts.table,
            parts.archive,
            parts.knowledge,
            labels,
            parts.store,
            parts.changes,
            self.overview.tenants,
            partial(parts.counters.add, "verifiers_erased"),
            parts.clock,
        )
        unanswered = Unanswered(parts.table, parts.knowledge, parts.matching.vectors, for_misses)
        self.fixes = Fixes(self.statistics, self.notes, unanswered, parts.store, parts.clock)
        parts.knowledge.invalidations.listeners += [self.notes.erase, self.overview.erase]
        self.health = Health(
            parts.engine, parts.knowledge, parts.changes, parts.tasks, parts.matching.exam
        )
        self.training = SelfTraining(settings, parts.store, parts.counters)

    def _build_editing(self, parts: Parts) -> None:
        table = parts.table
        pool = parts.workers.for_changes
        pinning = Pinning(
            parts.settings, table, parts.knowledge, parts.matching.vectors, pool, parts.clock
        )
        edits = Edits(table, parts.knowledge, parts.store, parts.changes, parts.clock)
        homes = Homes(parts.scopes, table, self.requests)
        reach = Reach(table, parts.store, parts.workers.for_misses)
        self.corrections = Corrections(
            table, parts.archive, homes, pinning, edits, reach, parts.review
        )
        self.undoing = Undoing(
            table,
            parts.knowledge,
            parts.coherency,
            homes,
            pinning,
            parts.review,
            parts.store,
            parts.changes,
            parts.clock,
        )
        self.browser = Browser(
            table, parts.scopes, reach, parts.store, parts.workers.for_misses, parts.clock
        )
