"""Splits English and Chinese into words."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

from cag_serve.text.lexicon import FILLERS, GRAMMAR, SPELLINGS

HAN = re.compile(r"[\u3400-\u9fff\uf900-\ufaff]+")
WORD = re.compile(rf"{HAN.pattern}|[^\W_\u3400-\u9fff\uf900-\ufaff]+")
SENTENCE_END = re.compile(r"(?<=[.?!;])\s+|(?<=[。？！；])|\n+")
_CODE = re.compile(r"(?<![a-z\d])([a-z]{1,10})[-_]?(\d{3,20})(?![a-z\d])")

LONGEST_REMEMBERED = 100  # characters; pasted data is one long word

_stemmer = Stemmer.Stemmer("english", maxCacheSize=0)
_stemming = threading.Lock()


def stem(word: str) -> str:
    return _remembered_stem(word) if len(word) <= LONGEST_REMEMBERED else _stem(word)


def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))


_remembered_stem = lru_cache(maxsize=20_000)(_stem)


def tag_chinese(text: str) -> list[tuple[str, str]]:
    """Words with their parts of speech."""
    import rjieba  # its dictionary loads on import; English never pays for it

    return list(rjieba.tag(text))


def words(text: str) -> list[str]:
    found: list[str] = []
    for run in WORD.findall(unicodedata.normalize("NFKC", text).lower()):
        found += [word for word, _ in tag_chinese(run)] if HAN.match(run) else [run]
    return found


def search_terms(text: str) -> list[str]:
    """Stems without grammar words. Chinese adds character pairs, which survive a bad split."""
    terms = [
        stem(word)
        for word in words(text)
        if word not in FILLERS and SPELLINGS.get(word, word) not in GRAMMAR
    ]
    return terms + [run[i : i + 2] for run in HAN.findall(text) for i in range(len(run) - 1)]


def codes_in(text: str) -> list[str]:
    """Such as an article's or an error's. HLP-1234 and hlp1234 give the same."""
    return [letters + digits for letters, digits in _CODE.findall(text.lower())]


def index_terms(text: str) -> list[str]:
    """The search terms, with each code both whole and in its parts."""
    return search_terms(_CODE.sub(r"\1 \2", text.lower())) + codes_in(text)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in SENTENCE_END.split(text) if part.strip()]


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)
