"""Builds one replica's parts, from the database up, and runs their background work."""

import asyncio
import gc
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from cag_serve.agent.agent import Agent
from cag_serve.agent.planning import Planning
from cag_serve.cache import pins
from cag_serve.cache.admission import Admission
from cag_serve.cache.archive.archive import Archive
from cag_serve.cache.boilerplate import Boilerplate
from cag_serve.cache.candidates import Candidates
from cag_serve.cache.cases import Cases
from cag_serve.cache.coherency import Coherency
from cag_serve.cache.elsewhere import Elsewhere
from cag_serve.cache.eviction import Eviction
from cag_serve.cache.finder import Finder
from cag_serve.cache.findings import Findings
from cag_serve.cache.freshness import Freshness
from cag_serve.cache.hits import Hits
from cag_serve.cache.scope import Scopes
from cag_serve.cache.setups import setup_of
from cag_serve.cache.volatility import Volatility
from cag_serve.core.batches import Batches
from cag_serve.core.errors import Failure, StartError
from cag_serve.core.tasks import Backlog, Tasks
from cag_serve.core.workers import Workers
from cag_serve.encoders import models
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.loading import has_cuda
from cag_serve.engines.absent import AbsentEngine
from cag_serve.engines.base import Engine
from cag_serve.engines.loading import Engines
from cag_serve.engines.metered import Meter
from cag_serve.entries.review import ReviewQueue
from cag_serve.entries.table import EntryTable
from cag_serve.fidelity.delivery import Fidelity
from cag_serve.knowledge.assembly import Library
from cag_serve.matching.assembly import Matching
from cag_serve.operating.browsing import Browser
from cag_serve.operating.comments import Comments
from cag_serve.operating.corrections import Corrections
from cag_serve.operating.edits import Edits
from cag_serve.operating.erasure.erasure import Erasure
from cag_serve.operating.feedback import Feedback
from cag_serve.operating.fixes import Fixes
from cag_serve.operating.health import Health
from cag_serve.operating.homes import Homes
from cag_serve.operating.load import Load
from cag_serve.operating.notes import ReplicaNotes
from cag_serve.operating.overview import Overview
from cag_serve.operating.pinning import Pinning
from cag_serve.operating.proposals import Proposals
from cag_serve.operating.reach import Reach
from cag_serve.operating.requests import RecentRequests
from cag_serve.operating.retention import Retention
from cag_serve.operating.self_training import SelfTraining
from cag_serve.operating.spot_checks import SpotChecks
from cag_serve.operating.statistics import Statistics
from cag_serve.operating.unanswered import Unanswered
from cag_serve.operating.undoing import Undoing
from cag_serve.serving.audits import Auditor
from cag_serve.serving.cache import Cache
from cag_serve.serving.draining import Draining
from cag_serve.serving.drift import DriftReports
from cag_serve.serving.explanations import Explanations
from cag_serve.serving.first_turns import FirstTurns
from cag_serve.serving.flights import Flights
from cag_serve.serving.follow_ups import FollowUps
from cag_serve.serving.generation import Generator
from cag_serve.serving.keys import Keys
from cag_serve.serving.misses import Misses
from cag_serve.serving.recorder import SAVE_EVERY, Recorder
from cag_serve.serving.refresh import Refresher
from cag_serve.serving.router import Router
from cag_serve.serving.sharing import Sharing
from cag_serve.serving.usage import UsageLog
from cag_serve.settings import Settings
from cag_serve.settings.base import DAY
from cag_serve.store.changelog import HEARTBEAT, POLL, ChangeLog
from cag_serve.store.counters import Counters
from cag_serve.store.spending import Spending
from cag_serve.store.store import Store

EXAM_WAIT = 20.0  # seconds; after that the server starts, and the exam goes on behind it
TIDY_EVERY = 600.0


class Service:
    def __init__(
        self,
        settings: Settings,
        engine: Engine | None = None,
        clock: Callable[[], float] = time.time,
        embedder: Embedder | None = None,
        checker: Engine | None = None,
    ) -> None:
        """Call inside the event loop that will serve, then `await start()`."""
        self.settings = settings
        self.clock = clock
        self.tasks = Tasks()
        self.workers = Workers()
        self.store = Store(settings.database)
        self.changes = ChangeLog(self.store)
        self.counters = Counters(self.store, clock, settings.cache.shadow)
        self.embedder = embedder or models.load_embedder(settings)
        self.spending = Spending(self.store, clock)
        self.keys = Keys(self.store, self.changes, clock)
        self._load_engines(engine, checker)
        self._one_off_tasks = Tasks()
        self.library = Library(settings, self.store, self.changes, self.embedder, self.workers)
        self.knowledge = self.library.knowledge
        self.knowledge.on_invalidation.append(self.keys.erase)
        self._build_agent()
        self._build_cache()
        self._build_serving()
        self._build_operating()

    def _load_engines(self, engine: Engine | None, checker: Engine | None) -> None:
        """No part gets an engine but through the meter."""
        settings = self.settings
        engines = Engines(settings, partial(self.counters.add, "upstream_failures"))
        metered = Meter(settings.auth, self.spending, settings.checker_model().prices).around
        engine = engine or engines.load(settings.model)
        checker = checker or engines.checker(engine)
        self.engine = self.planner_engine = metered(engine, settings.model)
        self.checker_engine: Engine | None = self.engine
        if checker is not engine:
            self.checker_engine = checker and metered(checker, settings.checker_model())
        if planner := settings.agent.planner:
            self.planner_engine = metered(engines.load(planner), planner)

    def _build_agent(self) -> None:
        self.planning = Planning(
            self.settings,
            self.planner_engine,
            self.knowledge,
            self.library.retriever,
            self.store,
            self.embedder,
            self.counters,
            self.clock,
            self.workers,
        )
        self.agent = Agent(
            self.engine,
            self.knowledge,
            self.library.retriever,
            self.planning,
            self.counters,
            self.workers,
        )

    def _build_cache(self) -> None:
        settings = self.settings
        for_misses = self.workers.for_misses
        self.table = EntryTable(
            self.store,
            settings.cache.hot_bytes,
            self.embedder,
            setup_of(settings, self.engine.name),
            lambda pin: pins.holds(pin, self.knowledge.corpus),
        )
        self.review = ReviewQueue(self.store, self.clock)
        self.matching = Matching(
            settings,
            self.table,
            self.store,
            self.embedder,
            self.library.retriever.models,
            self.checker_engine,
            self.engine if self._can_grade() else None,
            self.counters,
            self.workers.for_upkeep,
            self.clock,
        )
        self.coherency = Coherency(
            self.table,
            self.knowledge,
            self.library.retriever,
            pins.Pins(self.table, self.review, self._one_off_tasks),
            self.counters,
            self.workers,
            self._one_off_tasks,
        )
        self.archive = Archive(
            settings.cache,
            self.table,
            self.knowledge,
            self.store,
            self.counters,
            for_misses,
            self.clock,
        )
        self.eviction = Eviction(settings, self.table, self.archive.take)
        self.archive.on_recalled.append(self.eviction.make_room)
        self.scopes = Scopes(settings.model.is_personal, settings.cache.variables)
        self.hits = Hits(
            settings.cache, self.store, self.table, self.knowledge, self.eviction, self.clock
        )
        self.cases = Cases(self.agent, self.knowledge)
        self.findings = Findings(self.table, self.knowledge, self.matching.labels, self.hits)
        freshness = Freshness(self.table, self.knowledge, self.coherency, self.cases, self.clock)
        self.candidates = Candidates(
            settings.cache,
            self.table,
            self.archive,
            self.matching,
            freshness,
            self.cases,
            Elsewhere(self.table, self.clock),
            Batches(self.workers.for_hits),
        )
        self.finder = Finder(
            settings.cache.shadow,
            self.scopes,
            self.knowledge,
            self.candidates,
            freshness,
            self.cases,
            self.matching.checks,
            self.matching.labels,
            self.findings,
        )
        self.admission = Admission(
            settings,
            self.table,
            self.knowledge,
            self.coherency,
            self.eviction,
            self.matching.vectors,
            self.matching.checks,
            Volatility(self.embedder),
            Boilerplate(self.matching.vectors, for_misses),
            for_misses,
            self.clock,
        )

    def _build_serving(self) -> None:
        settings = self.settings
        matching = self.matching
        drift = DriftReports(self.table, self.review, self.counters)
        self.fidelity = Fidelity(settings, self.engine, self.agent.prompt_of, drift.add)
        self.flights = Flights(settings.limits.generations)
        self.draining = Draining(self.flights, settings.limits.shutdown)
        self.generator = Generator(
            self.agent,
            self.cases,
            self.admission,
            self.knowledge,
            matching.pricing,
            settings.model.prices,
            self.counters,
        )
        self.sharing = Sharing(
            self.table,
            self.knowledge,
            self.hits,
            matching.matcher,
            self.cases,
            matching.checks,
            self.workers.for_misses,
        )
        self.auditor = Auditor(
            settings.cache,
            not isinstance(self.engine, AbsentEngine),
            matching,
            self.cases,
            self.findings,
            self.generator,
            self.review,
            self.counters,
        )
        learner = matching.learner
        self.refresher = Refresher(
            self.table, self.finder, self.generator, learner, self.flights, self.clock
        )
        self.first_turns = FirstTurns(
            self.table, self.finder, self.generator, learner, self.sharing, self.clock
        )
        self.proposals = Proposals(self.workers.for_upkeep)
        self.follow_ups = FollowUps(
            self.finder, learner, self.auditor, self.sharing, self.first_turns, self.proposals
        )
        misses = Misses(
            settings.cache.shadow,
            self.knowledge,
            self.admission,
            self.generator,
            self.flights,
            self.follow_ups,
            self.planning,
        )
        self.cache = Cache(
            self.finder,
            self.hits,
            misses,
            self.fidelity,
            self.auditor,
            self.first_turns,
            UsageLog(self.counters),
        )
        is_recording = settings.cache.recent_requests > 0
        self.recorder = Recorder(
            is_recording, settings.cache.shadow, self.store, self.knowledge, self.clock
        )
        self.router = Router(
            settings.cache, self.cache, self.coherency, self.knowledge, self.engine, self.recorder
        )

    def _can_grade(self) -> bool:
        is_small = self.engine.is_local and not has_cuda()
        return not (is_small or isinstance(self.engine, AbsentEngine))

    def _build_operating(self) -> None:
        settings = self.settings
        labels = self.matching.labels
        for_misses = self.workers.for_misses
        self.feedback = Feedback(
            self.table, self.archive, self.hits, labels, self.review, self.store, self.changes
        )
        self.retention = Retention(
            settings.cache, self.table, self.store, self.workers.for_upkeep, self.clock
        )
        self.requests = RecentRequests(self.store, self.table, for_misses, self.recorder.save)
        self._build_editing()
        self.spot_checks = SpotChecks(
            self.requests, self.feedback, labels, self.store, self.changes
        )
        self.explanations = Explanations(
            self.cache, self.table, labels, self.matching.vectors, for_misses
        )
        limits = {
            "generations": self.flights.places,
            "lookups": self.candidates.places,
            "checks": self.matching.checks.places,
        }
        self.load = Load(
            limits, self._backlogs(), self.workers, self.store, self.changes, self.counters
        )
        self.statistics = Statistics(
            settings,
            self.counters,
            self.table,
            labels,
            self.matching.exam,
            self.matching.checks,
            self.checker_engine.name if self.checker_engine else None,
            self.matching.verifier,
            self.knowledge,
            self.library.sources,
            self.proposals,
            self.load,
        )
        self.notes = ReplicaNotes(
            self.store, self.changes, self.proposals, self.library.sources, self.load, self.tasks
        )
        self.overview = Overview(self.statistics, self.keys.tenants)
        self.erasure = Erasure(
            settings,
            self.table,
            self.archive,
            self.knowledge,
            labels,
            self.store,
            self.changes,
            self.overview.tenants,
            partial(self.counters.add, "verifiers_erased"),
            self.clock,
        )
        unanswered = Unanswered(self.table, self.knowledge, self.matching.vectors, for_misses)
        self.fixes = Fixes(self.statistics, self.notes, unanswered, self.store, self.clock)
        self.knowledge.on_invalidation += [self.notes.erase, self.overview.erase]
        self.comments = Comments(self.feedback, self.store, self.clock)
        self.health = Health(
            self.engine, self.knowledge, self.changes, self.tasks, self.matching.exam
        )
        self.training = SelfTraining(settings, self.store, self.counters)

    def _build_editing(self) -> None:
        table = self.table
        pool = self.workers.for_changes
        pinning = Pinning(
            self.settings, table, self.knowledge, self.matching.vectors, pool, self.clock
        )
        edits = Edits(table, self.knowledge, self.store, self.changes, self.clock)
        homes = Homes(self.scopes, table, self.requests)
        reach = Reach(table, self.store, self.workers.for_misses)
        self.corrections = Corrections(
            table, self.archive, homes, pinning, edits, reach, self.review
        )
        self.undoing = Undoing(
            table, self.knowledge, self.coherency, self.review, self.store, self.changes, self.clock
        )
        self.browser = Browser(
            table, self.scopes, reach, self.store, self.workers.for_misses, self.clock
        )

    async def start(self) -> "Service":
        try:
            await self._load()
            self.tasks.every(POLL, self.changes.poll)
            self.tasks.every(HEARTBEAT, self.changes.keep_lease)
            self.tasks.keep_running(self.matching.exam.sit)
            await self.erasure.repeat_the_forgotten()
            await self.library.start(self.tasks)
        except Exception as error:
            await self.close()
            if isinstance(error, Failure):
                raise StartError(str(error)) from None
            raise
        self._start_background_work()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.matching.exam.first_try.wait(), EXAM_WAIT)
        await self.changes.catch_up()
        return self

    async def settle(self) -> None:
        """Waits until the audits and the learner have nothing left to do."""
        for backlog in self._backlogs().values():
            await backlog.caught_up()
        await self.matching.labels.refit()

    async def tidy(self) -> None:
        await self.knowledge.forget_invalidations(older_than=self.settings.cache.max_ttl + DAY)
        if self.changes.is_leader:
            await self.retention.delete_the_old()
            await self.changes.prune()
            await self.counters.prune()
            await self.spending.prune()

    async def close(self) -> None:
        for tasks in (self.tasks, self._one_off_tasks, self.planning.tasks):
            await tasks.cancel()
        await self.archive.close()
        with suppress(Failure):
            await self.table.save_touches()
            await self.recorder.save()
            await self.load.count_losses()
            await self.counters.save()
            await self.spending.settle()
            await self.matching.labels.save_cutoffs()
            await self.changes.leave()
        await self.store.close()
        await self.planning.close()
        for engine in {self.engine, self.checker_engine or self.engine}:
            await engine.close()
        self.workers.close()

    async def _load(self) -> None:
        self.changes.follow("wordings", self.table.follow)
        self.changes.follow("labels", self.matching.labels.follow)
        self.changes.follow("plans", self.planning.cache.follow)
        self.changes.follow("archived", self.archive.ledger.follow)
        await self.changes.open(self.library.sources.places)
        await self.keys.load()
        await self.knowledge.load()
        gc.disable()  # a million new objects would each be scanned many times over
        try:
            repairs = await self.workers.for_upkeep.run(self.table.load, self.matching.vectors.of)
        finally:
            gc.enable()
        self.table.save(repairs)
        await self.archive.load()
        self.eviction.make_room(self.clock())
        await self.matching.labels.load()
        await self.workers.for_upkeep.run(self.matching.prepare, list(self.table.entries.values()))
        await self.planning.start()
        await self.changes.catch_up()

    def _backlogs(self) -> dict[str, Backlog[Any]]:
        """Each may feed those after it."""
        return {
            "shadow_checks": self.follow_ups.shadow_checks,
            "audits": self.auditor.backlog,
            "foresight": self.first_turns.backlog,
            "sharing": self.sharing.backlog,
            "proposals": self.proposals.backlog,
            "learning": self.matching.learner.backlog,
        }

    def _start_background_work(self) -> None:
        tasks = self.tasks
        for backlog in self._backlogs().values():
            tasks.keep_running(backlog.run)
        tasks.every(0.5, self.table.save_touches)
        tasks.every(1, self.load.count_losses)
        tasks.every(SAVE_EVERY, self.recorder.save)
        tasks.every(1, self.counters.save)
        tasks.every(5, self.spending.settle)
        tasks.every(3, self.notes.publish)
        tasks.every(0.5, self.matching.labels.refit)
        tasks.every(2, self.matching.take_up_verifier)
        tasks.every(60, self.matching.labels.save_cutoffs)
        tasks.every(min(TIDY_EVERY, self.settings.cache.retention / 2), self.tidy)
        tasks.every(10, self.erasure.review_the_verifier)
        tasks.every(10, self.changes.as_leader(self.retention.trim_logs))
        tasks.every(10, self.changes.as_leader(self.training.train_if_due))
        if self.settings.cache.archive:
            tasks.every(1, self.archive.probe)
            tasks.every(30, self.changes.as_leader(self.archive.tidy))
        if self.settings.cache.refresh:
            tasks.every(1, self.changes.as_leader(self.refresher.run))
