"""`check` and `compare`."""

import json
from collections import Counter

import pytest

from jevtime import InputError
from jevtime.analysis.compare import compare
from jevtime.analysis.gate import AnalysedRun, Gate, check
from jevtime.report.text.findings import line_of
from tests.support.fixtures import attempt, build_run, steady_run
from tests.support.simulation import Judge, errors, simulate, timing
from tests.support.trials import REGRESSIONS, gated, one_arm


def verdicts(run, *requirements, tolerance=0.05, margin=0.25, **baselines):
    analysed = run if isinstance(run, AnalysedRun) else AnalysedRun(run.arms)
    findings = check(analysed, Gate(requirements=requirements, tolerance=tolerance, margin=margin, **baselines))
    return {finding.requirement: finding.verdict for finding in findings}


@pytest.mark.parametrize(
    ("requirement", "verdict"),
    {
        "a.1.median < 0.2s": "holds",
        "p50<90ms": "fails",
        "median<100ms": "unsure",
        "p95<300ms": "fails",  # a tenth has no verdict
        "compliant.p95<300ms": "holds",
        "compliant.p99<300ms": "unsure",
        "compliant.mean<110ms": "holds",
        "coverage>=50%": "holds",
        "coverage>=90%": "unsure",
        "coverage>=100%": "fails",
        "a.1.verdict.accuracy>=80%": "holds",
        "accuracy>=90%": "unsure",
        "accuracy>=97%": "fails",
        "f1>=0.8": "holds",
        "precision>=99%": "unsure",
        "assigned>=100": "holds",
        "cost<$1": "fails",
        "first_token.median<1s": "fails",
    }.items(),
)
def test_a_limit_holds_or_fails_only_if_its_whole_interval_does(tmp_path, requirement, verdict):
    assert verdicts(steady_run(tmp_path / "run", missing=10), requirement) == {requirement: verdict}


@pytest.mark.parametrize(("cases", "verdict"), [(8, "unsure"), (298, "unsure"), (299, "holds")])
def test_a_p99_needs_enough_requests(cases, verdict):
    assert verdicts(one_arm(0, cases=cases).analysed, "p99<1s") == {"p99<1s": verdict}


def test_a_limit_cannot_be_met_by_failing():
    run = one_arm(0, status=errors(0.3)).analysed
    assert set(verdicts(run, "p95<1s", "mean<1s", "coverage>=90%").values()) == {"fails"}


def test_a_limit_on_the_rate_of_a_short_run_is_unsure():
    assert verdicts(one_arm(0, cases=60, concurrency=50).analysed, "throughput>1/s") == {"throughput>1/s": "unsure"}
    assert verdicts(one_arm(0).analysed, "throughput>30/s", "throughput>40/s") == {
        "throughput>30/s": "holds",
        "throughput>40/s": "fails",
    }


@pytest.mark.parametrize(
    ("requirement", "message"),
    {
        "p95<300": "needs its unit",
        "coverage>=99": "99% or 0.99",
        "b.p95<1s": "no arm 'b'",
        "covrage>0.5": "did you mean 'coverage'",
        "p95": "is not a limit",
        "p95<=1.1x": "needs --baseline",
    }.items(),
)
def test_an_unclear_requirement_is_refused(tmp_path, requirement, message):
    with pytest.raises(InputError, match=message):
        verdicts(steady_run(tmp_path / "run"), requirement)


def test_compare_and_the_baseline_gate(tmp_path, cli):
    old = steady_run(tmp_path / "old")
    steady_run(tmp_path / "same")
    new = steady_run(tmp_path / "slower", 1.6, 40, model="m-2")
    compared = compare(old.arms, new.arms)
    changes = {name: change.verdict for name, change in compared.arms["a.1"].items()}
    assert changes.items() >= {"median": "slower", "p95": "slower", "accuracy": "lower"}.items()
    assert compared.differences == ["a.1: served model changed from unset to 'm-2'"]
    assert "a.1: faster in B" in cli("compare", "slower", "old").stdout
    assert "the same in the median, within" in cli("compare", "old", "same").stdout
    assert "All 4 hold" in cli("check", "same", "--baseline", "old").stdout
    lines = json.loads(cli("check", "slower", "--baseline", "old", "--format", "json", code=1).stdout)
    assert lines[0]["verdict"] == "fails" and not lines[0]["passed"] and " to +" in lines[0]["interval"]
    shown = cli("check", "old", "--require", "p99<1s", code=1).stdout
    assert "UNSURE" in shown and "3 times as many cases" in shown and "hold" not in shown


def test_a_relative_limit_replaces_only_its_own_figures_check():
    old, new = one_arm(0).analysed, one_arm(1, slower=1.6, status=errors(0.04)).analysed
    found = verdicts(new, "median<=2x", "accuracy>=0.5x", baselines=[old])
    assert "median" not in found and "accuracy" not in found
    assert [found[name] for name in ("median<=2x", "accuracy>=0.5x", "coverage")] == ["holds", "holds", "fails"]
    assert (
        verdicts(new, "median<=1.2x", "f1>=0.5x", "mean<=9x", baselines=[old]).items()
        >= {
            "median<=1.2x": "fails",
            "f1>=0.5x": "holds",
            "mean<=9x": "fails",
        }.items()
    )


def test_a_baseline_that_also_lacked_a_p95_is_compared_on_its_verdicts():
    old, new = (one_arm(seed, status=errors(0.1), cases=900).analysed for seed in (0, 1))
    assert verdicts(new, baselines=[old])["compliant.p95"] == "holds"


def test_compare_keeps_to_the_cases_that_both_runs_have(tmp_path):
    rows = [attempt("a", case, 10 if case < 30 else 99) for case in range(90)]
    compared = compare(build_run(tmp_path / "a", rows).arms, build_run(tmp_path / "b", rows[:30]).arms)
    assert (compared.paired_cases, compared.arms["a"]["median"].change) == (30, 1)
    assert "90 → 30" in compared.differences[0]


def test_two_arms_of_one_run_make_the_sharpest_gate():
    server = timing(wander="0.08:3s")
    judges = {"old": Judge(server), "same": Judge(server), "slower": Judge(server, slower=1.1)}
    findings = check(simulate(judges, cases=900).analysed, Gate(baseline_arm="old", tolerance=0.05, margin=0.05))
    medians = {finding.subject: finding.verdict for finding in findings if finding.figure == "median"}
    assert medians == {"same": "holds", "slower": "fails"}


def test_an_unchanged_steady_judge_passes():
    assert Counter(gated(seed, latency="lognormal:30ms:0.3") for seed in range(30))["holds"] >= 26


@pytest.mark.parametrize("regression", REGRESSIONS)
def test_a_regression_does_not_pass(regression):
    assert "holds" not in {gated(seed, **REGRESSIONS[regression]) for seed in range(8)}


def test_several_baselines_show_how_much_runs_vary():
    def failures(baselines, **options):
        return Counter(gated(seed, baselines=baselines, **options) for seed in range(12))["fails"]

    assert failures(1, run_spread=0.3) >= 4 and failures(5, run_spread=0.3) <= 1
    assert failures(1, change={"slower": 1.15}) == 0 and failures(5, change={"slower": 1.15}) == 12


def test_other_arrivals_at_the_same_rate_are_another_load():
    constant, poisson = (
        simulate({"a": Judge(timing())}, rate=20, arrivals=arrivals).analysed for arrivals in ("constant", "poisson")
    )
    findings = check(constant, Gate(baselines=[poisson], tolerance=0.05, margin=0.25))
    assert {finding.remedy.needs for finding in findings if finding.figure == "median"} == {"same_load"}


def test_a_line_that_fails_within_the_margin_shows_the_tolerance():
    server = timing()
    run = simulate({"old": Judge(server), "new": Judge(server, slower=1.15)})
    median, *_ = check(run.analysed, Gate(baseline_arm="old", tolerance=0.05, margin=0.25))
    assert (median.verdict, line_of(median).requirement) == ("fails", "median <= +5%")
