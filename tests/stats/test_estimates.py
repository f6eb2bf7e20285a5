"""Intervals against SciPy and published ones, and how often they hold the truth."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from jevtime.stats import basics, estimators
from jevtime.stats.estimate import Origin, combine, joint_scores


def in_time(count):
    return Origin(np.arange(count), np.arange(count), np.arange(count) / count)


def share_of(flags, origin=None):
    return estimators.share(np.array(flags, bool), origin or Origin.independent(len(flags)))


@pytest.mark.parametrize(("degrees", "alpha"), [(1, 0.05), (2, 0.1), (7, 0.025), (7, 0.05 / 132), (300, 0.001)])
def test_students_t_at_any_level(degrees, alpha):
    assert basics.t_quantile(degrees, alpha) == pytest.approx(stats.t.ppf(1 - alpha / 2, degrees), rel=2e-3)


@given(st.integers(0, 300), st.integers(1, 300))
@example(0, 1)
def test_an_independent_share_has_wilsons_interval(yes, no):
    expected = stats.binomtest(yes, yes + no).proportion_ci(method="wilson")
    assert share_of([1] * yes + [0] * no).interval() == pytest.approx(tuple(expected), abs=1e-9)


def test_two_independent_shares_have_newcombes_interval():
    """His first example: 56 of 70 against 48 of 80."""
    apart = Origin(np.arange(70, 150), np.arange(70, 150), np.full(80, np.nan))
    difference = combine([share_of([1] * 56 + [0] * 14), share_of([1] * 48 + [0] * 32, apart)], [1, -1])
    assert difference.interval() == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(("count", "level"), [(59, 0.95), (300, 0.5), (1000, 0.99)])
def test_a_quantiles_bounds_are_within_a_rank_of_the_exact_ones(count, level):
    ranks = np.argsort(np.argsort(np.arange(1, count + 1) * (5**0.5 - 1) / 2 % 1)) + 1.0  # evenly mixed
    expected = stats.quantile_test(ranks, p=level).confidence_interval(0.9)
    assert estimators.quantile(ranks, level, in_time(count)).interval(0.1) == pytest.approx(tuple(expected), abs=1.3)


def test_too_few_values_give_no_upper_bound():
    assert estimators.quantile(np.arange(58.0), 0.95, Origin.independent(58)).interval(0.1)[1] == math.inf


def test_failures_in_one_burst_are_less_certain_than_scattered_ones():
    scattered, burst = np.arange(1000) % 20 > 0, np.arange(1000) >= 50
    assert share_of(scattered, in_time(1000)).interval() == pytest.approx(share_of(scattered).interval())
    assert share_of(burst, in_time(1000)).interval()[0] < 0.8


def test_an_interval_over_clusters_covers_the_true_share():
    rng, clusters = np.random.default_rng(0), np.arange(400) % 10
    origin = Origin(np.arange(400), clusters, np.full(400, np.nan))
    intervals = [share_of((rng.random(10) < 0.7)[clusters], origin).interval() for _ in range(300)]
    assert np.mean([low <= 0.7 <= high for low, high in intervals]) >= 0.92


@pytest.mark.parametrize("level", [0.5, 0.95, None])
def test_a_paired_ratio_covers_the_truth_and_is_narrower_than_an_unpaired_one(level):
    rng, covered, narrower = np.random.default_rng(0), [], []

    def estimate(values):
        return (
            estimators.quantile(values, level, in_time(300)) if level else estimators.mean(values, in_time(300))
        ).logarithm()

    for _ in range(200):
        sizes = rng.lognormal(0, 0.7, 300)
        a, b = (sizes * rng.lognormal(0, 0.1, 300) * factor for factor in (1, 1.2))
        paired, unpaired = (
            combine([estimate(each), estimate(a)], [1, -1]).interval() for each in (b, rng.permutation(b))
        )
        covered.append(paired[0] <= math.log(1.2) <= paired[1])
        narrower.append(np.ptp(paired) / np.ptp(unpaired))
    assert np.mean(covered) >= 0.92 and np.median(narrower) < 0.7


def test_joint_scores_make_each_difference_as_uncertain_as_it_is():
    rng = np.random.default_rng(0)
    one = rng.random(400) < 0.8
    estimates = [share_of(flags) for flags in (one, one ^ (rng.random(400) < 0.05), rng.random(400) < 0.8)]
    scores = joint_scores(estimates, 20_000, rng)
    for other in (1, 2):
        drawn = estimates[0].at(scores[:, 0]) - estimates[other].at(scores[:, other])
        assert drawn.var() == pytest.approx(combine([estimates[0], estimates[other]], [1, -1]).variance, rel=0.1)
