from functools import reduce

import pytest

from jevtime.runner.rules.health import HEALTHY, Health, is_dead, is_misconfigured, is_still_starting, probe_timeout_s
from tests.runner.rules.test_decision import reply


def after(*replies):
    return reduce(Health.after, map(reply, replies), HEALTHY)


@pytest.mark.parametrize(
    ("replies", "failures", "is_behind"),
    [
        ([0.9], 0, False),
        (["connect", 503, 401], 3, False),
        (["connect", 429], 0, False),
        (["disconnected", "malformed"], 0, False),
        (["connect", "stale_connection", "connect"], 2, False),
        (["timeout"], 1, True),
        (["timeout", 0.9], 0, True),
    ],
)
def test_what_each_attempt_shows(replies, failures, is_behind):
    assert after(*replies) == Health(failures, is_behind)


def test_a_timeout_pauses_only_a_serial_run_and_ten_failures_pause_any():
    assert after("timeout").interrupts(is_serial=True, has_fallback=False) and not after("timeout").interrupts(
        is_serial=False, has_fallback=False
    )
    assert after(*[503] * 10).interrupts(is_serial=False, has_fallback=False) and not after(*[503] * 9).interrupts(
        is_serial=True, has_fallback=False
    )


def test_an_answered_probe_clears_everything():
    probe = reply(0.9)
    probe.phase = "probe"
    assert after(*["timeout"] * 10).after(probe) == HEALTHY


def test_a_server_is_dead_after_five_probes_or_two_that_time_out():
    assert [is_dead([reply("connect")] * count) for count in (4, 5)] == [False, True]
    assert [is_dead([reply("timeout")] * count) for count in (1, 2)] == [False, True]
    assert [probe_timeout_s(timeout_s) for timeout_s in (0.05, 3, 30, 120)] == [10, 30, 60, 120]


def test_what_a_warm_up_or_a_start_learns_from_a_reply():
    replies = [401, 404, 501, "dns", "tls", 429, 500, 503, "timeout", "malformed"]
    assert [what for what in replies if is_misconfigured(reply(what))] == [401, 404, 501, "dns", "tls"]
    assert [what for what in replies if is_still_starting(reply(what))] == ["dns", 503, "timeout"]
