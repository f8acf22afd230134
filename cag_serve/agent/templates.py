"""Plans with slots: built in, the operator's, and those learned from a plan that worked."""

import re
from collections import Counter
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cag_serve.agent.plan import PLACEHOLDER, Plan, Step, filled, only_searches
from cag_serve.agent.slots import Slots, names_in
from cag_serve.agent.tools import SEARCH
from cag_serve.core.errors import StartError, describe
from cag_serve.text.intent import Intent
from cag_serve.text.words import search_terms, sentences, words

LIBRARY = Path(__file__).with_name("templates.yaml")
_SLOT = re.compile(r"question|aspect|topic|(entity|number)\d+")


class Template(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = "learned"
    intent: Intent | None = None
    entities: int | None = None  # how many the question must name
    numbers: int | None = None
    aspects: list[str] = []  # words that the question must hold
    steps: list[Step]

    def fill(self, slots: Slots) -> Plan | None:
        """The plan for this question, if the template fits it."""
        if not self._fits(slots):
            return None
        return [step.filled(slots.values) for step in self.steps]

    def _fits(self, slots: Slots) -> bool:
        placeholders = {name for step in self.steps for name in step.placeholders}
        required_terms = set(search_terms(" ".join(self.aspects)))
        return (
            self.intent in (None, slots.intent)
            and self.entities in (None, len(slots.entities))
            and self.numbers in (None, len(slots.numbers))
            and required_terms <= set(search_terms(slots.question))
            and set(filter(_SLOT.fullmatch, placeholders)) <= slots.values.keys()
        )


def load_templates(paths: list[Path]) -> list[Template]:
    return [template for path in paths for template in _read(path)]


def _read(path: Path) -> list[Template]:
    try:
        return TypeAdapter(list[Template]).validate_python(yaml.safe_load(path.read_bytes()))
    except ValidationError as error:
        raise StartError(f"agent.templates: {path}: {describe(error)}") from None
    except (OSError, yaml.YAMLError) as error:
        raise StartError(f"agent.templates: {error}") from None


class LearnedTemplate(Template):
    """A template that no operator vouches for."""

    pattern: str | None = None  # the question that it came from, with slots for what may differ

    def fill(self, slots: Slots) -> Plan | None:
        """A tool's arguments are exact, so they serve only a question that equals the pattern."""
        if only_searches(self.steps):
            return super().fill(slots)
        if self.pattern and filled(self.pattern, slots.values) == slots.question:
            return super().fill(slots)
        return None


def generalise(plan: Plan, slots: Slots) -> LearnedTemplate | None:
    """Takes the question out of a plan. None if something particular to it would stay."""
    return _of_searches(plan, slots) if only_searches(plan) else _of_tools(plan, slots)


def _of_searches(plan: Plan, slots: Slots) -> LearnedTemplate:
    steps = []
    for step in plan:
        query = _with_slots(str(step.arguments["query"]), slots.numbered, re.IGNORECASE)
        steps.append(step.model_copy(update={"arguments": {"query": _query_shape(query)}}))
    # A search for one of two things that are compared is half a plan; other names are context.
    entities = len(slots.entities) if slots.intent == "compare" else None
    return LearnedTemplate(intent=slots.intent, entities=entities, steps=steps)


def _query_shape(query: str) -> str:
    """A search keeps its entities and references; all its other words become the aspect."""
    names = [name for name in PLACEHOLDER.findall(query) if not name.startswith("number")]
    has_words = search_terms(PLACEHOLDER.sub(" ", query))
    if has_words or not names:
        has_an_entity = any(name.startswith("entity") for name in names)
        names.append("aspect" if has_an_entity else "question")
    return " ".join(f"{{{name}}}" for name in names)


def _of_tools(plan: Plan, slots: Slots) -> LearnedTemplate | None:
    if PLACEHOLDER.search(slots.question):
        return None
    steps = [step.rewritten(lambda text: _with_slots(text, slots.numbered)) for step in plan]
    texts = " ".join(text for step in steps for text in step.texts)
    uses = Counter(name for name in PLACEHOLDER.findall(texts) if name in slots.numbered)
    # In 2 ** 2, for "2 squared", nothing tells the question's number from the constant.
    if not uses or any(count > 1 for name, count in uses.items() if name.startswith("number")):
        return None
    pattern = _with_slots(slots.question, {name: slots.numbered[name] for name in uses})
    # A capital that opens a sentence marks no name: "Order Tea" would pass for one.
    if any(sentence.startswith("{entity") for sentence in sentences(pattern)):
        return None
    if not all(_follows_from(pattern, step) for step in steps):
        return None
    return LearnedTemplate(intent=slots.intent, pattern=pattern, steps=steps)


def _follows_from(pattern: str, step: Step) -> bool:
    """Whatever else the planner wrote, it may have worked out from a slot's value."""
    if len(step.texts) < len(step.arguments):
        return False
    rest = PLACEHOLDER.sub(" ", " ".join(step.texts))
    if names_in(rest) or re.search(r"\d", rest):
        return False
    return step.tool == SEARCH.name or set(words(rest)) <= set(words(pattern))


def _with_slots(text: str, values: dict[str, str], flags: int = 0) -> str:
    """`text` with each of the values replaced by its slot."""
    if not values:
        return text
    longest_first = sorted(values, key=lambda name: len(values[name]), reverse=True)
    choices = "|".join(f"(?P<{name}>{re.escape(values[name])})" for name in longest_first)
    whole_value = rf"(?<![\w{{])(?:{choices})(?!\w)"
    return re.sub(whole_value, lambda found: f"{{{found.lastgroup}}}", text, flags=flags)
