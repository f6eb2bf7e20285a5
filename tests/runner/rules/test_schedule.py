from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from jevtime.model.records import Attempt, Span
from jevtime.model.scenario import Level
from jevtime.runner.rules.pacing import constant_offsets_ns, poisson_offsets_ns
from jevtime.runner.rules.schedule import order_of_round
from tests.support.simulation import Judge, errors, plan_for, simulate, timing
from tests.support.trials import to_precision, turns_against_a_block


def two(**server):
    return {name: Judge(timing(**server)) for name in "ab"}


def scored(run):
    return [record for record in run.records if type(record) is Attempt and record.phase == "scored"]


def turns(run):
    return [record for record in run.records if type(record) is Span]


def test_arrivals_are_absolute_seeded_and_at_the_requested_rate():
    assert list(constant_offsets_ns(3, 2)) == [0, 500_000_000, 1_000_000_000]
    arrivals = list(poisson_offsets_ns(5000, 100, "a"))
    assert arrivals == list(poisson_offsets_ns(5000, 100, "a")) != list(poisson_offsets_ns(5000, 100, "b"))
    assert arrivals[-1] < 50e9 and stats.kstest(np.diff(arrivals) / 1e7, "expon").pvalue > 0.05


@pytest.mark.parametrize(
    ("load", "turns_each"),
    [
        ({}, 30),
        ({"cases": 60}, 20),
        ({"concurrency": 4}, 6),
        ({"concurrency": 50}, 1),
        ({"concurrency": 4, "order": "block"}, 1),
        ({"rate": 20}, 20),
        ({"duration": 10}, 20),
        ({"passes": 2}, 60),
        ({"levels": [Level(concurrency=1), Level(concurrency=2)], "duration": 20}, 2),
    ],
)
def test_arms_take_turns_at_every_load_and_never_overlap(load, turns_each):
    run = simulate(two(latency="30ms"), **load)
    assert Counter(span.arm for span in turns(run)) == {"a": turns_each, "b": turns_each}
    assert all(earlier.end_ns <= later.start_ns for earlier, later in pairwise(turns(run)))
    sent = Counter((each.arm, each.level, each.pass_number, each.decision) for each in scored(run))
    assert set(sent.values()) == {1} and len(sent) >= 2 * len(run.plan.cases)


def test_every_arm_has_the_same_mean_place_in_two_rounds_and_no_fixed_neighbour():
    arms = list("abcde")
    rounds = [order_of_round(arms, number, seed=0) for number in range(60)]
    assert all(first == second[::-1] for first, second in zip(rounds[::2], rounds[1::2], strict=True))
    assert len({pair for order in rounds for pair in pairwise(order)}) == 20


def test_a_timed_arm_gets_its_duration_exactly():
    run = simulate({"a": Judge(timing("20ms")), "b": Judge(timing("700ms"))}, duration=3, concurrency=2)
    assert [arm.throughput.window_s for arm in run.summary.arms.values()] == pytest.approx([3, 3])


def test_an_overloaded_arm_keeps_its_turn_while_the_other_takes_turns():
    run = simulate({"behind": Judge(timing(slots=1)), "quick": Judge(timing())}, rate=60, duration=10)
    assert sum(span.arm == "behind" for span in turns(run)) == 1 < sum(span.arm == "quick" for span in turns(run))
    assert [arm.throughput.backlog for arm in run.summary.arms.values()] == ["growing", "steady"]


@pytest.mark.parametrize("load", [{"concurrency": 8}, {"rate": 80, "arrivals": "poisson"}])
def test_turns_measure_a_queue_as_one_block_does(load):
    in_turns, in_block = turns_against_a_block(0, {"latency": "exp:10ms", "slots": 1}, cases=900, **load)
    assert in_turns.latency_ms["compliant"].median == pytest.approx(in_block.latency_ms["compliant"].median, rel=0.05)
    assert in_turns.throughput.compliant_per_s == pytest.approx(in_block.throughput.compliant_per_s, rel=0.05)


def test_servers_that_would_compete_run_as_blocks():
    judges = {name: Judge(timing(), keys={"start": ["serve", name]}) for name in "ab"}
    assert [plan_for(judges, **load).order for load in ({}, {"order": "interleaved"})] == ["block", "interleaved"]


def test_a_sweep_finishes_a_level_for_all_arms_before_the_next():
    run = simulate(two(), levels=[Level(rate=10), Level(rate=20)], duration=5)
    assert [level for level, _ in groupby(span.level for span in turns(run))] == [0, 1]


def test_precision_goes_on_until_the_interval_is_narrow_whatever_it_holds():
    for shift in (1, 2):
        pair, decisions = to_precision(0, shift=shift, precision=0.08)
        low, high = pair.median_ratio_ci
        assert 200 < decisions < 1500 and low < shift < high <= low * 1.08**2


def test_precision_ends_at_its_cap_with_the_arms_level():
    run = simulate(two(latency="lognormal:30ms:0.5"), cases=60, precision=0.001, duration=10)
    a, b = run.summary.arms.values()
    assert a.assigned == b.assigned and 10 <= max(a.scopes_s.loop, b.scopes_s.loop) < 10.5


def test_a_quick_judge_takes_long_turns_and_stays_level_with_its_rival():
    run = simulate(two(latency="lognormal:0.1ms:0.5"), cases=200, precision=0.001)
    assert [arm.assigned for arm in run.summary.arms.values()] == [10_000, 10_000]
    assert 100 < len(turns(run)) < 400
    leads = np.cumsum([1 if attempt.arm == "a" else -1 for attempt in scored(run)])
    assert np.abs(leads).max() <= 200


def test_one_slow_judge_keeps_all_turns_short():
    run = simulate({"quick": Judge(timing("0.1ms")), "slow": Judge(timing("30ms"))}, cases=900)
    assert len(turns(run)) == 2 * 900 / 10


def test_an_arm_that_meets_a_quota_keeps_its_turn():
    judges = {"limited": Judge(timing(), status=errors(0.5, 429)), "stray": Judge(timing(), status=errors(0.01, 429))}
    turns_each = Counter(span.arm for span in turns(simulate(judges | two())))
    assert turns_each["limited"] <= 3 and turns_each["stray"] == 30


def test_arms_on_one_started_server_still_take_turns():
    plan = plan_for({name: Judge(timing(), keys={"start": ["serve", name]}) for name in "ab"})
    twin = replace(plan.scenario.arms["a"], start=None, model="other")
    plan = replace(plan, scenario=replace(plan.scenario, arms=plan.scenario.arms | {"c": twin}), arms=["a", "b", "c"])
    assert plan.groups(plan.arms) == [["a", "c"], ["b"]]
    in_blocks = replace(plan, scenario=replace(plan.scenario, load=replace(plan.load, order="block")))
    assert in_blocks.groups(plan.arms) == [["a"], ["b"], ["c"]]
