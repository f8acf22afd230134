"""Plans and learned templates that worked, kept for each tenant."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Row, select

from cag_serve.agent.attempt import Attempt
from cag_serve.agent.kept_plan import KeptPlan, survives_storage, versions_for
from cag_serve.agent.learning import LearnedTemplate, generalise
from cag_serve.agent.plan import Plan, only_searches
from cag_serve.agent.slots import Slots
from cag_serve.core.ids import is_erased, new_id
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Workers
from cag_serve.encoders.embedder import Embedder
from cag_serve.store.schema import plans
from cag_serve.store.store import Store, rows_with
from cag_serve.store.vectors import VectorIndex
from cag_serve.text.words import search_terms

MIN_COSINE = 0.88
NEIGHBOURS = 5
MAX_PLANS = 5000  # a tenant


class PlanCache:
    def __init__(
        self,
        store: Store,
        embedder: Embedder,
        ttl: float,
        clock: Callable[[], float],
        workers: Workers,
    ) -> None:
        self._store = store
        self._embedder = embedder
        self._ttl = ttl
        self._clock = clock
        self._workers = workers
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
        question = attempt.slots.question
        equal = (kept for kept in self._of(attempt) if kept.question == question)
        return next((kept for kept in equal if self._usable(kept, attempt)), None)

    async def searches_for_similar_question(self, attempt: Attempt) -> KeptPlan | None:
        tenant = attempt.request.tenant
        similar = await self._workers.for_misses.run(
            self._similar, self._questions[tenant], attempt.slots, tenant
        )
        return next((kept for kept in similar if self._usable(kept, attempt)), None)

    def templates(self, attempt: Attempt) -> list[KeptPlan]:
        """Those that fit the question, the surest first."""
        learned = (kept for kept in self._of(attempt) if kept.question is None)
        usable = (kept for kept in learned if self._usable(kept, attempt))
        fitting = (kept for kept in usable if kept.template.fill(attempt.slots))
        return sorted(fitting, key=lambda kept: kept.confidence, reverse=True)

    async def admit(self, plan: Plan, attempt: Attempt) -> None:
        slots = attempt.slots
        vector = await self._vector(slots.question, attempt.request.tenant)
        # Asked after the wait, so that no erasure can come between this and the writes.
        if not attempt.may_be_remembered or not survives_storage(plan):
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

    def _of(self, attempt: Attempt) -> list[KeptPlan]:
        return list(self._kept[attempt.request.tenant].values())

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
        alike = (kept for kept in self._of(attempt) if kept.question == question)
        if any(kept.template == template and self._usable(kept, attempt) for kept in alike):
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
        return await self._workers.for_misses.run(embed)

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
