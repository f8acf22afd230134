"""What an operator could mend, ranked by the money that each has cost."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

import orjson
from sqlalchemy import func, select

from cag_serve.core.ids import digest_of, show_id
from cag_serve.core.request import without
from cag_serve.entries.review import IS_OPEN
from cag_serve.knowledge.queries import gist_of
from cag_serve.operating.notes import Note, ReplicaNotes
from cag_serve.operating.statistics import Statistics
from cag_serve.operating.totals import Totals
from cag_serve.operating.unanswered import Topic, Unanswered, times_asked
from cag_serve.settings.base import DAY
from cag_serve.store.counters import HOUR, HOURS_A_DAY, Name
from cag_serve.store.schema import dismissals, reviews
from cag_serve.store.store import Store
from cag_serve.text.words import search_terms

QUESTIONS_SHOWN = 5  # of a topic
LONG_BACKLOG = 100
# The others are states that come and go, so a dismissal hides them for a day.
DISMISSED_FOR_GOOD = ("document", "skipped", "variable")

Kind = Literal[
    "task",
    "upstream",
    "refused",
    "checker",
    "variable",
    "skipped",
    "document",
    "review",
    "stale",
    "backlog",
]


@dataclass(frozen=True, slots=True)
class Fix:
    kind: Kind
    subject: str
    count: int  # of the requests, calls or items concerned
    money: float | None = None  # None where nothing prices it
    tenant: str | None = None  # None where it concerns them all
    details: dict[str, Any] = field(default_factory=dict)
    aliases: Sequence[str] = ()  # other subjects that it may have had when it was dismissed

    @property
    def ids(self) -> list[str]:
        """They end in the tenant, so that its erasure finds a dismissal."""
        digests = (digest_of([self.kind, subject]) for subject in self.aliases or [self.subject])
        return [f"{digest}.{self.tenant or ''}" for digest in digests]


@dataclass(eq=False)
class Fixes:
    statistics: Statistics
    notes: ReplicaNotes
    unanswered: Unanswered
    store: Store
    clock: Callable[[], float]

    async def report(
        self, tenant: str | None, limit: int, offset: int, dismissed: bool
    ) -> dict[str, Any]:
        counters = self.statistics.counters
        settings = self.statistics.settings.dashboard
        notes = await self.notes.of_all()
        topics = await self.unanswered.topics(tenant)
        today = await counters.by_hour(counters.hour() - HOURS_A_DAY + 1, None)
        answer_cost = _cost_of_an_answer(await self.statistics.totals())
        unanswered_cost = settings.unanswered_cost
        if unanswered_cost is None:
            unanswered_cost = answer_cost

        # Where money does not tell two apart, this order does.
        fixes = [
            *_stuck_tasks(notes),
            *_failed_calls(today, unanswered_cost),
            *self._checker(),
            *_variables(notes),
            *(_document(topic, unanswered_cost) for topic in topics),
            *await self._reviews(),
            *self._stale_entries(),
            *_backlogs(notes, Totals.summing(today.values())),
            *_skipped_files(notes, topics),
        ]
        wanted = [fix for fix in fixes if tenant is None or fix.tenant in (None, tenant)]
        wanted.sort(key=lambda fix: (fix.kind != "task", -(fix.money or 0)))
        hidden = {row.id: row.created for row in await self.store.rows(select(dismissals))}
        shown = [self._shown(fix, hidden) for fix in wanted]
        listed = [fix for fix in shown if fix["dismissed"] == dismissed]
        return {
            "object": "list",
            "data": listed[offset : offset + limit],
            "total": len(listed),
            "dismissed": sum(fix["dismissed"] for fix in shown),
            "currency": settings.currency,
            "unanswered_cost": unanswered_cost,
            "cost_is_assumed": settings.unanswered_cost is None,
            "skipped_unlisted": sum(note["skipped_unlisted"] for note in notes),
        }

    async def dismiss(self, id: str) -> None:
        self.store.delete(dismissals, id)
        tenant = id.partition(".")[2] or None
        self.store.insert(dismissals, id=id, tenant=tenant, user=None, created=self.clock())
        await self.store.execute()

    async def restore(self, id: str) -> None:
        await self.store.execute(dismissals.delete().where(dismissals.c.id == id))

    def _shown(self, fix: Fix, dismissed_at: dict[str, float]) -> dict[str, Any]:
        since = -math.inf if fix.kind in DISMISSED_FOR_GOOD else self.clock() - DAY
        dismissed = [id for id in fix.ids if dismissed_at.get(id, since) > since]
        shown = without(asdict(fix), "aliases")
        return shown | {"id": (dismissed or fix.ids)[0], "dismissed": bool(dismissed)}

    def _checker(self) -> Iterator[Fix]:
        standing = self.statistics.checker_standing()
        if standing["cause"] not in (None, "off", "sitting"):
            yield Fix("checker", standing["model"], 1, details={"why": standing["finding"]})
        for tenant in standing["too_dear_for"]:
            why = {"why": "a check costs as much as an answer"}
            yield Fix("checker", standing["model"], 1, tenant=tenant, details=why)

    async def _reviews(self) -> list[Fix]:
        query = (
            select(reviews.c.tenant, func.count().label("waiting"))
            .where(IS_OPEN)
            .group_by(reviews.c.tenant)
        )
        rows = await self.store.rows(query.order_by(func.count().desc(), reviews.c.tenant))
        return [Fix("review", "review", row.waiting, tenant=row.tenant) for row in rows]

    def _stale_entries(self) -> Iterator[Fix]:
        """Each costs a generation if it is asked for before its refresh."""
        costs: dict[str, list[float]] = {}
        for entry in self.statistics.table.stale:
            costs.setdefault(entry.tenant, []).extend(w.cost for w in entry.answering[-1:])
        details = {"refresh": self.statistics.settings.cache.refresh}
        for tenant, waiting in sorted(costs.items()):
            if len(waiting) >= LONG_BACKLOG:
                yield Fix("stale", "refresh", len(waiting), sum(waiting), tenant, details)


def _cost_of_an_answer(totals: Totals) -> float:
    return totals.of("money_spent", "miss") / max(totals.of("generations", "miss"), 1)


def _stuck_tasks(notes: list[Note]) -> Iterator[Fix]:
    stuck = Counter(trouble for note in notes for trouble in note["stuck"].items())
    for (name, cause), replicas in sorted(stuck.items()):
        yield Fix("task", name, replicas, details={"why": cause})


def _failed_calls(today: dict[int, dict[Name, float]], cost: float) -> Iterator[Fix]:
    totals = Totals.summing(today.values())
    families: dict[Kind, str] = {"upstream": "upstream_failures", "refused": "refused"}
    for kind, family in families.items():
        for subject, count in totals.counts(family).items():
            if not count:
                continue
            hours = (h for h, values in today.items() if Totals(values).counts(family).get(subject))
            causes = {
                name[2]: int(value)
                for name, value in sorted(totals.values.items())
                if name[:2] == (family, subject) and len(name) > 2
            }
            details = {"causes": causes, "last_hour": max(hours) * HOUR}
            yield Fix(kind, subject, count, count * cost, details=details)


def _variables(notes: list[Note]) -> Iterator[Fix]:
    alike: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for note in notes:
        for proposal in note["proposals"]:
            setting = orjson.dumps(proposal["variables"]).decode()
            alike.setdefault((proposal["tenant"], setting), []).append(proposal)
    for (tenant, setting), proposals in sorted(alike.items()):
        gained, misses, money = (
            sum(each[name] for each in proposals) for name in ("hits_gained", "misses", "money")
        )
        if gained:
            details = {"variables": proposals[0]["variables"], "misses": misses}
            yield Fix("variable", "cache.variables", gained, money, tenant, details, [setting])


def _skipped_files(notes: list[Note], topics: list[Topic]) -> Iterator[Fix]:
    """Only its name is known, which is too little to put a price on."""
    skipped = {id: why for note in notes for id, why in note["skipped"].items()}
    for id, why in sorted(skipped.items()):
        named = set(search_terms(PurePosixPath(id).stem))
        asked = sum(topic.times_asked for topic in topics if named & topic.reading.terms)
        yield Fix("skipped", id, asked, details={"why": why})


def _document(topic: Topic, cost: float) -> Fix:
    questions = [
        {
            "question": gist_of(w.shown_question),
            "asked": times_asked(w),
            "entry_id": show_id(w.entry.id),
        }
        for w in topic.wordings[:QUESTIONS_SHOWN]
    ]
    details = {"questions": questions, "wordings": len(topic.wordings), "pages": topic.pages}
    asked = topic.times_asked
    aliases = [wording.question for wording in topic.wordings]
    subject = gist_of(topic.wordings[0].shown_question)
    return Fix("document", subject, asked, asked * cost, topic.tenant, details, aliases)


def _backlogs(notes: list[Note], today: Totals) -> Iterator[Fix]:
    waiting: Counter[str] = Counter()
    for note in notes:
        waiting.update(note["backlog"])
    dropped = today.counts("dropped")
    for name in sorted(waiting.keys() | dropped.keys()):
        if dropped.get(name) or waiting[name] >= LONG_BACKLOG:
            yield Fix("backlog", name, waiting[name], details={"dropped": dropped.get(name, 0)})
