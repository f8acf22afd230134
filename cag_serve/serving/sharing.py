"""Lets an answer that owes nothing to a prompt's variables serve their other values."""

from dataclasses import dataclass, field, replace

from cag_serve.cache.cases import Cases, dictates
from cag_serve.cache.hits import Hits
from cag_serve.cache.lookup import Lookup
from cag_serve.cache.variables import without_values
from cag_serve.core.ids import new_id
from cag_serve.core.tasks import Backlog
from cag_serve.core.workers import Pool
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.checks import Checks
from cag_serve.matching.match import Match, NewAnswer
from cag_serve.matching.matcher import Matcher
from cag_serve.matching.proofs import Variety, disproven_for, hold_other_facts, proven_for
from cag_serve.serving.generation import Generated

BACKLOG = 500
KEPT_FOR_HITS = 8.0  # of the allowance for checks
COMPARED = 4  # shared answers, the nearest
LONGEST_VALUE = 100  # characters; a longer one has room for instructions


@dataclass(eq=False)
class Sharing:
    table: EntryTable
    knowledge: KnowledgeBase
    hits: Hits
    matcher: Matcher
    cases: Cases
    checks: Checks
    pool: Pool
    backlog: Backlog[Generated] = field(init=False)
    variety: Variety = field(default_factory=Variety)

    def __post_init__(self) -> None:
        self.backlog = Backlog(self._share, BACKLOG)

    def generated(self, fresh: Generated) -> None:
        place = fresh.lookup.place
        if not (place.shared and fresh.stored and self.checks.are_on(fresh.lookup.tenant)):
            return
        is_general = (
            fresh.stored.vector is not None
            and fresh.answer.grounding.answered
            and not place.is_later_turn
        )
        are_short = all(len(value) <= LONGEST_VALUE for value in place.prompt.values.values())
        if is_general and are_short and len(fresh.answer.choices) == 1:
            self.backlog.offer(fresh)

    async def _share(self, fresh: Generated) -> None:
        """The fresh answer proves or disproves the shared ones near it, or becomes one itself."""
        assert fresh.stored and fresh.lookup.place.shared
        lookup = fresh.lookup
        text = without_values(fresh.answer.text, lookup.place.prompt.values.values())
        many = self.variety.note(fresh.lookup.place.shared, lookup.place.prompt.values)
        agreeing = None
        general = text or fresh.answer.text
        for wording in await self.pool.run(self._nearest, lookup, fresh.stored):
            if await self._compare(wording, general, lookup, many, may_agree=agreeing is None):
                agreeing = agreeing or wording
        if not self.knowledge.invalidations.may_record(lookup.request, lookup.version):
            return
        if agreeing:
            self.hits.link(replace(lookup, match=Match(fresh.stored.vector), verdicts={}), agreeing)
        elif text and fresh.stored.wording in self.table:
            self._copy(lookup, fresh.stored, text, many)

    def _nearest(self, lookup: Lookup, new: NewAnswer) -> list[Wording]:
        assert new.vector is not None
        near = self.matcher.neighbours(
            lookup.question, new.vector, [lookup.place.shared], None, None
        )
        entries = dict.fromkeys(wording.entry for wording in near.wordings) if near else {}
        live = (w for entry in entries for w in entry.answering if w.is_live(new.wording.created))
        return [wording for wording in live if not wording.is_pinned][:COMPARED]

    async def _compare(
        self, shared: Wording, fresh: str, lookup: Lookup, many: list[str], may_agree: bool
    ) -> bool:
        """Whether the shared answer holds for these values. One that does is enough to pay for."""
        values = lookup.place.prompt.values
        answer = await self.table.answers.get(shared)
        if answer is None:
            return False
        differs = await self.pool.run(hold_other_facts, answer.text, fresh)
        if differs is None:
            return False
        if answer.text != fresh:
            if dictates(lookup) or not (differs or (may_agree and self._can_spare_a_check(lookup))):
                return False
            # Only an answer to this question can prove or disprove anything.
            case = replace(
                self.cases.plain(lookup, [answer.text]), reference=None if differs else fresh
            )
            if await self.checks.letter_for(case, "variables") != "Y":
                return False
        # Read again, since another comparison may have changed it meanwhile.
        if shared in self.table and (answer := await self.table.answers.get(shared)):
            judged = disproven_for(answer, values) if differs else proven_for(answer, values, many)
            self.table.answers.save(shared, judged)
        return not differs

    def _can_spare_a_check(self, lookup: Lookup) -> bool:
        return self.checks.pricing.allowances[lookup.tenant].balance > KEPT_FOR_HITS

    def _copy(self, lookup: Lookup, new: NewAnswer, text: str, many: list[str]) -> None:
        place = lookup.place
        assert place.shared
        known = self.table.exact(place.shared, lookup.question)
        if known and (known.entry.pinned or known.is_live(new.wording.created)):
            return
        grounding = replace(new.answer.grounding, trace=None)
        answer = replace(new.answer, choices=[text], grounding=grounding, fields=[])
        answer = proven_for(answer, place.prompt.values, many)
        id = new_id()
        entry = Entry(id, lookup.tenant, place.shared)
        copy = replace(new.wording, id=id, entry=entry, digest=answer.digest, hits=0, verdicts=None)
        # Its request tells a correction where it belongs, and must hold none of the values.
        messages = [{"role": "user", "content": lookup.question}]
        request = replace(lookup.request, messages=messages, variables={}, marked_question=None)
        self.table.insert(copy, new.vector, answer, request)
