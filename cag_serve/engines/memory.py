"""One plan for a card's memory: every local model, the encoders and FAISS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cag_serve.core.errors import StartError
from cag_serve.engines.hardware import GIB
from cag_serve.settings.model import GpuSettings, ModelSettings

BYTES_A_NUMBER = 2
LEAST_BYTES_A_QUANTISED_NUMBER = 0.5
ENCODERS = 2 * GIB  # with their batches, CUDA's context and FAISS's scratch space
BYTES_A_WORDING = 2 * 384 * BYTES_A_NUMBER  # an index is copied whole as it grows
MARGIN = GIB // 2  # of what is free
# With any of these, a model may take much less than its config says.
SAVINGS = {"cpu_offload_gb", "kv_cache_dtype", "pipeline_parallel_size", "quantization"}
SMALLER = (
    "Set model.name to a smaller or quantised model, lower model.context, "
    "or use another server's model with model.base_url."
)


@dataclass(frozen=True, slots=True)
class Need:
    name: str
    settings: ModelSettings
    least: int  # bytes on each of its cards
    is_vllm: bool

    @property
    def own_share(self) -> float | None:
        return self.settings.vllm_args.get("gpu_memory_utilization") if self.is_vllm else None


def need_of(name: str, settings: ModelSettings, is_vllm: bool) -> Need:
    """Never more than the model takes: too high a figure would refuse a good card."""
    from transformers import AutoConfig

    arguments = settings.vllm_args if is_vllm else {}
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):  # loading it will say why
        return Need(name, settings, 0, is_vllm)
    context = arguments.get("max_model_len")
    context = context if type(context) is int and context > 0 else settings.context
    least = least_bytes(config, context, is_quantised=not SAVINGS.isdisjoint(arguments))
    least -= int(arguments.get("cpu_offload_gb", 0) * GIB)
    cards = settings.gpu.tensor_parallel if is_vllm else 1
    return Need(name, settings, max(least, 0) // cards, is_vllm)


def least_bytes(config: Any, context: int, is_quantised: bool = False) -> int:
    """A model's weights and one request's cache, from its config. 0 if that cannot tell."""
    import torch
    from transformers import AutoModelForCausalLM

    try:
        with torch.device("meta"):
            weights: int = AutoModelForCausalLM.from_config(config).num_parameters()
    except ValueError:  # an architecture that only vLLM knows
        return 0
    numbers = weights + _cached_numbers(config.get_text_config(), context)
    if is_quantised or getattr(config, "quantization_config", None):
        return int(LEAST_BYTES_A_QUANTISED_NUMBER * numbers)
    return BYTES_A_NUMBER * numbers


def _cached_numbers(config: Any, context: int) -> int:
    """Only of layers that keep every key and value."""
    heads = getattr(config, "num_key_value_heads", None)
    if not heads or getattr(config, "kv_lora_rank", None):
        return 0
    if kinds := getattr(config, "layer_types", None):
        layers = kinds.count("full_attention")
    else:
        layers = 0 if getattr(config, "sliding_window", None) else config.num_hidden_layers
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    tokens = min(context, getattr(config, "max_position_embeddings", context))
    return int(2 * layers * heads * width * tokens)


def reserve(gpu: GpuSettings, wordings: int) -> float:
    """The bytes that are kept for the encoders and FAISS. The default grows with the cache."""
    if gpu.reserved_gib != GpuSettings().reserved_gib:
        return gpu.reserved_gib * GIB
    return max(gpu.reserved_gib * GIB, ENCODERS + wordings * BYTES_A_WORDING)


def shares(
    needs: Sequence[Need], gpu: GpuSettings, wordings: int, total: int, free: int
) -> list[float]:
    """Each model's share of a card: what it needs, and for vLLM an equal part of what is left.

    The plan starts from what is `free`. Given more than that, vLLM would take all of it, and the
    encoders and FAISS, which come later, would find none.
    """
    room: float = free
    if any(need.is_vllm for need in needs):
        room = min(gpu.memory_share * total, free - MARGIN) - reserve(gpu, wordings)
    planned = [need for need in needs if not need.own_share]
    room -= total * sum(need.own_share or 0 for need in needs)
    spare = room - sum(need.least for need in planned)
    if planned and spare <= 0:
        raise StartError(_refusal(planned, room, total, free))
    part = spare / max(sum(need.is_vllm for need in planned), 1)
    return [need.own_share or (need.least + part * need.is_vllm) / total for need in needs]


def _refusal(needs: Sequence[Need], room: float, total: int, free: int) -> str:
    wanted = " and ".join(
        f"{need.name} needs at least {need.least / GIB:.1f} GiB" for need in needs
    )
    card = f"a card of {total / GIB:.0f} GiB"
    if total - free > GIB:
        card += f", with {(total - free) / GIB:.1f} in use already,"
    left = f"{'them' if len(needs) > 1 else 'it'} {max(room, 0) / GIB:.1f}"
    return f"{wanted}, and {card} leaves {left} with these settings. {SMALLER}"
