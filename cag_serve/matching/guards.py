"""Rules that no score overrides. Each names why two texts differ, or returns None."""

from collections import Counter

from cag_serve.matching.fingerprint import Fingerprint
from cag_serve.matching.roles import displaced, swapped
from cag_serve.text import lexicon

SMALL_EDIT = 2  # words added and removed
PROSE = 7  # content words
_IMPERSONAL = lexicon.CALENDAR | lexicon.QUANTITIES | {"not"}
_POINTED = frozenset({"when", "where", "who", "why"})
_OPEN_ENDED = frozenset({"what", "how", "much"})


def conflict(a: Fingerprint, b: Fingerprint) -> str | None:
    """Why `a` cannot be a rewording of `b`."""
    terse = is_small_edit(a, b) or min(len(a.words), len(b.words)) < PROSE
    if a.marks != b.marks or (terse and _counted_marks(a) != _counted_marks(b)):
        return "a number, date, code, symbol or negation differs"
    if not (a.names <= b.words and b.names <= a.words) or _capitals_differ(a, b):
        return "a name or unit differs"
    if a.payload.split() != b.payload.split() and (terse or a.opening == b.opening):
        return "the text filled into a template differs"
    if _asks_differ(a.asks, b.asks):
        return "another kind of question"
    if not terse:  # long and reworded throughout: words move and change for style alone
        moved = displaced(a, b, among=a.words) or swapped(a, b, among=a.names | a.marks)
        return "the same words in other roles" if moved else None
    if not (a.rare <= b.words and b.rare <= a.words):
        return "a name or unit differs"
    if opposed(a.features - b.features, b.features - a.features) or _stances_differ(a, b):
        return "opposite words"
    if swapped(a, b, among=a.words):
        return "the same words in other roles"
    perfect = {"has", "have"} & (a.stances | b.stances)  # "has won" is "did win"
    if is_small_edit(a, b) and _is_past(a) != _is_past(b) and not perfect:
        return "the tense differs"
    return None


def is_small_edit(a: Fingerprint, b: Fingerprint) -> bool:
    return len(a.words ^ b.words) <= SMALL_EDIT or a.words <= b.words or b.words <= a.words


def same_words(a: Fingerprint, b: Fingerprint) -> bool:
    return a.features == b.features


def opposed(only_a: frozenset[str], only_b: frozenset[str]) -> bool:
    """Whether a word that only one text has is the opposite of one that only the other has."""
    return _contrast(only_a, only_b, lexicon.CONTRASTS) or bool(_roots(only_a) & _roots(only_b))


def echoes(question: Fingerprint, answer: Fingerprint) -> frozenset[str]:
    """The names, numbers and addresses that an answer repeats from its question."""
    personal = question.names | question.rare | answer.names | question.marks - _IMPERSONAL
    return question.words & answer.words & personal


def turns_around(a: Fingerprint, b: Fingerprint, untested: set[str]) -> bool:
    """Whether an edit changes only polarity, roles or the kind of question."""
    only_a, only_b = a.features - b.features, b.features - a.features
    if opposed(only_a & untested, only_b) or opposed(only_a, only_b & untested):
        return True
    if a.words == b.words and (swapped(a, b, among=a.words) or _speakers_swapped(a, b)):
        return True
    if a.words == b.words and a.asks and b.asks and _POINTED >= a.asks | b.asks != a.asks:
        return True
    return a.words ^ b.words <= {"not"} and a.tokens.count("not") != b.tokens.count("not")


def tacks_on(longer: Fingerprint, shorter: Fingerprint) -> bool:
    added = len(longer.words - shorter.words)
    if longer.sentences > shorter.sentences:
        return added > len(shorter.words - longer.words)
    return shorter.words < longer.words and added >= 2


def says_more(wording: Fingerprint, question: Fingerprint) -> bool:
    """Whether `wording` has room for instructions that `question` lacks."""
    return (
        wording.sentences > question.sentences
        or question.words < wording.words
        or len(wording.words) > 1.25 * len(question.words) + 1
        or wording.payload not in ("", question.payload)
    )


def _stances_differ(a: Fingerprint, b: Fingerprint) -> bool:
    return _contrast(a.stances, b.stances, lexicon.STANCES) or _speakers_swapped(a, b)


def _speakers_swapped(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether "what do I call you" has become "what do you call me"."""
    return len(a.speakers) == 2 and a.speakers == b.speakers[::-1]


def _contrast(a: frozenset[str], b: frozenset[str], groups: list[frozenset[str]]) -> bool:
    only_a, only_b = a - b, b - a
    return any(only_a & group and only_b & group for group in groups)


def _counted_marks(text: Fingerprint) -> Counter[str]:
    return Counter(token for token in text.tokens if token in text.marks)


def _capitals_differ(a: Fingerprint, b: Fingerprint) -> bool:
    return any(x != y and x.lower() == y.lower() for x in a.cased - b.cased for y in b.cased)


def _asks_differ(a: frozenset[str], b: frozenset[str]) -> bool:
    """ "What is the fee" may be "how much is the fee"; neither is "when" or "is there"."""
    if a == b:
        return False
    return not a | b <= _OPEN_ENDED or a | b >= {"how", "much"}


def _is_past(text: Fingerprint) -> bool:
    return not lexicon.PAST.isdisjoint(text.tokens)


def _roots(words: frozenset[str]) -> frozenset[str]:
    stripped = {word.removeprefix(p) for word in words for p in lexicon.OPPOSING_PREFIXES}
    return words | {root for root in stripped if len(root) >= 3}
