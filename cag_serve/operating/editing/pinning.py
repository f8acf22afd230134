"""Works out all that a new pin changes, and then changes it in one step."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from cag_serve.cache.admission import chunks_by_source
from cag_serve.cache.pins import NEAR_A_PIN, spelling_of
from cag_serve.core.deltas import Usage
from cag_serve.core.ids import new_id
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.engines.upstream.usage import tokens_in
from cag_serve.entries.entry import HASHED, NEVER, Entry, Passage, Wording, hashed
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.matching.questions import QuestionVectors
from cag_serve.operating.editing.edits import Edit
from cag_serve.operating.editing.homes import Home
from cag_serve.settings import Settings
from cag_serve.text.words import sentences

MOST_CLEARED = 1000  # wordings of one scope, around one question
CLEARED_AROUND = 10  # of its wordings, the most used


class Ties(NamedTuple):
    """What a pin rests on."""

    chunks: Sequence[Chunk] = ()
    sources: Sequence[dict[str, Any]] = ()


class Asked(NamedTuple):
    scope: str
    question: str
    user: str | None


@dataclass(eq=False)
class PinPlan:
    tenant: str
    question: str
    user: str | None
    home: Home
    entry_id: int = field(default_factory=new_id)
    entry: Entry | None = None  # that it corrects as a whole
    spared: Entry | None = None  # that keeps its answer for its other questions
    written_over: Wording | None = None  # whose passages it rests on
    also: Asked | None = None  # a flagged question, which has left that entry
    # Filled in by `Pinning.complete`:
    vector: Vectors | None = None
    replaced: list[Wording] = field(default_factory=list)  # whose questions get its answer
    cleared: list[Wording] = field(default_factory=list)  # near ones, which would go before it


@dataclass(eq=False)
class Pinning:
    settings: Settings
    table: EntryTable
    knowledge: KnowledgeBase
    vectors: QuestionVectors
    pool: Pool
    clock: Callable[[], float]

    async def complete(self, plan: PinPlan) -> PinPlan:
        if self.settings.cache.semantic and not plan.question.startswith(HASHED):
            plan.vector = await self.pool.run(self.vectors.of, plan.question, plan.tenant)
        plan.replaced = self._replaced_by(plan)
        corrections = (w for w in plan.replaced if w.is_pinned and w.passages)
        plan.written_over = plan.written_over or next(corrections, None)
        plan.cleared = await self._in_the_way_of(plan)
        return plan

    async def carry_out(self, edit: Edit, plan: PinPlan, text: str) -> Wording:
        ties = await self._ties(plan.written_over)
        while unkept := edit.unkept(self._replaced_by(plan) + plan.cleared):
            await edit.keep(unkept)  # meanwhile, a question may join one of those entries
        # Nothing is awaited from here on, so no request sees half of the change.
        table = self.table
        replaced = self._replaced_by(plan)
        vectors = {wording: table.vector_of(wording) for wording in replaced}
        table.delete(filter(edit.is_present, replaced + plan.cleared))
        is_taken = plan.entry_id in table.entries
        entry = Entry(new_id() if is_taken else plan.entry_id, plan.tenant, plan.home.scope)
        pin, answer = self._written(plan, entry, text, ties)
        pin.hits = sum(w.hits for w in replaced if w.question == plan.question)
        edit.insert(pin, plan.vector, answer)
        for wording, vector in vectors.items():
            self._cover(edit, pin, wording.question, wording.user, wording.hits, vector)
        if plan.also:
            self._cover(edit, pin, plan.also.question, plan.also.user, 0, None)
        return pin

    def _replaced_by(self, plan: PinPlan) -> list[Wording]:
        """The question's wordings; and of a pin that it had, all of them."""
        table = self.table
        scopes = plan.home.supersedes
        wordings = list(plan.entry.wordings) if plan.entry else []
        wordings += filter(None, (table.exact(scope, plan.question) for scope in scopes))
        spelling = spelling_of(plan.question)
        pins = (w for w in table.in_scope(plan.home.scope) if w.is_pinned)
        wordings += [pin for pin in pins if spelling_of(pin.question) == spelling]
        if plan.also:
            known = (table.exact(scope, plan.also.question) for scope in (plan.also.scope, *scopes))
            wordings += filter(None, known)
        old_pins = [wording for wording in wordings if wording is wording.entry.pinned]
        for pin in table.suspended:
            is_of_the_entry = plan.entry and pin.entry.id == plan.entry.id
            is_its_question = spelling_of(pin.question) in (spelling, [hashed(plan.question)])
            if is_of_the_entry or (is_its_question and pin.entry.scope in scopes):
                old_pins.append(pin)
        for pin in old_pins:
            entry = table.entries.get(pin.entry.id)
            wordings += [pin, *(entry.wordings if entry and entry.pinned in (pin, None) else ())]
        return list(dict.fromkeys(wordings))

    async def _in_the_way_of(self, plan: PinPlan) -> list[Wording]:
        """Questions that may be rewordings of it. Each is looked up anew when it next comes."""
        table = self.table
        by_use = sorted(plan.replaced, key=lambda wording: -wording.hits)[:CLEARED_AROUND]
        vectors = [v for v in (plan.vector, *map(table.vector_of, by_use)) if v is not None]
        indexes = dict(table.indexes)

        def near(entries: list[Entry]) -> list[Wording]:
            scopes = {entry.scope for entry in plan.home.reached(entries)}
            found = [
                wording
                for index in filter(None, map(indexes.get, scopes))
                for vector in vectors
                for wording, cosine in index.search(vector, MOST_CLEARED)
                if cosine >= NEAR_A_PIN
            ]
            # A question that was declined may be in no index.
            declined = (
                w for e in entries if e.scope in scopes for w in e.answering if not w.answered
            )
            for wording in heapq.nlargest(MOST_CLEARED, declined, key=attrgetter("used")):
                own = self.vectors.of(wording.question, plan.tenant)
                if own is not None and max(float(own @ vector) for vector in vectors) >= NEAR_A_PIN:
                    found.append(wording)
            return found

        if not vectors:
            return []
        found = await self.pool.run(near, list(table.of_tenant.get(plan.tenant, ())))
        replaced = set(plan.replaced)
        return [
            wording
            for wording in dict.fromkeys(found)
            if wording in table
            and wording.status != "retired"
            and wording not in replaced
            and not (wording.entry.pinned or wording.entry is plan.spared)
        ]

    def _written(
        self, plan: PinPlan, entry: Entry, text: str, ties: Ties
    ) -> tuple[Wording, Answer]:
        usage = Usage(0, tokens_in(len(text.encode())))
        answer = Answer([text], usage, Grounding(self.knowledge.version, list(ties.sources)))
        now = self.clock()
        pin = Wording(
            id=new_id(),
            question=plan.question,
            entry=entry,
            created=now,
            expires=NEVER,
            deadline=NEVER,
            used=now,
            cost=self.settings.model.prices.of(0, usage.completion_tokens),
            size=len(orjson.dumps(answer)) + len(plan.question.encode()),
            digest=answer.digest,
            chunks=chunks_by_source(ties.chunks),
            user=plan.user,
            passages=[Passage(c.document.id, c.heading, c.text) for c in ties.chunks] or None,
            outline=plan.home.outline,
        )
        return pin, answer

    def _cover(
        self,
        edit: Edit,
        pin: Wording,
        question: str,
        user: str | None,
        hits: int,
        vector: Vectors | None,
    ) -> None:
        """Gives a question the pin's answer. The verdict brings it back after a suspension."""
        twin = self.table.exact(pin.entry.scope, question)
        if twin and twin.entry.pinned:
            return
        covered = Wording.without_answer(
            new_id(), question, pin.entry, "retired", user, self.clock()
        )
        covered.hits = hits
        covered.verdicts = {pin.id: True}
        edit.insert(covered, vector)

    async def _ties(self, wording: Wording | None) -> Ties:
        """The chunks that a wording's answer was written from, as they read now."""
        answer = await self.table.answers.get(wording) if wording else None
        if wording is None or answer is None or not answer.grounding.answered:
            return Ties()
        corpus = self.knowledge.corpus
        grounding = answer.grounding
        # A wrong answer may cite the wrong passage, so the question's best one counts too.
        rested_on = (
            [*grounding.cited, *grounding.chunks[:1]] if grounding.cited else grounding.chunks
        )
        chunks = [corpus.chunks[id] for id in rested_on if id in corpus.chunks]
        for passage in wording.passages or ():
            section = [c for c in corpus.chunks_of(passage.source) if c.heading == passage.heading]
            chunks += _holding(passage, section)
        access = Access(wording.entry.tenant)
        chunks = [c for c in chunks if access.allows(c.document.collection, c.document.tenants)]
        cited = {chunk.document.id for chunk in chunks}
        sources = [source for source in grounding.sources if source["id"] in cited]
        return Ties(list(dict.fromkeys(chunks)), sources)


def _holding(passage: Passage, section: list[Chunk]) -> list[Chunk]:
    """The chunks into which a passage has gone; all of its section, if it has been rewritten."""
    old = set(sentences(passage.text))
    return [chunk for chunk in section if not old.isdisjoint(sentences(chunk.text))] or section
