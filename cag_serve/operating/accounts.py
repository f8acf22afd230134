"""An account of one lookup: why it hit or missed, what else it weighed, and what would change it."""

from collections.abc import Iterator
from typing import Any

from cag_serve.cache.advice import advice_on
from cag_serve.cache.lookup import Lookup
from cag_serve.core.ids import parse_id, show_id
from cag_serve.entries.entry import Entry, Wording
from cag_serve.entries.table import EntryTable
from cag_serve.matching.match import Offer

MOST_CONSIDERED = 5  # entries
_WHY_IT_HIT = {
    "exact": "the same question is stored",
    "equal": "it differs from a stored question only in spelling",
    "repeat": "this answer has been passed for the same question before",
    "checked": "the checker passed this answer for it",
    "rewording": "it rewords a stored question",
}
_BY_NEIGHBOURS = "this answer is known to serve the questions nearest to it"
_IF_WRONG = "If the answer is wrong, correct or drop its entry."
_IF_WRONG_HERE = (
    "If the answer does not serve this question, mark it wrong, and it is not sent for it again."
    " A lower cache.error_budget makes all matching stricter."
)
_VERDICTS = {
    True: "the checker said yes",
    None: "the checker found it right but incomplete",
    False: "the checker said no",
}


def why_it_hit(lookup: Lookup) -> str | None:
    if lookup.hit is None:
        return None
    why = _WHY_IT_HIT.get(lookup.hit.candidate.kind, _BY_NEIGHBOURS)
    return f"{why}, and the answer is pinned" if lookup.hit.wording.is_pinned else why


def advice_for(cache: str, reason: str | None) -> str | None:
    if reason:
        return advice_on(reason)
    return {"exact": _IF_WRONG, "semantic": _IF_WRONG_HERE}.get(cache)


def offered(lookup: Lookup) -> list[Offer]:
    """To the checker, in a check that is over or still to come."""
    judged = [offer for offer in lookup.match.offers if offer.wording.id in lookup.verdicts]
    return [lookup.unseen] if lookup.unseen else lookup.offers or judged


def considered(lookup: Lookup) -> list[dict[str, Any]]:
    """Stored questions by id alone, so that a record of them holds nobody else's text."""
    by_entry: dict[Entry, Wording] = {}
    for wording in _weighed(lookup):
        if len(by_entry) < MOST_CONSIDERED:
            by_entry.setdefault(wording.entry, wording)
    return [
        {
            "wording": show_id(wording.id),
            "entry_id": show_id(entry.id),
            "similarity": _similarity(wording, lookup),
            "confidence": _confidence(entry, lookup),
            "finding": _finding(wording, lookup),
        }
        for entry, wording in by_entry.items()
    ]


def with_questions(items: list[dict[str, Any]], table: EntryTable) -> list[dict[str, Any]]:
    """A question that is no longer stored is null."""
    shown = []
    for item in map(dict, items):
        wording = table.wordings.get(parse_id(item.pop("wording")))
        shown.append(item | {"question": wording and wording.shown_question})
    return shown


def _weighed(lookup: Lookup) -> Iterator[Wording]:
    match = lookup.match
    if hit := lookup.hit or lookup.withheld:
        yield hit.candidate.wording
    if lookup.unfit:
        yield lookup.unfit.wording
    if lookup.elsewhere:
        yield lookup.elsewhere.wording
    yield from (offer.wording for offer in offered(lookup) + match.offers)
    yield from match.cosines


def _similarity(wording: Wording, lookup: Lookup) -> float | None:
    if wording.question == lookup.question:
        return 1.0
    cosines = [cosine for w, cosine in lookup.match.cosines.items() if w.entry is wording.entry]
    return round(float(max(cosines)), 3) if cosines else None


def _confidence(entry: Entry, lookup: Lookup) -> float | None:
    match = lookup.match
    hit = lookup.hit or lookup.withheld
    rated = [hit.candidate] if hit else []
    rated += [offer.candidate for offer in match.offers]
    return next((round(float(c.confidence), 4) for c in rated if c.wording.entry is entry), None)


def _finding(wording: Wording, lookup: Lookup) -> str:
    entry = wording.entry
    match = lookup.match
    if hit := lookup.hit or lookup.withheld:
        if hit.candidate.wording.entry is entry:
            return "served" if lookup.hit else "it would have been served"
    if lookup.unfit and lookup.unfit.wording is wording:
        return lookup.unfit.reason
    if wording.id in lookup.verdicts:
        return _VERDICTS[lookup.verdicts[wording.id]]
    if lookup.elsewhere and lookup.elsewhere.wording is wording:
        return lookup.elsewhere.reason
    if entry in match.refusals:
        return match.refusals[entry]
    if _confidence(entry, lookup) is not None:
        return "not confident enough"
    return "too far off to weigh"
