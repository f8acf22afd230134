"""Builds the parts that answer a request, from the database up."""

import time
from collections.abc import Callable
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
from cag_serve.core.tasks import Backlog, Tasks
from cag_serve.core.workers import Workers
from cag_serve.encoders import models
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.loading import has_cuda
from cag_serve.engines.base import AbsentEngine, Engine
from cag_serve.engines.loading import Engines
from cag_serve.engines.metered import Meter
from cag_serve.entries.review import ReviewQueue
from cag_serve.entries.table import EntryTable
from cag_serve.fidelity.delivery import Fidelity
from cag_serve.knowledge.assembly import Library
from cag_serve.matching.assembly import Matching
from cag_serve.operating.proposals import Proposals
from cag_serve.serving.audits import Auditor
from cag_serve.serving.cache import Cache
from cag_serve.serving.draining import Draining
from cag_serve.serving.drift import DriftReports
from cag_serve.serving.first_turns import FirstTurns
from cag_serve.serving.flights import Flights
from cag_serve.serving.follow_ups import FollowUps
from cag_serve.serving.generation import Generator
from cag_serve.serving.keys import Keys
from cag_serve.serving.misses import Misses
from cag_serve.serving.recorder import Recorder
from cag_serve.serving.refresh import Refresher
from cag_serve.serving.router import Router
from cag_serve.serving.sharing import Sharing
from cag_serve.serving.usage import UsageLog
from cag_serve.settings import Settings
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.counters import Counters
from cag_serve.store.spending import Spending
from cag_serve.store.store import Store


class Parts:
    def __init__(
        self,
        settings: Settings,
        engine: Engine | None = None,
        clock: Callable[[], float] = time.time,
        embedder: Embedder | None = None,
        checker: Engine | None = None,
    ) -> None:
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
        self.knowledge.invalidations.listeners.append(self.keys.erase)
        self._build_agent()
        self._build_cache()
        self._build_serving()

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
        retriever = self.library.retriever
        self.planning = Planning(
            self.settings, self.planner_engine, retriever, self.embedder, self.counters, self.clock
        )
        self.agent = Agent(self.engine, retriever, self.planning, self.counters)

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

    def backlogs(self) -> dict[str, Backlog[Any]]:
        """Each may feed those after it."""
        return {
            "shadow_checks": self.follow_ups.shadow_checks,
            "audits": self.auditor.backlog,
            "foresight": self.first_turns.backlog,
            "sharing": self.sharing.backlog,
            "proposals": self.proposals.backlog,
            "learning": self.matching.learner.backlog,
        }
