"""compare, check, cascade and the warnings."""

import numpy as np
import pytest

from jevtime import InputError
from jevtime.model.question import Answer, Question
from jevtime.model.records import Event, Segment, Span
from jevtime.report.check import check
from jevtime.report.compare import SAME, compare
from jevtime.report.figures import elapsed_s
from jevtime.report.warnings import ADVICE
from tests.support.fixtures import attempt, build_run
from tests.support.simulation import rates

LABELS = ("allow", "hold", "deny")
GOLD = [LABELS[case % 3] for case in range(100)]


def steady(folder, scale=1.0, missing=0, arm="a.1", others=(), **fields):
    ms = np.random.default_rng(len(folder.name)).lognormal(np.log(100 * scale), 0.1, 100).tolist()
    rows = [attempt(arm, case, ms[case], None if case < missing else GOLD[case], **fields) for case in range(100)]
    return build_run(folder, rows, GOLD, others=[Span("turn", arm, 0, round(sum(ms) * 1e6)), *others])


@pytest.mark.parametrize(
    ("requirement", "passed"),
    {
        "a.1.median < 0.2s": True,
        "p95<300ms": False,  # a tenth has no verdict
        "compliant.p95<300ms": True,
        "coverage>=90%": True,
        "coverage>0.9": False,
        "a.1.verdict.accuracy>=90%": True,
        "throughput>5/s": True,
        "cost<$1": False,
        "first_token.median<1s": False,
    }.items(),
)
def test_requirements(tmp_path, requirement, passed):
    [finding] = check(steady(tmp_path / "run", missing=10).summarised(), [requirement], None)
    assert finding.passed == passed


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
        list(check(steady(tmp_path / "run").summarised(), [requirement], None))


def test_compare_and_the_baseline_gate(tmp_path, cli):
    old, _, new = steady(tmp_path / "old"), steady(tmp_path / "same"), steady(tmp_path / "slower", 1.3, 10, model="m-2")
    found = compare(old.data, new.data)
    verdicts = {name: change.verdict for name, change in found.arms["a.1"].items()}
    assert verdicts == dict.fromkeys(("median", "p95"), "slower") | dict.fromkeys(
        ("coverage", "throughput", "accuracy"), "lower"
    )
    assert found.differences == ["a.1: served model: default → m-2"]
    assert "a.1: faster in B" in cli("compare", "slower", "old").stdout and SAME in cli("compare", "old", "same").stdout
    cli("check", "same", "--baseline", "old")
    cli("check", "slower", "--baseline", "old", code=1)
    cli("check", "slower", "--baseline", "old", "--require", "median<=+50%")
    cli("check", "slower", "--baseline", "old", "--require", "median<=1.1x", code=1)


def test_compare_keeps_to_the_cases_that_both_runs_have(tmp_path):
    rows = [attempt("a", case, 10 if case < 30 else 99) for case in range(90)]
    found = compare(build_run(tmp_path / "a", rows).data, build_run(tmp_path / "b", rows[:30]).data)
    assert (found.paired_cases, found.arms["a"]["median"].change) == (30, 1) and "90 → 30" in found.differences[0]


@pytest.mark.parametrize("clusters", [300, 30])
def test_intervals_cover_the_truth_and_equal_arms_are_seldom_called_different(tmp_path, clusters):
    *covered, different = rates(tmp_path, 60, 1.0, clusters)
    assert min(covered) >= 0.9 and different <= 0.1  # `make bench` runs enough trials for the exact rates


def test_a_shift_of_a_fifth_is_detected(tmp_path):
    assert rates(tmp_path, 30, 1.2, 300)[-1] >= 0.8


def test_a_clean_run_has_no_warning_and_each_warning_has_its_cause(tmp_path):
    assert steady(tmp_path / "clean").summary()["warnings"] == []
    causes = {
        "few_samples": {"missing": 50},
        "input_cut": {"input_cut": True},
        "read_stamps": {"kernel_stamp": False},
        "client_limited": {"slack_ns": 50_000_000},
        "busy_machine": {"others": [Event("busy_machine", message="90%")]},
        "model_changed": {"model": "m-1", "others": [attempt("a.1", 0, model="m-2", decision=100)]},
    }
    for code, fields in causes.items():
        [warning] = [w for w in steady(tmp_path / code, **fields).summary()["warnings"] if w["code"] != "truncated"]
        assert warning["code"] == code and warning["message"].endswith(ADVICE[code])


def test_hosts_clocks_are_never_subtracted(tmp_path):
    data = steady(tmp_path / "run").data
    data.segments[:] = [Segment(sitting, host, "", None) for sitting, host in ((0, "x"), (0, "x"), (0, "y"), (1, "x"))]
    extents = [(0, 4), (3, 5), (1000, 1004), (0, 2)]
    assert elapsed_s(data, [(n, Span("turn", "a", a * 10**9, b * 10**9)) for n, (a, b) in enumerate(extents)]) == 7


def cascaded(folder, informative):
    rng, rows = np.random.default_rng(0), []
    for case, top in enumerate(rng.uniform(0.5, 1, 600).round(2).tolist()):
        right = top > 0.7 if informative else rng.random() < 0.6
        shares = (top, 1 - top, 0) if right else (1 - top, top, 0)
        rows += [attempt("small", case, 10, "allow" if right else "hold", shares, cost=0.001)]
        rows += [attempt("big", case, 100, cost=0.01)]
    return build_run(folder / "run", rows, ["allow"] * 600, clusters=np.arange(600) // 3)


def test_a_threshold_is_chosen_on_some_clusters_and_reported_on_the_rest(tmp_path):
    run = cascaded(tmp_path, informative=True)
    found = run.cascade("small", "big", None, "loss<=0%", 0.5, 0)
    point, escalated = found.held_out, 1 - found.held_out.accepted_share
    assert (found.selection.threshold, found.selection.n, point.n, point.accuracy) == (0.71, 300, 300, 1)
    assert (point.mean_ms, point.cost_per_1000) == pytest.approx((10 + 100 * escalated, 1 + 10 * escalated))
    assert run.cascade("small", "big", None, "cost<=3", 0.5, 0).selection.threshold < 0.62
    assert run.cascade("small", "big", None, "p95<1ms", 0.5, 0).selection is None
    on_frontier = {(each["name"], each["threshold"]): each["on_frontier"] for each in run.summary()["frontier"]}
    assert on_frontier["small", None] and not on_frontier["big", None] and not on_frontier["small → big", 1.0]


def test_confidence_that_ranks_no_errors_is_called_out(tmp_path, cli):
    cascaded(tmp_path, informative=False)
    shown = cli("cascade", "run", "--first", "small", "--fallback", "big").stdout
    assert "no threshold will help" in " ".join(shown.split())


def test_scores_and_pass_rates(tmp_path):
    question = Question("score", criteria=["bad", "fair", "good", "best"])
    given = [Answer("0", score=0.3), Answer("3", score=2.7), Answer("2", score=1.5)]
    rows = [attempt("a", case, answers=(answer,)) for case, answer in enumerate(given)] + [attempt("a", 3, said=None)]
    quality = build_run(tmp_path / "run", rows, list("0110"), questions={"q": question}).summary()["arms"]["a"][
        "quality"
    ]["q"]
    figures = [quality[name] for name in ("mean_normalised_score", "mean_absolute_error", "within_one", "pass_rate")]
    assert figures == pytest.approx([0.5, 2.5 / 3, 0.5, 2 / 3])
