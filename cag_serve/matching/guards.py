"""Rules that tell two texts apart. They only refuse: passing them shows nothing."""

import re

from cag_serve.matching.fingerprint import Fingerprint, lemma_of
from cag_serve.matching.roles import regoverned, swapped
from cag_serve.text import lexicon

SMALL_EDIT = 2  # words added and removed
PROSE = 6  # content words
SHORTEST_ROOT = 3  # letters
_VERB = re.compile(r"\b(?:i|we|you|how to) (\w+)")
_MODALS = frozenset({"can", "should", "must"})
_RIVAL_STANCES = (_MODALS, {"my", "your"}, {"time", "date"})
_OPEN_ENDED = frozenset({"what", "how", "much"})


def conflict(a: Fingerprint, b: Fingerprint) -> str | None:
    """Why `a` cannot be a rewording of `b`."""
    if a.marks != b.marks:
        return "a number, date, code, symbol or negation differs"
    if not (a.names <= b.words and b.names <= a.words) or capitals_differ(a, b):
        return "a name or unit differs"
    if a.payload.split() != b.payload.split():
        return "the text filled into a template differs"
    if asks_differ(a, b):
        return "another kind of question"
    if _replaces_a_thing(a, b):
        return "a word has taken the place of another"
    if opposed(a, b):
        return "opposite words"
    if in_other_roles(a, b):
        return "the same words in other roles"
    if stances_differ(a, b):
        return "the tense, the person or what can or must be differs"
    return None


def differ_in_form(a: Fingerprint, b: Fingerprint) -> bool:
    """For texts with the same words: in their roles, their capitals, or how often a mark stands."""
    marks = [sorted(token for token in text.tokens if token in text.marks) for text in (a, b)]
    return marks[0] != marks[1] or capitals_differ(a, b) or _change_roles(a, b)


def is_small_edit(a: Fingerprint, b: Fingerprint) -> bool:
    return len(a.words ^ b.words) <= SMALL_EDIT or a.words <= b.words or b.words <= a.words


def opposed(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether a word that only one text has is the opposite of one that only the other has."""
    only_a = a.features - b.features
    only_b = b.features - a.features
    if any(only_a & group and only_b & group for group in lexicon.CONTRASTS):
        return True
    return not _roots(only_a).isdisjoint(_roots(only_b))


def in_other_roles(a: Fingerprint, b: Fingerprint) -> bool:
    if min(len(a.words), len(b.words)) >= PROSE:  # too long for word order to be followed
        return a.tokens != b.tokens
    return _change_roles(a, b)


def _change_roles(a: Fingerprint, b: Fingerprint) -> bool:
    if swapped(a, b):
        return True
    speakers_swapped = len(a.speakers) == 2 and a.speakers == b.speakers[::-1]
    return speakers_swapped or (a.words == b.words and regoverned(a, b))


def stances_differ(a: Fingerprint, b: Fingerprint) -> bool:
    only_a = a.stances - b.stances
    only_b = b.stances - a.stances
    if any(only_a & group and only_b & group for group in _RIVAL_STANCES):
        return True
    if not is_small_edit(a, b):
        return False
    telling = {"past", "each", "only"}
    if a.asks <= {"whether", "who"}:  # "how can I" is "how do I", but "can it be" is not "is it"
        telling |= _MODALS
    if a.asks <= {"what", "much", "who", "whether"}:  # "when will it" is "when does it"
        telling.add("will")
    return not telling.isdisjoint(only_a | only_b)


def _replaces_a_thing(a: Fingerprint, b: Fingerprint) -> bool:
    """Small models take a baby for a child. They are right about what the asker wants to do."""
    ours, theirs = a.lemmas - b.lemmas, b.lemmas - a.lemmas
    return bool(ours and theirs) and not (ours <= _verbs(a) or theirs <= _verbs(b))


def _verbs(text: Fingerprint) -> set[str]:
    return set(map(lemma_of, _VERB.findall(text.text.lower())))


def capitals_differ(a: Fingerprint, b: Fingerprint) -> bool:
    return any(x != y and x.lower() == y.lower() for x in a.cased - b.cased for y in b.cased)


def asks_differ(a: Fingerprint, b: Fingerprint) -> bool:
    """ "What is the fee" may be "how much is the fee"; neither is "when" or "is there"."""
    if a.asks == b.asks:
        return False
    both = a.asks | b.asks
    return not both <= _OPEN_ENDED or both >= {"how", "much"}


def _roots(words: frozenset[str]) -> frozenset[str]:
    stripped = {word.removeprefix(p) for word in words for p in lexicon.OPPOSING_PREFIXES}
    return words | {root for root in stripped if len(root) >= SHORTEST_ROOT}
