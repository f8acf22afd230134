"""A question with its context, free of any wire format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cag_serve.core.budgets import Budget, key_budget
from cag_serve.core.ids import pseudonym

Json = dict[str, Any]
Message = Json

# The forwarded fields by which an upstream could tell end users apart.
IDENTIFYING = ("user", "safety_identifier", "metadata")


@dataclass(frozen=True, slots=True)
class Controls:
    read: bool = True
    write: bool = True
    only_if_cached: bool = False
    fresh_plan: bool = False
    unattended: bool = False  # nobody asked just now, so no tool may change anything
    dry_run: bool = False  # for Explain: its lookup changes nothing
    max_age: float | None = None
    stale_if_error: float | None = None  # how long past its expiry an answer may bridge an outage
    past_expiry: float = 0.0  # that, once the model has failed
    ttl: float | None = None
    fidelity: str | None = None
    wrap: tuple[str, dict[str, Any]] | None = None  # a field, and the schema that holds it


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Message]
    tenant: str = "default"
    model: str | None = None  # None: the configured model
    raw: bool = False  # a text completion, with no chat template
    options: dict[str, Any] = field(default_factory=dict)  # OpenAI fields that shape the answer
    collections: tuple[str, ...] | None = None
    without_tools: bool = False  # a stranger asks, who may not use the server's own tools
    namespace: str | None = None  # the client's own partition of the cache
    variables: dict[str, str] = field(default_factory=dict)  # values that vary in its prompt
    marked_question: str | None = None  # the part of its last message that is not context
    purpose: str = "answer"  # why a model is called
    max_tokens: int | None = None
    logprobs: int | None = None  # how many alternatives to list; None for no logprobs
    stream: bool = False
    forwarded: dict[str, Any] = field(default_factory=dict)  # fields that do not shape it
    controls: Controls = Controls()
    budget: Budget | None = field(default_factory=key_budget.get, repr=False)  # of its key
    # The steps of tools that act, as they are run. Every retry of this request shares the list.
    actions: list[Any] = field(default_factory=list)

    @classmethod
    def asking(cls, question: str, **fields: Any) -> "Request":
        return cls([{"role": "user", "content": question}], **fields)

    @property
    def turn(self) -> int:
        """The position of the last user message, or of the last message if there is none."""
        last = len(self.messages) - 1
        return next((i for i in range(last, -1, -1) if self.messages[i]["role"] == "user"), last)

    @property
    def question(self) -> str:
        return text_of(self.messages[self.turn])

    @property
    def wants_json(self) -> bool:
        return bool(self.options.get("response_format", {}).get("type", "text") != "text")

    @property
    def identity(self) -> dict[str, Any]:
        return {name: self.forwarded[name] for name in IDENTIFYING if self.forwarded.get(name)}

    @property
    def privacy(self) -> dict[str, Any]:
        return {"store": False} if self.forwarded.get("store") is False else {}

    @property
    def user(self) -> str | None:
        """The end user's id, wherever the client put it."""
        return next(iter(self._user_ids()), None)

    @property
    def pseudonyms(self) -> str | None:
        """One for each id that it carries, so that an erasure by any of them finds its traces."""
        return " ".join(map(pseudonym, self._user_ids())) or None

    def _user_ids(self) -> list[str]:
        given = self.forwarded
        metadata = given.get("metadata")
        in_metadata = metadata.get("user_id") if isinstance(metadata, dict) else None
        ids = given.get("user"), given.get("safety_identifier"), in_metadata
        return list(dict.fromkeys(str(id) for id in ids if id))

    def with_question(self, question: str) -> list[Message]:
        """The messages with other text in the last user turn; its attachments stay."""
        turn = self.turn
        message = self.messages[turn]
        parts = attachments_of(message)
        content = [{"type": "text", "text": question}, *parts] if parts else question
        return [*self.messages[:turn], message | {"content": content}, *self.messages[turn + 1 :]]


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def attachments_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content")
    return [part for part in content if part["type"] != "text"] if isinstance(content, list) else []


def without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
