"""Reads a checker's reply: one letter for each answer."""

import math
from collections import defaultdict
from typing import Any, Literal, NamedTuple, cast

from cag_serve.core.deltas import Choice

LETTERS = "YPN"
MOST_DOUBT = 0.1  # the probability of an N, beyond which a Y or a P counts as one
Letter = Literal["Y", "P", "N"]


class Verdict(NamedTuple):
    letter: Letter
    wrong: float  # the probability of N; 0 or 1 where the engine gives none

    @property
    def counts_as(self) -> Letter:
        return "N" if self.wrong > MOST_DOUBT else self.letter


def verdicts_in(choice: Choice, answers: int) -> list[Verdict] | None:
    """None for anything but one letter an answer."""
    letters = _unspaced(choice.text)
    if len(letters) != answers or not _are_verdicts(letters):
        return None
    try:
        chances = [chance for token in choice.logprobs for chance in _chances_in(token)]
    except (AttributeError, LookupError, TypeError):
        chances = []
    if len(chances) < answers:
        chances = [float(letter == "N") for letter in letters]
    of_the_reply = chances[len(chances) - answers :]  # a model's thinking comes before it
    return [Verdict(cast(Letter, letter), wrong) for letter, wrong in zip(letters, of_the_reply)]


def _chances_in(token: dict[str, Any]) -> list[float]:
    """A token may hold several letters. Each is weighed given those before it."""
    written = _unspaced(token["token"])
    if not _are_verdicts(written):
        return []
    listed = [*(token.get("top_logprobs") or []), token]
    shares = {each["token"]: math.exp(min(each["logprob"], 0)) for each in listed}
    # A letter that is not listed may still be as likely as the least likely token that is.
    left_over = max(1 - sum(shares.values()), 0)
    unlisted = min(left_over, *shares.values())

    by_verdicts: defaultdict[str, float] = defaultdict(float)
    for text, share in shares.items():
        by_verdicts[_verdicts_meant_by(text)] += share

    def share_of(opening: str, may_be_unlisted: bool = True) -> float:
        found = [share for verdicts, share in by_verdicts.items() if verdicts.startswith(opening)]
        return sum(found) if found else unlisted * may_be_unlisted

    chances = []
    for place in range(len(written)):
        right = (share_of(written[:place] + letter, letter == written[place]) for letter in "YP")
        yes = sum(right) or unlisted
        no = share_of(written[:place] + "N")
        chances.append(no / (yes + no) if yes + no > 0 else 0.5)
    return chances


def _verdicts_meant_by(alternative: str) -> str:
    """The word No counts against. Yes does not count: it may be a reply to the question itself."""
    word = _unspaced(alternative).upper()
    if word == "NO":
        return "N"
    return word if _are_verdicts(word) else ""


def _are_verdicts(letters: str) -> bool:
    return set(letters) <= set(LETTERS)


def _unspaced(text: str) -> str:
    return "".join(filter(str.isalnum, text))
