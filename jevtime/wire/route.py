"""How a URL is reached: its proxy, its trust store and the head of its requests."""

import ipaddress
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from jevtime.model.errors import InputError
from jevtime.version import __version__

_HEADERS = {
    "User-Agent": f"jevtime/{__version__}",
    "Content-Type": "application/json",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate",
}


def find_proxy(url: URL, chosen: str | None) -> URL | None:
    """The arm's own proxy ("" for none), else the environment's, which loopback and NO_PROXY bypass."""
    if chosen is None:
        proxies = getproxies_environment()
        if not _bypasses(url, proxies):
            chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen:
        return None
    with suppress(ValueError):
        proxy = URL(chosen if "://" in chosen else f"http://{chosen}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise InputError(f'the proxy for {url.host} is not an http:// or https:// URL; proxy = "" on the arm goes direct')


def _bypasses(url: URL, proxies: dict[str, str]) -> bool:
    host = url.host or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if address.is_loopback or address.is_unspecified:
            return True
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return f".{host}".endswith(".localhost") or bool(proxy_bypass_environment(f"{host}:{url.port}", proxies))


def trust(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"ca: cannot load certificates from {ca_file}: {error.strerror}") from None
    context.set_alpn_protocols(["http/1.1"])
    return context


def request_head(url: URL, headers: Mapping[str, str], proxy: URL | None = None, method: str = "POST") -> bytes:
    """The request up to the value of its last header, Content-Length."""
    target, fields = url.raw_path_qs, {"Host": url.host_port_subcomponent or "", **_HEADERS}
    if proxy is not None and url.scheme == "http":
        target = str(url.with_fragment(None))
        if proxy.user:
            credentials = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
            fields["Proxy-Authorization"] = f"Basic {credentials}"
    by_name = {name.lower(): (name, value) for name, value in (*fields.items(), *headers.items())}
    lines = [f"{method} {target} HTTP/1.1"]
    for name, value in by_name.values():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
            raise InputError(f"the header {name!r} holds a line break or another character that HTTP forbids")
        if name.lower() in ("content-length", "transfer-encoding"):
            raise InputError(f"the header {name!r} cannot be set: jevtime frames each request itself")
        lines.append(f"{name}: {value}")
    return "\r\n".join([*lines, "Content-Length: "]).encode()
