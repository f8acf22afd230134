"""For which values of a prompt's variables an answer has been shown to hold.

A checker cannot know that a fee depends on the plan. So a variable with few values, or a day, needs
a fresh answer that agrees for each. So does a country, however many have agreed. Only one that just
says who asks, or at what time, is let go once several have.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import SequenceMatcher

from cachetools import LRUCache

from cag_serve.core.ids import digest_of
from cag_serve.core.reply import Answer
from cag_serve.text.numbers import with_digits
from cag_serve.text.words import search_terms, words

MANY_VALUES = 10  # more than a product has plans
ENOUGH_VALUES = 4
ENOUGH_FOR_A_FIGURE = 6
MOST_CASES = 64  # that are remembered, each way
VARIABLES_WATCHED = 10_000
DIGEST_LENGTH = 10
LONGEST_COMPARED = 20_000  # characters
ONE_FORM = 0.8  # the share of two answers' words that line up
COMPARABLE = 0.25  # the share of their terms that both hold
_WHO_OR_WHEN = re.compile(
    r"(?:(?:user|customer|client|visitor|member|caller|account|session|request|first|last|full"
    r"|display|given|nick|current|local)[\W_]*)*(?:name|id|e-?mail|phone|time|date|now|today"
    r"|date[\W_]*time|timestamp)?",
    re.I,
)
_FACT = re.compile(r"\d+(?:[.,:]\d+)*|[\w.+-]+@[\w.-]*\w|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b")
_LIST_NUMBER = re.compile(r"^\s*\d{1,2}[.)]\s|\[\d{1,2}\]", re.M)
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.]*(?: ?[ap]m\b)?", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\b(?:19|20)\d\d\b|\b\d\d?[./-]\d\d?\b|\d[年月]|\b\d\d?\w*\.? {_MONTH}|\b{_MONTH} \d\d?\b",
    re.I,
)
_FIGURE = re.compile(r"(?<!\[)\b\d+\b(?![.)] |\])|[$€£¥]")

Case = dict[str, str]  # by variable, the digest of its value


class Variety:
    """Which of a prompt's variables have been seen to take many values."""

    def __init__(self) -> None:
        self._seen: LRUCache[tuple[str, str], set[int]] = LRUCache(VARIABLES_WATCHED)

    def note(self, prompt: str, values: Mapping[str, str]) -> list[str]:
        many = []
        for name, value in values.items():
            seen = self._seen.setdefault((prompt, name), set())
            if len(seen) < MANY_VALUES:
                seen.add(hash(value))
            if len(seen) >= MANY_VALUES:
                many.append(name)
        return many


def holds_for(answer: Answer, values: Mapping[str, str]) -> bool:
    case = _case_of(answer, values)
    if case in answer.failed_for:
        return False
    if case in answer.held_for:
        return True
    many = [name for name in case if name in answer.many_valued and _WHO_OR_WHEN.fullmatch(name)]
    peers = [held for held in answer.held_for if _agree(held, case, but_for=many)]
    if not peers or _may_depend_on(many, answer):
        return False
    enough = ENOUGH_FOR_A_FIGURE if _FIGURE.search(answer.text) else ENOUGH_VALUES
    # Once it has failed anywhere, only what held for this very plan or day counts.
    witnesses = peers if answer.failed_for else answer.held_for
    for name in many:
        held = {witness.get(name) for witness in witnesses}
        failed = {failure.get(name) for failure in answer.failed_for}
        is_vouched_for = len(held) >= enough and case[name] not in failed
        if not is_vouched_for and any(peer.get(name) != case[name] for peer in peers):
            return False
    return True


def proven_for(answer: Answer, values: Mapping[str, str], many_valued: list[str]) -> Answer:
    held_for = _with(answer.held_for, _case_of(answer, values))
    many = sorted({*answer.many_valued, *many_valued})
    return replace(answer, held_for=held_for, many_valued=many)


def disproven_for(answer: Answer, values: Mapping[str, str]) -> Answer:
    return replace(answer, failed_for=_with(answer.failed_for, _case_of(answer, values)))


def hold_other_facts(a: str, b: str) -> bool | None:
    """Whether two answers differ in substance. None if their words are too unlike to tell."""
    if a == b:
        return False
    if max(len(a), len(b)) > LONGEST_COMPARED:
        return None
    a, b = (with_digits(_LIST_NUMBER.sub(" ", text)) for text in (a, b))
    ours, theirs = (set(search_terms(text)) for text in (a, b))
    lined_up = SequenceMatcher(None, words(a), words(b), autojunk=False)
    changes = [kind for kind, *_ in lined_up.get_opcodes()]
    is_filled_in_twice = changes.count("replace") == 1 and set(changes) == {"equal", "replace"}
    if is_filled_in_twice or lined_up.ratio() >= ONE_FORM:  # so each changed word was chosen
        return search_terms(a) != search_terms(b)
    if ours == theirs:
        return _FACT.findall(a) != _FACT.findall(b)
    if len(ours & theirs) ** 2 < COMPARABLE**2 * len(ours) * len(theirs):
        return None
    facts = [set(_FACT.findall(text)) - {"1"} for text in (a, b)]  # "one" is mostly no number
    return facts[0] != facts[1]


def _may_depend_on(names: list[str], answer: Answer) -> bool:
    """Whether it failed in a case that differs in nothing else from one in which it held."""
    pairs = ((held, failed) for held in answer.held_for for failed in answer.failed_for)
    return any(_agree(held, failed, but_for=names) for held, failed in pairs)


def _agree(a: Case, b: Case, but_for: Iterable[str]) -> bool:
    return all(a.get(name) == b.get(name) for name in (a.keys() | b.keys()).difference(but_for))


def _with(cases: list[Case], case: Case) -> list[Case]:
    return cases if case in cases else [*cases, case][-MOST_CASES:]


def _case_of(answer: Answer, values: Mapping[str, str]) -> Case:
    """A date's day is a variable of its own, which is never let go."""
    days = {f"{n}\0day": _CLOCK.sub("", v) for n, v in values.items() if _DATE.search(v)}
    return {
        name: digest_of([answer.text, value])[:DIGEST_LENGTH]
        for name, value in {**values, **days}.items()
    }
