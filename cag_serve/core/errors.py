"""The failures that reach a user."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class StartError(Exception):
    """A setting, model or file that a command cannot work with."""


class Failure(Exception):
    """Why a request cannot be answered. Its type tells the API which status to send."""

    code: str | None = None
    retry_after: str | None = None

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.param = param
        self.retry_after = retry_after or self.retry_after
        self.may_be_retried = True


class BadRequest(Failure):
    pass


class NotFound(Failure):
    pass


class Conflict(Failure):
    """What it would change has been changed already."""


class TooLarge(Failure):
    pass


class NotCached(Failure):
    code = "not_cached"


class OverBudget(Failure):
    """The day's money is spent."""

    code = "insufficient_quota"


class Unavailable(Failure):
    """The same request may work in a moment."""

    retry_after = "1"


class Overloaded(Unavailable):
    code = "overloaded"


class Stopping(Unavailable):
    code = "stopping"


class Outdated(Unavailable):
    code = "sources_changed"


class DatabaseDown(Unavailable):
    code = "database_unavailable"
    retry_after = "5"


class DatabaseLocked(DatabaseDown):
    """It works, but another session holds a lock for too long."""


class ModelFailed(Failure):
    """A model, here or upstream, gave no usable reply."""


class ModelDown(ModelFailed):
    """The model could not be reached, or broke off."""


class ModelTimedOut(ModelDown):
    code = "upstream_timeout"


class ModelUnavailable(ModelDown):
    retry_after = "5"


class UpstreamDenied(ModelFailed):
    """The upstream does not accept this server's key, which no client can mend."""

    code = "upstream_denied"


class UpstreamRefused(ModelFailed):
    """An upstream's own error, which the client gets as it came."""

    def __init__(
        self, upstream_status: int, message: str, type: str | None = None, **details: Any
    ) -> None:
        super().__init__(message, **details)
        self.upstream_status = upstream_status
        self.type = type
        self.extra: dict[str, Any] = {}  # the error's other fields, such as a filter's findings
        self.headers: dict[str, str] = {}  # its request id and rate limits


def is_outage(error: BaseException) -> bool:
    """Whether a model failed through no fault of the request or of the settings."""
    if isinstance(error, UpstreamRefused):
        status = error.upstream_status
        is_busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return is_busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, ModelDown)


def describe(error: "ValidationError") -> str:
    """Names each bad key, and never its value, which may be a secret."""
    problems = []
    for problem in error.errors(include_input=False)[:5]:
        place = ".".join(str(part) for part in problem["loc"])
        unknown = problem["type"] == "extra_forbidden"
        message = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
