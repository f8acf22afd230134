"""Who may call, and how much."""

import ipaddress
from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from cag_serve.core.errors import StartError
from cag_serve.settings.base import Count, Section, Tenant, from_environment

Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]  # in the unit of model.prices


class Key(Section):
    key: SecretStr | None = None
    key_env: str | None = None
    tenant: Tenant = "default"
    admin: bool = False
    collections: list[str] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _has_a_secret(self) -> Self:
        if (self.key is None) == (self.key_env is None) or not self.secret():
            raise ValueError("give either key or key_env")
        if self.admin and self.collections:
            raise ValueError("an admin key reads everything, so it cannot be held to collections")
        return self

    def secret(self) -> str:
        if self.key_env:
            return from_environment(self.key_env)
        return self.key.get_secret_value() if self.key else ""


class TenantLimits(Section):
    requests_per_minute: Count | None = None
    max_request_bytes: Count | None = None
    max_entries: Count | None = None
    spend_per_day: Money | None = None


class PublicLimits(Section):
    """For each public key."""

    spend_per_day: Money = 5.0  # unless it is made with another
    requests_per_minute: Count = 120
    visitor_requests_per_minute: Count = 20
    question_characters: Count = 2000
    max_tokens: Count = 2048
    proxies: int = Field(default=1, ge=0)  # in front of the server, each adding to X-Forwarded-For


class AuthSettings(Section):
    keys: list[Key] = []
    limits: dict[str, TenantLimits] = {}
    public: PublicLimits = PublicLimits()
    media_price: Money = 0.05  # of an image or a piece of audio, against a budget

    @model_validator(mode="after")
    def _budgets_are_inherited(self) -> Self:
        """Or a tenant would lose its cap by being given a rate of its own."""
        for limits in self.limits.values():
            if "spend_per_day" not in limits.model_fields_set:
                limits.spend_per_day = self.limits.get("*", limits).spend_per_day
        return self

    @property
    def tenants(self) -> set[str]:
        return {key.tenant for key in self.keys} or {"default"}

    def limits_of(self, tenant: str) -> TenantLimits:
        return self.limits.get(tenant) or self.limits.get("*") or _UNLIMITED


_UNLIMITED = TenantLimits()


class Limits(Section):
    request_bytes: Count = 20 << 20
    document_bytes: Count = 50 << 20
    messages: Count = 2048
    generations: Count = 256
    shutdown: float = Field(default=25.0, ge=0, le=3600)

    @property
    def requests(self) -> int:
        """Under way at once: the generations, and room for hits and for those that wait."""
        return self.generations + 2048


class Autoscaling(Section):
    min: Count
    max: Count
    target_requests: Count = 16

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is above max")
        return self


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_keys_beyond_loopback(host: str, auth: AuthSettings) -> None:
    if not is_loopback(host) and not auth.keys:
        raise StartError(f"auth.keys: listening on {host} needs a key; without one, use 127.0.0.1")
