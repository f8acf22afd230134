"""A decoder on vLLM's AsyncLLM, which batches requests continuously."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from cag_serve.core.errors import BadRequest, ModelFailed, ModelUnavailable
from cag_serve.engines.decoder import NextToken, Sampling, Token
from cag_serve.settings.model import ModelSettings

CPU_BLOCK = 32  # tokens. A prefix is cached by whole blocks, which on a CPU would hold 128.


def engine_arguments(name: str, settings: ModelSettings, share: float | None) -> dict[str, Any]:
    """`share` is of the card, if there is one."""
    budget = {"gpu_memory_utilization": share} if share else {"block_size": CPU_BLOCK}
    return {
        "model": name,
        "max_model_len": settings.context,
        "tensor_parallel_size": settings.gpu.tensor_parallel,
        "structured_outputs_config": {"backend": "guidance"},
        "generation_config": "vllm",
        "disable_log_stats": True,
        # The replica holds the GPUs, so vLLM must not ask Ray for more.
        **({"distributed_executor_backend": "mp"} if settings.gpu.tensor_parallel > 1 else {}),
        **budget,
        **settings.vllm_args,
    }


def sampling_parameters(sampling: Sampling, **more: Any) -> Any:
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    grammar = sampling.grammar
    return SamplingParams(
        max_tokens=sampling.max_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        seed=sampling.seed,
        presence_penalty=sampling.presence_penalty,
        frequency_penalty=sampling.frequency_penalty,
        logit_bias=sampling.bias or None,
        logprobs=sampling.logprobs,
        structured_outputs=StructuredOutputsParams(json=grammar.schema) if grammar else None,
        detokenize=False,
        output_kind=RequestOutputKind.DELTA,
        **more,
    )


def tokens_prompt(prompt: list[int], tenant: str, secret: str) -> Any:
    from vllm.inputs import tokens_input

    # The salt keeps one tenant's prefixes from speeding up, and so showing in, another's.
    salt = hashlib.sha256(f"{secret}{tenant}".encode()).hexdigest()
    return tokens_input(prompt, cache_salt=salt)


class VllmDecoder:
    def __init__(self, name: str, settings: ModelSettings, share: float | None) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.usage.usage_lib import UsageContext
        from vllm.v1.engine.async_llm import AsyncLLM

        arguments = engine_arguments(name, settings, share)
        model = AsyncEngineArgs(**arguments | {"max_model_len": None}).create_model_config()
        try:
            model.get_and_verify_max_len(settings.context)
        except ValueError:  # the model's own context is shorter
            arguments |= {"max_model_len": model.max_model_len} | settings.vllm_args
        # The context picks the sizes of batches: these are those of vLLM's own server.
        self._llm = AsyncLLM.from_engine_args(
            AsyncEngineArgs(**arguments), usage_context=UsageContext.OPENAI_API_SERVER
        )
        self.context: int = self._llm.model_config.max_model_len
        self._secret = secrets.token_hex()

    async def sample(
        self, prompt: list[int], sampling: Sampling, tenant: str
    ) -> AsyncGenerator[Token, None]:
        async with aclosing(self._outputs(prompt, sampling, tenant)) as outputs:
            async for output in outputs:
                piece = output.outputs[0]
                for position, id in enumerate(piece.token_ids):
                    yield _token(id, piece.logprobs[position]) if piece.logprobs else Token(id)

    async def score(
        self, prompt: list[int], tokens: list[int], top: int, tenant: str
    ) -> list[Token]:
        outputs = self._outputs(
            prompt + tokens, Sampling(max_tokens=1), tenant, prompt_logprobs=top
        )
        rows = [row async for output in outputs for row in output.prompt_logprobs or []]
        return [_token(id, row) for id, row in zip(tokens, rows[-len(tokens) :], strict=True)]

    async def weigh(self, prompts: list[list[int]], ids: list[int], tenant: str) -> list[NextToken]:
        async def after(prompt: list[int]) -> NextToken:
            outputs = self._outputs(prompt, Sampling(max_tokens=1), tenant, logprob_token_ids=ids)
            *_, output = [output async for output in outputs]
            [row] = output.outputs[0].logprobs
            return NextToken({id: row[id].logprob for id in ids}, output.num_cached_tokens or 0)

        return await asyncio.gather(*map(after, prompts))

    def is_dead(self) -> bool:
        return bool(self._llm.errored)

    def close(self) -> None:
        self._llm.shutdown()

    async def _outputs(
        self, prompt: list[int], sampling: Sampling, tenant: str, **more: Any
    ) -> AsyncGenerator[Any, None]:
        from vllm.exceptions import GracefulHTTPError, VLLMClientError
        from vllm.v1.engine.exceptions import EngineDeadError

        try:
            outputs = self._llm.generate(
                tokens_prompt(prompt, tenant, self._secret),
                sampling_parameters(sampling, **more),
                secrets.token_hex(16),
            )
            async with aclosing(outputs):  # closing vLLM's generator aborts its request
                async for output in outputs:
                    if output.outputs[0].finish_reason in ("error", "abort"):
                        hint = " Its schema may be too complex." if sampling.grammar else ""
                        raise ModelFailed(f"vLLM could not finish the answer.{hint}")
                    yield output
        except (VLLMClientError, ValueError) as error:
            raise BadRequest(f"vLLM refused the request: {error}") from None
        except (GracefulHTTPError, EngineDeadError) as error:  # full, or about to be restarted
            raise ModelUnavailable(f"vLLM is unavailable: {error}") from None


def _token(id: int, row: dict[int, Any]) -> Token:
    ranked = sorted(((i, entry.logprob) for i, entry in row.items()), key=lambda pair: -pair[1])
    return Token(id, row[id].logprob, tuple(ranked))
