"""Which language a text is in. The identifier's model ships with its package."""

import re
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

# A few words fit many languages, so the right one need not come first, only close to the first.
MIN_ODDS = 0.4
_LETTERS = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _plain(text: str) -> str:
    """Numbers and capitals only mislead."""
    return " ".join(_LETTERS.findall(text.lower()))


def language_of(text: str) -> str:
    return str(_identifier().classify(_plain(text))[0])


def odds_of(language: str, text: str) -> float:
    """The chance of `language` against that of the likeliest one."""
    if language_of(text) == language:  # the usual case, at half the cost of a ranking
        return 1.0
    chances: dict[str, float] = dict(_identifier().rank(_plain(text)))
    return chances[language] / max(chances.values())
