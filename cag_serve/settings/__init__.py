"""Every setting, with its default. docs/settings.md explains them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator

from cag_serve.core.errors import StartError, describe
from cag_serve.settings.access import AuthSettings, Autoscaling, Limits
from cag_serve.settings.agent import AgentSettings
from cag_serve.settings.base import Count, Section
from cag_serve.settings.cache import CacheSettings, FidelitySettings
from cag_serve.settings.knowledge import KnowledgeSettings
from cag_serve.settings.model import SMALL_MODELS_PRICES, CheckerSettings, ModelSettings


class DashboardSettings(Section):
    currency: str = Field(default="USD", pattern=r"^[A-Z]{3}$")
    unanswered_cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Settings(Section):
    data_dir: Path = Path(".cag")
    database_url: SecretStr | None = None
    erasure_log: Path | None = None  # a folder; data_dir/erasures unless it is given
    replicas: Count | Autoscaling = 1
    model: ModelSettings = ModelSettings()
    checker: CheckerSettings | None = CheckerSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    cache: CacheSettings = CacheSettings()
    fidelity: FidelitySettings = FidelitySettings()
    agent: AgentSettings = AgentSettings()
    auth: AuthSettings = AuthSettings()
    limits: Limits = Limits()
    dashboard: DashboardSettings = DashboardSettings()

    @field_validator("checker", mode="before")
    @classmethod
    def _switched(cls, given: Any) -> Any:
        if given is False:
            return None
        return {} if given is True or given is None else given

    @model_validator(mode="after")
    def _checker_is_a_model(self) -> Self:
        try:
            self.checker_model()
        except ValidationError as error:
            raise ValueError(f"checker.{describe(error)}") from None
        return self

    def checker_model(self) -> ModelSettings:
        """A checker that names no server or engine of its own takes the main model's."""
        given = (self.checker and self.checker.model_extra) or {}
        is_elsewhere = bool(given.keys() & {"base_url", "engine"})
        if not is_elsewhere and given.get("name", self.model.name) == self.model.name:
            return ModelSettings.model_validate(self.model.model_dump() | given)
        is_priced = "prices" in self.model.model_fields_set
        prices = {"prices": self.model.prices if is_priced else SMALL_MODELS_PRICES}
        inherited = {} if is_elsewhere else self.model.model_dump(exclude={"fallbacks", "options"})
        return ModelSettings.model_validate(inherited | prices | given)

    @property
    def writers(self) -> list[ModelSettings]:
        """The main model, the checker's and the planner's."""
        return list(filter(None, (self.model, self.checker_model(), self.agent.planner)))

    @classmethod
    def from_args(cls, args: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(args)
        except ValidationError as error:
            raise StartError(f"bad setting: {describe(error)}") from None

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir.resolve() / 'cag.db'}"

    @property
    def trained_verifier(self) -> Path:
        return self.data_dir / "verifier"


def read_config(path: Path) -> dict[str, Any]:
    """A Ray Serve config with one application."""
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise StartError(f"cannot read {path}: {error}") from None
    if not isinstance(config, dict) or len(config.get("applications") or []) != 1:
        raise StartError(f"{path} must list exactly one application under `applications`")
    return config
