"""Plans and learned templates that worked, kept for each tenant."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from sqlalchemy import Row, select

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.plan import Plan, only_searches
from cag_serve.agent.slots import Slots
from cag_serve.agent.templates import LearnedTemplate, generalise
from cag_serve.agent.tools import BUILT_IN, Tool
from cag_serve.core.ids import is_erased, new_id
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.encoders.embedder import Embedder
from cag_serve.store.schema import plans
from cag_serve.store.store import Store, rows_with
from cag_serve.store.vectors import VectorIndex
from cag_serve.text.words import search_terms

MIN_CONFIDENCE = 0.5
MIN_COSINE = 0.88
NEIGHBOURS = 5
MAX_PLANS = 5000  # a tenant


@dataclass(eq=False, slots=True)
class KeptPlan:
    id: int
    tenant: str
    user: str | None  # a pseudonym
    created: float
    question: str | None  # None for a template
    template: LearnedTemplate
    versions: dict[str, str]  # of the tools that it uses, and of those that the planner passed over
    successes: int = 1
    failures: int = 0
    collections: list[str] | None = None  # that its request was held to

    @classmethod
    def from_row(cls, row: Row[Any]) -> "KeptPlan":
        details = row.details | {"template": LearnedTemplate(**row.details["template"])}
        return cls(row.id, row.tenant, row.user, row.created, **details)

    @property
    def confidence(self) -> float:
        """The share of its uses that worked, by Laplace's rule of succession."""
        return (self.successes + 1) / (self.successes + self.failures + 2)

    @property
    def details(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "template": self.template.model_dump(),
            "versions": self.versions,
            "successes": self.successes,
            "failures": self.failures,
            "collections": self.collections,
        }

    def holds_with(self, tools: Mapping[str, Tool]) -> bool:
        """Not if a tool has come, changed or begun to act since the planner chose."""
        steps = self.template.steps
        return (
            self.confidence >= MIN_CONFIDENCE
            and all(step.tool in tools and tools[step.tool].read_only for step in steps)
            and self.versions == versions_for(steps, tools)
        )


def versions_for(plan: Plan, tools: Mapping[str, Tool]) -> dict[str, str]:
    names = {step.tool for step in plan} | (tools.keys() - BUILT_IN.keys())
    return {name: tools[name].version for name in names}


def survives_storage(plan: Plan) -> bool:
    """The database's JSON holds no integer beyond 64 bits, and no infinity."""
    arguments = [step.arguments for step in plan]
    try:
        return bool(orjson.loads(orjson.dumps(arguments)) == arguments)
    except orjson.JSONEncodeError:
        return False


class PlanCache:
    def __init__(
        self, store: Store, embedder: Embedder, ttl: float, clock: Callable[[], float], pool: Pool
    ) -> None:
        self._store = store
        self._embedder = embedder
        self._ttl = ttl
        self._clock = clock
        self._pool = pool
        self._kept: defaultdict[str, dict[int, KeptPlan]] = defaultdict(dict)
        self._questions: defaultdict[str, VectorIndex[KeptPlan]] = defaultdict(VectorIndex)

    async def load(self) -> None:
        current = select(plans).where(plans.c.created > self._clock() - self._ttl)
        await self._absorb(await self._store.rows(current.order_by(plans.c.created)))

    async def follow(self, ids: list[int], position: int) -> None:
        rows = await self._store.run(lambda db: rows_with(db, plans.c.id, ids))
        await self._absorb(rows)
        deleted = set(ids) - {row.id for row in rows}
        for of_tenant in self._kept.values():
            for id in deleted & of_tenant.keys():
                self._forget(of_tenant[id])

    def for_equal_question(self, attempt: Attempt) -> KeptPlan | None:
        return next(self._for(attempt.slots.question, attempt), None)

    async def searches_for_similar_question(self, attempt: Attempt) -> KeptPlan | None:
        tenant = attempt.request.tenant
        similar = await self._pool.run(
            self._similar, self._questions[tenant], attempt.slots, tenant
        )
        return next((kept for kept in similar if self._usable(kept, attempt)), None)

    def templates(self, attempt: Attempt) -> list[KeptPlan]:
        """The surest first."""
        return sorted(self._for(None, attempt), key=lambda kept: kept.confidence, reverse=True)

    async def admit(self, plan: Plan, attempt: Attempt) -> None:
        slots = attempt.slots
        vector = await self._vector(slots.question, attempt.request.tenant)
        # Asked after the wait, so that no erasure can come between this and the writes.
        if not attempt.may_record() or not survives_storage(plan):
            return
        whole = LearnedTemplate(intent=slots.intent, steps=plan)
        self._add(slots.question, whole, vector, attempt)
        if template := generalise(plan, slots):
            self._add(None, template, None, attempt)

    def note(self, kept: KeptPlan, worked: bool) -> None:
        if worked:
            kept.successes += 1
        else:
            kept.failures += 1
        self._store.update(plans, kept.id, details=kept.details)

    def erase(self, tenant: str, user: str | None) -> None:
        """`user` is a pseudonym, or None for the whole tenant."""
        for kept in list(self._kept[tenant].values()):
            if is_erased(kept.user, user):
                self._delete(kept)

    def _for(self, question: str | None, attempt: Attempt) -> Iterator[KeptPlan]:
        """The usable plans for this very question, or for None the templates."""
        plans = list(self._kept[attempt.request.tenant].values())
        return (kept for kept in plans if kept.question == question and self._usable(kept, attempt))

    def _usable(self, kept: KeptPlan, attempt: Attempt) -> bool:
        is_recent = self._clock() - kept.created < self._ttl
        is_theirs = kept.collections == _collections_of(attempt)
        return is_recent and is_theirs and kept.holds_with(attempt.tools)

    def _similar(
        self, questions: VectorIndex[KeptPlan], slots: Slots, tenant: str
    ) -> list[KeptPlan]:
        encoder = self._embedder.encoder
        if not encoder.reads(slots.question) or not encoder.reads_language(slots.question):
            return []
        near = questions.search(self._embedder.vector(slots.question, tenant=tenant), NEIGHBOURS)
        close = [kept for kept, cosine in near if cosine >= MIN_COSINE]
        return [kept for kept in close if self._same_searches(kept, slots)]

    def _same_searches(self, kept: KeptPlan, slots: Slots) -> bool:
        """Whatever the plan took from its own question must be in this one too."""
        steps = kept.template.steps
        if not kept.question or not only_searches(steps) or kept.template.intent != slots.intent:
            return False
        queries = " ".join(text for step in steps for text in step.texts)
        taken = set(search_terms(queries)) & set(search_terms(kept.question))
        return taken <= set(search_terms(slots.question))

    def _add(
        self,
        question: str | None,
        template: LearnedTemplate,
        vector: Vectors | None,
        attempt: Attempt,
    ) -> None:
        if any(kept.template == template for kept in self._for(question, attempt)):
            return
        tenant = attempt.request.tenant
        user = attempt.request.pseudonyms
        versions = versions_for(template.steps, attempt.tools)
        kept = KeptPlan(new_id(), tenant, user, self._clock(), question, template, versions)
        kept.collections = _collections_of(attempt)
        self._store.insert(
            plans, id=kept.id, tenant=tenant, user=user, created=kept.created, details=kept.details
        )
        self._keep(kept, vector)

    async def _absorb(self, rows: Sequence[Row[Any]]) -> None:
        for row in rows:
            stored = KeptPlan.from_row(row)
            if known := self._kept[stored.tenant].get(stored.id):
                known.successes = stored.successes
                known.failures = stored.failures
            elif stored.question:
                self._keep(stored, await self._vector(stored.question, stored.tenant))
            else:
                self._keep(stored, None)

    async def _vector(self, question: str, tenant: str) -> Vectors:
        embed = partial(self._embedder.vector, question, tenant=tenant)
        return await self._pool.run(embed)

    def _keep(self, kept: KeptPlan, vector: Vectors | None) -> None:
        if vector is not None:
            self._questions[kept.tenant].add([kept], vector[None])
        of_tenant = self._kept[kept.tenant]
        of_tenant[kept.id] = kept
        if len(of_tenant) > MAX_PLANS:
            oldest = next(iter(of_tenant.values()))
            self._delete(oldest)

    def _delete(self, kept: KeptPlan) -> None:
        self._forget(kept)
        self._store.delete(plans, kept.id)

    def _forget(self, kept: KeptPlan) -> None:
        del self._kept[kept.tenant][kept.id]
        self._questions[kept.tenant].remove(kept)


def _collections_of(attempt: Attempt) -> list[str] | None:
    collections = attempt.request.collections
    return None if collections is None else sorted(collections)
