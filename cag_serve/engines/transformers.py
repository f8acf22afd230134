"""A decoder on Hugging Face transformers: slow, and runs anywhere."""

import asyncio
import warnings
from collections import defaultdict
from collections.abc import AsyncGenerator

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from cag_serve.core.device import torch_device
from cag_serve.core.shares import working_for
from cag_serve.core.workers import BEHIND_HITS, CORES, Pool
from cag_serve.engines.decoder import NextToken, Sampling, Token
from cag_serve.engines.prefixes import Prefixes, can_keep_prefixes
from cag_serve.engines.sampler import Sampler, scored
from cag_serve.engines.vocabulary import Vocabulary

BLOCK = 256  # tokens a pass: bounds the memory of logits, and the wait for a cancellation
LARGEST_BATCH = 8192  # tokens of a check; a larger one is read in blocks
AT_ONCE = 4  # requests that take turns; each holds a key-value cache

# Its new name is not yet known to every architecture, and they ignore what they do not know.
warnings.filterwarnings("ignore", "`past_key_values` is deprecated")


class TransformersDecoder:
    def __init__(self, name: str, vocabulary: Vocabulary, context: int) -> None:
        device = torch_device()
        abilities = ("avx512_bf16", "amx_bf16")
        half = device == "cuda" or any(map(torch.cpu.get_capabilities().get, abilities))
        model = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.bfloat16 if half else torch.float32
        )
        self._model = model.to(device).eval()
        self.context = min(context, getattr(model.config, "max_position_embeddings", context))
        self._vocabulary = vocabulary
        self._prefixes = Prefixes(model) if can_keep_prefixes(model) else None
        self._turns = asyncio.Semaphore(AT_ONCE)
        # The rest of a tenant's requests wait here, so that another tenant's is next in line.
        self._lines = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(AT_ONCE))
        self._thread = Pool("model", 1, BEHIND_HITS)
        self._thread.submit(torch.set_num_threads, CORES)

    async def sample(
        self, prompt: list[int], sampling: Sampling, tenant: str
    ) -> AsyncGenerator[Token, None]:
        sampler = Sampler(sampling, len(self._vocabulary))
        matcher = sampling.grammar.matcher.deep_copy() if sampling.grammar else None

        def step(last: int) -> Token:
            [logits] = self._logits([last], cache)
            id = sampler.choose(logits, _allowed(matcher.compute_bitmask()) if matcher else None)
            if matcher:
                matcher.consume_token(id)
            return Token(id) if sampling.logprobs is None else scored(logits, id, sampling.logprobs)

        async with self._lines[working_for.get()], self._turns:
            cache = await self._read(prompt[:-1])
            token = Token(prompt[-1])
            for _ in range(sampling.max_tokens):
                token = await self._thread.run(step, token.id)
                yield token
                if token.id in self._vocabulary.ends:
                    return

    async def score(
        self, prompt: list[int], tokens: list[int], top: int, tenant: str
    ) -> list[Token]:
        def block(start: int) -> list[Token]:
            rows = self._logits(inputs[start : start + BLOCK], cache)
            return [scored(row, tokens[start + i], top) for i, row in enumerate(rows)]

        async with self._lines[working_for.get()], self._turns:
            cache = await self._read(prompt[:-1])
            inputs = [prompt[-1], *tokens[:-1]]
            starts = range(0, len(tokens), BLOCK)
            return [token for start in starts for token in await self._thread.run(block, start)]

    async def weigh(self, prompts: list[list[int]], ids: list[int], tenant: str) -> list[NextToken]:
        """Takes no turn, so that it waits for one pass and not for whole generations."""

        def weighed(logits: torch.Tensor, cached: int) -> NextToken:
            logprobs = logits[: len(self._vocabulary)].float().log_softmax(-1)
            return NextToken(dict(zip(ids, logprobs[ids].tolist())), cached)

        if self._prefixes and len(prompts) * max(map(len, prompts)) <= LARGEST_BATCH:
            rows, cached = await self._thread.run(self._prefixes.read, prompts, tenant)
            return list(map(weighed, rows, cached))
        weights = []
        for prompt in prompts:
            cache = await self._read(prompt[:-1])
            [logits] = await self._thread.run(self._logits, prompt[-1:], cache)
            weights.append(weighed(logits, 0))
        return weights

    def is_dead(self) -> bool:
        return False

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _read(self, prompt: list[int]) -> DynamicCache:
        cache = DynamicCache(config=self._model.config)
        for start in range(0, len(prompt), BLOCK):
            await self._thread.run(self._logits, prompt[start : start + BLOCK], cache, 1)
        return cache

    @torch.no_grad()
    def _logits(self, ids: list[int], cache: DynamicCache, last: int = 0) -> torch.Tensor:
        inputs = torch.tensor([ids], device=self._model.device)
        output = self._model(inputs, use_cache=True, past_key_values=cache, logits_to_keep=last)
        logits: torch.Tensor = output.logits[0, :, : len(self._vocabulary)].float().cpu()
        return logits


def _allowed(bitmask: bytes) -> torch.Tensor:
    bits = np.unpackbits(np.frombuffer(bitmask, dtype=np.uint8), bitorder="little")
    return torch.from_numpy(np.flatnonzero(bits))
