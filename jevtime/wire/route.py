"""How a URL is reached: its proxy, its trust store and the head of its requests."""

import os
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from sys import platform

import truststore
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
    if chosen is None and not _goes_direct(url):
        chosen = _setting(f"{url.scheme}_proxy") or _setting("all_proxy")
    if not chosen:
        return None
    with suppress(ValueError):
        proxy = URL(chosen if "://" in chosen else f"http://{chosen}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise InputError(f'the proxy for {url.host} is not an http:// or https:// URL; proxy = "" on the arm goes direct')


def _setting(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), ""))


def host_of(url: URL) -> str:
    """As DNS and certificates spell it."""
    return (url.raw_host or "").rstrip(".")


def address_in(url: URL) -> IPv4Address | IPv6Address | None:
    """None where the host is a name."""
    try:
        return ip_address(host_of(url))
    except ValueError:
        return None


def _goes_direct(url: URL) -> bool:
    address = address_in(url)
    if address is not None and (address.is_loopback or address.is_unspecified):
        return True
    entries = _setting("no_proxy").replace(",", " ").split()
    return any(_covers(entry, url) for entry in ("localhost", *entries))


def _covers(entry: str, url: URL) -> bool:
    """A NO_PROXY entry is `*`, a network, or a host with its subdomains. A host may have a scheme and a port."""
    if entry == "*":
        return True
    address = address_in(url)
    with suppress(ValueError):
        network = ip_network(re.sub(r"^\[(.+)\](?!:)", r"\1", entry), strict=False)  # IPv6 may be in brackets
        return address is not None and address in network
    scheme, _, authority = entry.rpartition("://")
    try:
        listed = URL(f"//{authority.lstrip('*.')}")
    except ValueError:
        return False
    if scheme not in ("", "all", url.scheme) or listed.explicit_port not in (None, url.port):
        return False
    if host_of(url) == host_of(listed):
        return not authority.startswith("*.")
    return address is None and host_of(url).endswith(f".{host_of(listed)}")


def trust(ca_file: str | None) -> ssl.SSLContext:
    """The arm's own certificates, else those that OpenSSL's variables name, else the system's.

    On Linux the system's store is OpenSSL's, and truststore would load it again inside each connection's interval.
    """
    chosen = ca_file or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    context: ssl.SSLContext
    if platform in ("darwin", "win32") and not chosen:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(f"ca: cannot load certificates from {ca_file}: {error.strerror}") from None
    context.set_alpn_protocols(["http/1.1"])
    return context


def _proxy_login(proxy: URL) -> dict[str, str]:
    if not proxy.user and not proxy.password:
        return {}
    credentials = b64encode(f"{proxy.user or ''}:{proxy.password or ''}".encode()).decode()
    return {"Proxy-Authorization": f"Basic {credentials}"}


def tunnel_request(url: URL, proxy: URL) -> bytes:
    target = f"{url.host_subcomponent}:{url.port}"
    fields = {"Host": target, "User-Agent": _HEADERS["User-Agent"], **_proxy_login(proxy)}
    lines = [f"CONNECT {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def request_head(url: URL, headers: Mapping[str, str], proxy: URL | None = None, method: str = "POST") -> bytes:
    """The request up to the value of its last header, Content-Length."""
    target, fields = url.raw_path_qs, {"Host": url.host_port_subcomponent or "", **_HEADERS}
    if proxy is not None and url.scheme == "http":
        target = str(url.with_fragment(None))
        fields |= _proxy_login(proxy)
    by_name = {name.lower(): (name, value) for name, value in (*fields.items(), *headers.items())}
    lines = [f"{method} {target} HTTP/1.1"]
    for name, value in by_name.values():
        legal_start = re.split(r"[^\w!#$%&'*+.^`|~-]", name, flags=re.ASCII)[0]  # the rest may be a value, and a key
        if not name or name != legal_start or not value.isprintable():
            raise InputError(f"the header {legal_start!r} holds a line break or another character that HTTP forbids")
        if name.lower() in ("content-length", "transfer-encoding"):
            raise InputError(f"the header {name!r} cannot be set: jevtime frames each request itself")
        lines.append(f"{name}: {value}")
    return "\r\n".join([*lines, "Content-Length: "]).encode()
