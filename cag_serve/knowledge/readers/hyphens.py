"""Tells a hyphen that only breaks a word at a line's end from one that belongs to it."""

import re
from functools import cache

from spellchecker import SpellChecker

BREAK = "\x02"  # stands for a hyphen at a line's end
LONGEST_HALF = 200  # characters

_BROKEN = re.compile(
    rf"(?<!\S)(\S{{1,{LONGEST_HALF}}}?){BREAK}(?:[ \n](?=([^\s{BREAK}]{{1,{LONGEST_HALF}}})))"
)
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_CONJUNCTIONS = ("and", "or", "to", "und", "oder")
_ADDRESS_OR_CODE = re.compile(r"[@/\d_]|\w\.\w")


def mend(text: str) -> str:
    if BREAK not in text:
        return text
    used = set(_WORD.findall(_BROKEN.sub("", text).lower()))

    def join(found: re.Match[str]) -> str:
        if found[2] in _CONJUNCTIONS and not _is_word((found[1] + found[2]).lower(), used):
            return f"{found[1]}- "  # as in "pre- and post-war"
        return found[1] + ("-" if _is_real(found[1], found[2], used) else "")

    return _BROKEN.sub(join, text).replace(BREAK, "-")


def _is_real(before: str, after: str, used: set[str]) -> bool:
    # An address or a footnote's number may follow the word closely.
    after = re.split("[()]", after)[0]
    first = _WORD.findall(before.replace("-", " "))
    second = _WORD.findall(after.replace("-", " "))
    if not first or not second or _ADDRESS_OR_CODE.search(before + after):
        return True
    halves = (first[-1].lower(), second[0].lower())
    if "-".join(halves) in used:
        return True
    if _is_word("".join(halves), used):
        return False
    starts_a_name = second[0].istitle() or first[-1].isupper() and not second[0].isupper()
    return starts_a_name or all(_is_word(half, used) for half in halves)


def _is_word(word: str, used: set[str]) -> bool:
    return word in used or word in _english()


@cache
def _english() -> SpellChecker:
    return SpellChecker()
