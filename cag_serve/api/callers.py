"""Who sent a request, by its key or for want of one."""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from cag_serve.api.errors import ApiError
from cag_serve.api.network import is_loopback
from cag_serve.core.budgets import Budget
from cag_serve.core.request import Request
from cag_serve.serving.keys import PREFIXES, Keys, hashed
from cag_serve.settings.access import AuthSettings

_SIGNS_OF_A_PROXY = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


@dataclass(frozen=True, slots=True)
class Caller:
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


_LOCAL_USER = Caller("default", admin=True)


class Callers:
    def __init__(self, auth: AuthSettings, made: Keys) -> None:
        self._made = made
        self._configured = {
            hashed(key.secret()): Caller(key.tenant, key.admin, key.collections)
            for key in auth.keys
        }

    async def identify(self, headers: Headers) -> Caller:
        """Until auth.keys has a key, this machine is the admin, whatever keys have been made."""
        secret = _key_in(headers)
        if secret and (caller := self._configured.get(hashed(secret))):
            return caller
        if secret.startswith(PREFIXES):
            return await self._by_made_key(secret)
        if self._configured:
            raise _refused("Send a valid key as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
        _refuse_web_pages(headers)
        # A proxy that is put up for the holders of keys must not let in those who have none.
        if self._made.any_made() and any(name in headers for name in _SIGNS_OF_A_PROXY):
            raise _refused("A request that comes through a proxy needs a key.")
        return _LOCAL_USER

    async def _by_made_key(self, secret: str) -> Caller:
        key = await self._made.find(secret)
        if key is None:
            raise _refused("This key is not known. It may have been revoked.")
        if self._made.has_expired(key):
            raise _refused("This key has expired.")
        terms = key.terms
        return Caller(key.tenant, False, terms.collections, terms.origins, key.budget, key.id)


def _key_in(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return (key if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip()


def _refused(message: str) -> ApiError:
    return ApiError(401, message, code="invalid_api_key")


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
