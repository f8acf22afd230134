"""The server's own calls: how each provider is told not to think, and how a reply is made bare."""

import re
from fnmatch import fnmatchcase
from typing import Any

from cag_serve.core.deltas import Choice, Usage
from cag_serve.core.request import Request
from cag_serve.settings.model import ModelSettings

_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)
_FENCE = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL | re.IGNORECASE)
_EFFORT = {"reasoning_effort": "none"}
_DISABLED = {"thinking": {"type": "disabled"}}
_BY_HOST: dict[str, dict[str, Any]] = {
    "*api.openai.com": _EFFORT,
    "*.openai.azure.com": _EFFORT,
    "*.googleapis.com": _EFFORT,
    "api.anthropic.com": _DISABLED,
    "api.deepseek.com": _DISABLED,
    "api.moonshot.*": _DISABLED,
    "api.z.ai": _DISABLED,
    "open.bigmodel.cn": _DISABLED,
    "*.aliyuncs.com": {"enable_thinking": False},
    "openrouter.ai": {"reasoning": {"effort": "none"}},
}
# Ollama and most gateways read the first; vLLM and llama.cpp read the second.
_ELSEWHERE = _EFFORT | {"chat_template_kwargs": {"enable_thinking": False}}
SWITCHES = tuple({name: 0 for each in (*_BY_HOST.values(), _ELSEWHERE) for name in each})


def switched_off(settings: ModelSettings) -> dict[str, Any]:
    """For a check, which has a deadline. Nothing, if the model's `options` have a say."""
    if not settings.options.keys().isdisjoint(SWITCHES):
        return {}
    known = (off for host, off in _BY_HOST.items() if fnmatchcase(settings.host, host))
    return next(known, _DISABLED if settings.takes_messages else _ELSEWHERE)


def was_spent_on_reasoning(choice: Choice, usage: Usage) -> bool:
    """Whether the cap on tokens ran out because the model thought first."""
    has_thought = usage.reasoning_tokens or choice.extra.keys() & {"reasoning", "reasoning_content"}
    has_written = _THOUGHTS.sub("", choice.text).strip()
    return choice.finish == "length" and bool(has_thought or not has_written)


def bare_text(text: str, request: Request) -> str:
    text = _THOUGHTS.sub("", text)
    for stop in request.options.get("stop", ()):
        text = text.partition(stop)[0]
    if request.wants_json and not text.lstrip().startswith("{") and (found := _FENCE.search(text)):
        return found[1]
    return text
