import asyncio
import selectors
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from jevtime.wire.clock import now_ns
from jevtime.wire.loop import MeasuringLoop, WatchedSelector


@pytest.fixture
def crowd():
    """A selector among streams, with 150 sockets that have bytes waiting, and one more pair that is still quiet."""
    with ExitStack() as stack:
        watch = stack.enter_context(WatchedSelector())
        watch.open_streams += 1
        pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in range(151)]
        for ours, _ in pairs:
            watch.register(ours, selectors.EVENT_READ)
        for _, theirs in pairs[1:]:
            theirs.send(b".")
        yield watch, pairs


def sockets(ready):
    return [key.fileobj for key, _ in ready]


def test_an_urgent_socket_is_served_ahead_of_those_that_were_ready_before_it(crowd):
    watch, [(urgent, peer), *_] = crowd
    watch.hurry(urgent)
    assert urgent not in sockets(watch.select(0))
    peer.send(b".")
    assert sockets(watch.select(0))[0] is urgent


def test_every_ready_socket_is_served_once_before_a_deadline_counts_as_passed(crowd):
    watch, pairs = crowd
    deadline_ns, served = now_ns(), []
    while not watch.has_read_up_to(deadline_ns):
        served += sockets(watch.select(0))
    assert sorted(served, key=id) == sorted((ours for ours, _ in pairs[1:]), key=id)


def test_a_socket_that_was_replaced_since_the_sweep_is_not_taken_as_ready(crowd):
    watch, pairs = crowd
    first_batch = sockets(watch.select(0))
    for ours, _ in pairs:
        if ours not in first_batch:
            watch.unregister(ours)
            watch.register(ours, selectors.EVENT_WRITE)
    assert watch.select(0) == []


def test_a_selector_without_sockets_is_never_asked_since_windows_refuses_that(crowd, monkeypatch):
    select = selectors.DefaultSelector.select

    def as_on_windows(selector, timeout):
        if not selector.get_map():
            raise OSError(10022, "An invalid argument was supplied")
        return select(selector, timeout)

    monkeypatch.setattr(selectors.DefaultSelector, "select", as_on_windows)
    assert crowd[0].select(0)


def test_with_a_coarse_clock_a_busy_loop_runs_no_timer_early_and_an_idle_one_waits_no_tick(monkeypatch):
    tick_s = 30
    monkeypatch.setattr("time.get_clock_info", lambda _: SimpleNamespace(resolution=tick_s))

    async def slept_s(is_busy):
        began_ns = now_ns()
        woken = asyncio.Event()
        asyncio.get_running_loop().call_later(0.02, woken.set)
        while is_busy and not woken.is_set():
            await asyncio.sleep(0)
        await woken.wait()
        return (now_ns() - began_ns) / 1e9

    with asyncio.Runner(loop_factory=MeasuringLoop) as runner:
        assert 0.02 <= runner.run(slept_s(is_busy=True)) < tick_s
        assert 0.02 <= runner.run(slept_s(is_busy=False)) < tick_s
