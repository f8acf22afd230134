"""An upstream's error, in whichever shape it came, as one of ours."""

import re
from http import HTTPStatus
from typing import Any

import orjson

from cag_serve.core.errors import UpstreamDenied, UpstreamRefused
from cag_serve.core.request import without

DENYING = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
QUOTED_BYTES = 500
_ERROR_STATUSES = range(400, 600)
_NO_STATUS = HTTPStatus.BAD_GATEWAY.value
_USUAL_FIELDS = {"message", "code", "param", "type"}
# Gemini, xAI and Anthropic report these as a 400, which would blame the client's request.
_OF_THE_ACCOUNT = {
    r"API key (not valid|expired)|Please pass a valid API key|Incorrect API key": 401,
    r"Your credit balance is too low": 402,
}
_CHECK_THE_ADDRESS = (
    "Check model.base_url: it ends before /chat/completions, and on most servers in /v1."
)


def refusal_in(status: int, body: bytes, retry_after: str | None = None) -> UpstreamRefused:
    error = _error_in(body)
    text = body[:QUOTED_BYTES].decode(errors="replace")
    message = str(error.get("message") or f"The upstream answered {status}: {text}")
    if status == HTTPStatus.BAD_REQUEST:
        meant = (code for start, code in _OF_THE_ACCOUNT.items() if re.match(start, message))
        status = next(meant, status)
    elif status == HTTPStatus.NOT_FOUND and "model" not in message.lower():
        message = f"{message.rstrip().rstrip('.')}. {_CHECK_THE_ADDRESS}"
    details = {name: str(error[name]) for name in ("code", "param", "type") if error.get(name)}
    refusal = UpstreamRefused(status, message, retry_after=retry_after, **details)
    refusal.extra = without(error, *_USUAL_FIELDS)
    return refusal


def late_refusal(error: Any) -> UpstreamRefused:
    """An error inside a reply whose status was 200. Some servers put a status in its code."""
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and code in _ERROR_STATUSES else _NO_STATUS
    return refusal_in(status, orjson.dumps({"error": error}))


def is_denial(refusal: UpstreamRefused) -> bool:
    """Whether it is about this server's key. OpenRouter's 403 for a flagged prompt is not."""
    metadata = refusal.extra.get("metadata")
    is_flagged = isinstance(metadata, dict) and "flagged_input" in metadata
    return refusal.upstream_status in DENYING and not is_flagged


def denial(status: int) -> UpstreamDenied:
    """Without the upstream's own message, which may quote the key."""
    return UpstreamDenied(
        f"The upstream denied this server access ({status}). Check the key in model.api_key_env "
        "or model.headers_env, and that it may use this model."
    )


def _error_in(body: bytes) -> dict[str, Any]:
    try:
        given = orjson.loads(body)
    except ValueError:
        return {}
    if isinstance(given, list) and given:  # Gemini
        given = given[0]
    if not isinstance(given, dict):
        return {}
    error = given.get("error") or given
    return error if isinstance(error, dict) else {"message": error}
