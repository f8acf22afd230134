"""How each provider is told not to think. A check is a few letters, and has a deadline."""

from fnmatch import fnmatchcase
from typing import Any

from cag_serve.settings.model import ModelSettings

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
    """Nothing, if the model's `options` have a say in its thinking."""
    if not settings.options.keys().isdisjoint(SWITCHES):
        return {}
    known = (off for host, off in _BY_HOST.items() if fnmatchcase(settings.host, host))
    return next(known, _DISABLED if settings.takes_messages else _ELSEWHERE)
