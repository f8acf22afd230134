"""Whether a question needs more than the one search that it has had, and what it may need."""

import re
from collections.abc import Iterable, Mapping

from cag_serve.agent.evidence import Evidence
from cag_serve.agent.slots import slots_of
from cag_serve.agent.templates import Template
from cag_serve.agent.tools import CALCULATOR, Tool, added_tools
from cag_serve.knowledge.ranking import SURE
from cag_serve.text.numbers import with_digits
from cag_serve.text.words import search_terms

LONGEST = 1000  # characters; a longer message is material, not a question to take apart
MIN_TERMS = 5
ENOUGH_COVERED = 0.8  # of the question's terms, by one of the best chunks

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
    found = evidence.first_search
    if found and found.notes:  # it is about a table, whose rows are all there
        return False
    if CALCULATOR.name in tools and _asks_for_a_sum(question):
        return True
    if slots.intent == "summarise" or (slots.intent == "compare" and len(slots.entities) == 2):
        return bool(found)
    return _leads_on_from_a_name(question, evidence)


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


def _asks_for_a_sum(question: str) -> bool:
    """The same signs stand in sizes, dates and code, so the rest must ask for a result."""
    if "\n" in question or not _ARITHMETIC.search(question):
        return False
    rest = [term for term in search_terms(_ARITHMETIC.sub(" ", question)) if not term.isdigit()]
    is_bare = len(rest) <= (question[-1] in "?？")
    return is_bare or bool(_NAMES_A_SUM.search(question) or _ASKS_AN_AMOUNT.search(question))


def _leads_on_from_a_name(question: str, evidence: Evidence) -> bool:
    """It names something that a page is about, and asks more than any one page says."""
    found = evidence.first_search
    if not found or not evidence.is_about_a_name or not question.endswith("?"):
        return False
    terms = set(search_terms(question))
    covered = max(len(terms.intersection(search_terms(c.passage))) for c in found.chunks[:SURE])
    return len(terms) >= MIN_TERMS and covered < ENOUGH_COVERED * len(terms)
