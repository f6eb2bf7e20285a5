"""What reports conclude on judges that wander. `make bench` runs enough trials for the exact rates."""

import numpy as np
import pytest

from jevtime.analysis.changes import remedy_for
from jevtime.api.measure import make_plan
from jevtime.model.records import Attempt
from jevtime.model.scenario import Level
from jevtime.report.drawing import draw
from jevtime.report.text.outline import outline
from jevtime.stats.estimates import Estimate
from jevtime.stats.speeds import shared_by
from tests.support.queues import Queue
from tests.support.simulation import Judge, errors, simulate, timing
from tests.support.trials import DIFFERENT, many_arms, steps, trend, two_arms, two_runs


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


def test_turns_do_not_cancel_the_drift_of_separate_machines():
    elsewhere = {"own_servers": True, "host": "other.test", "wander": "0.08:30s"}
    equal = [two_arms(seed, **elsewhere) for seed in range(20)]
    assert share_different(equal) <= 0.1
    assert equal[0].remedy.needs == "time"
    assert share_different(two_arms(seed, 1.5, **elsewhere) for seed in range(20)) >= 0.9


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
    medians = [arm.latency_ms.compliant.median for arm in run.summary.arms.values()]
    assert medians[1] < medians[0] and run.summary.pairs[0].median_ratio == pytest.approx(1.2, abs=0.06)
    assert "picky takes 1." in said(run) and "on the 180 cases that both answered" in said(run)


def test_each_conclusion_has_its_own_words():
    server = timing()
    judges = {"a": Judge(server, accuracy=0.95), "b": Judge(server, accuracy=0.7)}
    assert "are the same in speed, within" in said(simulate(judges)) and "a is more accurate than b" in said(
        simulate(judges)
    )
    in_blocks = said(simulate(judges, order="block"))
    assert (
        "Unsure whether" in in_blocks and "To settle speed, time both as arms of one run that take turns" in in_blocks
    )
    few = said(simulate({name: Judge(timing("lognormal:30ms:0.5"), accuracy=0.8) for name in "ab"}, cases=40))
    assert "Most accurate: unsure between" in few and "To settle accuracy, time about" in few


def test_the_headline_shows_what_retries_add():
    assert "with retries, a verdict takes" in said(simulate({"a": Judge(timing(), status=errors(0.15))}, retries=2))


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


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        ({"url": "http://localhost:1/v1/systemone", "model": "other"}, "server"),
        ({"url": "http://127.0.0.1:2/v1/systemone"}, "machine"),
        ({"python": "json:loads"}, "machine"),
        ({"url": "http://other.test/v1/systemone"}, "nothing"),
    ],
)
def test_what_an_arm_shares_with_a_local_server(other, shared):
    plan = make_plan({"arms": {"a": {"url": "http://127.0.0.1:1/v1/systemone"}, "b": other}})
    assert shared_by(plan.scenario, "a", "b") == shared


@pytest.mark.parametrize(("allowance", "needs"), [(0, "samples"), (0.001, "samples"), (0.005, "turns")])
def test_more_cases_are_advised_only_where_they_would_settle_it(allowance, needs):
    estimate = Estimate(value=0.12, error_below=0.1, error_above=0.1, degrees=1000, allowance=allowance)
    remedy = remedy_for(estimate, margin=0.2, miss=0.05)
    assert remedy.needs == needs
    if remedy.amount:
        error = 0.1 / remedy.amount**0.5
        assert Estimate(0.12, error, error, degrees=1000, allowance=allowance).interval()[0] > 0


@pytest.mark.parametrize(("cached_tokens", "is_found"), [(None, True), (100, False)])
def test_two_percent_between_arms_with_their_own_cache_slots_is_no_finding(cached_tokens, is_found):
    server = timing("lognormal:30ms:0.02")
    run = simulate({"a": Judge(server), "b": Judge(server, slower=1.025)})
    for record in run.records:
        if type(record) is Attempt:
            record.input_tokens, record.cached_tokens = 125, cached_tokens
    assert (run.summary.pairs[0].speed in DIFFERENT) == is_found
