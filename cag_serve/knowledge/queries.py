"""What to search for in a message, which may hold pasted text and several questions."""

import re

from cag_serve.text.words import search_terms

QUERY_CHARACTERS = 300
READ_CHARACTERS = 100_000
PARTS = 3
PART_TERMS = 2  # at least
MOST_SYMBOLS_OF_PROSE = 0.04  # as a share of its characters

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])|\n+")
_NUMBER = re.compile(r"\d+")
_SYMBOL = re.compile(r"""[_=(){}\[\]<>/\\|@#`"*:;]|\w\.\w""")
_AND = re.compile(r" (?:and|also|plus|\+|&) |; |；|，(?:另外|还有|以及|并且)", re.I)


def gist_of(message: str, room: int = QUERY_CHARACTERS) -> str:
    """The message. Of a long one: its questions, then its prose, from both ends inwards."""
    if len(message) <= room:
        return message
    sentences = _by_promise(message)
    kept: dict[int, str] = {}
    for sentence, place in sentences.items():
        if len(sentence) > room and kept:
            continue
        kept[place] = _both_ends(sentence, room)
        room -= len(sentence) + 1
    return " ".join(kept[place] for place in sorted(kept))


def parts_of(message: str) -> list[str]:
    """The clauses that may each need a page of their own. The gist is not among them."""
    prose = [sentence for sentence in _by_promise(message) if _is_prose(sentence)]
    clauses = (clause.strip(" ,") for sentence in prose for clause in _AND.split(sentence))
    short = (clause for clause in clauses if len(clause) <= QUERY_CHARACTERS)
    whole = gist_of(message).strip(" ,\n")
    parts = (part for part in short if part != whole and len(search_terms(part)) >= PART_TERMS)
    return list(dict.fromkeys(parts))[:PARTS]


def _by_promise(message: str) -> dict[str, int]:
    """Each sentence and its place. Lines that differ only in numbers, as a log's do, count once."""
    by_shape: dict[str, str] = {}
    for piece in _SENTENCE_END.split(_both_ends(message, READ_CHARACTERS)):
        if sentence := piece.strip():
            by_shape.setdefault(_NUMBER.sub("", sentence), sentence)
    places = {sentence: place for place, sentence in enumerate(by_shape.values())}

    def promise(sentence: str) -> tuple[bool, bool, int]:
        from_an_end = min(places[sentence], len(places) - 1 - places[sentence])
        return sentence[-1] in "?？", _is_prose(sentence), -from_an_end

    return {each: places[each] for each in sorted(places, key=promise, reverse=True)}


def _is_prose(sentence: str) -> bool:
    symbols = len(_SYMBOL.findall(sentence))
    return sentence[-1] in "?？" or symbols <= MOST_SYMBOLS_OF_PROSE * len(sentence)


def _both_ends(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    each = (room - 1) // 2
    return f"{text[:each]} {text[-each:]}"
