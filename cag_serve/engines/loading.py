"""Picks and loads the engine that the settings ask for."""

from collections.abc import Hashable
from functools import cached_property
from importlib.util import find_spec

from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.encoders.loading import has_cuda
from cag_serve.engines import hardware, memory
from cag_serve.engines.base import AbsentEngine, Engine, OnFailure
from cag_serve.settings import Settings
from cag_serve.settings.model import ModelSettings

GPU_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
CPU_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def engine_kind(settings: ModelSettings) -> str:
    if settings.engine != "auto":
        return settings.engine
    return "vllm" if find_spec("vllm") and has_cuda() else "transformers"


def model_name(settings: ModelSettings) -> str:
    return settings.name or (GPU_MODEL if has_cuda() else CPU_MODEL)


def local_models(settings: Settings) -> dict[Hashable, ModelSettings]:
    """Those that a replica loads, each once."""
    is_checking = settings.checker is not None and settings.cache.semantic
    checker = settings.checker_model() if is_checking else None
    models: dict[Hashable, ModelSettings] = {}
    for model in (settings.model, checker, settings.agent.planner):
        if model and model.engine != "openai":
            models.setdefault(_identity(model), model)
    return models


def require_fitting_card(settings: Settings) -> None:
    """Stops a start that would run out of GPU memory, or fall back to the CPU without a word."""
    if not local_models(settings) or not extras.is_installed("local"):
        return
    cards = hardware.cards()
    if cards and not has_cuda():
        import torch

        hardware.require_driver(cards, torch.version.cuda)
    elif largest := max((card.size or 0 for card in cards), default=0):
        memory_plan(settings, total=largest, free=largest)


def memory_plan(settings: Settings, total: int, free: int) -> dict[Hashable, float]:
    """Each local model's share of a card."""
    models = local_models(settings)
    needs = [
        memory.need_of(model_name(model), model, is_vllm=engine_kind(model) == "vllm")
        for model in models.values()
    ]
    first = next(iter(models.values()))
    shares = memory.shares(needs, first.gpu, settings.cache.most_wordings, total, free)
    return dict(zip(models, shares))


class Engines:
    """Loads the models of one replica. The local ones share one plan for the card."""

    def __init__(self, settings: Settings, on_failure: OnFailure | None = None) -> None:
        self._settings = settings
        self._on_failure = on_failure
        self._local: dict[Hashable, Engine] = {}

    def load(self, model: ModelSettings) -> Engine:
        if model.engine == "openai":
            from cag_serve.engines.openai import OpenAIEngine

            return OpenAIEngine(model, self._on_failure)
        extras.require("local", "With no model.base_url, generating")
        key = _identity(model)
        if key not in self._local:
            self._local[key] = _load_local(model, self._shares.get(key))
        return self._local[key]

    def checker(self, main: Engine) -> Engine | None:
        """The main engine itself, unless the checker is another model."""
        settings = self._settings
        if settings.checker is None or not settings.cache.semantic:
            return None
        model = settings.checker_model()
        model.timeout = max(model.timeout, settings.checker.deadline)
        if isinstance(main, AbsentEngine):  # then only a model that the user has named is loaded
            return load_engine(model, self._on_failure) if model.name else None
        return main if _identity(model) == _identity(settings.model) else self.load(model)

    @cached_property
    def _shares(self) -> dict[Hashable, float]:
        """Worked out before the first model takes any of the card."""
        if not has_cuda():
            require_fitting_card(self._settings)
            return {}
        import torch

        free, total = torch.cuda.mem_get_info()
        return memory_plan(self._settings, total, free)


def load_engine(model: ModelSettings, on_failure: OnFailure | None = None) -> Engine:
    """For a model with no other beside it."""
    return Engines(Settings.from_args({"model": model, "checker": False}), on_failure).load(model)


def _identity(model: ModelSettings) -> Hashable:
    if model.engine != "openai":
        return engine_kind(model), model_name(model)
    access = (model.api_key_env, model.headers, model.headers_env)
    return model.name, model.base_url, model.timeout, repr(access), repr(model.options)


def _load_local(settings: ModelSettings, share: float | None) -> Engine:
    kind = engine_kind(settings)
    name = model_name(settings)
    if kind == "vllm" and not find_spec("vllm"):
        raise StartError("model.engine: vllm needs the gpu extra: pip install '.[gpu]'")

    from cag_serve.engines.decoder import Decoder
    from cag_serve.engines.local import LocalEngine
    from cag_serve.engines.transformers import TransformersDecoder
    from cag_serve.engines.vllm import VllmDecoder
    from cag_serve.engines.vocabulary import Vocabulary

    try:
        vocabulary = Vocabulary(name)
        decoder: Decoder = (
            VllmDecoder(name, settings, share)
            if kind == "vllm"
            else TransformersDecoder(name, vocabulary, settings.context)
        )
    except (OSError, ValueError) as error:
        raise StartError(f"model.name: cannot load {name}: {error}") from None
    except RuntimeError as error:  # torch is out of memory, or vLLM's own process has died
        if not has_cuda():
            raise
        cause = str(error).partition("\n")[0]
        raise StartError(
            f"{name} did not start on the GPU: {cause} If it ran out of memory, see with "
            f"nvidia-smi what else holds the card. {memory.SMALLER}"
        ) from error
    return LocalEngine(name, vocabulary, decoder, settings.max_tokens)
