"""A pin is an operator's answer: whom it holds for, how a lookup finds it, and for how long.

Pins stand in scopes of their own, which leave out a request's sampling settings.
"""

from collections.abc import Sequence
from typing import Any

from cag_serve.core.ids import digest_of
from cag_serve.core.tasks import Tasks
from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Passage, Wording, scope_of
from cag_serve.entries.review import ReviewQueue
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.corpus import Corpus
from cag_serve.knowledge.documents import Access
from cag_serve.text.words import sentences

NEAR_A_PIN = 0.6  # cosine, within which a new pin clears older answers
NEAREST = 64  # wordings of pins
# Parts of a scope, and options, by the names in its outline:
FENCES = ("namespace", "collections", "end user", "response_format", "n")  # no pin crosses these
PARTICULARS = ("tool results", "attachments")  # the question is then about them
CONVERSATION = (*PARTICULARS, "history", "context", "speaker")
TOOLS = ("tools", "tool_choice")
_WITHIN = ">"  # follows a narrow scope's digest, and comes before its tenant's scope of pins


def scopes_of(tenant: str, parts: dict[str, Any]) -> tuple[str, ...]:
    """Those that apply to a request: of its conversation, its system prompt, and its tenant."""
    named = dict(parts)
    options = named.pop("options", {})
    named |= {name: options[name] for name in (*FENCES, *TOOLS) if name in options}
    fences = {name: named[name] for name in FENCES if name in named}
    widest = scope_of(tenant, fences | {"pins": True}) if fences else tenant_pins(tenant)
    of_conversation = digest_of(named) + _WITHIN + widest
    needs_a_call = named.get("tool_choice") not in (None, "auto", "none")
    if needs_a_call or not named.keys().isdisjoint(PARTICULARS):
        return (of_conversation,)
    if prompt := named.get("system prompt"):
        return of_conversation, digest_of(prompt) + _WITHIN + widest, widest
    return of_conversation, widest


def tenant_pins(tenant: str) -> str:
    """The scope of the pins that no fence holds in."""
    return f"{tenant}:pins"


def is_narrow(scope: str) -> bool:
    """Whether it holds pins for one system prompt or conversation."""
    return _WITHIN in scope


def widened(scope: str) -> str:
    return scope.rpartition(_WITHIN)[2]


def find(
    table: EntryTable, scopes: Sequence[str], own_scope: str, question: str, is_later_turn: bool
) -> Wording | None:
    """The question's wording in the narrowest pinned entry that has it."""
    known = table.exact(own_scope, question)
    if known and known.entry.pinned:
        return known
    for scope in scopes:
        wording = table.exact(scope, question)
        pin = wording.entry.pinned if wording else None
        if wording is None or pin is None or is_overruled(table, scopes, pin):
            continue
        # The checker passed a link for a first turn.
        was_refused = known and known.verdict_on(pin) is False
        if wording.status != "linked" or not (was_refused or is_later_turn):
            return wording
    return None


def is_overruled(table: EntryTable, scopes: Sequence[str], wording: Wording) -> bool:
    """Whether it has a pin, for whose question a narrower of these scopes has another."""
    pin = wording.entry.pinned
    if pin is None or pin.entry.scope not in scopes:
        return False
    narrower = scopes[: scopes.index(pin.entry.scope)]
    others = (table.exact(scope, pin.question) for scope in narrower)
    return any(other and other.entry.pinned for other in others)


def any_near(table: EntryTable, scopes: Sequence[str], vector: Vectors, since: float) -> bool:
    """Whether a pin that was made since then may answer that question."""
    indexes = filter(None, map(table.indexes.get, scopes))
    return any(
        cosine >= NEAR_A_PIN and wording.entry.pinned and wording.entry.pinned.created >= since
        for index in indexes
        for wording, cosine in index.search(vector, NEAREST)
    )


def spelling_of(question: str) -> list[str]:
    """Without what differs when a question is typed again. "5 MB" is still not "5 Mb"."""
    words = question.rstrip(" ?.!？。！").split()
    spelt = []
    for before, word in zip(["", *words], words):
        is_a_unit = before[-1:].isdigit() or word[0].isdigit()
        is_typing = word.istitle() or (word.isupper() and not is_a_unit)
        spelt.append(word.lower() if is_typing else word)
    return spelt


def holds(pin: Wording, corpus: Corpus) -> bool:
    """While the passages that it was written over still stand."""
    return all(_stands(passage, pin.entry.tenant, corpus) for passage in pin.passages or ())


def _stands(passage: Passage, tenant: str, corpus: Corpus) -> bool:
    document = corpus.documents.get(passage.source)
    if document is None or not Access(tenant).allows(document.collection, document.tenants):
        return False
    chunks = corpus.chunks_of(passage.source)
    if any(chunk.text == passage.text for chunk in chunks):
        return True
    # An edit elsewhere in a long section moves the cuts between its chunks.
    section = [chunk.text for chunk in chunks if chunk.heading == passage.heading]
    present = {sentence for text in section for sentence in sentences(text)}
    return len(section) > 1 and present.issuperset(sentences(passage.text))


class Pins:
    """Suspends pins whose passages have gone, and brings them back when the passages return."""

    def __init__(self, table: EntryTable, review: ReviewQueue, tasks: Tasks) -> None:
        self._table = table
        self._review = review
        self._tasks = tasks

    def sources_changed(self, sources: list[str]) -> None:
        table = self._table
        citing = {wording for source in sources for wording in table.of_source.get(source, ())}
        for pin in citing:
            if pin is pin.entry.pinned and not table.pin_holds(pin):
                table.suspend(pin)
                self._tasks.spawn(self.report(pin, "a source changed"))
        changed = set(sources)
        for pin in list(table.suspended):
            if not changed.isdisjoint(pin.chunks or ()) and table.pin_holds(pin):
                self._restore(pin)

    async def report(self, pin: Wording, why: str) -> None:
        answer = await self._table.answers.get(pin)
        is_back = pin is pin.entry.pinned
        if answer and not is_back:
            self._review.unpinned(pin, answer.text, why)

    def _restore(self, pin: Wording) -> None:
        table = self._table
        if pin.entry.id in table.entries and table.entries[pin.entry.id].pinned:
            return  # an operator has corrected the entry again
        table.restore(pin)
        others = (w for w in table.in_scope(pin.entry.scope) if not w.entry.pinned)
        covered = [wording for wording in others if wording.verdict_on(pin)]
        table.retire(covered)
        table.regroup(covered, pin.entry.id)
        self._review.pin_is_back(pin)
