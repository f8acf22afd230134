"""Plans and their tools."""

from operator import not_
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from cag_serve.settings.base import DAY, Count, Seconds, Section, Share, from_environment
from cag_serve.settings.model import ModelSettings


class McpServer(Section):
    command: list[str] | None = Field(default=None, min_length=1)
    url: str | None = None
    tools: list[str]
    cacheable: list[str] = []
    ttl: Seconds = 300
    # A change in the dump retires stored answers, so these are in it only where they matter.
    timeout: Seconds = Field(default=60, exclude=True)
    env: dict[str, str] = Field(default={}, exclude_if=not_)
    pass_env: list[str] = Field(default=[], exclude_if=not_)
    headers: dict[str, str] = Field(default={}, exclude_if=not_)
    headers_env: dict[str, str] = Field(default={}, exclude_if=not_)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and (self.env or self.pass_env):
            raise ValueError("env and pass_env go with command")
        if self.command and (self.headers or self.headers_env):
            raise ValueError("headers and headers_env go with url")
        return self

    def all_env(self) -> dict[str, str]:
        return self.env | {name: from_environment(name) for name in self.pass_env}

    def all_headers(self) -> dict[str, str]:
        secret = {name: from_environment(each).strip() for name, each in self.headers_env.items()}
        return self.headers | secret


class AgentSettings(Section):
    planning: bool = True
    plan_cache: bool = True
    planner: ModelSettings | None = None
    tools: list[str] = ["search", "calculator"]
    mcp: dict[str, McpServer] = {}
    templates: list[Path] = []
    max_steps: int = Field(default=4, ge=1, le=16)
    max_plan_tokens: Count = 256
    timeout: Seconds = 120
    plan_ttl: Seconds = 7 * DAY
    audit_rate: Share = 0.02
