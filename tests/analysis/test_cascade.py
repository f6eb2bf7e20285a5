import numpy as np
import pytest

from jevtime.analysis.decide.cascade import plan_cascade
from jevtime.analysis.decide.replay import replay
from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.report.drawing import draw
from jevtime.report.text.which_one.cascade import cascade
from tests.support.fixtures import attempt, build_run, run_in_memory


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


def pair_of_judges(seed, first, fallback, count=400, timeouts=0.0, ms=(10, 100)):
    """The first judge's confidence tells a little of whether it is right."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(count):
        right = rng.random() < first
        top = round(float(np.clip(rng.normal(0.78 if right else 0.7, 0.1), 0.5, 1)), 3)
        shares = (top, 1 - top, 0) if right else (1 - top, top, 0)
        rows.append(attempt("small", case, ms[0], "allow" if right else "hold", shares, cost=ms[0] / 1e4))
        said = None if rng.random() < timeouts else "allow" if rng.random() < fallback else "hold"
        rows.append(attempt("big", case, ms[1], said, cost=ms[1] / 1e4))
    return sort_by_arm(run_in_memory(rows, ["allow"] * count)).arms.values()


def test_a_chosen_threshold_keeps_its_goal_on_other_cases():
    """At 74% and 79%, never escalating loses 5 points, though it often looks better on 200 cases."""
    losses = []
    for seed in range(20):
        chosen = plan_cascade(*pair_of_judges(seed, 0.74, 0.79), "verdict", "loss<=1%", 0.5, seed).selection
        others = replay(*pair_of_judges(seed + 100, 0.74, 0.79, count=1500), question=0)
        losses.append(0.79 - others.at(chosen.threshold).point().accuracy if chosen else 0)
    assert np.mean(losses) < 0.01 and sum(loss > 0.035 for loss in losses) <= 2


def test_a_case_with_no_verdict_is_infinitely_late():
    planned = plan_cascade(*pair_of_judges(0, 0.5, 1, timeouts=0.2), "verdict", "p95<300ms", 0.5, 0)
    assert planned.thresholds[-1].p95_ms is None and planned.selection.accepted_share > 0.75


@pytest.mark.parametrize(
    ("accuracies", "ms", "goal", "alone"),
    [
        ((0.95, 0.8), (10, 100), "loss<=1%", "small"),
        ((0.7, 0.95), (100, 10), "loss<=5%", "big"),
        ((0.7, 0.95), (100, 10), "p95<300ms", "big"),
        ((0.7, 0.95), (10, 100), "loss<=10%", None),
    ],
)
def test_a_judge_that_is_as_good_alone_is_named(accuracies, ms, goal, alone):
    planned = plan_cascade(*pair_of_judges(0, *accuracies, ms=ms), "verdict", goal, 0.5, 0)
    said = " ".join(draw(cascade(planned)).split())
    assert planned.better_alone == alone
    assert (said.startswith(f"Take {alone} alone"), "add an arm" in said) == (bool(alone), not alone)


def test_confidence_that_ranks_no_errors_is_called_out(tmp_path, cli):
    cascaded(tmp_path, informative=False)
    shown = cli("cascade", "run", "--first", "small", "--fallback", "big").stdout
    assert "no threshold will help" in " ".join(shown.split())


def test_cached_replies_are_in_neither_the_frontiers_latency_nor_the_cascades(tmp_path):
    sure = (0.9, 0.1, 0)
    rows = [
        attempt("small", case, 1 if case % 2 else 100, probabilities=sure, cached=bool(case % 2)) for case in range(40)
    ]
    rows += [attempt("big", case, 500) for case in range(40)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 40)
    assert (
        run.summary()["frontier"][0]["mean_ms"]
        == run.summary()["arms"]["small"]["latency_ms"]["compliant"]["mean"]
        == 100
    )
    assert run.cascade("small", "big", None, "loss<=1%", 0.5, 0).thresholds[0].mean_ms == 100


def test_a_decision_whose_first_step_was_cached_is_a_repeat(tmp_path):
    rows = [attempt("a", case, 50, last=False, folded=True, cached=case == 0) for case in range(3)]
    rows += [attempt("a", case, 50, step=1, earlier_ns=50_000_000) for case in range(3)]
    latency = build_run(tmp_path / "run", rows).summary()["arms"]["a"]["latency_ms"]
    assert (latency["compliant"]["n"], latency["to_verdict"]["n"], latency["repeat"]["n"]) == (2, 2, 1)
