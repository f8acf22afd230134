"""Does a question hold anything that the wordings of an answer lack?"""

from collections import Counter
from collections.abc import Iterable, Sequence

from cag_serve.entries.entry import Entry
from cag_serve.matching import guards
from cag_serve.matching.fingerprint import Fingerprint, is_framing
from cag_serve.text.words import search_terms

FEW_WORDS = 2
STRAY_WORDS = 1  # that a question may add beside common ones, where there is no checker
COMMON_FROM = 4  # entries
BROAD_FROM = 10  # wordings in different words, which show that the answer hangs on no single one
WORDINGS_READ = 100  # of an entry, the latest


def adds_to(
    asked: Fingerprint, known: Sequence[Fingerprint], common: frozenset[str] | None = None
) -> bool:
    """Whatever varies among the `known` wordings has been shown not to matter.

    With no checker to ask instead, it may also add words that are `common` to many entries.
    """
    untested = _lacked_by(known, asked.traits)
    untested |= {trait for trait in known[0].traits - asked.traits if _is_in_all(known, trait)}
    if untested and (common is None or _adds_more_than(common, asked, known, untested)):
        return True
    twins = [wording for wording in known if wording.words == asked.words]
    return bool(twins) and all(guards.differ_in_form(asked, twin) for twin in twins)


def common_words(entries: Iterable[Entry]) -> frozenset[str]:
    spread = Counter[str]()
    for entry in entries:
        wordings = entry.wordings[-WORDINGS_READ:]
        if len(wordings) > 1:
            spread.update({term for each in wordings for term in search_terms(each.question)})
    return frozenset(word for word, count in spread.items() if count >= COMMON_FROM)


def _adds_more_than(
    common: frozenset[str], asked: Fingerprint, known: Sequence[Fingerprint], untested: set[str]
) -> bool:
    new = untested & asked.words
    if len(new - common) > STRAY_WORDS or new & (asked.marks | asked.names):
        return True
    # Near misses lie a word or two from a known question, where the votes cannot see them.
    closest = min(known, key=lambda wording: len(wording.features ^ asked.features))
    if len(closest.words ^ asked.words) > guards.SMALL_EDIT and len(asked.words) > FEW_WORDS:
        return False
    if untested & (closest.words | closest.plurals) - common:  # it drops what all of them say
        return True
    if len({wording.words for wording in known}) >= BROAD_FROM:
        return any(map(is_framing, untested)) or guards.opposed(asked, closest)
    is_replaced = new and closest.words - asked.words
    return bool(is_replaced or new - common or guards.conflict(asked, closest))


def _lacked_by(known: Sequence[Fingerprint], traits: frozenset[str]) -> set[str]:
    return {trait for trait in traits if not any(trait in wording.traits for wording in known)}


def _is_in_all(known: Sequence[Fingerprint], trait: str) -> bool:
    return all(trait in wording.traits for wording in known)
