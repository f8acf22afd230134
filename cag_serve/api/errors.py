"""Failures as HTTP errors, in OpenAI's shape and in Anthropic's."""

import logging
from typing import Any

from starlette.responses import Response

from cag_serve.api.payloads import json_response
from cag_serve.core import errors
from cag_serve.core.errors import Failure, UpstreamRefused

log = logging.getLogger(__name__)

# A subclass stands before its parent.
_STATUSES: dict[type[errors.Failure], int] = {
    errors.BadRequest: 400,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.OverBudget: 429,
    errors.NotCached: 504,
    errors.Unavailable: 503,
    errors.ModelUnavailable: 503,
    errors.ModelTimedOut: 504,
    errors.ModelFailed: 502,
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = _TYPES | {
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
MESSAGES_PATH = "/v1/messages"  # Anthropic's


class ApiError(Failure):
    """A refusal whose status no other failure has."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message, **details)
        self.status = status


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    log.error("A request failed", exc_info=error)
    return ApiError(500, f"The server failed ({type(error).__name__}); its log has the details.")


def status_of(failure: Failure) -> int:
    if isinstance(failure, ApiError):
        return failure.status
    if isinstance(failure, UpstreamRefused):
        return failure.upstream_status
    return next(status for kind, status in _STATUSES.items() if isinstance(failure, kind))


def openai_error(failure: Failure) -> dict[str, Any]:
    status = status_of(failure)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    error = {"message": str(failure), "type": kind, "param": failure.param, "code": failure.code}
    if isinstance(failure, UpstreamRefused):
        error |= {"type": failure.type or kind} | failure.extra
    return {"error": error}


def anthropic_error(failure: Failure) -> dict[str, Any]:
    status = status_of(failure)
    kind = _ANTHROPIC_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": failure.code}} if failure.code else {}
    return {"type": "error", "error": {"type": kind, "message": str(failure), **details}}


def error_response(error: Exception, path: str) -> Response:
    failure = as_failure(error)
    status = status_of(failure)
    headers = dict(failure.headers) if isinstance(failure, UpstreamRefused) else {}
    if failure.retry_after:
        headers["Retry-After"] = failure.retry_after
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if not failure.may_be_retried:
        headers["X-Should-Retry"] = "false"
    if failure.code == errors.NotCached.code:
        headers |= {"Cache-Status": "cag; fwd=miss", "X-Should-Retry": "false"}
    shape = anthropic_error if path.startswith(MESSAGES_PATH) else openai_error
    return json_response(shape(failure), status, headers)
