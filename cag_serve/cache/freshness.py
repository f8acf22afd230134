"""Whether a stored answer can be sent now, and still holds for the question's own evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cag_serve.cache.cases import Cases
from cag_serve.cache.coherency import NEW_SOURCE, Coherency, status_after
from cag_serve.cache.lookup import Lookup
from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Access
from cag_serve.knowledge.versions import named_in, other_editions
from cag_serve.matching.match import Candidate

OTHER_VERSION = "its answer is about another version"
TOO_OLD = "its answer is older than max-age"


@dataclass(eq=False)
class Freshness:
    table: EntryTable
    knowledge: KnowledgeBase
    coherency: Coherency
    cases: Cases
    clock: Callable[[], float]

    async def answer_of(self, wording: Wording, request: Request) -> Answer | str:
        """Or why there is none."""
        if blocked := self.why_not(wording, request):
            return blocked
        answer = await self.table.answers.get(wording)
        if answer is None:
            return "its answer could not be read"
        openings = answer.grounding.openings
        if not all(map(self._still_stands, openings)):
            return "its answer was retired"
        if openings and self._is_too_old(self.table.wordings[openings[0]], request):
            return TOO_OLD
        cap = request.max_tokens
        if answer.calls and cap and cap < answer.usage.completion_tokens:
            return "its tool call is longer than max_tokens"
        outdated = None
        if answer.grounding.version < self.knowledge.version and wording.status == "live":
            if request.controls.dry_run:
                outdated = await self.coherency.why_outdated(answer.grounding, request.tenant)
                if outdated:  # a copy, as `confirm` would leave it
                    entry = replace(wording.entry, pinned=None)
                    wording = replace(wording, entry=entry, status=status_after(outdated))
            else:
                outdated = await self.coherency.confirm(wording, answer.grounding)
        if blocked := self.why_not(wording, request):
            return outdated or blocked
        return answer

    def why_not(self, wording: Wording, request: Request) -> str | None:
        wording = wording.entry.pinned or wording
        now = self.clock()
        if wording.status == "retired":
            return "its answer was retired"
        if now >= wording.expires + request.controls.past_expiry:
            return "its answer expired"
        if wording.is_pinned and wording is not wording.entry.pinned:
            return "a source changed"
        if request.collections is not None and self._has_left_its_collections(wording, request):
            return "a source changed"
        if wording.status == "stale":
            # The notice that goes with a stale answer would break JSON.
            if request.wants_json or not self.coherency.may_serve_stale(wording):
                return "a source changed"
        if self._is_too_old(wording, request):
            return TOO_OLD
        return None

    def _is_too_old(self, wording: Wording, request: Request) -> bool:
        max_age = request.controls.max_age
        return max_age is not None and self.clock() - wording.created >= max_age

    def _still_stands(self, wording_id: int) -> bool:
        """An answer that was dropped, corrected or erased must not live on at the head of another."""
        opening = self.table.wordings.get(wording_id)
        return bool(opening and opening.status in ("live", "stale") and not opening.entry.pinned)

    def _has_left_its_collections(self, wording: Wording, request: Request) -> bool:
        """Pins, and answers that may be stale, outlast an edit that moves their page."""
        access = Access(request.tenant, request.collections)
        documents = filter(None, map(self.knowledge.corpus.documents.get, wording.chunks or ()))
        return not all(access.allows(each.collection, each.tenants) for each in documents)

    async def doubt_on(self, candidate: Candidate, answer: Answer, lookup: Lookup) -> str | None:
        """Why an answer that was written for another question cannot go unchecked any more."""
        grounding = answer.grounding
        if not grounding.searches or candidate.wording.status == "stale":
            return None
        if mixed := await self.version_doubt(answer, lookup):
            return mixed
        if link := candidate.link:  # the verdict holds while the evidence that it was given on does
            if link.evidence is None:
                return NEW_SOURCE
            return await self.coherency.why_outdated(link.evidence, lookup.tenant)
        if self.knowledge.corpus.newest(Access(lookup.tenant)) <= grounding.written:
            return None
        found = (await self.cases.evidence_for(lookup)).chunks
        best = (chunk for chunk in self.cases.chunks(found[:1]) if chunk.id not in grounding.chunks)
        return NEW_SOURCE if any(chunk.version > grounding.written for chunk in best) else None

    async def is_for_another_version(self, pin: Wording, lookup: Lookup) -> bool:
        """A pin is about the version of its pages, or else the one that its question names."""
        versioned = self.knowledge.corpus.versioned(Access.of(lookup.request))
        pages = [page.id for page in versioned if page.id in (pin.chunks or ())]
        if not (pages or (versioned and named_in(pin.question, versioned))):
            return False
        searches = (await self.cases.evidence_for(lookup)).searches
        query = searches[0][0] if searches else lookup.question  # it carries the version
        unwanted = other_editions(query, versioned)
        if pages:
            return not unwanted.isdisjoint(pages)
        return unwanted != other_editions(pin.question, versioned)

    async def version_doubt(self, answer: Answer, lookup: Lookup) -> str | None:
        """No verdict overrides this."""
        grounding = answer.grounding
        if not self.cases.versions_in(grounding.chunks):
            return None
        found = (await self.cases.evidence_for(lookup)).chunks
        rests_on = self.cases.versions_in(grounding.cited or grounding.chunks[:1])
        is_for_others = not rests_on <= self.cases.versions_in(found)
        lacks_its_own = not self.cases.versions_in(found[:1]) <= rests_on
        return OTHER_VERSION if is_for_others or lacks_its_own else None
