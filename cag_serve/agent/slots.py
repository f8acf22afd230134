"""The parts of a question that a template is filled with."""

import re
from dataclasses import dataclass

from cag_serve.text.intent import Intent, intent_of
from cag_serve.text.lexicon import AUXILIARIES, FILLERS, GRAMMAR
from cag_serve.text.words import words

_CAPITALISED = r"[A-ZÀ-ÖØ-Þ](?:[\w&+#'’-]*\w|\.(?= ?[A-Z])|[+#]*)"
_NAME = re.compile(
    rf"[\"“《](?P<quoted>[^\"”》]+)[\"”》]"
    rf"|(?<!\w){_CAPITALISED}(?:(?: (?:of|the|de|la|von|van|&))* ?(?:{_CAPITALISED}|\d+\b))*"
)
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)")
_PAIRS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"\b(?:between|compare) (.+?) (?:and|with|to|versus|vs\.?) (.+?)(?:[?.!]|$)",
        r"\bhow (?:does|do|is) (.+?) (?:differ|different|compare) (?:from|to|with) (.+?)(?:[?.!]|$)",
        r"[,:] ([^,]+?),? or ([^,]+?)\?",
        r"^(.+?) (?:vs\.?|versus) (.+?)(?:[?.!]|$)",
        r"(?:比较|对比)?(.+?)[和与](.+?)(?:有什么|有何|的|相比|[？。]|$)",
    )
]
_OPENERS = FILLERS | GRAMMAR | AUXILIARIES | {"compare", "summarise", "summarize", "both", "name"}
MAX_ENTITIES = 3


@dataclass(frozen=True, slots=True)
class Slots:
    question: str
    intent: Intent
    entities: tuple[str, ...]
    numbers: tuple[str, ...]
    aspect: str  # what is asked about them

    @property
    def values(self) -> dict[str, str]:
        numbered = {f"entity{i}": entity for i, entity in enumerate(self.entities, 1)}
        numbered |= {f"number{i}": number for i, number in enumerate(self.numbers, 1)}
        values = numbered | {"question": self.question, "aspect": self.aspect}
        values["topic"] = " ".join([*self.entities, self.aspect])
        # A user's braces are text, not references.
        return {name: re.sub(r"[{}]", " ", value) for name, value in values.items()}


def slots_of(question: str) -> Slots:
    intent, entities = intent_of(question), names_in(question)
    if intent == "compare":
        pair = next((found for pattern in _PAIRS if (found := pattern.search(question))), None)
        entities = list(pair.groups()) if pair else _joined_pair(entities, question) or entities
    rest = question
    for entity in entities[:MAX_ENTITIES]:
        rest = rest.replace(entity, " ")
    aspect = " ".join(word for word in words(rest) if word not in _OPENERS)
    return Slots(
        question, intent, tuple(entities[:MAX_ENTITIES]), tuple(_NUMBER.findall(rest)), aspect
    )


def names_in(text: str) -> list[str]:
    names = []
    for found in _NAME.finditer(text):
        parts = (found["quoted"] or found[0]).split()
        while parts and not found["quoted"] and parts[0].lower() in _OPENERS:
            parts.pop(0)
        names.append(re.sub(r"['’]s$", "", " ".join(parts)))
    return list(dict.fromkeys(filter(None, names)))


def _joined_pair(names: list[str], question: str) -> list[str]:
    for first, second in zip(names, names[1:]):
        if re.search(
            rf"{re.escape(first)}\W* (and|or) (\w+ ){{0,2}}\W*{re.escape(second)}", question
        ):
            return [first, second]
    return []
