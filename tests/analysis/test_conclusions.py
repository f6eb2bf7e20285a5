"""What reports conclude on judges that wander. `make bench` runs enough trials for the exact rates."""

import numpy as np
import pytest

from jevtime.model.scenario import Level
from jevtime.report.drawing import draw
from jevtime.report.text.outline import outline
from tests.support.latencies import steps, trend
from tests.support.queues import Queue
from tests.support.simulation import Judge, errors, simulate, timing
from tests.support.trials import DIFFERENT, many_arms, two_arms, two_runs


def said(run):
    return " ".join(draw(outline(run.summary, detail=False, with_warnings=True)).split())


def share_different(pairs):
    return np.mean([pair.speed in DIFFERENT for pair in pairs])


@pytest.mark.parametrize("wander", ["0.08:1s", "0.08:3s", steps, trend])
@pytest.mark.parametrize("load", [{"concurrency": 4}, {"rate": 100}])
def test_equal_arms_on_a_wandering_judge_are_seldom_called_different(wander, load):
    assert share_different(two_arms(seed, wander=wander, **load) for seed in range(20)) <= 0.1


def test_a_tenth_is_found_under_load():
    assert share_different(two_arms(seed, 1.1, concurrency=4) for seed in range(20)) >= 0.9


def test_two_hosted_judges_that_take_turns_get_an_interval_about_this_run():
    hosted = {"hosts": ["one.test", "other.test"], "latency": "lognormal:300ms:0.1", "wander": None}
    assert share_different(two_arms(seed, **hosted) for seed in range(20)) <= 0.1
    slower = [two_arms(seed, 1.1, **hosted) for seed in range(20)]
    assert share_different(slower) == 1 and max(np.ptp(pair.median_ratio_ci) for pair in slower) < 0.1


@pytest.mark.parametrize(("shift", "least", "most"), [(1, 0, 0.15), (1.5, 0.85, 1)])
def test_blocks_and_separate_runs_allow_for_drift(shift, least, most):
    assert least <= share_different(two_arms(seed, shift, concurrency=4, order="block") for seed in range(20)) <= most
    between_runs = [two_runs(seed, shift, concurrency=4)["median"].verdict in DIFFERENT for seed in range(20)]
    assert least <= np.mean(between_runs) <= most


def test_twelve_equal_arms_make_no_more_false_findings_than_two():
    assert np.sum([many_arms(seed, cases=60) for seed in range(6)]) <= 1


def test_an_arm_does_not_win_by_refusing_the_long_cases():
    def size(case, _):
        return 1 + case % 10 / 4 + case / 1200

    server = timing()
    picky = Judge(server, lambda case, rng: 1.2 * size(case, rng), lambda case, _: 413 if case % 10 > 5 else None)
    run = simulate({"whole": Judge(server, size), "picky": picky})
    medians = [arm.latency_ms["compliant"].median for arm in run.summary.arms.values()]
    assert medians[1] < medians[0] and run.summary.pairs[0].median_ratio == pytest.approx(1.2, abs=0.06)
    assert (run.summary.pairs[0].speed, run.summary.pairs[0].common_cases) == ("slower", 180)


def test_a_remedy_is_one_that_was_not_tried():
    judges = {"a": Judge(timing("lognormal:30ms:0.3")), "b": Judge(timing("lognormal:30ms:0.3", seed=1), slower=1.08)}
    remedies = [simulate(judges, cases=100, order=order).summary.pairs[0].remedy for order in ("block", "interleaved")]
    assert [remedy.needs for remedy in remedies] == ["turns", "samples"]
    assert two_runs(0, 1.15, wander=None)["median"].remedy.needs == "baselines"


def test_following_a_remedy_mostly_settles_the_question():
    noisy = {"latency": "lognormal:30ms:0.3", "wander": None}
    unsure = {seed: pair.remedy for seed in range(15) if (pair := two_arms(seed, 1.1, cases=60, **noisy)).remedy}
    again = [two_arms(seed + 100, 1.1, cases=round(60 * remedy.amount), **noisy) for seed, remedy in unsure.items()]
    assert len(again) >= 8 and share_different(again) >= 0.7


def test_the_headline_shows_what_retries_add():
    assert "The wait for a verdict is longer" in said(simulate({"a": Judge(timing(), status=errors(0.15))}, retries=2))


def swept(levels, slo=None, status=None, duration=20, **server):
    return simulate({"a": Judge(timing(**server), status=status)}, levels=levels, slo=slo, duration=duration)


def rates(*values):
    return [Level(rate=value) for value in values]


def in_flight(*values):
    return [Level(concurrency=value) for value in values]


@pytest.mark.parametrize(
    ("run", "sentence"),
    [
        (lambda: swept(rates(10, 20, 40, 80, 120, 240), rate_limit=40), "the knee is at 40/s"),
        (lambda: swept(rates(50, 100, 200), slots=1), "the knee is below this sweep"),
        (lambda: swept(rates(80, 120, 240), rate_limit=40), "the knee is below this sweep"),
        (lambda: swept(in_flight(8, 16, 32), slots=2), "the knee is below this sweep"),
        (lambda: swept(in_flight(1, 2, 4, 8), slots=2), "the knee is at 2 in flight"),
        (lambda: swept(rates(10, 20, 40), status=errors(0.15)), "no knee yet"),
        (lambda: swept(in_flight(1, 2, 4, 8), "p95<90ms", slots=2), "holds p95<90ms at 4 in flight and misses it at 8"),
        (
            lambda: swept(rates(4, 9.5), "p95<5s", latency="125ms", slots=1),
            "misses it at 9.5/s, where its backlog grows",
        ),
        (
            lambda: swept(rates(30, 70), "median<1s", rate_limit=40),
            "at 70/s, where too many cases get no verdict (HTTP 429)",
        ),
        (lambda: swept(rates(1), "p95<5s"), "Unsure whether a meets p95<5s at 1/s"),
    ],
)
def test_what_a_sweep_says(run, sentence):
    assert sentence in said(run())


def test_the_search_stays_under_the_capacity():
    held, _, _ = Queue(slots=1, service_s=0.125, limit_s=5, sigma=0.1).search(seed=0)
    assert 6.9 < held < 8


def test_a_few_errors_do_not_end_the_search():
    judge = Judge(timing("500ms"), status=errors(0.01), keys={"max_rpm": 6000})
    assert simulate({"a": judge}, slo="p95<5s", arrivals="poisson").summary.arms["a"].slo.held == 100


@pytest.mark.parametrize(("latency", "slower"), [("lognormal:30ms:0.02", 1.03), ("lognormal:0.15ms:0.02", 3)])
def test_a_few_percent_or_under_a_millisecond_is_no_finding(latency, slower):
    server = timing(latency)
    summary = simulate({"a": Judge(server), "b": Judge(server, slower=slower)}).summary
    assert summary.pairs[0].median_ratio_ci[0] > 1
    assert (summary.pairs[0].speed, summary.choice.fastest.arms) == ("same", ["a", "b"])
