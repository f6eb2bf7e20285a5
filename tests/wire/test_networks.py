import select
import socket
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
from yarl import URL

from jevtime import InputError
from jevtime.wire.route import find_proxy, request_head
from tests.support.programs import find, free_port, listening, nginx_tls
from tests.wire.test_pool import exchanges


def needs(program):
    return pytest.mark.skipif(not find(program), reason=f"{program} is not installed")


@contextmanager
def tinyproxy():
    port = free_port()
    Path("proxy.conf").write_text(f"Port {port}\nListen 127.0.0.1\nBasicAuth user sesame-1234\n")
    with listening([find("tinyproxy"), "-d", "-c", "proxy.conf"], port):
        yield f"127.0.0.1:{port}"


@needs("nginx")
def test_tls_with_a_private_ca_and_gzip_through_nginx(judge, run, tmp_path):
    from tests.support.fake import http, verdict

    with nginx_tls(tmp_path, judge(lambda _: http(verdict(), Content_Type="application/json")).port) as base:
        url = f"{base}/v1/systemone"
        arms = run({"warm": {"url": url, "ca": "ca.pem"}, "cold": {"url": url, "ca": "ca.pem", "connections": "new"}})
        untrusted = run({"url": url}).summary()
    warm, cold = arms.summary()["arms"].values()
    assert (warm["coverage"], warm["connected_share"], warm["phases_ms"]["tls"]) == (1, 0, 0)
    assert (cold["coverage"], cold["connected_share"]) == (1, 1) and cold["phases_ms"]["tls"] > 0
    assert sum(cold["phases_ms"].values()) == pytest.approx(cold["latency_ms"]["compliant"]["mean"])
    assert "certificate" in untrusted["warnings"][0]["message"]


@needs("nginx")
@needs("tinyproxy")
def test_plain_and_tunnelled_requests_through_tinyproxy(judge, run, tmp_path):
    server = judge()
    with nginx_tls(tmp_path, server.port) as base, tinyproxy() as address:
        proxy, secure = f"http://user:sesame-1234@{address}", {"url": f"{base}/v1/systemone", "ca": "ca.pem"}
        made = run({"plain": {"url": server.url, "proxy": proxy}, "tunnel": secure | {"proxy": proxy}})
        refused = run(secure | {"proxy": f"http://user:wrong-password@{address}"})
    summary = made.summary()
    assert [arm["coverage"] for arm in summary["arms"].values()] == [1, 1]
    assert summary["run"]["proxies"] == dict.fromkeys(("plain", "tunnel"), f"http://{address}")
    assert "tinyproxy" in server.requests[0].headers["via"]
    assert "the proxy answered" in refused.summary()["warnings"][0]["message"]
    stored = b"".join(path.read_bytes() for path in Path().glob("run-*/**/*.json*"))
    assert b"sesame" not in stored and b"wrong-password" not in stored


def test_the_environments_proxy_is_used_and_recorded(judge, run, monkeypatch):
    proxy = judge()  # it answers itself, and forwards nothing
    monkeypatch.setenv("HTTP_PROXY", f"http://user:sesame-1234@127.0.0.1:{proxy.port}")
    summary = run({"url": "http://judge.invalid/v1/systemone"}).summary()
    assert proxy.requests[0].line == "POST http://judge.invalid/v1/systemone HTTP/1.1"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic " + b64encode(b"user:sesame-1234").decode()
    assert summary["run"]["proxies"] == {"a": proxy.base}
    assert summary["arms"]["a"]["split_ms"]["network_source"].endswith("to the proxy")


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        *((host, False) for host in ("localhost", "127.0.0.2", "[::1]", "a.corp.test", "192.0.2.7", "ported.test:81")),
        *((host, True) for host in ("judge.test", "notcorp.test", "198.51.100.1", "ported.test")),
    ],
)
def test_loopback_and_no_proxy_bypass_the_proxy(monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.test, 192.0.2.0/24,ported.test:81")
    assert find_proxy(URL(f"https://{host}/"), None) == (URL("http://proxy.test:3128") if proxied else None)


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("*", "judge.test", None),
        ("*.a.test", "b.a.test", "a.test"),
        ("A.Test", "b.a.test.", "ba.test"),
        ("[fd00::1]", "[fd00:0::1]:8443", "[fd00::2]"),
        ("[fd00::1]:8443", "[fd00::1]:8443", "[fd00::1]"),
        ("fd00::/8", "[fd12::1]", "[2001:db8::1]"),
        ("192.0.2.7:443", "192.0.2.7", "192.0.2.7:444"),
        ("https://a.test", "a.test", "b.test"),
        ("b\xfccher.test", "xn--bcher-kva.test", "bucher.test"),
        ("http://a.test,a.test:x,[,.,:,2.7", None, "a.test"),
    ],
)
def test_no_proxy_entries_as_other_clients_write_them(monkeypatch, entry, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"other.test, {entry} last.test,")
    assert direct is None or find_proxy(URL(f"https://{direct}/"), None) is None
    assert proxied is None or find_proxy(URL(f"https://{proxied}/"), None) == URL("http://proxy.test:3128")


def relay_to(port):
    """Makes a fake judge a proxy that opens every tunnel to one loopback port."""

    def behave(request):
        with socket.create_connection(("127.0.0.1", port)) as server:
            request.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {request.socket: server, server: request.socket}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)

    return behave


def test_a_proxy_that_is_itself_reached_over_tls(judge, tls):
    server = judge(tls=tls)
    proxy = judge(relay_to(server.port), tls=tls)
    tunnelled = exchanges(server.url, 2, proxy=proxy.base.replace("//", "//user:a%3Ab@"), ca_file="ca.pem")
    assert [exchange.status for exchange in tunnelled] == [200, 200]
    [connect] = proxy.requests
    assert connect.line == f"CONNECT 127.0.0.1:{server.port} HTTP/1.1"
    assert connect.headers["proxy-authorization"] == "Basic " + b64encode(b"user:a:b").decode()
    assert "proxy-authorization" not in server.requests[0].headers
    assert exchanges("http://judge.invalid/", proxy=server.base, ca_file="ca.pem")[0].status == 200


@pytest.mark.parametrize("answer", [None, b"SSH-2.0\r\n", b"HTTP/1.1 407 X\r\nContent-Length: 0\r\n\r\n"])
def test_a_proxy_that_opens_no_tunnel_is_blamed(judge, answer):
    assert exchanges("https://judge.invalid/", proxy=judge(lambda _: answer).base)[0].failure == "proxy"


def test_ipv6(judge, run):
    try:
        server = judge(host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert run(server).summary()["arms"]["a"]["coverage"] == 1
    assert server.requests[0].headers["host"] == f"[::1]:{server.port}"


@pytest.mark.parametrize("headers", [{"X": "a\r\nY: b"}, {"X: y": "a"}, {"Content-Length": "1"}])
def test_a_header_cannot_break_the_request(headers):
    with pytest.raises(InputError, match="header"):
        request_head(URL("http://127.0.0.1/"), headers)
