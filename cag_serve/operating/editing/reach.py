"""Whom an entry has served, as far back as the records go, and whom an edit would affect."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from cag_serve.cache.outline import names_in, only
from cag_serve.cache.pins import tenant_pins
from cag_serve.core.ids import show_id
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import ERASED, HASHED, Entry, Wording, is_personal
from cag_serve.entries.table import EntryTable
from cag_serve.operating.editing.pinning import PinPlan
from cag_serve.operating.excerpts import clipped
from cag_serve.store.schema import hits, requests
from cag_serve.store.store import Store

EXAMPLES = 5
MOST_NAMED = 200


@dataclass(eq=False)
class Reach:
    table: EntryTable
    store: Store
    pool: Pool

    async def of_a_drop(self, entry: Entry, withdrawn: Wording | None) -> dict[str, Any]:
        affected = _of_wordings([withdrawn]) if withdrawn else await self._of_entry(entry)
        return affected | _where(entry.tenant, entry.scope, entry.outline)

    async def of_a_pin(self, plan: PinPlan) -> dict[str, Any]:
        if plan.entry:
            affected = await self._of_entry(plan.entry)
        else:
            shown = ERASED if plan.question.startswith(HASHED) else plan.question
            affected = _of_wordings(plan.replaced, shown)
        entries = self.table.of_tenant.get(plan.tenant, ())
        reached = await self.pool.run(plan.home.reached, list(entries))
        prompts = {only(entry.outline or "", ["system prompt"]) for entry in reached}
        return (
            affected
            | {
                **_where(plan.tenant, plan.home.scope, plan.home.outline),
                "can_widen": plan.home.can_widen,
                "system_prompts": len(prompts - {""}),  # that stored answers in its reach have
                "cleared": questions_of(plan.cleared)[:MOST_NAMED],
                "cleared_count": len(questions_of(plan.cleared)),
            }
        )

    async def _of_entry(self, entry: Entry) -> dict[str, Any]:
        served = await self.served_by_meaning(entry)
        # One that has since become a wording is counted already, or belongs to another entry.
        unlinked = [question for question in served if not self.table.exact(entry.scope, question)]
        questions = list(dict.fromkeys(questions_of(entry.wordings) + unlinked))
        users = {wording.user for wording in entry.wordings} | await self.users_served(entry)
        return _of_wordings(entry.wordings) | {
            "entry_id": show_id(entry.id),
            "questions": len(questions),
            "examples": questions[:EXAMPLES],
            "users": len(users - {None}),
        }

    async def served_by_meaning(self, entry: Entry) -> dict[str, dict[str, Any]]:
        """By question, the latest first."""
        of_entry = select(hits.c.details, hits.c.created).where(hits.c.entry.in_(_ids_of(entry)))
        return await self.store.sift(
            of_entry.order_by(hits.c.created.desc()), _by_question, self.pool
        )

    async def users_served(self, entry: Entry) -> set[str | None]:
        ids = _ids_of(entry)
        by_meaning = select(hits.c.user).where(hits.c.entry.in_(ids))
        recently = select(requests.c.user).where(
            requests.c.tenant == entry.tenant, requests.c.entry.in_(ids)
        )
        return {row.user for row in await self.store.rows(by_meaning.union(recently))}


def questions_of(wordings: list[Wording]) -> list[str]:
    """The most used first."""
    by_use = sorted(wordings, key=lambda wording: -wording.hits)
    return list(dict.fromkeys(wording.shown_question for wording in by_use))


def _by_question(rows: Iterator[Row[Any]]) -> dict[str, dict[str, Any]]:
    served: dict[str, dict[str, Any]] = {}
    for row in rows:
        question = clipped(row.details["question"])
        first = {"question": question, "hits": 0, "last": row.created}
        served.setdefault(question, first)["hits"] += 1
    return served


def _of_wordings(wordings: list[Wording], *asked: str) -> dict[str, Any]:
    questions = list(dict.fromkeys([*asked, *questions_of(wordings)]))
    return {
        "entry_id": None,
        "wordings": len(questions),
        "questions": len(questions),
        "examples": questions[:EXAMPLES],
        "hits": sum(wording.hits for wording in wordings),
        "users": None,
        "pinned": any(wording.is_pinned or wording.entry.pinned for wording in wordings),
        "rewordings": True,
    }


def _where(tenant: str, scope: str, outline: str | None) -> dict[str, Any]:
    reach = "tenant" if scope == tenant_pins(tenant) else "scope"
    return {
        "tenant": tenant,
        "reach": "user" if is_personal(scope) else reach,
        "scoped_by": names_in(outline or ""),
    }


def _ids_of(entry: Entry) -> list[int]:
    """An entry that has been merged into it had the id of one of these wordings."""
    return [entry.id, *(wording.id for wording in entry.answering)]
