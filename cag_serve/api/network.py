"""Who can reach the server."""

import ipaddress
from functools import lru_cache

from pydantic import HttpUrl, ValidationError

from cag_serve.core.errors import StartError
from cag_serve.settings import Settings


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def origin_of(address: str) -> str:
    """As a browser writes it in `Origin`."""
    refusal = ValueError("give a scheme and a host, as https://example.com, with no path or *")
    try:
        url = HttpUrl(address)
    except ValidationError:
        raise refusal from None
    if url.path != "/" or url.query or url.fragment or url.username or "*" in address:
        raise refusal
    return str(url).removesuffix("/")


def require_keys_beyond_loopback(host: str, settings: Settings) -> None:
    if not is_loopback(host) and not settings.auth.keys:
        raise StartError(f"auth.keys: listening on {host} needs a key; without one, use 127.0.0.1")
