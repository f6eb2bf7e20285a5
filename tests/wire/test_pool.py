"""These also pin what jevtime relies on in asyncio and httptools."""

import asyncio
import errno
import gzip
import socket
import sys
import threading
import time
import zlib

import pytest
from truststore import SSLContext

from jevtime.wire import clock, stamps
from jevtime.wire.exchange import MAX_RESPONSE_BYTES
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.pool import Pool
from jevtime.wire.response import MAX_HEAD_BYTES
from tests.support.fake import CHUNKED, chunk, http
from tests.support.programs import free_port

linux = pytest.mark.skipif(sys.platform != "linux", reason="kernel stamps are Linux's")


def exchanges(url, count=1, meanwhile=None, timeout=20, body=b"{}", opened=1, **options):
    async def send():
        pool, found = Pool(url, {}, wall, timeout, **options), []
        await pool.open(opened)
        for _ in range(count):
            if meanwhile:
                asyncio.get_running_loop().call_soon(meanwhile)
            found.append(await pool.exchange(body))
        await pool.close()
        return found

    with stamps.kernel_stamps() as wall, asyncio.Runner(loop_factory=MeasuringLoop) as runner:
        return runner.run(send())


def in_pieces(*pieces, pause=0.0, close=False):
    def behave(request):
        for piece in pieces:
            request.socket.sendall(piece)
            time.sleep(pause)
        return None if close else b""

    return behave


@linux
@pytest.mark.parametrize("secure", [False, True])
def test_a_stalled_loop_leaves_the_stop_where_the_server_wrote(judge, tls, secure):
    moments = []

    def behave(request):
        before = clock.now_ns()
        request.socket.sendall(http(b"ok"))
        moments.append((before, clock.now_ns()))
        return b""

    url = judge(behave, tls=tls if secure else None).url
    found = exchanges(url, 3, meanwhile=lambda: time.sleep(0.2), ca_file="ca.pem")
    for exchange, (before, written) in zip(found, moments, strict=True):
        assert exchange.kernel_stamp and exchange.start_ns < before
        assert before - 50_000 <= exchange.stop_ns <= written + 50_000
    assert found[-1].slack_ns is None and found[-1].rtt_ns is not None


@linux
def test_a_close_after_the_body_makes_the_stamp_an_upper_bound_with_slack(judge):
    """The server waits for the stall, since a reply that is read before the close is rightly exact."""
    stalled, closed = threading.Event(), threading.Event()

    def behave(request):
        stalled.wait(20)
        request.socket.sendall(http(b"ok"))
        request.socket.shutdown(socket.SHUT_WR)
        closed.set()

    def stall():
        stalled.set()
        closed.wait(20)
        time.sleep(0.1)

    [exchange] = exchanges(judge(behave).url, meanwhile=stall)
    assert exchange.body == b"ok" and exchange.slack_ns >= 0.1e9


@linux
def test_after_a_clock_step_the_read_time_stands_in(judge, monkeypatch):
    stepped = threading.Event()

    def behave(request):
        stepped.wait(20)
        return http(b"ok")

    def step():
        for module in (clock, stamps):
            monkeypatch.setattr(module, "time_ns", lambda: time.time_ns() + 3600 * 10**9)
        stepped.set()

    [exchange] = exchanges(judge(behave).url, meanwhile=step)
    assert not exchange.kernel_stamp and exchange.slack_ns is not None
    assert 0 < exchange.stop_ns - exchange.start_ns < 60e9


def test_the_interval_ends_at_the_last_byte(judge):
    reply = http(b"x" * 500_000)
    [exchange] = exchanges(judge(in_pieces(reply[:-1], reply[-1:], pause=0.2)).url)
    assert len(exchange.body) == 500_000 and exchange.stop_ns - exchange.start_ns >= 0.2e9


@pytest.mark.parametrize(
    "reply",
    [
        http(b"hello"),
        CHUNKED + chunk(b"he") + chunk(b"llo") + chunk(b""),
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + http(b"hello"),
        http(gzip.compress(b"hello"), Content_Encoding="gzip"),
        http(zlib.compress(b"hello"), Content_Encoding="deflate"),
        http(zlib.compress(b"hello", wbits=-15), Content_Encoding="deflate"),
        http(gzip.compress(b"he") + gzip.compress(b"llo"), Content_Encoding="GZIP"),
        http(gzip.compress(b"hello"), Content_Encoding="x-gzip"),
        http(gzip.compress(b"hello"), Content_Encoding="identity, gzip"),
        http(gzip.compress(b"hello"), Content_Encoding="identity\r\nContent-Encoding: gzip"),
        http(b"hello", Content_Encoding="identity"),
        CHUNKED + b"5 \r\nhello\r\n0\r\nTrailer: late\r\n\r\n",
        b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
        http(b"hello", Upgrade="h2", Connection="Upgrade"),
    ],
    ids=[
        "length",
        "chunked",
        "interim",
        "gzip",
        "deflate",
        "bare",
        "members",
        "x-gzip",
        "list",
        "repeated",
        "identity",
        "trailer",
        "line-feeds",
        "offer",
    ],
)
@pytest.mark.parametrize("bytewise", [False, True])
def test_every_framing_gives_the_body_and_keeps_the_connection(judge, reply, bytewise):
    server = judge(
        in_pieces(*([reply[at : at + 1] for at in range(len(reply))] if bytewise else [reply]), pause=0.0002)
    )
    assert [(each.status, each.body, each.dns_ns) for each in exchanges(server.url, 2)] == [(200, b"hello", None)] * 2
    assert len(server.connections) == 1


def test_a_body_that_ends_with_the_connection_is_complete_and_marked(judge):
    first, second = exchanges(judge(in_pieces(b"HTTP/1.0 200 OK\r\n\r\nhel", b"lo", close=True)).url, 2)
    assert first.body == second.body == b"hello" and first.slack_ns is not None
    assert first.connect_ns is None and second.connect_ns > 0


@linux
def test_a_close_is_met_in_a_sandbox_that_cannot_count_unacknowledged_bytes(judge, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOPROTOOPT, "as gVisor answers TIOCOUTQ")

    monkeypatch.setattr("fcntl.ioctl", refuse)
    [exchange] = exchanges(judge(in_pieces(b"HTTP/1.0 200 OK\r\n\r\nhello", close=True)).url)
    assert (exchange.failure, exchange.body) == ("", b"hello")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (http(b"hello")[:-1], "disconnected"),
        (CHUNKED + chunk(b"he"), "disconnected"),
        (b"HTTP/1.1 200 OK\r\nConte", "disconnected"),
        (b"SSH-2.0-OpenSSH\r\n", "protocol"),
        (http(b"not gzip", Content_Encoding="gzip"), "protocol"),
        (http(gzip.compress(bytes(8 * MAX_RESPONSE_BYTES), 1), Content_Encoding="gzip"), "too_large"),
        (http(b"hello", Content_Encoding="identity, br"), "protocol"),
        (http(b"hello", Cookie="x" * 2 * MAX_HEAD_BYTES), "protocol"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 20_000, "protocol"),
        (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "protocol"),
    ],
    ids=["short", "unfinished", "headers", "not-http", "bad-gzip", "bomb", "brotli", "long-head", "interim", "upgrade"],
)
def test_a_broken_response_is_a_failure_with_its_reason(judge, reply, reason):
    assert exchanges(judge(in_pieces(reply, close=True)).url)[0].failure == reason


def test_headers_go_by_lower_case_name_and_belong_to_the_final_response(judge):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: early\r\n\r\n"
    final = b"HTTP/1.1 204 X\r\nEmpty:\r\nX-Id: first \r\nx-id: second\r\nName: caf\xc3\xa9\xff\r\n\r\n"
    [exchange] = exchanges(judge(lambda _: hints + final).url)
    assert (exchange.status, exchange.headers) == (204, {"empty": "", "x-id": "first", "name": "caf\xe9\ufffd"})


@pytest.mark.parametrize("extra", [http(b"other", 500, Mark="other"), b"HTT", b"junk"])
def test_what_follows_a_response_is_never_the_next_ones(judge, extra):
    server = judge(lambda _: http(b"hello") + extra)
    for exchange in exchanges(server.url, 2):
        assert (exchange.status, exchange.body, "mark" in exchange.headers) == (200, b"hello", False)
    assert len(server.connections) == 2


def test_a_name_is_looked_up_once_and_a_dead_address_is_passed_over(judge, monkeypatch):
    server, lookups = judge(lambda _: http(b"ok", Connection="close")), []

    def look_up(host, *_, **__):
        lookups.append(host)
        ports = (free_port(), server.port)
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port)) for port in ports]

    monkeypatch.setattr("socket.getaddrinfo", look_up)
    assert [exchange.body for exchange in exchanges("http://judge.invalid/", 3, opened=4)] == [b"ok"] * 3
    assert lookups == ["judge.invalid"]


def test_a_handshake_that_gets_no_answer_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}/"
        assert exchanges(url, opened=0, timeout=0.1)[0].failure == "timeout"


@linux
def test_the_systems_store_is_trusted_on_macos_and_the_stamps_hold(judge, tls, monkeypatch):
    """Here truststore stands on OpenSSL, which reads the variable at each handshake."""
    contexts = []

    def system_store(protocol):
        contexts.append(SSLContext(protocol))
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        return contexts[-1]

    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("truststore.SSLContext", system_store)
    url = judge(tls=tls).url
    assert exchanges(url)[0].failure == "tls" and not contexts
    monkeypatch.setattr("jevtime.wire.route.platform", "darwin")
    [exchange] = exchanges(url)
    assert exchange.status == 200 and exchange.kernel_stamp and len(contexts) == 1
    assert exchanges(url)[0].status == 200 and len(contexts) == 1  # the variable now names the certificates


def test_an_endless_body_is_too_large(judge):
    assert exchanges(judge(in_pieces(CHUNKED, *[chunk(bytes(2**20))] * 100)).url)[0].failure == "too_large"


def test_a_trickle_does_not_extend_the_deadline(judge):
    [exchange] = exchanges(judge(in_pieces(CHUNKED, *[chunk(b" ")] * 600, pause=0.05)).url, timeout=0.3)
    assert exchange.failure == "timeout" and exchange.stop_ns - exchange.start_ns >= 0.3e9


def test_one_exchange_can_have_a_longer_or_shorter_timeout_than_the_pool(judge):
    def behave(request):
        time.sleep(float(request.body))
        return http(b"ok")

    async def send():
        pool = Pool(judge(behave).url, {}, None, timeout_s=0.2)
        longer = await pool.exchange(b"0.4", timeout_s=60)
        shorter = await pool.exchange(b"3", timeout_s=0.05)
        await pool.exchange(b"0", timeout_s=60)
        usual = await pool.exchange(b"3")
        await pool.close()
        return longer, shorter, usual

    with asyncio.Runner(loop_factory=MeasuringLoop) as runner:
        assert [each.failure for each in runner.run(send())] == ["", "timeout", "timeout"]


def test_a_late_close_is_the_judges_failure(judge):
    assert exchanges(judge(lambda _: time.sleep(0.5)).url)[0].failure == "disconnected"


def test_failures_to_connect_have_their_reasons(judge, tls):
    assert exchanges(f"http://127.0.0.1:{free_port()}/")[0].failure == "connect"
    assert exchanges(judge(tls=tls).url)[0].failure == "tls"


def test_a_name_that_does_not_resolve_is_a_dns_failure(monkeypatch):
    def unknown(*_, **__):
        raise OSError(-2, "Name or service not known")

    monkeypatch.setattr("socket.getaddrinfo", unknown)
    assert exchanges("http://judge.invalid/")[0].failure == "dns"


def test_phases_of_a_cold_call_are_never_negative_and_fit_the_interval(judge, tls):
    for each in exchanges(judge(tls=tls).url, 3, ca_file="ca.pem", reuse=False):
        assert min(each.dns_ns, each.connect_ns, each.tls_ns) > 0
        assert each.start_ns + each.dns_ns + each.connect_ns + each.tls_ns < each.first_byte_ns <= each.stop_ns


def test_a_request_too_large_for_one_write_arrives_whole_and_is_marked(judge):
    server = judge()
    [exchange] = exchanges(server.url, body=bytes(12_000_000))
    assert len(server.requests[0].body) == 12_000_000 and exchange.slack_ns is not None


def test_a_redirect_is_not_followed(judge):
    other = judge()
    assert exchanges(judge(lambda _: http(status=307, Location=other.url)).url)[0].status == 307
    assert not other.requests
