"""The failures that reach a user."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class StartError(Exception):
    """A setting, model or file that a command cannot work with."""


class ApiError(Exception):
    """An HTTP error in OpenAI's shape."""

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
        self.status, self.retry_after = status, retry_after
        kind = type or _TYPES.get(
            status, "server_error" if status >= 500 else "invalid_request_error"
        )
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }


class Overloaded(ApiError):
    def __init__(self, message: str, retry_after: str = "1") -> None:
        super().__init__(503, message, code="overloaded", retry_after=retry_after)


class Outdated(ApiError):
    def __init__(self, message: str = "The sources changed under this answer. Ask again.") -> None:
        super().__init__(503, message, code="sources_changed", retry_after="1")


def describe(error: "ValidationError") -> str:
    """Names each bad key, and never its value, which may be a secret."""
    problems = []
    for problem in error.errors(include_input=False)[:5]:
        place = ".".join(str(part) for part in problem["loc"])
        unknown = problem["type"] == "extra_forbidden"
        message = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
