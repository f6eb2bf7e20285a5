"""The cluster bootstrap and jackknife of an AUROC, which is how published comparisons of judges give its interval.

No resample is ever built. Each is a row of weights, which keeps a million cases as cheap as a few thousand.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import Interval, t_quantile
from jevtime.stats.error_model import ALPHA

_RESAMPLES = 1000
_FEWEST_CLUSTERS = 8
_MOST_CLUSTERS = 1000  # More are pooled at random, since pools of independent clusters are independent.
_MOST_RANKS = 1024


@lru_cache(maxsize=4)
def _weights(count: int) -> Array:
    """How often each resample draws each cluster."""
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    cells = (draws + np.arange(_RESAMPLES)[:, None] * count).ravel()
    return np.bincount(cells, minlength=len(cells)).reshape(_RESAMPLES, count).astype(np.float32)


def ratio_interval(tops: Array, bottoms: Array) -> Interval | None:
    """The interval of the sum of `tops` over that of `bottoms`, which have a value for each cluster."""
    if (count := min(len(tops), _MOST_CLUSTERS)) < _FEWEST_CLUSTERS:
        return None
    top, bottom = (_weights(count) @ np.bincount(np.arange(len(tops)) % count, each) for each in (tops, bottoms))
    return _interval(top, bottom, count)


def auroc_interval(scores: Array, positive: Array, clusters: Array) -> Interval | None:
    """The clusters are numbered from 0, in a random order."""
    if (count := min(int(clusters.max()) + 1, _MOST_CLUSTERS)) < _FEWEST_CLUSTERS:
        return None
    _, ranks, ties = np.unique(scores, return_inverse=True, return_counts=True)
    share = np.bincount(ranks, positive) / ties
    # Neighbouring scores that are all of one class order no pair among themselves, so they can share a rank.
    runs = np.cumsum((np.diff(share, prepend=-1) != 0) | (share % 1 > 0)) - 1
    if runs[-1] >= _MOST_RANKS:  # Near neighbours then count as ties, which moves the figure by under 0.001.
        runs = (ties.cumsum() - ties) * _MOST_RANKS // len(scores)
    width = int(runs[-1]) + 1
    cells = clusters % count * width + runs[ranks]
    by_cluster = (
        np.bincount(cells[side], minlength=count * width).reshape(count, width) for side in (positive, ~positive)
    )
    yes, no = (np.asarray(_weights(count) @ each.astype(np.float32), float) for each in by_cluster)
    return _interval((yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1), yes.sum(axis=1) * no.sum(axis=1), count)


def _interval(tops: Array, bottoms: Array, clusters: int) -> Interval | None:
    """The percentiles are widened as Student's t is, since few clusters make the bootstrap narrow."""
    ratios = tops[bottoms > 0] / bottoms[bottoms > 0]
    if len(ratios) < (1 - ALPHA / 2) * _RESAMPLES:
        return None
    tail = NormalDist().cdf(-math.sqrt(clusters / (clusters - 1)) * t_quantile(clusters - 1, ALPHA))
    low, high = np.quantile(ratios, [tail, 1 - tail], method="weibull")
    return float(low), float(high)


def jackknife(whole: float | None, left_out: Sequence[float | None]) -> tuple[Interval | None, Interval | None]:
    """From the figure without each cluster in turn: their range, and the 95% interval."""
    if whole is None or len(left_out) < 3 or None in left_out:
        return None, None
    values = np.array(left_out)
    half_width = t_quantile(len(values) - 1, ALPHA) * math.sqrt((len(values) - 1) * values.var())
    return (float(values.min()), float(values.max())), (whole - half_width, whole + half_width)
