"""The cluster bootstrap, as a matrix of how often each resample draws each cluster.

One `Resamples` serves every arm, so that differences between arms are paired. No resample is ever built:
each statistic is computed from the weights, which keeps a million attempts as cheap as a few thousand.
"""

import math
from functools import cached_property
from statistics import NormalDist

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import Interval, student

RESAMPLES = 1000
FEWEST_CLUSTERS = 8
_MOST_GROUPS = 1000  # beyond this, clusters are pooled at random; pools of independent clusters are independent
_MOST_RANKS = 1024


class Resamples:
    def __init__(self, clusters: Array, seed: int = 0) -> None:
        self._names, self._seed = np.unique(clusters), seed
        self.count = min(len(self._names), _MOST_GROUPS)
        self._pools = np.random.default_rng(seed).permutation(len(self._names)) % _MOST_GROUPS

    @cached_property
    def weights(self) -> Array:
        draws = np.random.default_rng(self._seed + 1).integers(max(1, self.count), size=(RESAMPLES, self.count))
        cells = (draws + np.arange(RESAMPLES)[:, None] * self.count).ravel()
        return np.bincount(cells, minlength=len(cells)).reshape(RESAMPLES, self.count).astype(float)

    def _groups(self, clusters: Array) -> Array:
        return np.asarray(self._pools[np.searchsorted(self._names, clusters)])

    def _supports(self, groups: Array) -> bool:
        return int(np.count_nonzero(np.bincount(groups))) >= FEWEST_CLUSTERS

    @cached_property
    def _short_weights(self) -> Array:
        return self.weights.astype(np.float32)

    def _counts(self, groups: Array, columns: Array, width: int) -> Array:
        """How many values of each column each resample draws. Short floats are quicker, and exact to 16 million."""
        per_group = np.bincount(groups * width + columns, minlength=self.count * width).reshape(-1, width)
        return np.asarray(self._short_weights @ per_group.astype(np.float32), float)

    def ratio(self, tops: Array, bottoms: Array, clusters: Array) -> Array:
        """Each resample's sum of `tops` over its sum of `bottoms`."""
        groups = self._groups(clusters)
        if not self._supports(groups):
            return np.full(RESAMPLES, np.nan)
        top, bottom = (self.weights @ np.bincount(groups, values, self.count) for values in (tops, bottoms))
        return divide(top, bottom)

    def quantile(self, values: Array, clusters: Array, share: float) -> Array:
        """Finds the block of sorted values that holds each resample's rank, then the place within it."""
        order = np.argsort(values)
        ordered, groups, count = values[order], self._groups(clusters)[order], len(values)
        if not self._supports(groups) or max(share, 1 - share) ** count > 0.05:
            return np.full(RESAMPLES, np.nan)
        size = math.isqrt(count)
        in_block = self._counts(groups, np.arange(count) // size, (count - 1) // size + 1)
        through, each = in_block.cumsum(axis=1), np.arange(RESAMPLES)

        def at(rank: Array) -> Array:
            block = np.minimum((through <= rank[:, None]).sum(axis=1), through.shape[1] - 1)
            places = np.minimum(block[:, None] * size + np.arange(size), count - 1)
            within = (rank - through[each, block] + in_block[each, block])[:, None]
            steps = (self.weights[each[:, None], groups[places]].cumsum(axis=1) <= within).sum(axis=1)
            return np.asarray(ordered[places[each, np.minimum(steps, size - 1)]])

        rank = (through[:, -1] - 1) * share
        below = at(np.floor(rank))
        return np.where(rank >= 0, below + (at(np.ceil(rank)) - below) * (rank % 1), np.nan)

    def auroc(self, scores: Array, positive: Array, clusters: Array) -> Array:
        groups = self._groups(clusters)
        if not self._supports(groups):
            return np.full(RESAMPLES, np.nan)
        _, ranks, ties = np.unique(scores, return_inverse=True, return_counts=True)
        share = np.bincount(ranks, positive) / ties
        # Neighbouring scores that are all of one class order no pair among themselves, so they can share a rank.
        runs = np.cumsum((np.diff(share, prepend=-1) != 0) | (share % 1 > 0)) - 1
        if runs[-1] >= _MOST_RANKS:  # near neighbours count as ties, which moves the figure by under 0.001
            runs = (ties.cumsum() - ties) * _MOST_RANKS // len(scores)
        ranks = runs[ranks]
        width = int(ranks.max()) + 1
        yes, no = (self._counts(groups[side], ranks[side], width) for side in (positive, ~positive))
        return divide((yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1), yes.sum(axis=1) * no.sum(axis=1))

    def interval(self, samples: Array) -> Interval | None:
        """95%, by percentiles that are widened as Student's t is, since few clusters make the bootstrap narrow."""
        usable = samples[np.isfinite(samples)]
        if len(usable) < 0.975 * RESAMPLES:
            return None
        low, high = np.quantile(usable, [self._tail, 1 - self._tail], method="weibull")
        return float(low), float(high)

    @cached_property
    def _tail(self) -> float:
        return NormalDist().cdf(-math.sqrt(self.count / (self.count - 1)) * student(self.count - 1))


def divide(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom != 0))
