import math
import os.path
from random import Random

import numpy as np
import pytest

from jevtime import InputError
from jevtime.judges.timing import PrefixCache, Service, Timing, parse_latency, parse_wander

SECOND = parse_latency("1s")


def service_s(timing, now_s, text=""):
    service = timing.serve(now_s, text)
    return service.end_s - service.begin_s


def test_calls_queue_for_the_first_free_slot():
    timing = Timing(SECOND, slots=2)
    assert [timing.serve(now_s).begin_s for now_s in (0, 0.25, 0.5, 0.5, 0.5, 9)] == [0, 0.25, 1, 1.25, 2, 9]


def test_the_seed_fixes_the_times():
    def times(seed):
        timing = Timing(parse_latency("lognormal:30ms:0.1"), wander=parse_wander("0.08:3s"), seed=seed)
        return [timing.serve(now_s) for now_s in range(5)]

    assert times(1) == times(1) != times(2)


@pytest.mark.parametrize("calls_per_s", [1, 5])
def test_wander_has_its_deviation_and_forgets_by_time_not_by_calls(calls_per_s):
    timing = Timing(SECOND, wander=parse_wander("0.08:3s"))
    path = np.log([service_s(timing, call / calls_per_s) for call in range(40_000)])
    lag = 3 * calls_per_s
    assert path.mean() == pytest.approx(0, abs=0.006)
    assert path.std() == pytest.approx(0.08, rel=0.05)
    assert np.corrcoef(path[:-lag], path[lag:])[0, 1] == pytest.approx(1 / math.e, abs=0.05)


def test_each_server_starts_its_own_wander_from_the_stationary_law():
    wander = parse_wander("0.08:1h")
    servers = [Timing(SECOND, wander=wander, seed=seed) for seed in range(1000)]
    first, second = (np.log([service_s(server, now_s) for server in servers]) for now_s in (0, 1))
    assert first.std() == pytest.approx(0.08, rel=0.08)
    assert second == pytest.approx(first, abs=0.01)


def test_any_function_can_be_the_wander_and_it_is_read_when_service_begins():
    timing = Timing(SECOND, slots=1, wander=lambda now_s, _: math.log(3) if now_s >= 1 else 0)
    assert [service_s(timing, 0), service_s(timing, 0)] == pytest.approx([1, 3])


def test_the_cache_saves_its_share_in_proportion_to_the_known_prefix():
    timing = Timing(SECOND, cache=0.8)
    text = "a" * 160 + "b" * 160
    assert timing.serve(0, text) == Service(begin_s=0, end_s=1, cached_characters=0)
    assert service_s(timing, 0, text) == pytest.approx(0.2)
    assert service_s(timing, 0, "a" * 160 + "c" * 160) == pytest.approx(0.6)
    assert service_s(timing, 0, "x" + text[1:]) == service_s(timing, 0, "") == 1


def test_the_cache_finds_the_longest_prefix_to_within_a_block():
    rng, cache, seen = Random(0), PrefixCache(), [""]
    for _ in range(200):
        text = rng.choice(seen)[: rng.randrange(300)] + "".join(rng.choices("ab判", k=rng.randrange(100)))
        longest = max(len(os.path.commonprefix([text, earlier])) for earlier in seen)
        assert longest - 16 < cache.read(text) <= longest
        seen.append(text)


def test_a_full_cache_forgets_the_end_of_the_least_recently_used_text():
    cache = PrefixCache(most_blocks=8)
    for text in ("a" * 64, "b" * 64, "a" * 64, "c" * 16):
        cache.read(text)
    assert [cache.read("a" * 64), cache.read("b" * 64)] == [64, 48]
    assert [cache.read("d" * 1000), cache.read("d" * 1000)] == [0, 128]


@pytest.mark.parametrize(
    ("limit", "offered", "served"), [(40, 40, 4000), (40, 120, 4039), (0.1, 0.1, 10), (0.5, 2, 50)]
)
def test_the_rate_limit_allows_its_rate_and_one_seconds_burst(limit, offered, served):
    timing = Timing(SECOND, rate_limit=limit)
    assert sum(not timing.serve(call / offered).refused for call in range(round(100 * offered))) == served


def test_a_refused_call_takes_no_slot_and_is_not_cached():
    timing = Timing(SECOND, slots=1, cache=0.5, rate_limit=1)
    timing.serve(0, "first")
    assert timing.serve(0.5, "second") == Service(begin_s=0.5, end_s=0.5, refused=True)
    assert timing.serve(1, "second") == Service(begin_s=1, end_s=2)


@pytest.mark.parametrize("text", ["0.08", "0.08:0", "-1:3s", "nan:3s", "11:3s", "0.08:soon", "0.08:3s:1"])
def test_a_bad_wander_is_refused(text):
    with pytest.raises(InputError):
        parse_wander(text)
