"""What must be equal for two questions to share an answer, and where else one may come from."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cag_serve.cache import pins
from cag_serve.cache.variables import Prompt, prompt_of
from cag_serve.core.prompt_caching import unmarked, unmarked_messages
from cag_serve.core.request import Message, Request, attachments_of, text_of
from cag_serve.entries.entry import scope_of
from cag_serve.text.greetings import is_greeting
from cag_serve.text.intent import stands_alone
from cag_serve.text.words import search_terms

INSTRUCTION_ROLES = ("system", "developer")
LONGEST_HISTORY = (
    12_000  # characters that the checker is shown; a longer one keeps to its own scope
)
FEWEST_TERMS = 3  # of a question that points back, for it to be worth a check
_SPACING_MATTERS = re.compile(r"[\n`\"“]|(?<!\w)'")


@dataclass(frozen=True, slots=True)
class Place:
    """A request's scopes. An answer from any but its own needs a pin's authority, or a check."""

    parts: dict[str, Any]  # by the name under which an operator sees each split scopes
    scope: str
    pins: tuple[str, ...]  # where the pins that apply to it stand, the narrowest first
    without_history: str | None  # the scope that a later turn would have as a first one
    shared: str | None  # that of answers which hold for any values of its variables
    prompt: Prompt

    @property
    def is_later_turn(self) -> bool:
        return "history" in self.parts

    @property
    def wider(self) -> list[str]:
        return [scope for scope in (self.without_history, self.shared) if scope]


class Scopes:
    def __init__(self, personal: bool, variables: Mapping[str, re.Pattern[str]]) -> None:
        """`personal`: the model may answer each end user differently."""
        self._personal = personal
        self._variables = variables

    def place_of(self, request: Request) -> Place:
        tenant = request.tenant
        parts = _parts_of(request, self._personal)
        prompt = prompt_of(parts.get("system prompt", []), request.variables, self._variables)
        is_general = parts.keys().isdisjoint(pins.PARTICULARS)
        first_turn = {name: part for name, part in parts.items() if name != "history"}
        history = parts.get("history")
        question = request.marked_question or request.question
        may_cross = is_general and (not history or _may_leave(history, question))
        without_history = None
        shared = None
        if may_cross and history:
            without_history = scope_of(tenant, first_turn)
        if may_cross and prompt.values:
            template = {"system prompt": prompt.template, "varying": sorted(prompt.values)}
            shared = scope_of(tenant, first_turn | template)
        scope = scope_of(tenant, parts)
        return Place(parts, scope, pins.scopes_of(tenant, parts), without_history, shared, prompt)


def _parts_of(request: Request, personal: bool) -> dict[str, Any]:
    """Everything but the question."""
    turn = request.turn
    messages = _with_calls_numbered(unmarked_messages(request.messages))
    options = request.options
    if "tools" in options:
        options = options | {"tools": list(map(unmarked, options["tools"]))}
    before = messages[:turn]
    asked = messages[turn]
    has_a_speaker = len(asked) > 2 or asked["role"] != "user"
    parts = {
        "model": request.model,
        "system prompt": [m for m in before if m["role"] in INSTRUCTION_ROLES],
        "history": _without_greetings([m for m in before if m["role"] not in INSTRUCTION_ROLES]),
        "tool results": messages[turn + 1 :],
        "attachments": attachments_of(asked) and _with_question_left_out(asked),
        "speaker": has_a_speaker and [asked["role"], asked.get("name")],
        "options": options,
        "collections": None if request.collections is None else [sorted({*request.collections})],
        "without tools": request.without_tools,
        "text completion": request.raw,
        "namespace": request.namespace,
        "end user": personal and request.identity,
        "variables": sorted(request.variables),
        "context": request.marked_question and _around(request.marked_question, request.question),
    }
    return {name: part for name, part in parts.items() if part}


def _around(question: str, message: str) -> list[str]:
    before, _, after = message.rpartition(question)
    return [before, after]


def _may_leave(history: list[Message], question: str) -> bool:
    """Not for a history that the checker cannot be shown, nor for "What are its symptoms?"."""
    ending = question[-LONGEST_HISTORY:]
    if len(search_terms(ending)) < FEWEST_TERMS and not stands_alone(ending):
        return False
    return all(map(_is_plain, history)) and sum(len(text_of(m)) for m in history) <= LONGEST_HISTORY


def _is_plain(message: Message) -> bool:
    """Text alone, which the checker can be shown."""
    is_a_call = message["role"] in ("tool", "function") or message.get("tool_calls")
    return not (is_a_call or attachments_of(message))


def _with_calls_numbered(messages: list[Message]) -> list[Message]:
    """A call's id says only which result is whose."""
    if not any(message.get("tool_calls") for message in messages):
        return messages
    numbers: dict[str, int] = {}

    def number(id: object) -> int:
        return numbers.setdefault(str(id), len(numbers))

    numbered = []
    for message in messages:
        if calls := message.get("tool_calls"):
            # Clients differ in the empty fields that they send back, by how a call reached them.
            message = {name: value for name, value in message.items() if value}
            message["tool_calls"] = [
                call | {"id": number(call.get("id")), "index": None} for call in calls
            ]
        elif "tool_call_id" in message:
            message = message | {"tool_call_id": number(message["tool_call_id"])}
        numbered.append(message)
    return numbered


def normalise(question: str) -> str:
    """Only what cannot carry meaning. Letter case, punctuation and the spacing of code stay."""
    question = unicodedata.normalize("NFC", question)
    return (
        question.strip("\n ")
        if _SPACING_MATTERS.search(question.strip())
        else " ".join(question.split())
    )


def _without_greetings(history: list[Message]) -> list[Message]:
    for position, message in enumerate(history):
        if not (_is_plain(message) and is_greeting(text_of(message))):
            return history[position:]
    return []


def _with_question_left_out(message: Message) -> list[Any]:
    return [None if part["type"] == "text" else part for part in message["content"]]
