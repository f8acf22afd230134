"""Whether a question needs more than the one search that it has had."""

import re
from collections.abc import Iterable, Mapping

from cag_serve.agent.evidence import Evidence
from cag_serve.agent.slots import slots_of
from cag_serve.agent.templates import Template
from cag_serve.agent.tools import Tool
from cag_serve.text.words import HAN, search_terms

LONGEST = 1000  # characters; a longer message is material, not a question to take apart
CONVINCING = 6.0  # the reranker's logit
MIN_TERMS = 5
_SECOND_CLAUSE = re.compile(r"^(\S+\s+){3,}?(that|which|who|whose|whom|where|and then)\b")
_ARITHMETIC = re.compile(
    r"\d\s*(?:[+*/^×]|\s-\s|% of|times|plus|minus|(?:divided|multiplied) by)\s*\$?\d"
)


def needs_a_plan(
    question: str, evidence: Evidence, tools: Mapping[str, Tool], templates: Iterable[Template]
) -> bool:
    if len(question) > LONGEST:
        return False
    terms, slots = set(search_terms(question)), slots_of(question)
    others = (
        f"{name} {t.description}"
        for name, t in tools.items()
        if name not in ("search", "calculator")
    )
    if any(terms.intersection(search_terms(text)) for text in others) or any(
        t.fill(slots) for t in templates
    ):
        return True
    if "calculator" in tools and _ARITHMETIC.search(question):
        return True
    if slots.intent == "summarise" or (slots.intent == "compare" and len(slots.entities) == 2):
        return bool(evidence.searches)
    found = next(iter(evidence.searches.values()), None)
    if not found or not found.chunks or len(terms) < MIN_TERMS or HAN.search(question):
        return False
    # Something relevant was found, and yet part of the question is about something else.
    covered = len(terms.intersection(search_terms(found.chunks[0].passage))) / len(terms)
    if _SECOND_CLAUSE.search(question):
        return covered < 1
    return (
        covered < 0.8
        and found.scores[0] < CONVINCING
        and len(terms) + len(slots.entities) > MIN_TERMS
    )
