"""What is stored, for how long, and how a hit is delivered."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cag_serve.settings.base import DAY, HOUR, Count, Seconds, Section, Share
from cag_serve.text.intent import Intent

NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
WORDINGS_AN_ENTRY = 3  # on average; most have one, and a few have hundreds
FEWEST_WORDINGS = 5000
VariableName = Annotated[str, Field(pattern=r"^[\w. -]{1,100}$")]
FidelityMode = Literal["auto", "replay", "logit_bias", "constrained"]


PRESETS: dict[str, dict[str, Any]] = {
    "faq": {"ttl": 7 * DAY, "ttl_per_hit": 6 * HOUR, "max_ttl": 30 * DAY, "retention": 90 * DAY},
    "workflow": {"ttl": 4 * HOUR, "ttl_per_hit": 600, "max_ttl": DAY, "error_budget": 0.005},
    "realtime": {"ttl": 60, "ttl_per_hit": 0, "max_ttl": 60, "volatile_ttl": 5},
}


class CacheSettings(Section):
    preset: Literal["faq", "workflow", "realtime"] | None = None
    semantic: bool = True
    shadow: bool = False
    error_budget: float = Field(default=0.01, gt=0, le=0.2)
    audit_rate: Share = 0.02
    variables: dict[VariableName, re.Pattern[str]] = {}
    glossary: dict[str, list[Annotated[str, Field(min_length=1)]]] = {}
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    verifier: str | None = None
    train_after: Count | None = 20_000
    judge: str = NLI_MODEL
    lookup_deadline: Seconds = 2.0
    ttl: Seconds = DAY
    ttl_by_intent: dict[Intent, Seconds] = {}
    ttl_per_hit: float = Field(default=HOUR, ge=0)
    max_ttl: Seconds = 3 * DAY
    stale_if_error: float = Field(default=0.0, ge=0)
    volatile_ttl: float = Field(default=2.0, ge=0)
    retention: Seconds = 30 * DAY
    recent_requests: int = Field(default=20_000, ge=0)
    refresh: bool = True
    max_entries: Count = 100_000
    max_wordings: Count | None = None
    max_bytes: Count = 2 << 30
    hot_bytes: Count = 128 << 20
    eviction: Literal["svc", "lru", "lfu"] = "svc"
    archive: str | None = None
    archive_entries: Count = 200_000
    archive_deadline: Seconds = 0.25
    admit_after: Count = 1
    admit_cost: float = Field(default=0.0, ge=0)

    @property
    def most_wordings(self) -> int:
        return self.max_wordings or max(WORDINGS_AN_ENTRY * self.max_entries, FEWEST_WORDINGS)

    @model_validator(mode="after")
    def _has_a_wording_for_each_entry(self) -> Self:
        if self.most_wordings < self.max_entries:
            raise ValueError("max_wordings is below max_entries, and every entry has a wording")
        return self

    @field_validator("archive")
    @classmethod
    def _is_in_a_bucket(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(r"s3://[\w.-]+(/.*)?", given):
            raise ValueError("it must be an address such as s3://BUCKET/PREFIX")
        return given and given.rstrip("/")

    @field_validator("variables")
    @classmethod
    def _each_has_one_group(cls, given: dict[str, re.Pattern[str]]) -> dict[str, re.Pattern[str]]:
        for name, pattern in given.items():
            if pattern.groups != 1:
                raise ValueError(f"the regex of {name!r} must have one group, around the value")
        return given

    @model_validator(mode="before")
    @classmethod
    def _under_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # A ttl that an operator sets is a promise: hits extend it only if max_ttl says so.
        promise = {"max_ttl": given["ttl"]} if "ttl" in given else {}
        return PRESETS.get(str(given.get("preset")), {}) | promise | given


class FidelitySettings(Section):
    mode: FidelityMode = "auto"
    bias: float = Field(default=5.0, gt=0, le=100)
    max_bias_tokens: Count = 256
