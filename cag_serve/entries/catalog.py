"""Entries in memory, with every index over them kept in step."""

from collections import Counter, defaultdict

from cag_serve.entries.entry import HASHED, Entry, Wording, hashed, plain_scope
from cag_serve.store.vectors import VectorIndex

SCOPES_OF_A_QUESTION = 8  # the latest, which are enough to tell why it missed in another


class Catalog:
    def __init__(self) -> None:
        self.wordings: dict[int, Wording] = {}
        self.entries: dict[int, Entry] = {}
        self.of_tenant: defaultdict[str, list[Entry]] = defaultdict(list)
        self.of_source: dict[str, set[Wording]] = {}
        self.indexes: dict[str, VectorIndex[Wording]] = {}
        self.stale: set[Entry] = set()  # waiting for the refresh
        self.bytes = 0
        self.bytes_of = Counter[str]()  # by tenant
        self._questions: dict[str, dict[str, Wording]] = {}
        # By tenant and question. A tenant's plain scope is left out, since it can be named.
        self._scoped: defaultdict[str, dict[str, tuple[Wording, ...]]] = defaultdict(dict)
        self._holds_hashes = False

    def __contains__(self, wording: Wording) -> bool:
        return self.wordings.get(wording.id) is wording

    def exact(self, scope: str, question: str) -> Wording | None:
        questions = self._questions.get(scope)
        if not questions:
            return None
        wording = questions.get(question)
        if wording is None and self._holds_hashes:
            return questions.get(hashed(question))
        return wording

    def in_any_scope(self, tenant: str, question: str) -> list[Wording]:
        plain = self.exact(plain_scope(tenant), question)
        return [*([plain] if plain else []), *self._scoped.get(tenant, {}).get(question, ())]

    def entry(self, id: int) -> Entry | None:
        """An entry's id is that of its first wording, so it still resolves after a merge."""
        return self.entries.get(id) or (self.wordings[id].entry if id in self.wordings else None)

    def in_scope(self, scope: str) -> list[Wording]:
        return list(self._questions.get(scope, {}).values())

    def add(self, wording: Wording) -> None:
        self.wordings[wording.id] = wording
        self._questions.setdefault(wording.entry.scope, {})[wording.question] = wording
        self._holds_hashes |= wording.question.startswith(HASHED)
        if wording.entry.scope != plain_scope(wording.entry.tenant):
            scoped = self._scoped[wording.entry.tenant]
            latest = (wording, *scoped.get(wording.question, ()))
            scoped[wording.question] = latest[:SCOPES_OF_A_QUESTION]
        self.bytes += wording.size
        self.bytes_of[wording.entry.tenant] += wording.size
        for source in wording.chunks or ():
            self.of_source.setdefault(source, set()).add(wording)
        self._join(wording, wording.entry)

    def remove(self, wording: Wording) -> None:
        scope = wording.entry.scope
        del self.wordings[wording.id], self._questions[scope][wording.question]
        scoped = self._scoped[wording.entry.tenant]
        if others := tuple(w for w in scoped.pop(wording.question, ()) if w is not wording):
            scoped[wording.question] = others
        self.bytes -= wording.size
        self.bytes_of[wording.entry.tenant] -= wording.size
        for source in wording.chunks or ():
            self.of_source[source].discard(wording)
            if not self.of_source[source]:
                del self.of_source[source]
        self._leave(wording)
        if not self._questions[scope]:
            del self._questions[scope]
            self.indexes.pop(scope, None)
        elif scope in self.indexes:
            self.indexes[scope].remove(wording)

    def move(self, wording: Wording, entry_id: int) -> None:
        old = wording.entry
        if old.id != entry_id:
            pinned = old.pinned is wording
            self._leave(wording)
            self._join(wording, Entry(entry_id, old.tenant, old.scope))
            if pinned:
                wording.entry.pinned = wording

    def _join(self, wording: Wording, wanted: Entry) -> None:
        entry = self.entries.setdefault(wanted.id, wanted)
        wording.entry = entry
        if not entry.wordings:
            entry.slot = len(self.of_tenant[entry.tenant])
            self.of_tenant[entry.tenant].append(entry)
        entry.wordings.append(wording)
        if wording.status != "linked":
            entry.answering.append(wording)
        entry.hits += wording.hits
        entry.used = max(entry.used, wording.used)

    def _leave(self, wording: Wording) -> None:
        entry = wording.entry
        # A new list, since a matching thread may be reading the old one.
        entry.wordings = [other for other in entry.wordings if other is not wording]
        entry.answering = [other for other in entry.answering if other is not wording]
        entry.hits -= wording.hits
        if entry.pinned is wording:
            entry.pinned = None
        if not entry.wordings:
            siblings = self.of_tenant[entry.tenant]
            last = siblings[-1]
            last.slot = entry.slot
            siblings[entry.slot] = last
            siblings.pop()
            del self.entries[entry.id]
            self.stale.discard(entry)
