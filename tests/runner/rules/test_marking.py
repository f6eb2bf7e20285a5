from itertools import count

import numpy as np
import pytest

from jevtime.model.records import Attempt
from jevtime.runner.rules import warm_up
from jevtime.runner.rules.marking import Marking
from tests.support.simulation import Judge, simulate, timing
from tests.support.trials import second_run


def markers(policy, **place):
    """Of two rounds through three cases: as a letter for each marker."""
    marking = Marking(policy=policy, seed="run and arm", case_count=3)
    made = [marking.marker(decision, **place) for decision in range(6)]
    distinct = list(dict.fromkeys(filter(None, made)))
    return "".join("abcdef"[distinct.index(marker)] if marker else "-" for marker in made)


@pytest.mark.parametrize(
    ("policy", "place", "expected"),
    [
        ("never", {}, "------"),
        ("never", {"resends": 1}, "------"),
        ("each round", {}, "aaabbb"),
        ("each request", {}, "abcdef"),
    ],
)
def test_there_is_one_marker_for_each_round(policy, place, expected):
    assert markers(policy, **place) == expected


def test_a_copy_a_resend_and_another_run_each_get_another_marker():
    marking, other = (Marking(policy="each round", seed=seed, case_count=3) for seed in "ab")
    made = [marking.marker(0), marking.marker(0, copy=1), marking.marker(0, resends=1), other.marker(0)]
    assert len(set(made)) == 4 and all(marker.isdecimal() and len(marker) == 12 for marker in made)


def warmed(new_ms, repeat_ms, wanted=3, looks_for_cache=True, **repeat_fields):
    calls = []
    while call := warm_up.next_call(calls, wanted, looks_for_cache):
        fields = {"marker": calls[-1].marker} | repeat_fields if call == "repeat" else {"marker": str(len(calls))}
        ms = (repeat_ms if call == "repeat" else new_ms) * (1 + len(calls) % 3 / 1000)
        calls.append(Attempt("compliant", arm="a", interval_ns=round(ms * 1e6), **fields))
    return len(calls), warm_up.caches(calls), round(warm_up.typical_ns(calls) / 1e6)


def test_the_warm_up_goes_on_only_until_it_knows_whether_the_judge_caches():
    assert warmed(100, 100) == (5, False, 100)
    assert warmed(100, 20) == (8, True, 100)
    assert warmed(100, 100, cached_tokens=50) == (3, True, 100)
    assert warmed(0.9, 0.5) == (3, False, 1)
    assert warmed(100, 20, looks_for_cache=False)[0] == 3
    assert warmed(100, 20, wanted=0)[0] == 0


@pytest.mark.parametrize("tells_cached", [True, False])
def test_a_second_run_against_a_cache_is_no_faster(tells_cached):
    assert second_run(0, tells_cached) == (pytest.approx(1, abs=0.05), 1)


def test_a_noisy_judge_with_no_cache_is_seldom_taken_for_one():
    runs = [simulate({"a": Judge(timing("lognormal:30ms:0.3", seed=seed))}, cases=1) for seed in range(100)]
    assert np.mean([run.progress.caches("a") for run in runs]) <= 0.03


@pytest.mark.parametrize("trend", [0.85, 1.1])
def test_a_judge_that_only_speeds_up_or_slows_down_is_not_taken_for_a_cache(trend):
    def is_marked(seed):
        numbers = count()
        judge = Judge(timing("lognormal:30ms:0.03", seed=seed), slower=lambda *_: 1 + 9 * trend ** next(numbers))
        return simulate({"a": judge}, cases=1).progress.caches("a")

    assert not any(map(is_marked, range(50)))


def test_code_that_calls_a_caching_server_and_then_raises_is_seen_to_cache():
    error = {"outcome": "error", "reason": "http_500", "status": 500, "arm": "a"}
    times = [("a", 80), ("a", 9), ("b", 81), ("b", 9), ("c", 82), ("c", 9), ("d", 80)]
    assert warm_up.caches([Attempt(**error, marker=marker, interval_ns=ms * 10**6) for marker, ms in times])


def test_a_quick_judge_on_a_busy_machine_is_not_taken_for_a_cache():
    times = [("first", 0.4), ("a", 9), ("a", 0.4), ("b", 9.1), ("b", 0.4), ("c", 9.2), ("c", 0.4), ("d", 9)]
    calls = [Attempt("compliant", arm="a", marker=marker, interval_ns=round(ms * 1e6)) for marker, ms in times]
    assert warm_up.caches(calls) is False and warm_up.caches(calls[1:]) is True
