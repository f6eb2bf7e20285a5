"""`check` and `compare`."""

import json
from pathlib import Path

import pytest

from jevtime import InputError, Run
from jevtime.analysis.decide.compare import compare
from jevtime.analysis.decide.gate import Gate, check
from jevtime.model.records import Event
from jevtime.report.text.what_changed.gate import written
from tests.support.fixtures import GOLD, attempt, build_run, steady_run
from tests.support.latencies import bursts, cold_start
from tests.support.simulation import Judge, errors, simulate, timing
from tests.support.trials import REGRESSIONS, gate_lines, is_red, one_arm

INPUTS = Path(__file__).parents[1] / "inputs"


def verdicts(run, *requirements, **options):
    lines = check(run.arms if isinstance(run, Run) else run, Gate(requirements=requirements, **options))
    return {line.requirement: line.verdict for line in lines}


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
    assert verdicts(one_arm(0, cases=cases).arms, "p99<1s") == {"p99<1s": verdict}


def test_a_limit_cannot_be_met_by_failing():
    run = one_arm(0, status=errors(0.3)).arms
    assert set(verdicts(run, "p95<1s", "mean<1s", "coverage>=90%").values()) == {"fails"}


def test_a_limit_on_the_rate_of_a_short_run_is_unsure():
    assert verdicts(one_arm(0, cases=60, concurrency=50).arms, "throughput>1/s") == {"throughput>1/s": "unsure"}
    assert verdicts(one_arm(0).arms, "throughput>30/s", "throughput>40/s") == {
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
        "denny.recall>=90%": "no arm or label 'denny'; did you mean 'deny'",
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
    assert cli("compare", "old", "slower").stdout.startswith("Worse in B: a.1, answered, from 100.0% to 60.0%.")
    assert cli("compare", "slower", "old").stdout.startswith("Nothing is surely worse in B. Better: a.1, answered")
    assert cli("compare", "old", "same").stdout.startswith("Nothing is surely worse or better in B.")
    assert "could have missed: median +" in " ".join(cli("check", "same", "--baseline", "old").stdout.split())
    lines = json.loads(cli("check", "slower", "--baseline", "old", "--format", "json", code=1).stdout)
    assert lines[0]["verdict"] == "fails" and not lines[0]["passed"] and " to +" in lines[0]["interval"]
    shown = cli("check", "old", "--require", "p99<1s", code=1).stdout
    assert "UNSURE" in shown and "times as many cases" in shown and "hold" not in shown


def test_a_relative_limit_replaces_only_its_own_figures_check():
    old, new = one_arm(0).arms, one_arm(1, slower=1.6, status=errors(0.04)).arms
    found = verdicts(new, "median<=2x", "accuracy>=0.5x", baselines=[old])
    assert "median" not in found and "accuracy" not in found
    assert [found[name] for name in ("median<=2x", "accuracy>=0.5x", "coverage")] == ["holds", "holds", "fails"]
    assert (
        verdicts(new, "median<=1.2x", "f1>=0.5x", "mean<=9x", baselines=[old]).items()
        >= {
            "median<=1.2x": "fails",
            "f1>=0.5x": "holds",
            "mean<=9x": "holds",
        }.items()
    )


def test_a_baseline_that_also_lacked_a_p95_is_compared_on_its_verdicts():
    old, new = (one_arm(seed, status=errors(0.1), cases=900).arms for seed in (0, 1))
    assert verdicts(new, baselines=[old])["compliant.p95"] == "holds"


def test_compare_keeps_to_the_cases_that_both_runs_have(tmp_path):
    rows = [attempt("a", case, 10 if case < 30 else 99) for case in range(90)]
    compared = compare(build_run(tmp_path / "a", rows).arms, build_run(tmp_path / "b", rows[:30]).arms)
    assert (compared.paired_cases, compared.arms["a"]["median"].change) == (30, 1)
    assert "90 → 30" in compared.differences[0]


def test_two_arms_of_one_run_make_the_sharpest_gate():
    server = timing(wander="0.08:3s")
    judges = {"old": Judge(server), "same": Judge(server), "slower": Judge(server, slower=1.1)}
    findings = check(simulate(judges, cases=900).arms, Gate(baseline_arm="old", margin=0.05))
    medians = {finding.subject: finding.verdict for finding in findings if finding.figure == "median"}
    assert medians == {"same": "holds", "slower": "fails"}


@pytest.mark.parametrize(
    "server",
    [
        {"latency": "lognormal:30ms:0.3"},
        {"latency": "lognormal:30ms:0.3", "wander": bursts},
        {"latency": "lognormal:30ms:0.3", "wander": cold_start},
        {"latency": "lognormal:0.15ms:0.2", "run_spread": 0.3},
    ],
    ids=["noisy", "bursts", "cold starts", "under a millisecond"],
)
def test_an_unchanged_judge_is_seldom_red(server):
    assert sum(is_red(seed, cases=100, **server) for seed in range(30)) <= (8 if "wander" in server else 4)


@pytest.mark.parametrize("regression", REGRESSIONS)
def test_a_regression_is_red(regression):
    least = 12 if "slower" in regression else 20
    assert sum(is_red(seed, **REGRESSIONS[regression]) for seed in range(20)) >= least


def test_what_is_unsure_passes_unless_the_gate_is_strict():
    lines = {is_strict: gate_lines(0, cases=20, accuracy=1, is_strict=is_strict) for is_strict in (False, True)}
    assert all(line.passed for line in lines[False]) and "unsure" in {line.verdict for line in lines[False]}
    assert [line.passed for line in lines[True]] == [line.verdict == "holds" for line in lines[False]]


@pytest.mark.parametrize("cases", [10, 40])
def test_a_p95_of_too_few_cases_asks_for_enough_to_bound_it(cases):
    [line] = [each for each in gate_lines(0, cases=cases, is_strict=True) if each.figure == "p95"]
    assert line.remedy.needs == "samples"
    assert 59 < cases * line.remedy.amount < 300


def test_a_cost_that_was_zero_fails_with_no_ratio():
    judges = {name: Judge(timing(), keys={"price": {"request": price}}) for name, price in (("old", 0), ("new", 0.01))}
    [line] = check(simulate(judges, 0, cases=60).arms, Gate(baseline_arm="old", only=["cost"]))
    assert (line.verdict, line.note, line.interval) == ("fails", "was zero", None)


def test_several_baselines_show_how_much_runs_vary():
    def reds(baselines, **options):
        return sum(is_red(seed, baselines=baselines, cases=100, accuracy=1, **options) for seed in range(40))

    assert reds(1, run_spread=0.3) >= 6 >= reds(5, run_spread=0.3)
    assert reds(1, change={"slower": 1.15}) <= 6 and reds(5, change={"slower": 1.15}) >= 34


def test_the_cases_that_broke_are_named(tmp_path, cli):
    build_run(tmp_path / "old", [attempt("a", case, said=GOLD[case]) for case in range(90)], GOLD[:90])
    rows = [attempt("a", case, 30, said=GOLD[case + (case % 10 == 4)]) for case in range(90)]
    build_run(tmp_path / "new", rows, GOLD[:90])
    broke = [f"c{case}" for case in range(4, 90, 10)]
    [line] = json.loads(
        cli("check", "new", "--baseline", "old", "--only", "accuracy", "--format", "json", code=1).stdout
    )
    assert (line["verdict"], line["broke"]) == ("fails", broke)
    for shown in (cli("check", "new", "--baseline", "old", code=1), cli("compare", "old", "new")):
        assert "9 cases broke, and 0 came right. Broke: c4, c14," in " ".join(shown.stdout.split())
    assert (
        "It holds" in cli("check", "new", "--baseline", "old", "--only", "coverage", "--margin", 50, "--strict").stdout
    )


@pytest.mark.parametrize(
    ("options", "need"),
    [
        ({"others": [Event("busy_machine", message="90%")]}, "quiet_machine"),
        ({"finished": False}, "whole_runs"),
    ],
)
def test_runs_that_cannot_be_compared_get_no_verdict_on_speed(tmp_path, cli, options, need):
    old = build_run(tmp_path / "old", [attempt("a", case, 80) for case in range(60)], **options)
    new = build_run(tmp_path / "new", [attempt("a", case, 10) for case in range(60)])
    median = compare(old.arms, new.arms).arms["a"]["median"]
    assert (median.verdict, median.change, median.remedy.needs) == ("unsure", None, need)
    assert "not compared" in cli("compare", "old", "new").stdout.splitlines()[0]
    assert "not comparable" in cli("check", "new", "--baseline", "old", code=1).stdout


@pytest.mark.parametrize("other", [{"rate": 20, "arrivals": "poisson"}, {"concurrency": 4}])
def test_another_load_does_not_pass_unless_speed_is_left_out(other):
    new, old = (simulate({"a": Judge(timing())}, **load).arms for load in ({"rate": 20}, other))
    [median] = [line for line in check(new, Gate(baselines=[old])) if line.figure == "median"]
    assert (median.passed, median.remedy.needs) == (False, "same_load")
    assert [line.passed for line in check(new, Gate(baselines=[old], only=["accuracy", "coverage"]))] == [True, True]


def test_a_log_passes_against_itself_and_its_rate_is_not_compared(cli):
    for name, gap_s in (("slow", 8), ("quick", 1)):
        Path(f"{name}.csv").write_text(
            "id,ms,at\n" + "".join(f"{n},{200 + n * 37 % 900},{n * gap_s}000\n" for n in range(42))
        )
        cli("import", f"{name}.csv", "--out", name, "--arm", "a", "--map", "case=id", "latency=ms", "start=at")
    cli("check", "quick", "--baseline", "slow")
    assert cli("compare", "slow", "quick").stdout.startswith("An imported log's rate")


@pytest.mark.parametrize("margin", [0.25, 10])
def test_each_lines_requirement_can_be_typed_as_a_limit(margin):
    server = timing()
    run = simulate({"old": Judge(server), "new": Judge(server, slower=1.15)}).arms
    texts = [written(line, []).requirement for line in check(run, Gate(baseline_arm="old", margin=margin))]
    assert texts[0] == "median <= +5%" and texts[-1] == f"accuracy >= -{min(100, margin * 40):g} pt"
    again = verdicts(run, *texts, baseline_arm="old")
    assert (again[texts[0]], again[texts[-1]]) == ("fails", "holds")


@pytest.mark.parametrize(
    ("log", "limit", "verdict", "found"),
    [
        ("rare-positives", "recall>=99%", "unsure", "54.9% to 100.0%"),
        ("sorted-labels", "recall>=79%", "unsure", "72.7% to 85.7%"),
        ("shuffled-labels", "recall>=79%", "unsure", "72.7% to 85.7%"),
        ("guard-recall", "unsafe.recall>=80%", "fails", "75.0%"),
        ("guard-recall", "unsafe.fpr<=1%", "holds", "0.0%"),
    ],
)
def test_a_labels_figure_has_the_interval_of_its_own_cases(cli, log, limit, verdict, found):
    cli("import", INPUTS / f"log-{log}.csv", "--out", "run", "--map", "label=label", "decision=said")
    [line] = json.loads(cli("check", "run", "--require", limit, "--format", "json", code=verdict != "holds").stdout)
    assert line["verdict"] == verdict and found in (line["found"], line["interval"])
