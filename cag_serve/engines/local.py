"""OpenAI's request on a model in this process. vLLM and transformers differ only in the decoder."""

import asyncio
import codecs
import math
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from transformers.utils.chat_parsing import ResponseParser

from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Request, attachments_of, text_of
from cag_serve.engines import tool_calls
from cag_serve.engines.base import LetterCall
from cag_serve.engines.decoder import MAX_BIASED_TOKENS, Decoder, Sampling, Token
from cag_serve.engines.grammars import Grammar, Grammars
from cag_serve.engines.vocabulary import Vocabulary

MAX_CHARACTERS_A_TOKEN = 32
FAINTEST_LETTER = math.log(0.01)  # below this, the model means to write something else
LEAST_LOGPROB = -9999.0  # JSON has no infinity


class LocalEngine:
    is_local = True

    def __init__(
        self, name: str, vocabulary: Vocabulary, decoder: Decoder, max_tokens: int
    ) -> None:
        self.name = name
        self.vocabulary = vocabulary
        self.decoder = decoder
        self._max_tokens = max_tokens
        self._grammars = Grammars(vocabulary)
        self._reply_format = tool_calls.response_template(
            vocabulary.tokenizer, vocabulary.model_type
        )

    async def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        if isinstance(request, LetterCall):
            yield await self._letters(request)
            return
        prompt = await self.encode(request)
        tools = _tools(request)
        choice = request.options.get("tool_choice")
        forced = tool_calls.forcing_schema(tools, choice) if tools else None
        grammar = None
        if schema := forced or _response_schema(request.options.get("response_format") or {}):
            param = "tools" if forced else "response_format"
            grammar = await asyncio.to_thread(self._grammars.compile, schema, param)
        sampling = self._sampling(request, len(prompt), grammar)
        tokens = self.decoder.sample(prompt, sampling, request.tenant)
        stop = request.options.get("stop") or []
        may_call = tools and not grammar
        markers = self.vocabulary.special_in(str(self._reply_format)) if may_call else ()
        deltas = self.write(tokens, len(prompt), stop, request.logprobs, markers)
        if grammar:
            deltas = _held_to(grammar, deltas, stop)
        if forced:
            deltas = tool_calls.forced_call(deltas)
        elif may_call:
            parser = ResponseParser(self._reply_format, prefix=self._opening, tools=tools)
            deltas = tool_calls.chosen_calls(deltas, parser)
        async with aclosing(deltas):
            async for delta in deltas:
                yield delta

    async def encode(self, request: Request) -> list[int]:
        return await asyncio.to_thread(self._prompt_of, request)

    async def write(
        self,
        tokens: AsyncGenerator[Token, None],
        read: int,
        stop: list[str],
        logprobs: int | None,
        markers: Collection[int] = (),
    ) -> AsyncGenerator[Delta, None]:
        """Turns tokens into text, holding back half a character or the start of a stop string.

        Of the special tokens, only the `markers` are spelled out.
        """
        characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        held = ""
        finish = "length"
        written = 0
        described: list[dict[str, Any]] = []
        async with aclosing(tokens):
            async for token in tokens:
                if token.id in self.vocabulary.ends:
                    finish = "stop"
                    break
                written += 1
                if token.id in markers:
                    held += characters.decode(self.vocabulary.written(token.id))
                else:
                    held += characters.decode(self.vocabulary.join([token.id]))
                if logprobs is not None:
                    described.append(self._describe(token, logprobs))
                if found := [held.index(text) for text in stop if text in held]:
                    held = held[: min(found)]
                    finish = "stop"
                    break
                if safe := len(held) - _started_stop(held, stop):
                    yield Delta(held[:safe], logprobs=described or None)
                    held = held[safe:]
                    described = []
        yield Delta(held, finish=finish, usage=Usage(read, written), logprobs=described or None)

    def shorten(self, text: str, tokens: int, of: int) -> str:
        kept = self.vocabulary.join(self.vocabulary.encode_exactly(text)[:tokens])
        return kept.decode(errors="ignore")

    def asking_for_letters(self, request: Request, alphabet: str, count: int) -> Request:
        """For a `LetterCall`."""
        return replace(request, options={"alphabet": alphabet}, max_tokens=count)

    def is_dead(self) -> bool:
        return self.decoder.is_dead()

    async def close(self) -> None:
        self.decoder.close()

    @cached_property
    def _opening(self) -> str:
        """A template may begin the reply, as with `<think>`. No client's text is in this prompt."""
        prompt = self._encode(Request.asking("Hello"))
        return b"".join(map(self.vocabulary.written, prompt)).decode(errors="replace")

    async def _letters(self, call: LetterCall) -> Delta:
        """Nothing is sampled or biased: a letter's odds are those of the tokens that spell it."""
        spellings = {each: self.vocabulary.spellings_of(each) for each in call.options["alphabet"]}
        prompts = await asyncio.to_thread(
            lambda: [self._prompt_of(Request(messages)) for messages in call.prompts]
        )
        wanted = [id for ids in spellings.values() for id in ids]
        weighed = await self.decoder.weigh(prompts, wanted, call.tenant)
        letters: list[dict[str, Any]] = []
        for following in weighed:
            odds: list[dict[str, Any]] = [
                {"token": letter, "logprob": _sum_of([following.logprobs[id] for id in ids])}
                for letter, ids in spellings.items()
            ]
            best = max(odds, key=lambda each: each["logprob"])
            if best["logprob"] > FAINTEST_LETTER:
                letters.append(best | {"top_logprobs": odds})
        details = {"prompt_tokens_details": {"cached_tokens": sum(w.cached for w in weighed)}}
        usage = Usage(sum(map(len, prompts)), len(prompts), details=details)
        text = "".join(letter["token"] for letter in letters)
        return Delta(text, finish="stop", usage=usage, logprobs=letters)

    def _describe(self, token: Token, alternatives: int) -> dict[str, Any]:
        """A token's entry in OpenAI's `logprobs.content`."""

        def entry(id: int, logprob: float) -> dict[str, Any]:
            piece = self.vocabulary.written(id)
            text = piece.decode(errors="replace")
            return {"token": text, "logprob": max(logprob, LEAST_LOGPROB), "bytes": list(piece)}

        top = [entry(*pair) for pair in token.top[:alternatives]]
        return entry(token.id, token.logprob) | {"top_logprobs": top}

    def _prompt_of(self, request: Request) -> list[int]:
        if any(attachments_of(message) for message in request.messages):
            raise BadRequest(f"{self.name} reads text only.", param="messages")
        context = self.decoder.context
        size = sum(len(text_of(message)) for message in request.messages)
        too_long = size > MAX_CHARACTERS_A_TOKEN * context
        prompt = [] if too_long else self._encode(request)
        if too_long or len(prompt) >= context:
            message = f"The prompt does not fit the model's context of {context} tokens."
            raise BadRequest(message, code="context_length_exceeded", param="messages")
        return prompt or [self.vocabulary.end]

    def _encode(self, request: Request) -> list[int]:
        if request.raw:
            return self.vocabulary.encode_text(request.question)
        messages = [
            tool_calls.for_templates(message)
            | {"content": text_of(message)}
            | ({"role": "system"} if message["role"] == "developer" else {})
            for message in request.messages
        ]
        tools = _tools(request)
        if "tools" in str(self.vocabulary.tokenizer.chat_template):
            return self.vocabulary.encode_chat(messages, tools or None)
        opening = [{"role": "system", "content": tool_calls.instructions(tools)}] if tools else []
        return self.vocabulary.encode_chat([*opening, *map(tool_calls.as_text, messages)], None)

    def _sampling(self, request: Request, read: int, grammar: Grammar | None) -> Sampling:
        options = request.options
        bias = {int(id): float(value) for id, value in (options.get("logit_bias") or {}).items()}
        if len(bias) > MAX_BIASED_TOKENS or any(id >= len(self.vocabulary) for id in bias):
            limits = f"at most {MAX_BIASED_TOKENS} token ids below {len(self.vocabulary)}"
            raise BadRequest(f"logit_bias takes {limits}.", param="logit_bias")
        return Sampling(
            max_tokens=min(request.max_tokens or self._max_tokens, self.decoder.context - read),
            temperature=options.get("temperature", 1.0 if options.get("n", 1) > 1 else 0.0),
            top_p=max(options.get("top_p", 1.0), 1e-6),
            seed=options.get("seed"),
            presence_penalty=options.get("presence_penalty", 0.0),
            frequency_penalty=options.get("frequency_penalty", 0.0),
            bias=bias,
            logprobs=request.logprobs,
            grammar=grammar,
        )


def _tools(request: Request) -> list[dict[str, Any]]:
    if request.options.get("tool_choice") == "none":
        return []
    return [tool for tool in request.options.get("tools") or [] if tool["type"] == "function"]


def _response_schema(response_format: dict[str, Any]) -> dict[str, Any] | None:
    if response_format.get("type", "text") == "text":
        return None
    return (response_format.get("json_schema") or {}).get("schema") or {"type": "object"}


def _started_stop(text: str, stop: list[str]) -> int:
    """How many characters at the end of `text` could grow into a stop string."""
    sizes = (n for s in stop for n in range(1, min(len(s), len(text) + 1)) if text.endswith(s[:n]))
    return max(sizes, default=0)


def _sum_of(logprobs: list[float]) -> float:
    return float(np.logaddexp.reduce([LEAST_LOGPROB, *logprobs]))


async def _held_to(
    grammar: Grammar, deltas: AsyncGenerator[Delta, None], stop: list[str]
) -> AsyncGenerator[Delta, None]:
    """Fails an answer that breaks its schema, so that it is neither finished nor stored."""
    text = ""
    async with aclosing(deltas):
        async for delta in deltas:
            text += delta.text
            if delta.finish == "stop":
                grammar.require_fit(text, may_be_cut=bool(stop))
            yield delta
