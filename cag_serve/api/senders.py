"""Who sent a request, by its key or for want of one."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request as Http

from cag_serve.api.errors import ApiError
from cag_serve.core.budgets import Budget
from cag_serve.core.request import Request
from cag_serve.serving.keys import PREFIXES, Keys, hashed
from cag_serve.settings.access import AuthSettings, is_loopback

_ADDED_BY_A_PROXY = re.compile(r"via|cdn-loop|.*forwarded.*|.*-ip|x-(original|envoy)-.*")


@dataclass(frozen=True, slots=True)
class Sender:
    tenant: str
    admin: bool = False
    collections: list[str] | None = None  # None: all
    origins: list[str] | None = None
    budget: Budget | None = None
    key_id: int | None = None

    @property
    def is_public(self) -> bool:
        return self.origins is not None

    def within_its_collections(self, request: Request) -> Request:
        """A request's collections are in its scope, so no stored answer or pin crosses them."""
        if self.collections is None:
            return request
        if request.collections is None:
            return replace(request, collections=tuple(self.collections))
        if not set(request.collections) <= set(self.collections):
            message = f"This key reads only the collections {', '.join(self.collections)}."
            raise ApiError(403, message, param="collections")
        return request


_LOCAL_USER = Sender("default", admin=True)


class Senders:
    def __init__(self, auth: AuthSettings, made: Keys) -> None:
        self._made = made
        self._configured = {
            hashed(key.secret()): Sender(key.tenant, key.admin, key.collections)
            for key in auth.keys
        }

    async def identify(self, http: Http) -> Sender:
        """Until auth.keys has a key, this machine is the admin, whatever keys have been made."""
        secret = _key_in(http.headers)
        if secret and (sender := self._configured.get(hashed(secret))):
            return sender
        if secret.startswith(PREFIXES):
            return await self._by_made_key(secret)
        if self._configured:
            raise _refused("Send a valid key as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
        _refuse_web_pages(http.headers)
        if sign := _sign_of_a_proxy(http):
            raise _refused(f"A request that comes through a proxy needs a key; this has {sign}.")
        return _LOCAL_USER

    async def _by_made_key(self, secret: str) -> Sender:
        key = await self._made.find(secret)
        if key is None:
            raise _refused("This key is not known. It may have been revoked.")
        if self._made.has_expired(key):
            raise _refused("This key has expired.")
        terms = key.terms
        return Sender(key.tenant, False, terms.collections, terms.origins, key.budget, key.id)


def _key_in(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return (key if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip()


def _refused(message: str) -> ApiError:
    return ApiError(401, message, code="invalid_api_key")


def _sign_of_a_proxy(http: Http) -> str | None:
    """Left to itself, nginx adds no header, but has long spoken HTTP/1.0 to its upstreams."""
    if http.scope.get("http_version") == "1.0":
        return "HTTP/1.0"
    return next((name[:100] for name in http.headers if _ADDED_BY_A_PROXY.fullmatch(name)), None)


def _refuse_web_pages(headers: Headers) -> None:
    """With no keys, a page in the user's browser could otherwise post here, or rebind its name."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        raise ApiError(403, "Without auth.keys, the server answers only as localhost.")
    is_from_here = headers.get("origin") in (None, f"http://{host}")
    if not is_from_here or headers.get("sec-fetch-site") not in (None, "same-origin", "none"):
        raise ApiError(403, "Another web page needs a public key: see POST /cag/keys.")
