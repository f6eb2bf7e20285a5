"""The defaults that follow what the warm-up found."""

from itertools import count

import pytest

from jevtime.api.measure import make_plan
from jevtime.model.records import Attempt
from jevtime.model.scenario import Level
from jevtime.runner.rules import schedule
from jevtime.runner.rules.progress import Progress
from tests.support.simulation import Judge, simulate, timing

LEVELS = {"closed": [Level(concurrency=1), Level(concurrency=32)], "paced": [Level(rate=1), Level(rate=20)]}


def warnings_of(run):
    return {warning.code for warning in run.summary.warnings}


@pytest.mark.parametrize(("kind", "server"), [("closed", {"slots": 4}), ("paced", {})])
def test_a_default_level_lasts_until_a_slow_judge_has_a_rate_and_a_p95(kind, server):
    run = simulate({"a": Judge(timing("1.5s", **server))}, levels=LEVELS[kind])
    assert warnings_of(run) == set()
    assert all(10 <= level.throughput.window_s <= 120 for level in run.summary.arms["a"].levels)


@pytest.mark.parametrize("kind", LEVELS)
@pytest.mark.parametrize(
    ("keys", "load"), [({"price": {"request": 0.01}}, {}), ({"key_env": "SOME_KEY"}, {}), ({}, {"duration": 10})]
)
def test_it_does_not_grow_where_calls_may_be_billed_or_a_duration_is_given(kind, keys, load):
    run = simulate({"a": Judge(timing("1.5s"), keys=keys)}, levels=LEVELS[kind], **load)
    assert [level.throughput.window_s for level in run.summary.arms["a"].levels] == [10, 10]


@pytest.mark.parametrize("kind", LEVELS)
def test_it_grows_to_two_minutes_at_most(kind):
    run = simulate({"a": Judge(timing("30s"))}, levels=LEVELS[kind][:1])
    assert run.summary.arms["a"].levels[0].throughput.window_s == pytest.approx(120, abs=0.01)


@pytest.mark.parametrize(
    ("latency_s", "load", "slots"), [(4, {}, 6400), (0.1, {}, 1024), (30, {}, 8192), (4, {"max_in_flight": 1024}, 1024)]
)
def test_the_default_cap_on_requests_in_flight_makes_room_for_a_slow_judge(monkeypatch, latency_s, load, slots):
    monkeypatch.setattr("jevtime.api.measure.make_room", lambda connections: connections)
    plan = make_plan({"arms": {"a": {"url": "http://127.0.0.1:1/v1/systemone"}}}, load={"rate": 400} | load)
    progress = Progress(plan)
    progress.add(0, [Attempt("compliant", arm="a", phase="warmup", interval_ns=round(latency_s * 1e9))])
    assert schedule.next_step(plan, progress, ["a"], "salt").slots(plan.load) == slots


def warm_up_calls(slower, path, latency="20ms"):
    numbers = count()
    keys = {"url": f"http://127.0.0.1:1/v1/{path}", "model": "m"}
    judge = Judge(timing(latency), slower=lambda *_: slower(next(numbers)), keys=keys)
    run = simulate({"a": judge}, cases=1)
    [case] = [each for each in run.records if type(each) is Attempt and each.phase == "scored"]
    return run.progress.warm_ups["a", "a"], case


@pytest.mark.parametrize("path", ["systemone", "chat/completions"])
def test_a_judge_that_is_still_getting_quicker_is_warmed_until_it_settles(path):
    calls, case = warm_up_calls(lambda number: max(1, 10 * 0.8**number), path)
    assert case.interval_ns == pytest.approx(20e6) and len(calls) < 25
    assert path == "systemone" or calls[-1].marker == case.marker


def test_a_slow_first_call_needs_no_more_warm_up_and_endless_warming_is_cut_short():
    assert len(warm_up_calls(lambda number: 1 if number else 10, "chat/completions")[0]) == 3
    assert len(warm_up_calls(lambda number: 100 * 0.85**number, "chat/completions")[0]) == 21
    assert len(warm_up_calls(lambda number: 0.8**number, "chat/completions", latency="20s")[0]) == 3


def test_a_server_that_refuses_the_filler_gets_its_states_unmarked():
    assert simulate({"a": Judge(timing(), refuses_filler=True)}, cases=5).summary.arms["a"].marked_share == 0
