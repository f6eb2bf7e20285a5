import numpy as np
import pytest

from tests.support.fixtures import attempt, build_run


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
