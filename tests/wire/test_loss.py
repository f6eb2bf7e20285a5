from statistics import median

import pytest

from tests.benchmarks.loss import TOLERANCE_MS, Trial, link_is_allowed, timings


@pytest.mark.parametrize("options", [{"stream": True}, {"tls": True}], ids=["stream", "tls"])
def test_the_wait_for_a_lost_packet_is_in_the_interval_and_the_first_token(options):
    if not link_is_allowed():
        pytest.skip("this machine refuses a private network namespace")
    intervals, first_tokens = timings(Trial(loss=0.05, reply_bytes=10_000, in_flight=8, cases=80, rtt_ms=10, **options))
    errors = [timing.error for timing in intervals + first_tokens]
    assert min(errors) > -TOLERANCE_MS
    assert median(errors) < 10  # a round trip, so that the two are of the same exchange
