"""Failures as HTTP errors, in OpenAI's shape and in Anthropic's."""

import logging
from collections.abc import Container
from typing import Any

from cag_serve.core import errors

log = logging.getLogger(__name__)

# A subclass stands before its parent.
_STATUSES: dict[type[errors.Failure], int] = {
    errors.BadRequest: 400,
    errors.NotFound: 404,
    errors.Conflict: 409,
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


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        type: str | None = None,
        retry_after: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.may_be_retried = True
        self.headers: dict[str, str] = {}
        kind = type or _TYPES.get(
            status, "server_error" if status >= 500 else "invalid_request_error"
        )
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }

    @property
    def anthropic_body(self) -> dict[str, Any]:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        kind = _ANTHROPIC_TYPES.get(self.status, usual)
        error: dict[str, Any] = {"type": kind, "message": str(self)}
        if code := self.body["error"]["code"]:
            error["details"] = {"error_code": code}
        return {"type": "error", "error": error}


def refuse_a_wrong_base_url(path: str, routes: Container[str]) -> None:
    for meant in (f"/v1{path}", path.removeprefix("/v1")):
        if meant != path and meant in routes:
            raise ApiError(
                404,
                f"The route is {meant}, not {path}. The base URL ends in /v1 for OpenAI's "
                "clients, and before it for Anthropic's.",
            )


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if not isinstance(error, errors.Failure):
        log.error("A request failed", exc_info=error)
        kind = type(error).__name__
        return ApiError(500, f"The server failed ({kind}); its log has the details.")
    if isinstance(error, errors.UpstreamRefused):
        status = error.upstream_status
    else:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    shaped = ApiError(
        status,
        str(error),
        code=error.code,
        param=error.param,
        type=getattr(error, "type", None),
        retry_after=error.retry_after,
    )
    shaped.may_be_retried = error.may_be_retried
    if isinstance(error, errors.UpstreamRefused):
        shaped.body["error"] |= error.extra
        shaped.headers = error.headers
    return shaped
