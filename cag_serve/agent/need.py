"""Whether a question needs more than the one search that it has had, and what it may need."""

import re
from collections.abc import Iterable, Mapping

from cag_serve.agent.evidence import Evidence
from cag_serve.agent.slots import Slots, slots_of
from cag_serve.agent.templates import Template
from cag_serve.agent.tools import CALCULATOR, Tool, added_tools
from cag_serve.text.numbers import with_digits
from cag_serve.text.words import HAN, search_terms

LONGEST = 1000  # characters; a longer message is material, not a question to take apart
MIN_TERMS = 5
CONVINCING = 0.9  # a score
ENOUGH_COVERED = 0.8  # of the question's terms, by the best chunk

_SECOND_CLAUSE = re.compile(r"^(\S+\s+){3,}?(that|which|who|whose|whom|where|and then)\b")
_ARITHMETIC = re.compile(
    r"\d\s*(?:[+*/^×]|\s-\s|% of|times|plus|minus|(?:divided|multiplied) by)\s*\$?\d"
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ASKS_AN_AMOUNT = re.compile(r"\bhow (much|many)\b|\b(costs?|pay|price)\b|[%$€£¥]|多少", re.I)
_NAMES_A_SUM = re.compile(
    r"\b(calculate|compute|sum|total|average|twice|double|half|percent|plus|minus|multipl\w+"
    r"|divided|squared?)\b|计算|总共|平均",
    re.I,
)


def needs_a_plan(
    question: str, evidence: Evidence, tools: Mapping[str, Tool], templates: Iterable[Template]
) -> bool:
    if len(question) > LONGEST:
        return False
    slots = slots_of(question)
    if any(mentions(question, tool) for tool in added_tools(tools)):
        return True
    if any(template.fill(slots) for template in templates):
        return True
    if CALCULATOR.name in tools and _ARITHMETIC.search(question):
        return True
    if slots.intent == "summarise" or (slots.intent == "compare" and len(slots.entities) == 2):
        return bool(evidence.searches)
    return _has_an_uncovered_part(slots, evidence)


def mentions(question: str, tool: Tool) -> bool:
    described = search_terms(f"{tool.name} {tool.description}")
    return not set(search_terms(question)).isdisjoint(described)


def may_need_a_tool(question: str, tools: Mapping[str, Tool]) -> bool:
    """Whether searching alone might not do. Only a planner can rule out an operator's tool."""
    if added_tools(tools):
        return True
    if CALCULATOR.name not in tools:
        return False
    numbers = _NUMBER.findall(with_digits(question))
    if len(numbers) > 1 or _NAMES_A_SUM.search(question):
        return True
    return bool(numbers and _ASKS_AN_AMOUNT.search(question))


def _has_an_uncovered_part(slots: Slots, evidence: Evidence) -> bool:
    """Something relevant was found, and yet part of the question is about something else."""
    terms = set(search_terms(slots.question))
    found = evidence.first_search
    if not found or not found.chunks or len(terms) < MIN_TERMS or HAN.search(slots.question):
        return False
    covered = terms.intersection(search_terms(found.chunks[0].passage))
    if _SECOND_CLAUSE.search(slots.question):
        return covered != terms
    return (
        len(covered) / len(terms) < ENOUGH_COVERED
        and found.best < CONVINCING
        and len(terms) + len(slots.entities) > MIN_TERMS
    )
