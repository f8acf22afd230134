"""Why a checker gives no verdict, and leaving it alone while it is down."""

import time
from enum import StrEnum
from http import HTTPStatus

from cag_serve.core.errors import ModelTimedOut, UpstreamDenied, UpstreamRefused, is_outage

FAILURES_IN_A_ROW = 3
PAUSE = 10.0  # seconds, after which one check finds out whether it is back


class Cause(StrEnum):
    UNREACHABLE = "unreachable"
    RATE_LIMITED = "rate_limited"
    NOT_FOUND = "not_found"
    DENIED = "denied"
    REFUSED = "refused"
    NO_VERDICT = "no_verdict"
    LATE = "late"
    MISJUDGES = "misjudges"

    @classmethod
    def of(cls, error: Exception) -> "Cause":
        status = error.upstream_status if isinstance(error, UpstreamRefused) else None
        if isinstance(error, TimeoutError | ModelTimedOut):
            return cls.LATE
        if isinstance(error, UpstreamDenied):
            return cls.DENIED
        if status == HTTPStatus.NOT_FOUND:
            return cls.NOT_FOUND
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.PAYMENT_REQUIRED):
            return cls.RATE_LIMITED
        if is_outage(error):
            return cls.UNREACHABLE
        is_garbled = getattr(error, "code", None) == "upstream_malformed"
        return cls.NO_VERDICT if is_garbled else cls.REFUSED


# In our own words: /health needs no key, and an upstream's message may quote anything.
FINDINGS = {
    Cause.UNREACHABLE: "it could not be reached, or its server failed",
    Cause.RATE_LIMITED: "it is over its rate limit or quota",
    Cause.NOT_FOUND: "its server has no such model or route (404); check its name and base_url",
    Cause.DENIED: "its server denied access; check its key",
    Cause.REFUSED: "its server refused the call; check its base_url and options",
    Cause.NO_VERDICT: "it did not reply with one letter for each answer",
    Cause.LATE: "it is too slow for checker.deadline; raise that, or turn its thinking off",
}


class Outage:
    def __init__(self) -> None:
        self._troubles: list[Cause] = []  # the latest, in a row
        self._last_try = 0.0

    @property
    def cause(self) -> Cause | None:
        return self._troubles[-1] if len(self._troubles) == FAILURES_IN_A_ROW else None

    def note(self, trouble: Cause | None) -> None:
        self._troubles = [*self._troubles, trouble][-FAILURES_IN_A_ROW:] if trouble else []
        self._last_try = time.monotonic()

    def allows_a_check(self) -> bool:
        """A garbled reply stops no checks, since any asker can bring one about."""
        if not self.cause or Cause.NO_VERDICT in self._troubles:
            return True
        if time.monotonic() < self._last_try + PAUSE:
            return False
        self._last_try = time.monotonic()
        return True
