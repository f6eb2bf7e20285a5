import selectors
import socket
from contextlib import ExitStack

import pytest

from jevtime.wire.clock import now_ns
from jevtime.wire.loop import WatchedSelector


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
