"""Intervals for one arm's figures, where calls that are close in time, or cases of one cluster, go together.

Each asks how many independent samples the data are worth, and then uses the usual interval for so many.
"""

import math

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import Interval, student, wilson

STRETCHES = 10


def stretches(count: int, parts: int = STRETCHES) -> Array:
    """For samples in the order of time: the number of the equal stretch that each is in."""
    return np.arange(count) * parts // max(1, count)


def variance_of_sum(influences: Array, groups: Array) -> tuple[float, int]:
    """Of values that add up to zero, where those in a group go together; and the number of groups."""
    sums = np.bincount(groups, influences)[np.bincount(groups) > 0]
    return float(sums @ sums) * len(sums) / max(1, len(sums) - 1), len(sums)


def effective_count(flags: Array, groups: Array, miss: float) -> float:
    """For a share. With no variation to learn from, nothing speaks against independence."""
    count = len(flags)
    share = float(flags.mean())
    variance, group_count = variance_of_sum((flags - share) / count, groups)
    if group_count == count or not variance:
        return count
    worth = share * (1 - share) / variance
    if worth < count / 2:  # then the groups decide, and their variance is itself only estimated
        worth *= (student(count, miss) / student(group_count - 1, miss)) ** 2
    return max(1.0, min(count, worth))


def share_over_time(flags: Array, miss: float) -> Interval | None:
    """Of flags in the order of time."""
    if not len(flags):
        return None
    worth = effective_count(flags, stretches(len(flags)), miss)
    return wilson(float(flags.mean()) * worth, worth, z=student(math.inf, miss))


def share_over_clusters(flags: Array, clusters: Array, miss: float) -> Interval | None:
    """Wilson's interval, where each case is its own cluster."""
    if not len(flags):
        return None
    is_unanimous = flags.all() or not flags.any()  # that may be so only because few clusters were drawn
    worth = len(np.unique(clusters)) if is_unanimous else effective_count(flags, clusters, miss)
    return wilson(float(flags.mean()) * worth, worth, z=student(math.inf, miss))


def quantile_over_time(values: Array, share: float, miss: float) -> Interval:
    """Between two of the values, whatever their distribution. An end that too few cannot give is 0 or infinite."""
    count = len(values)
    if not count:
        return 0.0, math.inf
    ordered = np.sort(values)
    worth = effective_count(values > ordered[int((count - 1) * share)], stretches(count), miss)
    enough_for_both_ends = math.ceil(math.log(miss / 2) / math.log(max(share, 1 - share)))
    trials = min(count, max(round(worth), enough_for_both_ends))
    fewest, most = _binomial_range(trials, share, miss)
    low = float(ordered[(fewest - 1) * count // trials]) if fewest > 0 else 0.0
    high = float(ordered[math.ceil((most + 1) * count / trials) - 1]) if most < trials else math.inf
    return low, high


def _binomial_range(trials: int, share: float, miss: float) -> tuple[int, int]:
    """The fewest and the most successes that chance gives, leaving out half of `miss` at each end."""
    steps = np.arange(1, trials + 1)
    log_ratios = np.log((trials - steps + 1) / steps * share / (1 - share))
    at_most = np.exp(trials * math.log(1 - share) + np.concatenate([[0.0], log_ratios.cumsum()])).cumsum()
    fewest, most = np.searchsorted(at_most, [miss / 2, 1 - miss / 2]).tolist()
    return fewest, min(trials, most)


def mean_over_time(values: Array, miss: float) -> Interval:
    """Of values that are not negative."""
    count = len(values)
    if count < 2 or not np.isfinite(values).all():
        return (math.inf if np.isinf(values).any() else 0.0), math.inf
    mean = float(values.mean())
    variance, group_count = variance_of_sum((values - mean) / count, stretches(count))
    reach = student(group_count - 1, miss) * math.sqrt(max(variance, float(values.var(ddof=1)) / count))
    return max(0.0, mean - reach), mean + reach


def jackknife_interval(whole: float, left_out: list[float], miss: float) -> Interval:
    """From a figure, and its value without each group in turn."""
    reach = student(len(left_out) - 1, miss) * math.sqrt((len(left_out) - 1) * np.var(left_out))
    return whole - reach, whole + reach
