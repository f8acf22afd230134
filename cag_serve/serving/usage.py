"""Counts what requests did, for the statistics and the dashboard."""

from functools import partial

from cag_serve.cache.lookup import OTHER_SCOPE, Lookup
from cag_serve.core.reply import Reply
from cag_serve.store.counters import Counters
from cag_serve.text.intent import intent_of


class UsageLog:
    def __init__(self, counters: Counters) -> None:
        self._counters = counters

    def looked_up(self, lookup: Lookup, seconds: float) -> None:
        self._counters.time("lookup", seconds)
        if lookup.elsewhere and lookup.storable:
            for part in lookup.elsewhere.differing:
                self._counters.add("splits", part, tenant=lookup.tenant)

    def failed(self, tenant: str) -> None:
        self._counters.add("failed", tenant=tenant)

    def served(self, lookup: Lookup, reply: Reply, seconds: float) -> None:
        count = partial(self._counters.add, tenant=lookup.tenant)
        outcome = reply.outcome
        count("requests", outcome.cache, intent_of(lookup.question))
        self._counters.time(outcome.cache, seconds, lookup.tenant)
        if hit := lookup.hit:
            count("tokens_saved", amount=hit.answer.usage.total)
            count("money_saved", amount=hit.wording.cost)
            count("seconds_saved", amount=hit.answer.seconds)
            self._counters.add("fidelity", str(outcome.fidelity))
            if outcome.cache == "semantic":
                count("semantic_hits", "checked" if outcome.checked else "free")
            if outcome.stale:
                count("served_stale")
        elif reply.collapsed:
            count("misses", "it joined a generation under way")
        else:
            count("misses", counted_reason(lookup))


def counted_reason(lookup: Lookup) -> str:
    return OTHER_SCOPE if lookup.elsewhere and not lookup.withheld else str(lookup.reason)
