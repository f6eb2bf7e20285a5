"""When two arms reach the same server, and when they reach the same model on it."""

from urllib.parse import urlsplit

from msgspec import Struct

LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = ("localhost", "::1", "0.0.0.0")


class Address(Struct, frozen=True):
    """One server."""

    host: str
    port: int


class Endpoint(Struct, frozen=True):
    """One model on one server, and so one cache."""

    address: Address
    path: str
    model: str | None


def address_of(url: str) -> Address:
    parts = urlsplit(url)
    host = LOOPBACK if parts.hostname in _LOOPBACK_NAMES else parts.hostname or ""
    usual_port = 443 if parts.scheme == "https" else 80
    return Address(host=host, port=parts.port or usual_port)
