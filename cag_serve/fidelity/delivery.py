"""Delivers a hit in the mode that the settings or the request ask for."""

import math
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.reply import Answer, Grounding, Outcome
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine
from cag_serve.fidelity import upstream
from cag_serve.fidelity.check import checked
from cag_serve.fidelity.upstream import END
from cag_serve.settings import Settings

if TYPE_CHECKING:
    from cag_serve.engines.local import LocalEngine

STALE_NOTICE = "Note: a source of this answer has changed since it was written.\n\n"


class Fidelity:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        prompt_of: Callable[[Request, Grounding], Request],
        on_drift: Callable[[Request, Outcome, dict[str, Any]], None],
    ) -> None:
        self._settings = settings.fidelity
        self._tokenizer = settings.model.tokenizer
        self._engine = engine
        self._prompt_of = prompt_of
        self._on_drift = on_drift
        # Not by isinstance, so that a server with an upstream never imports torch.
        self._local = cast("LocalEngine", engine) if engine.is_local else None
        if self._tokenizer:
            upstream.tokenizer_of(self._tokenizer)

    def can_serve(self, request: Request) -> bool:
        """Only a decoder in this process can give logprobs for a stored answer."""
        return request.logprobs is None or bool(self._local and self._asked(request) != "replay")

    async def deliver(
        self, answer: Answer, request: Request, outcome: Outcome
    ) -> AsyncGenerator[Delta, None]:
        texts, tokens, finish = _within(answer, request.max_tokens, self._engine)
        for index, text in enumerate(texts):
            fields = _fields_of(answer, index, outcome.cache == "exact")
            if fields and fields.extra:
                yield replace(fields, tool_calls=None)
            if outcome.stale:
                yield Delta(STALE_NOTICE, index)
            mode = self._mode(text, request) if text else "replay"
            outcome.fidelity = mode
            if mode == "replay":
                yield Delta(text, index)
            else:
                decoded = self.decode(mode, text, self._prompt_of(request, answer.grounding))
                deltas = checked(
                    decoded, text, index, lambda drift: self._on_drift(request, outcome, drift)
                )
                async with aclosing(deltas):
                    async for delta in deltas:
                        yield delta
            usage = Usage(answer.usage.prompt_tokens, tokens) if index == 0 else None
            calls = fields.tool_calls if fields else None
            yield Delta("", index, "tool_calls" if calls else finish, usage, calls)

    def decode(self, mode: str, text: str, request: Request) -> AsyncGenerator[Delta, None]:
        """The decoder's own output, before the check."""
        strength = self._settings.bias
        if self._local is None:
            if mode == "constrained":
                return upstream.constrained(self._engine, text, request)
            return upstream.biased(self._engine, text, request, strength, self._tokenizer)
        from cag_serve.fidelity import local

        if mode == "constrained":
            return local.constrained(self._local, text, request)
        return local.biased(self._local, text, request, strength)

    def _asked(self, request: Request) -> str:
        return request.controls.fidelity or self._settings.mode

    def _mode(self, text: str, request: Request) -> str:
        mode = self._asked(request)
        if request.logprobs is not None or (mode == "logit_bias" and not self._fits_bias(text)):
            return "constrained"
        return "replay" if mode == "auto" else mode

    def _fits_bias(self, text: str) -> bool:
        limit = self._settings.max_bias_tokens
        if self._local:
            tokens = len(self._local.vocabulary.encode_exactly(text))
            return END not in text and tokens <= min(limit, self._local.decoder.context // 4)
        return END not in text and len(text.encode()) <= 4 * limit


def _fields_of(answer: Answer, index: int, is_exact: bool) -> Delta | None:
    """What a choice held beside its text. Its calls get new ids."""
    if not answer.fields:
        return None
    extra = dict(answer.fields[index])
    calls = [
        call | {"index": place, "id": f"call_{secrets.token_hex(12)}"}
        for place, call in enumerate(extra.pop("tool_calls", ()))
    ]
    if not is_exact:  # a model's reasoning is about the question that it was asked
        extra = {name: value for name, value in extra.items() if name == "annotations"}
    return Delta(index=index, tool_calls=calls or None, extra=extra or None)


def _within(answer: Answer, max_tokens: int | None, engine: Engine) -> tuple[list[str], int, str]:
    """The answer's choices, cut to `max_tokens`; their tokens; and the finish reason."""
    count = len(answer.choices)
    tokens = answer.usage.completion_tokens
    if max_tokens is None:
        return answer.choices, tokens, "stop"
    # Not every server says how many tokens went on reasoning, but a token is at least a byte.
    longest = max(len(text.encode()) for text in answer.choices)
    each = min(math.ceil((tokens - answer.usage.reasoning_tokens) / count), longest)
    if each <= max_tokens:
        return answer.choices, min(tokens, max_tokens * count), "stop"
    cut = [engine.shorten(text, max_tokens, each) for text in answer.choices]
    return cut, max_tokens * count, "length"
