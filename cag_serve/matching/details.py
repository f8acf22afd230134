"""The names, numbers, codes and addresses of one asker, and whether an answer repeats them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cag_serve.text import lexicon
from cag_serve.text.numbers import with_digits, with_digits_for_chinese
from cag_serve.text.words import HAN, stem, tag_chinese

TELLING_DIGITS = 4  # "the card ending in 4242" gives a longer number away
_CASED = "A-Za-zÀ-ÖØ-öø-ɏͰ-ԯḀ-ỿ"
_WORD = re.compile(f"[{_CASED}]{{2,}}")
_CODE = re.compile(r"[a-z0-9]+(?:(?:[@_/+]|\.(?=[a-z]{2})|://)[a-z0-9]+)+|[a-z]+-?\d[a-z0-9-]*")
_PERSONAL_CODE = re.compile(r"@|://|\d.*\d|\.(?:com|org|net)\b")  # unlike main.py and oauth2
_TECHNICAL = re.compile(r"(?!Ma?c[A-Z]).+[A-Z]")
_AFTER_A_PREPOSITION = re.compile(r"\b(?:from|for) (\w+)")
_NUMBER = re.compile(r"(?!(?<=[a-z]{3})\d\b)\d+(?:[ ,.'/:-]\d+)*")
_DIGITS = re.compile(r"\d+")
_THOUSANDS = re.compile(r"(?<=\d)[ ,.'](?=\d{3}(?!\d))")
_LIST_NUMBER = re.compile(r"\n *\d{1,2}[.)] |\[\d{1,2}\]")
_INTRODUCED = re.compile(
    r"\b(?:i'?m|i am|this is|it'?s|name(?: is|'s|:)?|named|called|call me|mrs?|ms|miss|dr"
    r"|from|for|user|account|code|coupon|voucher|regards|thanks|cheers"
    r"|soy|llamo|suis|appelle|bin|heisse|ben|heet|sono|chiamo|sou|saya)[.,]? (\w+)|(\w+) (?:here|speaking|hier|ici|aqu[ií])\b"
)
_NAMED = re.compile(
    r"(?:(?:name|\bhandle|\bid|\breference)(?: is|'s|:)|\b(?:username(?! is)|named|call me|mrs?|ms|dr)\.?)"
    r" (\w+)|^\W*(\w+) here\b"
)
_ABBREVIATED_NOUN = re.compile(r"\b(?:an?|my) ([a-z]{2,3})\b")  # an ATM, my ID
_ACTS = re.compile(r"(?:'s| (?:can|should|must|may|will|needs|has)(?! take| be))\b")
_GREETED = re.compile(r"(?:\b(?:hi|hello|hey|dear|thanks|sorry|sure|ok)|,) $", re.I)
_MENU_BEFORE = re.compile(r"(?:[>→]|\b(?i:tap|click|press|under|go to))(?: [A-Z]\w*)* $")
_USE_BEFORE = re.compile(r"\b(?i:select|choose|pick|use|open|in|the|or|then)(?: [A-Z]\w*)* $")
_CONTEXT = 24  # characters before a word that show its place in the sentence
_CHINESE_NAME_TAGS = ("nr", "ns", "nt", "nz")
_CHINESE_INTRODUCED = re.compile(r"(?:我叫|我是|我姓|名叫|名字是|名字叫|姓名|这里是|叫我)(\w{1,3})")
_CHINESE_TITLES = ("先生", "女士", "小姐", "老师", "同学", "总")
_ACCENTS = re.compile("[\u0300-\u036f]")
_KANA = re.compile("[\u3040-\u30ff]")
_SYLLABIC = re.compile("[\u30a0-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")
_CASELESS = re.compile("[\u0530-\u1dff]{3,}")


@dataclass(frozen=True, slots=True)
class Known:
    """What a text holds, and an answer therefore does not give away to whoever can read it."""

    folded: str = ""  # the text in lower case
    stems: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()

    @classmethod
    def of(cls, text: str) -> "Known":
        folded = _fold(_narrow(text))
        return cls(folded, frozenset(map(stem, _WORD.findall(folded))), _numbers(folded))


@dataclass(frozen=True, slots=True)
class Details:
    """What a question holds that could be its asker's own."""

    known: Known
    literals: frozenset[str]  # codes, addresses, and what may be names in scripts without capitals
    names: frozenset[str]  # however an answer writes them
    likely_names: frozenset[str]  # if an answer gives them a capital
    words: frozenset[str]  # names only if an answer writes them as it would a name

    @property
    def telling(self) -> "Details":
        """Only its addresses and codes, its long numbers, and the names that its asker gave."""
        numbers = frozenset(n for n in self.known.numbers if len(n) > TELLING_DIGITS)
        literals = frozenset(filter(str.isascii, self.literals))
        return Details(Known(numbers=numbers), literals, self.names, self.names, self.names)


def details_of(question: str, is_name: Callable[[str], bool]) -> Details:
    text = _narrow(question)
    folded = _fold(text)
    spellings = _WORD.findall(text)
    words = {_fold(word) for word in spellings}
    open_class = words - lexicon.FILLERS - lexicon.GRAMMAR - lexicon.NEGATIONS
    introduced = _captured(_INTRODUCED, folded) & open_class
    unusual = {word for word in open_class if is_name(word)}
    likely = introduced | unusual
    if not text.isupper():
        likely |= {_fold(word) for word in spellings[1:] if not word.islower()}
    names = _captured(_NAMED, folded) & open_class
    if 2 * len(unusual) <= len(words):  # in another language, every word is unusual
        names |= (introduced & unusual) - _captured(_AFTER_A_PREPOSITION, folded)
    candidates = open_class | likely | (words & lexicon.AUXILIARIES)  # Will, May
    if not text.isupper():  # FastAPI, CORS and UploadFile are things, and not people
        candidates -= {_fold(word) for word in spellings if _TECHNICAL.match(word)} - introduced
    codes = {code for code in _CODE.findall(folded) if _PERSONAL_CODE.search(code)}
    for code in set(_CODE.findall(folded)) - codes:  # and so are oauth2 and main.py
        candidates -= set(_WORD.findall(code)) - introduced
    return Details(
        known=Known.of(question),
        literals=frozenset(codes) | _caseless_names(folded),
        names=frozenset(names),
        likely_names=frozenset(likely),
        words=frozenset(candidates - set(_ABBREVIATED_NOUN.findall(folded)) | names),
    )


def repeats(answer: str, own: Details, known: Sequence[Known]) -> bool:
    """Whether `answer` repeats a detail of its `own` question that is not `known` anyway."""
    text = _unaccented(_narrow(answer))
    folded = text.lower()
    literals = (each for each in own.literals if not any(each in k.folded for k in known))
    if any(literal in folded for literal in literals):
        return True
    if _repeats_number(text, own.known.numbers.difference(*(k.numbers for k in known))):
        return True
    lacking = (word for word in own.words if not any(stem(word) in k.stems for k in known))
    return any(_repeats_name(text, folded, word, own) for word in lacking)


def _repeats_number(answer: str, numbers: frozenset[str]) -> bool:
    if not numbers:
        return False
    written = _numbers(_LIST_NUMBER.sub(" ", f"\n{answer}"))
    if numbers & written:
        return True
    long_ours = [number for number in numbers if len(number) >= TELLING_DIGITS]
    long_theirs = [number for number in written if len(number) >= TELLING_DIGITS]
    return any(a in b or b in a for a in long_ours for b in long_theirs)


def _repeats_name(answer: str, folded: str, word: str, own: Details) -> bool:
    places = _places(word, folded)
    capitals = [start for start in places if answer[start : start + 1].isupper()]
    if word in own.names:
        return bool(places)
    if answer.islower() and word in own.likely_names:
        return bool(places)
    if any(_is_addressed(answer, start, start + len(word)) for start in capitals):
        return True
    if len(capitals) < len(places):
        return False  # the answer uses it as an ordinary word
    if word in own.likely_names:
        return not all(_labels_a_button(answer, start) for start in capitals)
    return any(_needs_no_capital(answer, start) for start in capitals)


def _places(word: str, text: str) -> list[int]:
    """Where `word` stands alone. A pattern for each word would take too long to compile."""
    places = []
    start = text.find(word)
    while start >= 0:
        neighbours = text[max(start - 1, 0) : start] + text[start + len(word) :][:1]
        if not any(c.isascii() and c.isalpha() for c in neighbours):
            places.append(start)
        start = text.find(word, start + 1)
    return places


def _is_addressed(answer: str, start: int, end: int) -> bool:
    """As in "Hi Rose!", "Rose, open the app" and "Rose can open the app"."""
    if answer[end - 1] != "s" and _ACTS.match(answer, end):
        return True
    if start == 0:
        return answer[end:].startswith((",", "!"))
    greeted = _GREETED.search(answer[max(start - _CONTEXT, 0) : start])
    return bool(greeted) and answer[end:].startswith((",", "!", "."))


def _needs_no_capital(answer: str, start: int) -> bool:
    """Whether only being a name explains a capital: it opens no sentence, and labels no button."""
    before = answer[max(start - _CONTEXT, 0) : start]
    inside_sentence = before.rstrip(" ")[-1:].isalpha() or before.endswith(", ")
    return (
        inside_sentence and not _USE_BEFORE.search(before) and not _labels_a_button(answer, start)
    )


def _labels_a_button(answer: str, start: int) -> bool:
    return _MENU_BEFORE.search(answer[max(start - _CONTEXT, 0) : start]) is not None


def _numbers(text: str) -> frozenset[str]:
    """Each number whole and in its parts, so that 1,499.00 meets 1499, and 555-0199 5550199."""
    found = set()
    for number in _NUMBER.findall(with_digits(with_digits_for_chinese(text))):
        parts = _DIGITS.findall(_THOUSANDS.sub("", number))
        found.update(parts)
        if len(whole := "".join(_DIGITS.findall(number))) > TELLING_DIGITS:
            found.add(whole)
    digits = ("".join(str(int(digit)) for digit in number) for number in found)  # of any script
    return frozenset(number.lstrip("0") for number in digits) - {""}


def _caseless_names(text: str) -> frozenset[str]:
    """Where no tagger finds the names, any few letters in a row may be one."""
    if text.isascii():
        return frozenset()
    names = {run[i : i + 3] for run in _CASELESS.findall(text) for i in range(len(run) - 2)}
    for run in _SYLLABIC.findall(text):
        if _KANA.search(text) or not HAN.fullmatch(run):
            names |= {run[i : i + 2] for i in range(len(run) - 1)}
        else:
            names |= {word for word, tag in tag_chinese(run) if _is_chinese_name(word, tag)}
    introduced = _CHINESE_INTRODUCED.findall(text)
    titled = {name[0] + title for name in [*names, *introduced] for title in _CHINESE_TITLES}
    parts = {part for name in introduced for part in (name[:2], name[1:]) if len(part) > 1}
    return frozenset(names | titled | parts)


def _is_chinese_name(word: str, tag: str) -> bool:
    unknown = tag == "x"
    return len(word) > 1 and (unknown or tag.startswith(_CHINESE_NAME_TAGS))


def _captured(pattern: re.Pattern[str], text: str) -> set[str]:
    return {word for groups in pattern.findall(text) for word in groups if word}


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def _fold(text: str) -> str:
    return _unaccented(text).lower()


def _unaccented(text: str) -> str:
    """An answer may write "José" for "jose"."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
