"""Searches in virtual time, against servers whose true rate is known."""

import pytest

from jevtime.model.records import Event
from jevtime.runner.rules import lengths, search
from jevtime.runner.rules.progress import Progress
from tests.support.queues import BATCHING, HOSTED, LOCAL, QUEUES, QUOTAS, Queue, drawn
from tests.support.simulation import Judge, errors, simulate, timing


def calls(run):
    return len(run.arms.run.attempts)


@pytest.mark.parametrize(
    ("queue", "true_rate"),
    [(QUEUES[4], 7.75), (QUEUES[14], 7.85), (BATCHING[1], 61.1), (BATCHING[4], 29), (QUOTAS[0], 8.5), (QUOTAS[3], 5)],
    ids=str,
)
def test_a_capacity_is_found_in_few_calls_and_was_really_run(queue, true_rate):
    run = queue.searched(seed=0)
    arm = run.summary.arms["a"]
    assert 0.88 * true_rate < arm.slo.held < queue.capacity and calls(run) < 9000
    assert arm.level(arm.slo.held_level).throughput.achieved_rate == pytest.approx(arm.slo.held, rel=0.01)
    assert (arm.slo.quota or arm.slo.saturation) == pytest.approx(queue.capacity, rel=0.06)


@pytest.mark.parametrize(
    ("queue", "seed", "true_rate"),
    [(QUEUES[0], 102, 90), (QUEUES[0], 300, 90), (QUEUES[1], 101, 50), (drawn(23), 201, 4.97)],
)
def test_the_luck_of_a_warm_up_or_a_short_level_does_not_mislead(queue, seed, true_rate):
    held, sent, _ = queue.search(seed)
    assert held == pytest.approx(true_rate, rel=0.15) and sent < 20_000


@pytest.mark.parametrize("seed", range(4))
def test_a_level_is_not_refused_for_what_an_earlier_one_spent(seed):
    arm = QUOTAS[0].searched(seed).summary.arms["a"]
    assert 7.9 < arm.slo.held < 8.5 and arm.level(arm.slo.held_level).coverage > 0.97


@pytest.mark.parametrize("need", [0.001, 2, 4])
def test_a_hosted_judge_that_holds_the_need_gets_300_calls_at_most(need):
    run = HOSTED.searched(0, need=need, keys={"price": {"request": 0.001}})
    assert run.summary.arms["a"].slo.held >= need and calls(run) <= 300 and run.now_s < 700


def test_a_need_of_over_twice_the_quota_is_not_said_to_hold():
    assert (QUOTAS[0].searched(0, need=20).summary.arms["a"].slo.held or 0) < 8.5


def test_one_replica_is_settled_in_minutes_by_trying_the_need():
    run = LOCAL.searched(0, need=1)
    arm = run.summary.arms["a"]
    assert ([level.rate for level in arm.levels], arm.sizing.replicas) == ([1], 1) and run.now_s < 600


def test_the_search_stops_once_one_replica_fewer_is_known_to_miss():
    """One replica holds 7.75 a second, so 20 need three, and two would get 10 each."""
    run = QUEUES[4].searched(0, need=20)
    sizing = run.summary.arms["a"].sizing
    assert (sizing.replicas, sizing.could_be_fewer) == (3, False) and calls(run) < 600


def test_a_need_far_past_a_slow_judge_does_not_bury_it():
    run = QUEUES[7].searched(0, need=5, timeout=60)
    assert 25 <= run.summary.arms["a"].sizing.replicas <= 32 and calls(run) < 1500


@pytest.mark.parametrize(
    "judge",
    [lambda: Judge(timing("400ms", slots=1)), lambda: Judge(timing(), status=errors(0.3))],
    ids=["slow", "errs"],
)
def test_a_judge_that_can_hold_nothing_is_soon_given_up(judge):
    run = simulate({"a": judge()}, slo="p95<300ms", arrivals="poisson")
    assert run.summary.arms["a"].slo.held is None and calls(run) < 3000 and run.now_s < 1800


def test_levels_of_a_given_duration_keep_it():
    arm = Queue(1, 0.02, 0.3, sigma=0.1).searched(0, duration=30).summary.arms["a"]
    assert {level.throughput.window_s for level in arm.levels} == {30} and 38 < arm.slo.held < 50


def test_a_search_keeps_within_the_bound_that_a_dry_run_gives(monkeypatch):
    monkeypatch.setattr(lengths, "_MOST_SEARCH_DECISIONS", 2000)
    run = simulate({"a": Judge(timing("1s"))}, slo="p95<3s", arrivals="poisson")
    assert 1000 < run.summary.arms["a"].assigned <= lengths.most_of_search(run.plan, "a").decisions == 2000


def test_a_resumed_search_chooses_the_levels_that_the_live_one_did():
    run = QUOTAS[0].searched(0)
    progress, chosen = Progress(run.plan), []
    for record in run.records:
        progress.add(0, [record])
        if isinstance(record, Event) and record.code == "level_done":
            chosen.append(search.next_level(run.plan, progress, "a"))
    assert chosen == [*list(run.progress.loads.values())[1:], None] and any(level.rest for level in chosen[:-1])
