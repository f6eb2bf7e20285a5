import json

import msgspec
import numpy as np
import pytest

from jevtime.analysis.samples.sample import elapsed_s
from jevtime.model.case import Case
from jevtime.model.question import Answer, Question
from jevtime.model.records import Segment, Span
from jevtime.model.scenario import Level
from tests.support.fixtures import attempt, build_run, steady_run
from tests.support.simulation import Judge, simulate, timing


def test_hosts_clocks_are_never_subtracted(tmp_path):
    data = steady_run(tmp_path / "run").data
    data.segments[:] = [Segment(sitting, host, "", None) for sitting, host in ((0, "x"), (0, "x"), (0, "y"), (1, "x"))]
    extents = [(0, 4), (3, 5), (1000, 1004), (0, 2)]
    assert elapsed_s(data, [(n, Span("turn", "a", a * 10**9, b * 10**9)) for n, (a, b) in enumerate(extents)]) == 7


def test_scores_and_pass_rates(tmp_path):
    question = Question("score", criteria=["bad", "fair", "good", "best"])
    given = [Answer("0", score=0.3), Answer("3", score=2.7), Answer("2", score=1.5)]
    rows = [attempt("a", case, answers=(answer,)) for case, answer in enumerate(given)] + [attempt("a", 3, said=None)]
    quality = build_run(tmp_path / "run", rows, list("0110"), questions={"q": question}).summary()["arms"]["a"][
        "quality"
    ]["q"]
    figures = [quality[name] for name in ("mean_normalised_score", "mean_absolute_error", "within_one", "pass_rate")]
    assert figures == pytest.approx([0.5, 2.5 / 3, 0.5, 2 / 3])


def test_a_gold_score_that_is_a_mean_of_raters_counts_exactly(tmp_path):
    question = Question("score", criteria=["bad", "fair", "good"])
    rows = [attempt("a", case, answers=(Answer("2", score=2),)) for case in range(2)]
    run = build_run(tmp_path / "run", rows, ["2", "1"], questions={"q": question})
    run.data.cases[0] = Case("c0", msgspec.Raw(b'"x"'), ("2",), scores=(1.6667,))
    assert run.summary()["arms"]["a"]["quality"]["q"]["mean_absolute_error"] == pytest.approx((0.3333 + 1) / 2)


def test_accuracy_in_ten_fully_correlated_clusters_is_known_only_roughly(tmp_path):
    rows = [attempt("a", case, said="allow" if case % 10 < 7 else "deny") for case in range(400)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 400, clusters=np.arange(400) % 10)
    low, high = run.summary()["arms"]["a"]["quality"]["verdict"]["accuracy_ci"]
    assert low < 0.38 and high > 0.9


def test_timeouts_make_the_cost_a_lower_bound_and_do_not_win_the_frontier(tmp_path):
    timeout = {"said": None, "outcome": "failed", "reason": "timeout", "cost_ceiling": 0.003}
    rows = [attempt("a", case, **({"cost": 0.001} if case < 30 else timeout)) for case in range(100)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 100)
    arm = run.summary()["arms"]["a"]
    assert (arm["cost_per_1000"], arm["most_cost_per_1000"]) == pytest.approx((0.3, 2.4))
    assert arm["cost_is_lower_bound"] and "at least $0.300" in run.report()
    assert run.summary()["frontier"][0]["cost_per_1000"] == pytest.approx(1)


def rate_of(server, **load):
    return simulate({"a": Judge(server), "b": Judge(server)}, **load).summary.arms["a"].throughput


@pytest.mark.parametrize(
    ("server", "load", "true_rate"),
    [
        ({"latency": "300ms"}, {"concurrency": 50, "cases": 225}, 166.7),
        ({"latency": "300ms"}, {"concurrency": 50, "duration": 2}, 166.7),
        ({"latency": "300ms", "slots": 8}, {"concurrency": 50, "cases": 300}, 26.67),
        ({"latency": "lognormal:4s:0.3"}, {"rate": 20, "duration": 10}, 20),
        ({"latency": "30ms"}, {"rate": 1, "cases": 20}, 1),
        ({"latency": "125ms", "slots": 1}, {"rate": 20, "cases": 60}, 8),
        ({"latency": "125ms", "slots": 1}, {"rate": 9, "duration": 20}, 8),
    ],
)
def test_a_rate_is_the_steady_one(server, load, true_rate):
    assert rate_of(timing(**server), **load).compliant_per_s == pytest.approx(true_rate, rel=0.03)


@pytest.mark.parametrize(
    ("latency", "load"), [("300ms", {"concurrency": 50, "cases": 60}), ("4s", {"rate": 20, "cases": 60})]
)
def test_a_run_too_short_for_a_steady_rate_gives_none_and_a_duration_that_does(latency, load):
    short = rate_of(timing(latency), **load)
    assert short.compliant_per_s is None
    assert rate_of(timing(latency), **load, duration=short.needs_s).compliant_per_s is not None


@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_pause_of_the_client_is_outside_the_rate(tmp_path, in_flight):
    def start_ns(case):
        return case // in_flight * 10**7 + (5 * 10**9 if case >= 100 else 0)

    rows = [attempt("a", case, 10, start_ns=start_ns(case)) for case in range(200)]
    turn = Span("turn", "a", 0, start_ns(199) + 10**7, load=Level(concurrency=in_flight))
    rates = build_run(tmp_path / "run", rows, others=[turn]).summary()["arms"]["a"]["throughput"]
    assert rates["compliant_per_s"] == pytest.approx(100 * in_flight)


def test_aggregate_only_numbers_the_groups_of_a_column_that_is_case_text(tmp_path):
    rows = [attempt("a", case) for case in range(20)]
    run = build_run(tmp_path / "run", rows, clusters=[f"secret question {case % 2}" for case in range(20)])
    for number, case in enumerate(run.data.cases):
        state = msgspec.Raw(msgspec.json.encode({"question": case.cluster, "answer": number}))
        run.data.cases[number] = msgspec.structs.replace(case, state=state)
    assert "secret question" in run.report(by="cluster")
    for name in ("table", "json", "csv", "md"):
        shown = run.report(name, by="cluster", aggregate_only=True, quality=True)
        assert "secret" not in shown and "group 002" in shown


@pytest.mark.parametrize("secret", ["Ada", "王芳", 'a "b"'])
def test_aggregate_only_numbers_the_groups_of_a_short_value_that_is_part_of_the_state(tmp_path, secret):
    names = [secret if case % 2 else "other" for case in range(20)]
    run = build_run(tmp_path / "run", [attempt("a", case) for case in range(20)], clusters=names)
    for number, case in enumerate(run.data.cases):
        state = msgspec.Raw(json.dumps(f"refund{case.cluster.upper() * (number == 1)}now").encode())
        run.data.cases[number] = msgspec.structs.replace(case, state=state)
    assert list(run.summarised("cluster", aggregate_only=True).groups) == ["group 001", "group 002"]


def test_aggregate_only_leaves_no_group_under_five_cases(tmp_path):
    teams = ["big"] * 10 + ["small"] * 6 + ["tiny"] * 2
    run = build_run(tmp_path / "run", [attempt("a", case) for case in range(18)], clusters=teams)
    groups = msgspec.json.decode(run.report("json", by="cluster", aggregate_only=True))["groups"]
    assert {name: group["arms"]["a"]["assigned"] for name, group in groups.items()} == {"big": 10, "(other)": 8}
