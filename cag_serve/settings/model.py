"""The models that write and check."""

import json
from fnmatch import fnmatchcase
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_validator

from cag_serve.core.deltas import Usage
from cag_serve.core.errors import StartError
from cag_serve.settings.base import Count, Seconds, Section, from_environment

ANTHROPIC = "api.anthropic.com"
# Their makers document the end user's id as a means against abuse, with no effect on the answer.
HOSTED_APIS = ("api.openai.com", "*.api.openai.com", "*.openai.azure.com", ANTHROPIC)
# What a fallback takes from the model above it: always, and if it names no server of its own.
_TERMS = ("name", "prices", "timeout", "retries")
_SERVER = ("base_url", "api_key_env", "headers", "headers_env", "personal", "messages_route")
_OF_THE_CALL = {"model", "messages", "prompt", "stream", "stream_options", "n"}  # no `options`


class Prices(Section):
    input: float = Field(default=0.15, ge=0)
    output: float = Field(default=0.60, ge=0)
    cached_input: float | None = Field(default=None, ge=0)  # None: as `input`

    def of(self, prompt_tokens: int, completion_tokens: int, cached_tokens: int = 0) -> float:
        discount = 0.0 if self.cached_input is None else self.input - self.cached_input
        prompt = self.input * prompt_tokens - discount * min(cached_tokens, prompt_tokens)
        return (prompt + self.output * completion_tokens) / 1e6

    def paid_for(self, usage: Usage) -> float:
        """An upstream's reply is priced already, by the model that gave it."""
        if usage.cost is not None:
            return usage.cost
        return self.of(usage.prompt_tokens, usage.completion_tokens)


# Where no prices are given at all, a model that is named only to check is taken for a small one.
SMALL_MODELS_PRICES = Prices(input=0.015, output=0.06)


class GpuSettings(Section):
    memory_share: float = Field(default=0.9, gt=0, le=1)
    reserved_gib: float = Field(default=2.5, ge=0)
    tensor_parallel: Count = 1


class ModelSettings(Section):
    engine: Literal["auto", "vllm", "transformers", "openai"] = "auto"
    name: str | None = None
    base_url: str | None = Field(default=None, pattern=r"^https?://")
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    headers_env: dict[str, str] = {}  # by header, the variable that holds its value
    personal: bool | Literal["auto"] = "auto"
    options: dict[str, JsonValue] = {}  # added to every call that does not set them itself
    messages_route: bool | Literal["auto"] = "auto"  # the upstream has Anthropic's own route
    tenant_fields: list[str] = []  # further request fields that a tenant's key may send upstream
    others: dict[str, Prices | None] = {}  # None: the same prices
    fallbacks: list["ModelSettings"] = []
    retries: int = Field(default=2, ge=0, le=10)
    tokenizer: str | None = None
    timeout: Seconds = 120
    max_tokens: Count = 512
    context: Count = 8192
    prices: Prices = Prices()
    gpu: GpuSettings = GpuSettings()
    vllm_args: dict[str, Any] = {}

    @field_validator("others", mode="before")
    @classmethod
    def _listed_without_prices(cls, given: Any) -> Any:
        is_names = isinstance(given, list) and all(isinstance(name, str) for name in given)
        return dict.fromkeys(given) if is_names else given

    @field_validator("options")
    @classmethod
    def _leave_the_call_alone(cls, given: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(given.keys() & _OF_THE_CALL):
            raise ValueError(f"each call sets {taken[0]} itself")
        return given

    @model_validator(mode="before")
    @classmethod
    def _fallbacks_inherit(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("fallbacks"), list):
            return given
        return given | {"fallbacks": [_inheriting(each, given) for each in given["fallbacks"]]}

    @model_validator(mode="after")
    def _upstream_is_named(self) -> Self:
        if self.engine == "auto" and self.base_url:
            self.engine = "openai"
        if self.engine == "openai" and not (self.base_url and self.name):
            raise ValueError("engine openai needs model.base_url and model.name")
        for name in ("others", "options"):
            if getattr(self, name) and self.engine != "openai":
                raise ValueError(f"model.{name} needs engine openai")
        if self.fallbacks and any(each.engine != "openai" for each in self.chain):
            raise ValueError("model.fallbacks needs engine openai, for the model and for each")
        if any(each.fallbacks for each in self.fallbacks):
            raise ValueError("a fallback has no fallbacks of its own")
        return self

    @property
    def chain(self) -> list["ModelSettings"]:
        """Every model that may answer, in the order in which they are asked."""
        return [self, *self.fallbacks]

    @property
    def addresses(self) -> str:
        """Identifies who answers, and how, together with the model's own name."""
        fallbacks = [f"{each.name}@{each.addresses}" for each in self.fallbacks]
        options = [json.dumps(self.options, sort_keys=True)] if self.options else []
        return " ".join([(self.base_url or "").rstrip("/"), *options, *fallbacks])

    @property
    def host(self) -> str:
        return urlsplit(self.base_url or "").hostname or ""

    @property
    def is_hosted_api(self) -> bool:
        return any(fnmatchcase(self.host, pattern) for pattern in HOSTED_APIS)

    @property
    def takes_messages(self) -> bool:
        """Whether to ask on Anthropic's own route. Most gateways to Claude have it too."""
        if self.messages_route != "auto":
            return self.messages_route
        is_claude = self.host == ANTHROPIC or (self.name or "").startswith("claude-")
        return self.engine == "openai" and is_claude

    @property
    def is_personal(self) -> bool:
        """Whether the model, or a fallback, may answer each end user differently."""
        if any(each.is_personal for each in self.fallbacks):
            return True
        if self.personal == "auto":
            return self.engine == "openai" and not self.is_hosted_api
        return self.personal

    def prices_of(self, model: str | None) -> Prices:
        return self.others.get(model or "") or self.prices

    def require_secrets(self) -> None:
        for each in self.chain:
            if each.engine == "openai":
                each.api_key()
                each.secret_headers()

    def api_key(self) -> str | None:
        return _secret("api_key_env", self.api_key_env) if self.api_key_env else None

    def secret_headers(self) -> dict[str, str]:
        return {name: _secret("headers_env", each) for name, each in self.headers_env.items()}


class CheckerSettings(Section):
    """Its other keys are those of a `model` section."""

    model_config = ConfigDict(extra="allow")

    qualify: bool = True
    deadline: Seconds = 3.0


def _inheriting(fallback: Any, model: dict[str, Any]) -> Any:
    if not isinstance(fallback, dict):
        return fallback
    names = _TERMS if "base_url" in fallback else _TERMS + _SERVER
    return {name: model[name] for name in names if name in model} | fallback


def _secret(setting: str, variable: str) -> str:
    try:
        return from_environment(variable).strip()
    except ValueError as error:
        raise StartError(f"model.{setting}: {error}") from None
