"""A request is sent again for free only on evidence that the server never read it."""

import asyncio
import socket
import struct
import time
from contextlib import suppress
from itertools import count

import pytest

from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.pool import Pool
from tests.support.fake import http, verdict
from tests.support.programs import wait_for
from tests.wire.test_pool import linux


def close(_):
    pass


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def drain(connection):
    """A lingering close: the server stops writing, and throws away what still comes."""
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(65536):
        pass


def notify(connection):
    connection.settimeout(0.01)
    with suppress(OSError):
        connection.unwrap()


def arm_for(server):
    return {"url": server.url, "ca": "ca.pem"}


@pytest.mark.parametrize(
    ("ending", "secure", "concurrency"),
    [(close, False, 1), (close, True, 8), (reset, False, 8), (reset, True, 1), (notify, True, 1)],
)
def test_a_server_that_reads_and_drops_a_fifth_covers_four_fifths(judge, run, tls, ending, secure, concurrency):
    numbers = count()

    def behave(request):
        return ending(request.socket) if next(numbers) % 5 == 1 else verdict()

    server = judge(behave, tls=tls if secure else None)
    arm = run(arm_for(server), limit=100, warmup=0, concurrency=concurrency).summary()["arms"]["a"]
    assert (arm["coverage"], arm["reasons"]) == (0.8, {"disconnected": 20})
    assert len(server.requests) == 100


@pytest.mark.parametrize(
    ("ending", "secure", "concurrency", "delay_s"),
    [(close, False, 4, 0.002), (drain, False, 1, 0.002), (notify, True, 1, 0.002), (close, False, 4, 0.05)],
)
def test_a_server_that_closes_after_each_reply_loses_no_case(judge, run, tls, ending, secure, concurrency, delay_s):
    def behave(request):
        request.socket.sendall(http(verdict(), Keep_Alive="timeout=5, max=100"))
        time.sleep(delay_s)
        ending(request.socket)

    server = judge(behave, tls=tls if secure else None)
    arm = run(arm_for(server), limit=20, concurrency=concurrency).summary()["arms"]["a"]
    assert arm["coverage"] == 1 and len(server.scored) == 20


def failure_after(server, ending, replies=0):
    """The next exchange on a connection that the server has ended while the loop was not looking."""

    async def send():
        pool = Pool(server.url, {}, None, timeout_s=20, ca_file="ca.pem")
        await pool.open(1)
        for _ in range(replies):
            await pool.exchange(b"{}")
        await asyncio.sleep(0.15)
        ending(wait_for(lambda: server.connections)[0])
        time.sleep(0.05)
        exchange = await pool.exchange(b"{}")
        await pool.close()
        return exchange.failure

    with asyncio.Runner(loop_factory=MeasuringLoop) as runner:
        return runner.run(send())


def hang_up(connection):
    connection.shutdown(socket.SHUT_RDWR)


def give_up(connection):
    connection.sendall(http(status=408))
    hang_up(connection)


@linux
@pytest.mark.parametrize("ending", [hang_up, give_up])
def test_a_close_that_left_before_the_request_came_is_stale(judge, ending):
    server = judge()
    assert failure_after(server, ending) == "stale_connection"


@linux
def test_a_close_under_tls_that_left_before_the_request_came_is_stale(judge, tls):
    plain_ends = []

    class Keeping:
        def wrap_socket(self, connection, **options):
            plain_ends.append(connection.dup())
            return tls.wrap_socket(connection, **options)

    assert failure_after(judge(tls=Keeping()), lambda _: hang_up(plain_ends[0])) == "stale_connection"
    plain_ends[0].close()


def test_an_idle_timeout_that_the_loop_has_not_met_costs_no_attempt(judge):
    server = judge()
    assert failure_after(server, lambda connection: connection.shutdown(socket.SHUT_WR), replies=2) == ""
    assert len(server.connections) == 2


def test_a_408_in_answer_to_the_request_is_the_servers_error(judge, run):
    server = judge(lambda _: http(status=408))
    assert run(server, warmup=0).summary()["arms"]["a"]["reasons"] == {"http_408": 5}
    assert len(server.requests) == 5
