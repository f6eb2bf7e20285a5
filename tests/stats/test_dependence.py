import math

import numpy as np
import pytest
from scipy import stats

from jevtime.stats import basics, dependence


@pytest.mark.parametrize(("degrees", "miss"), [(2, 0.1), (7, 0.025), (7, 0.05 / 132), (300, 0.001)])
def test_students_t_at_any_level(degrees, miss):
    assert basics.student(degrees, miss) == pytest.approx(stats.t.ppf(1 - miss / 2, degrees), rel=2e-3)


@pytest.mark.parametrize(("count", "share"), [(59, 0.95), (300, 0.5), (1000, 0.99)])
def test_a_quantiles_bounds_are_scipys_where_time_plays_no_part(count, share):
    values = np.arange(1, count + 1) * (5**0.5 - 1) / 2 % 1  # evenly mixed
    expected = stats.quantile_test(values, p=share).confidence_interval(0.9)
    assert dependence.quantile_over_time(values, share, 0.1) == (expected.low, expected.high)


def test_too_few_values_give_no_upper_bound():
    assert dependence.quantile_over_time(np.arange(58.0), 0.95, 0.1)[1] == math.inf


def test_failures_in_one_burst_are_less_certain_than_scattered_ones():
    scattered, burst = np.arange(1000) % 20 > 0, np.arange(1000) >= 50
    assert dependence.share_over_time(scattered, 0.05) == pytest.approx(basics.wilson(950, 1000))
    assert dependence.share_over_time(burst, 0.05)[0] < 0.8


def test_an_interval_over_clusters_covers_the_true_share():
    rng, clusters = np.random.default_rng(0), np.arange(400) % 10
    intervals = [dependence.share_over_clusters((rng.random(10) < 0.7)[clusters], clusters, 0.05) for _ in range(300)]
    assert np.mean([low <= 0.7 <= high for low, high in intervals]) >= 0.94
