from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
from yarl import URL

from jevtime import InputError
from jevtime.wire.route import find_proxy, request_head
from tests.support.programs import find, free_port, listening, nginx_tls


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
