"""The token-level side of a model in this process."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Protocol

from cag_serve.engines.grammars import Grammar

MAX_BIASED_TOKENS = 1024  # vLLM checks this only in its worker, where a failure kills the engine


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()  # the likeliest tokens, best first


@dataclass(frozen=True, slots=True)
class NextToken:
    """How likely some tokens are to follow a prompt."""

    logprobs: dict[int, float]
    cached: int  # the prompt's tokens that did not have to be computed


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
    grammar: Grammar | None = None


class Decoder(Protocol):
    context: int

    def sample(
        self, prompt: list[int], sampling: Sampling, tenant: str
    ) -> AsyncGenerator[Token, None]:
        """Yields tokens up to and including the one that ends the text."""

    async def score(
        self, prompt: list[int], tokens: list[int], top: int, tenant: str
    ) -> list[Token]:
        """The model's log probability for each of `tokens`, in one pass."""

    async def weigh(self, prompts: list[list[int]], ids: list[int], tenant: str) -> list[NextToken]:
        """Reads the prompts in one batch, but for any start that the tenant has sent before."""

    def is_dead(self) -> bool: ...

    def close(self) -> None: ...
