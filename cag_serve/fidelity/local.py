"""The decoding modes, on a model in this process.

Outlines' guide runs here and not in the engine. It then needs only the tokens that occur in the
text, which makes compiling it take milliseconds, and the engine's one backend is free for schemas.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import outlines_core

from cag_serve.core.deltas import Delta
from cag_serve.core.request import Request
from cag_serve.engines.decoder import Token
from cag_serve.engines.local import LocalEngine
from cag_serve.engines.vocabulary import Vocabulary
from cag_serve.fidelity.upstream import END, repeating

SEGMENT = 2048  # tokens under one guide
USUAL_SPELLING = 30.0  # a guide allows any, down to a byte a token; this bias favours the usual
UTF8_CONTINUATIONS = range(0x80, 0xC0)


async def biased(
    engine: LocalEngine, text: str, request: Request, strength: float
) -> AsyncGenerator[Delta, None]:
    """Has the model repeat `text`, with a bias on the token that is due at each position.

    Greedy decoding, in one pass: up to the first drift, each position's context is known.
    """
    prompt = await engine.encode(repeating(text, request))
    due = engine.vocabulary.encode_exactly(text) + engine.vocabulary.encode_exactly(END)

    async def choose() -> AsyncGenerator[Token, None]:
        for token in await engine.decoder.score(prompt, due, 1, request.tenant):
            rival, rival_logprob = token.top[0]
            yield token if token.logprob + strength >= rival_logprob else Token(rival)

    async for delta in engine.write(choose(), len(prompt), [END], None):
        yield delta


async def constrained(
    engine: LocalEngine, text: str, request: Request
) -> AsyncGenerator[Delta, None]:
    """`request` is what the answer was generated from, so the logprobs are the model's own."""
    prompt = await engine.encode(request)
    tokens = _tokens(engine, text, prompt, request)
    async with aclosing(engine.write(tokens, len(prompt), [], request.logprobs)) as deltas:
        async for delta in deltas:
            yield delta


async def _tokens(
    engine: LocalEngine, text: str, prompt: list[int], request: Request
) -> AsyncGenerator[Token, None]:
    """Greedy decoding. The usual spelling is a draft, which the model scores in one pass."""
    decoder = engine.decoder
    vocabulary = engine.vocabulary
    context = list(prompt)
    for draft in _segments(vocabulary, text, min(SEGMENT, decoder.context // 4)):
        guide = await asyncio.to_thread(_guide, vocabulary, draft)
        left = vocabulary.join(draft)
        while draft:
            window = context[-(decoder.context - len(draft) - 1) :]  # scoring writes one more
            for usual in await decoder.score(window, draft, request.logprobs or 1, request.tenant):
                token = _best(usual, guide.get_tokens())
                guide.advance(token.id, return_tokens=False)
                context.append(token.id)
                left = left.removeprefix(vocabulary.bytes[token.id])
                yield token
                if token.id != usual.id:
                    break
            draft = vocabulary.spell(left)
    yield Token(vocabulary.end)


def _best(usual: Token, allowed: list[int]) -> Token:
    logprobs = dict(usual.top) | {usual.id: usual.logprob}
    scores = logprobs | {usual.id: usual.logprob + USUAL_SPELLING}
    best = max(scores.keys() & allowed, key=scores.__getitem__)
    return Token(best, logprobs[best], usual.top)


def _guide(vocabulary: Vocabulary, draft: list[int]) -> outlines_core.Guide:
    data = vocabulary.join(draft)
    # Raw bytes, so that half a Chinese character is a token.
    tokens: dict[bytes, list[int]] = {}
    for id in {*draft, *vocabulary.occurring_in(data)}:
        tokens.setdefault(vocabulary.bytes[id], []).append(id)
    regex = "".join(f"\\x{{{ord(character):x}}}" for character in data.decode())
    index = outlines_core.Index(regex, outlines_core.Vocabulary(vocabulary.end, tokens))
    return outlines_core.Guide(index, max_rollback=0)


def _segments(vocabulary: Vocabulary, text: str, size: int) -> Iterator[list[int]]:
    """Runs of about `size` tokens that end between characters."""
    ids = vocabulary.encode_exactly(text)
    start = 0
    for end in range(1, len(ids) + 1):
        continues = end < len(ids) and vocabulary.bytes[ids[end]][0] in UTF8_CONTINUATIONS
        if end == len(ids) or (end - start >= size and not continues):
            yield ids[start:end]
            start = end
