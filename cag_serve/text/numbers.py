"""Writes English number words as digits."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: n for n, word in enumerate(_SMALL)} | {w: 10 * n for n, w in enumerate(_TENS, 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}

_BELOW_100 = (
    rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_SMALL[1:10])})\b)?|{'|'.join(_SMALL)})\b"
)
_SCALE = rf"(?: (?:{'|'.join(_SCALES)})\b)+"
_NUMBER = re.compile(
    rf"\b(?:{_BELOW_100}|a(?={_SCALE}))(?:{_SCALE}(?:(?: and)? {_BELOW_100})?)*", re.I
)


def with_digits(text: str) -> str:
    return _NUMBER.sub(_digits, text)


def _digits(found: re.Match[str]) -> str:
    words = re.findall(r"\w+", found[0].lower())
    if words == ["one"]:  # mostly a pronoun
        return found[0]
    total = group = 0
    for word in words:
        if word == "hundred":
            group = max(group, 1) * 100
        elif word in _SCALES:
            total, group = total + max(group, 1) * _SCALES[word], 0
        else:
            group += _VALUES.get(word, 0)
    return str(total + group)
