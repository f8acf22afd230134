"""The token-level side of a model in this process."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Protocol

MAX_BIASED_TOKENS = 1024  # vLLM checks this only in its worker, where a failure kills the engine


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()  # the likeliest tokens, best first


@dataclass(frozen=True, slots=True)
class Literal:
    """The one text that may be written, and the tokens that usually spell it."""

    text: str
    tokens: tuple[int, ...]

    @property
    def regex(self) -> str:
        # Hex escapes mean the same to Python's parser and to Rust's, and Outlines uses both.
        return "".join(c if c.isalnum() or c > "\x7f" else f"\\x{ord(c):02x}" for c in self.text)

    @property
    def bias(self) -> dict[int, float]:
        """A regex allows any spelling, down to a byte a token; this favours the usual one."""
        return dict.fromkeys(self.tokens, 30.0)


@dataclass(frozen=True, slots=True)
class Sampling:
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    bias: dict[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    schema: dict[str, Any] | None = None
    literal: Literal | None = None


class Decoder(Protocol):
    context: int
    literal_tokens: int  # the longest literal that one request should carry
    keeps_to_schemas: bool  # or only to their shape

    def sample(
        self, prompt: list[int], sampling: Sampling, tenant: str
    ) -> AsyncGenerator[Token, None]:
        """Yields tokens up to and including the one that ends the text."""

    async def score(
        self, prompt: list[int], tokens: list[int], top: int, tenant: str
    ) -> list[Token]:
        """The model's log probability for each of `tokens`, in one pass."""

    def is_dead(self) -> bool: ...

    def close(self) -> None: ...
