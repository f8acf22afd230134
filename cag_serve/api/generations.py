"""How many generations one request asks for."""

from collections.abc import Mapping
from typing import Any

from starlette.requests import Request as Http

from cag_serve.api.errors import ApiError

MOST = 128
# What multiplies a prompt at OpenAI, llama.cpp and the image servers.
_MULTIPLIERS = ("n", "best_of", "n_cmpl", "num_images")


def count_generations(http: Http, fields: Mapping[str, Any], prompts: int = 1) -> None:
    """Refuses too many, and counts the rest against the tenant's rate."""
    total = prompts * max(_count(name, fields.get(name) or 1) for name in _MULTIPLIERS)
    if total > MOST:
        message = f"A request may ask for {MOST} generations (prompts times n), not {total}."
        raise ApiError(400, message, param="n")
    if total > 1 and (count := http.scope.get("count_generations")):  # /cag/ has no rate
        count(total)


def _count(name: str, given: Any) -> int:
    if not (str(given).isdecimal() and len(str(given)) < 10):
        raise ApiError(400, f"{name} must be a whole number, at most {MOST}.", param=name)
    return max(int(given), 1)
