"""Whether two texts give their words the same roles, as far as word order shows it."""

from collections import Counter
from itertools import combinations

from cag_serve.matching.fingerprint import Fingerprint
from cag_serve.text.lexicon import PREPOSITIONS
from cag_serve.text.words import stem

_DIRECTIONS = ("to", "from", "than", "从", "到", "比")
_CLAUSE_JOINTS = frozenset({"but", "and", "or", "if", "when"})
_RELATIONS = ("after", "before", "than", "by")
_LINKS = PREPOSITIONS.union(_DIRECTIONS, _CLAUSE_JOINTS, _RELATIONS)


def swapped(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether a word has another role in `b`. A moved phrase is fine."""
    if _LINKS.isdisjoint(a.features | b.features):  # then only their order gives words a role
        return _in_order(a, b.words) != _in_order(b, a.words)
    return _governed_differently(a, b) or _crossed(a, b)


def regoverned(a: Fingerprint, b: Fingerprint) -> bool:
    """Whether a small word has changed what a word does, in texts that have the same words."""
    return _regoverned(a, b) or _regoverned(b, a)


def _regoverned(a: Fingerprint, b: Fingerprint) -> bool:
    governed_in_b = {word for small in PREPOSITIONS for word in _follows(b, small)}
    sources = _follows(a, "from") - _follows(b, "from")  # "from my doctor", "for my doctor"
    places = _follows(a, "to")  # "deliver to turkey", "deliver turkey"
    if sources & governed_in_b & a.words or places - governed_in_b:
        return True
    if (a.owners & a.words) - b.owners - governed_in_b and a.speakers != b.speakers:
        return True  # "can I use my wife's card", "can my wife use my card"
    if _scope(a, "only") != _scope(b, "only"):
        return True  # "can only members book", "can members only book"
    return not _CLAUSE_JOINTS.isdisjoint(a.tokens) and _scope(a, "not") != _scope(b, "not")


def _in_order(text: Fingerprint, words: frozenset[str]) -> list[str]:
    return list(dict.fromkeys(token for token in text.tokens if token in words & text.words))


def _scope(text: Fingerprint, word: str) -> set[str]:
    content = [token for token in text.tokens if token in text.words]
    return {after for token, after in zip(content, content[1:]) if token == stem(word)}


def _governed_differently(a: Fingerprint, b: Fingerprint) -> bool:
    """ "To York" and "from York"; "Ali left after Bo" and "after Ali, Bo left"."""
    turned = _follows(a, "to") & _follows(b, "from") | _follows(a, "from") & _follows(b, "to")
    if turned & a.words:
        return True
    for relation in _RELATIONS:
        objects = [_follows(text, relation) & a.words & b.words for text in (a, b)]
        if all(objects) and objects[0].isdisjoint(objects[1]):
            return True
    return False


def _crossed(a: Fingerprint, b: Fingerprint) -> bool:
    """ "Leeds beat York" and "York beat Leeds"."""
    repeated = {token for text in (a, b) for token, n in Counter(text.tokens).items() if n > 1}
    shared = [token for token in a.tokens if token in (a.words & b.words) - repeated]
    repeated &= a.words
    passive = ("by" in a.tokens) != ("by" in b.tokens)
    if passive and _agent_keeps_its_place(a, b, shared):
        return True
    for first, second in combinations(shared, 2):
        start = b.tokens.index(second)
        end = b.tokens.index(first)
        if start > end:
            continue
        between_a = set(a.tokens[a.tokens.index(first) + 1 : a.tokens.index(second)])
        between_a -= repeated
        between_b = set(b.tokens[start + 1 : end])
        if between_a == between_b and _is_a_list({first, second}, between_a, a):
            continue
        across_by = passive and "by" in between_a | between_b
        if across_by and not (between_a & between_b).intersection(_DIRECTIONS):
            continue
        if between_a & between_b or (
            between_a & a.words - b.words and between_b & b.words - a.words
        ):
            return True
        if not between_a and not between_b and _compound_turned(a, b, first, second):
            return True
    return False


def _is_a_list(members: set[str], joined_by: set[str], text: Fingerprint) -> bool:
    """ "Tea or coffee" and "Visa and Mastercard" have no order; "wash and dry" has."""
    if joined_by == {"and"}:
        return members <= text.names
    return joined_by == {"or"} and not members & text.marks


def _follows(text: Fingerprint, word: str) -> set[str]:
    return {after for token, after in zip(text.tokens, text.tokens[1:]) if token == word}


def _agent_keeps_its_place(a: Fingerprint, b: Fingerprint, shared: list[str]) -> bool:
    """ "A pays B" and "A is paid by B"."""
    agents = (_follows(a, "by") | _follows(b, "by")).intersection(shared) - a.marks
    return bool(agents) and shared == sorted(shared, key=b.tokens.index)


def _compound_turned(a: Fingerprint, b: Fingerprint, first: str, second: str) -> bool:
    """ "Milk chocolate" and "chocolate milk", but not "sort a list" and "a list is sorted"."""
    if (first in a.marks) != (second in a.marks):
        return False

    def adjacent(text: Fingerprint, left: str, right: str) -> bool:
        words = text.text.lower().split()
        return any(x.startswith(left) and y.startswith(right) for x, y in zip(words, words[1:]))

    return adjacent(a, first, second) and adjacent(b, second, first)
