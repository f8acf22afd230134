"""Builds each of vLLM's objects as the engine does, from the pinned release's own classes."""

import inspect

import vllm
from vllm.config import ModelConfig, StructuredOutputsConfig
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.exceptions import GracefulHTTPError, VLLMClientError
from vllm.inputs import TokensInput
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.usage.usage_lib import UsageContext
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.structured_output.backend_guidance import validate_guidance_grammar
from vllm.v1.worker.gpu.sample.logit_bias import MAX_NUM_LOGIT_BIAS_TOKENS

from cag_serve.engines.decoder import MAX_BIASED_TOKENS, Sampling
from cag_serve.engines.grammars import Grammars
from cag_serve.engines.vllm import engine_arguments, sampling_parameters, tokens_prompt
from cag_serve.engines.vocabulary import Vocabulary
from cag_serve.settings.model import ModelSettings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

arguments = engine_arguments(MODEL, ModelSettings(gpu={"tensor_parallel": 2}), 0.796)
assert AsyncEngineArgs(**arguments).gpu_memory_utilization == 0.796
assert StructuredOutputsConfig(**arguments["structured_outputs_config"]).backend == "guidance"
grammar = Grammars(Vocabulary(MODEL)).compile({"type": "array", "uniqueItems": True}, "schema")
for sampling in (Sampling(8, 0.5, 0.9, 1, 0.1, 0.1, {5: 1.0}, 3), Sampling(8, grammar=grammar)):
    validate_guidance_grammar(sampling_parameters(sampling))
check = sampling_parameters(Sampling(1), logprob_token_ids=[62, 73])
assert check.num_logprobs == 2 and not check.skip_reading_prefix_cache
assert "usage_context" in inspect.signature(AsyncLLM.from_engine_args).parameters
assert UsageContext.OPENAI_API_SERVER in AsyncEngineArgs.get_batch_defaults(1)[0]
assert sampling_parameters(Sampling(1), prompt_logprobs=1).prompt_logprobs == 1
assert tokens_prompt([1], "tenant", "secret").keys() <= TokensInput.__annotations__.keys()
assert MAX_BIASED_TOKENS <= MAX_NUM_LOGIT_BIAS_TOKENS
assert AsyncEngineArgs(**arguments).max_logprobs >= 20  # the API's limit
assert AsyncEngineArgs(**arguments).logprobs_mode == "raw_logprobs"
assert all(issubclass(e, Exception) for e in (VLLMClientError, GracefulHTTPError, EngineDeadError))
assert hasattr(AsyncEngineArgs, "create_model_config")
assert hasattr(ModelConfig, "get_and_verify_max_len")
assert list(inspect.signature(AsyncLLM.generate).parameters)[1:4] == [
    "prompt",
    "sampling_params",
    "request_id",
]
assert all(hasattr(AsyncLLM, name) for name in ("from_engine_args", "errored", "shutdown"))
assert {"token_ids", "logprobs", "finish_reason"} <= CompletionOutput.__annotations__.keys()
assert {"outputs", "prompt_logprobs", "num_cached_tokens"} <= inspect.signature(
    RequestOutput
).parameters.keys()
print("checked against", vllm.__version__)
