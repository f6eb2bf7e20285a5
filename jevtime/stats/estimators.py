"""The kinds of estimate. Each is None where there is no observation."""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from jevtime.model.table import Array
from jevtime.stats.basics import Interval, quantiles, t_quantile
from jevtime.stats.error_model import LIMIT_ALPHA, WIDER_TAIL
from jevtime.stats.estimate import NEVER, Bound, Estimate, Origin


def _estimate(value: float, bound: Bound, influences: Array, origin: Origin, step: float = 0) -> Estimate:
    """`step` is the influence of one observation, where the figure moves in steps.

    A few cases on which two samples agree do not prove that they always would. So the influences are shrunk, which
    lowers their correlation as Newcombe's continuity correction does.
    """
    variance = float(influences @ influences)
    scale = math.sqrt(max(0.0, variance - step**2 / 2)) / variance if variance > 1e-24 else 0
    return Estimate(value=value, bound=bound, origin=origin, influences=influences * scale)


def exact(value: float) -> Estimate:
    return _estimate(value, lambda scores: np.full(len(scores), float(value)), np.zeros(0), Origin.independent(0))


def symmetric(value: float, influences: Array, origin: Origin) -> Estimate:
    """For a figure whose errors are normal. The influences are on its own scale."""
    error = math.sqrt(influences @ influences)
    estimate = _estimate(value, lambda scores: value + scores * error, influences, origin)
    return replace(estimate, degrees=max(1, len(influences) - 1))


def _wilson(value: float, trials: float, scores: Array) -> Array:
    half = np.sqrt(trials * value * (1 - value) + scores**2 / 4)
    return np.asarray(((trials * value + scores**2 / 2 + scores * half) / (trials + scores**2)).clip(0, 1))


def proportion(value: float, influences: Array, origin: Origin, fewest: float = math.inf) -> Estimate:
    """For a figure from 0 to 1: Wilson's bounds, for as many trials as would give it this variance.

    Where nothing varies, each cluster is one trial, up to `fewest`.
    """
    variance = float(influences @ influences)
    clusters = int(np.count_nonzero(np.bincount(origin.clusters)))
    trials = value * (1 - value) / variance if variance > 1e-24 else min(fewest, clusters)
    return _estimate(value, partial(_wilson, value, trials), influences, origin, step=1 / len(influences))


def share(parts: Array, origin: Origin, wholes: Array | None = None) -> Estimate | None:
    """The mean of flags, or the sum of the parts over that of the wholes."""
    wholes = np.ones(len(parts)) if wholes is None else wholes
    if not (total := float(wholes.sum())):
        return None
    value = float(parts.sum()) / total
    return proportion(value, (parts - value * wholes) / total, origin)


def mean(amounts: Array, origin: Origin, per: Array | None = None) -> Estimate | None:
    """The mean of amounts that are not negative, or their sum over that of `per`. Its logarithm's errors are normal."""
    per = np.ones(len(amounts)) if per is None else per
    if not (total := float(per.sum())):
        return None
    value = float(amounts.sum()) / total
    if not 0 < value < math.inf:
        return exact(value)
    influences = (amounts / value - per) / total
    count = len(amounts)
    error = math.sqrt(influences @ influences * count / (count - 1)) if count > 1 else 1e3

    def bound(scores: Array) -> Array:
        return np.asarray(value * np.exp(np.minimum(scores * error, math.log(NEVER))))

    return replace(_estimate(value, bound, influences, origin), degrees=max(1, count - 1))


def fewest_for_a_bound(level: float) -> int:
    """How many observations, all of them good, show with 95% confidence that this share is."""
    return math.ceil(math.log(LIMIT_ALPHA / 2) / math.log(level))


def quantile(values: Array, level: float, origin: Origin, least: Array | None = None) -> Estimate | None:
    """Its bounds are order statistics, so they hold for any distribution. Lower ones come from `least`, if given.

    With too few values for a 95% bound on one side, a bound beyond them all is 0 or infinite.
    """
    if not (count := len(values)):
        return None
    ordered = np.sort(np.minimum(values, NEVER))
    ordered_least = ordered if least is None else np.sort(np.minimum(least, NEVER))
    [finite_value] = quantiles(np.where(ordered < NEVER, ordered, math.inf), [level])
    value = math.inf if finite_value is None else finite_value
    below_all = None if count >= fewest_for_a_bound(1 - level) else 0.0
    above_all = None if count >= fewest_for_a_bound(level) else NEVER
    places = np.arange(count, dtype=float)

    def bound(scores: Array) -> Array:
        ranks = count * level - 0.5 + scores * math.sqrt(count * level * (1 - level))
        # A share varies more on the way from a tail to the middle, which Wilson's bound allows for.
        lowest_ranks = np.minimum(ranks, count * _wilson(level, count, scores) - 0.5)
        lows = np.minimum(value, np.interp(lowest_ranks, places, ordered_least, left=below_all))
        highs = np.maximum(value, np.interp(ranks, places, ordered, right=above_all))
        bounds = np.where(scores < 0, lows, np.where(scores > 0, highs, value))
        return np.asarray(np.where(bounds < math.sqrt(NEVER), bounds, math.inf))

    tail_from = max(min(level, 0.5), 1 - WIDER_TAIL * (1 - level))
    threshold = ordered[int((count - 1) * tail_from)]
    is_slow = values > threshold if threshold < NEVER else np.isinf(values)
    return _estimate(value, bound, (is_slow - is_slow.mean()) / count, origin, step=1 / count)


def auroc(scores: Array, positive: Array, origin: Origin) -> Estimate | None:
    """The chance that a positive outscores a negative, with DeLong's influences. A tie counts half."""
    of_positives, of_negatives = np.sort(scores[positive]), np.sort(scores[~positive])
    if not (len(of_positives) and len(of_negatives)):
        return None

    def share_below(others: Array) -> Array:
        return np.asarray(others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2 / len(others)

    placements = np.where(positive, share_below(of_negatives), 1 - share_below(of_positives))
    value = float(placements[positive].mean())
    influences = (placements - value) / np.where(positive, len(of_positives), len(of_negatives))
    return proportion(value, influences, origin, fewest=min(len(of_positives), len(of_negatives)))


def up_to(estimate: Estimate, change: float) -> Estimate:
    """For a value that is itself only a bound. The truth may differ by this change, which its 95% bound takes in."""

    def bound(scores: Array) -> Array:
        extra = min(change, NEVER) * np.clip(scores * np.sign(change) / t_quantile(math.inf, LIMIT_ALPHA), 0, 1)
        return np.asarray(np.maximum(0, estimate.bound(scores) + np.where(extra < math.sqrt(NEVER), extra, math.inf)))

    return replace(estimate, bound=bound) if change else estimate


def interval_of(estimate: Estimate | None) -> Interval | None:
    """The 95% interval, or None where it has no upper end."""
    interval = estimate.interval() if estimate else None
    return interval if interval and math.isfinite(interval[1]) else None
