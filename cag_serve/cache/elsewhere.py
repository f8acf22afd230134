"""Finds the answer that a miss would have had, but for its scope."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from cag_serve.cache.lookup import OTHER_SCOPE, Lookup, Refusal
from cag_serve.cache.outline import NAMED_OPTIONS, differences, outline_of
from cag_serve.core.vectors import Vectors
from cag_serve.entries.entry import Wording
from cag_serve.entries.table import EntryTable

SCOPES_SEARCHED = 8  # of a tenant's, those that were written to last
REWORDING = 0.8  # cosine
# What an application sets. Any other part may be one end user's own.
_SETTINGS = NAMED_OPTIONS | {"options", "model", "system prompt", "text completion"}


@dataclass(eq=False)
class Elsewhere:
    table: EntryTable
    clock: Callable[[], float]
    _latest: defaultdict[str, LRUCache[str, None]] = field(
        default_factory=lambda: defaultdict(lambda: LRUCache(SCOPES_SEARCHED))
    )

    def __post_init__(self) -> None:
        self.table.on_placed.append(self._note)

    def other_scopes(self, lookup: Lookup) -> list[str]:
        searched = {lookup.scope, *lookup.place.pins, *lookup.place.wider}
        return [scope for scope in self._latest.get(lookup.tenant, ()) if scope not in searched]

    def twin(self, lookup: Lookup) -> Refusal | None:
        """The very same question."""
        searched = lookup.scope, *lookup.place.pins
        twins = self.table.in_any_scope(lookup.tenant, lookup.question)
        return self._closest([w for w in twins if w.entry.scope not in searched], lookup)

    def rewording(
        self, lookup: Lookup, scopes: list[str], vector: Vectors | None
    ) -> Refusal | None:
        """Runs in a thread."""
        if vector is None:
            return None
        indexes = filter(None, map(self.table.indexes.get, scopes))
        found = [pair for index in indexes for pair in index.search(vector, 1)]
        return self._closest([wording for wording, cosine in found if cosine >= REWORDING], lookup)

    def _note(self, wording: Wording) -> None:
        if wording.outline is not None:
            self._latest[wording.entry.tenant][wording.entry.scope] = None

    def _closest(self, wordings: list[Wording], lookup: Lookup) -> Refusal | None:
        """Of those with a live answer, the one whose scope is most like the request's."""
        live = [wording for wording in wordings if wording.entry.is_live(self.clock())]
        if not live:
            return None
        ours = outline_of(lookup.place.parts)
        outlines = {wording: wording.entry.outline for wording in live}
        apart = {
            w: differences(ours, theirs) for w, theirs in outlines.items() if theirs is not None
        }
        closest = min(apart, key=lambda wording: len(apart[wording]), default=live[0])
        parts = tuple(apart.get(closest, ()))
        is_anothers = closest.user != lookup.user
        is_private = is_anothers or not parts or not _SETTINGS.issuperset(parts)
        reason = f"{OTHER_SCOPE} ({', '.join(parts)})" if parts else OTHER_SCOPE
        return Refusal(closest, reason, parts, is_private)
