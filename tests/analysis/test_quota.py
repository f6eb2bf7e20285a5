"""Sweeps in virtual time, against a judge that is limited to 20 requests a second."""

import pytest

from jevtime.judges.timing import TokenBucket
from jevtime.model.scenario import Level
from tests.support.simulation import Judge, errors, simulate, timing


class FixedWindow:
    def __init__(self):
        self.admitted = []

    def take(self, now_s):
        has_room = self.admitted.count(now_s // 2) < 40
        if has_room:
            self.admitted.append(now_s // 2)
        return has_room


def limited(limiter):
    server = timing()
    server._bucket = limiter
    return Judge(server)


def swept(judge, rates=(), **load):
    run = simulate({"a": judge}, levels=[Level(rate=rate) for rate in rates], slo="p95<300ms", **load)
    return run.summary.arms["a"]


def verdicts(arm):
    return [level.verdict for level in arm.levels]


def test_a_level_that_lived_on_the_burst_allowance_is_unsure():
    arm = swept(limited(TokenBucket(20)), rates=[22, 40], duration=3)
    assert (verdicts(arm), arm.levels[0].coverage, arm.slo.held) == (["unsure", "fails"], 1, None)


@pytest.mark.parametrize("limiter", [TokenBucket(20), FixedWindow()], ids=["bucket", "window"])
def test_a_level_just_within_the_quota_holds(limiter):
    assert verdicts(swept(limited(limiter), rates=[19.5, 80], duration=10, warmup=0)) == ["holds", "fails"]


@pytest.mark.parametrize("burst_s", [10, 60])
@pytest.mark.parametrize("duration", [5, None])
def test_a_search_finds_the_quota_and_not_the_burst(burst_s, duration):
    arm = swept(limited(TokenBucket(20, burst_s=burst_s)), arrivals="poisson", duration=duration)
    assert 17 < arm.slo.held < 22


def test_stray_refusals_are_no_quota():
    assert verdicts(swept(Judge(timing(), status=errors(0.01, 429)), rates=[50, 100], duration=10)) == ["holds"] * 2
