"""The share of decisions that get a verdict within a deadline, or the right verdict."""

import math

import numpy as np

from jevtime.model.populations import Waits
from jevtime.model.table import Array
from jevtime.stats.basics import Interval, mean
from jevtime.stats.changes import UNSEEN_DRIFT, Separation, share_difference
from jevtime.stats.dependence import share_over_clusters, share_over_time, stretches
from jevtime.stats.estimates import Estimate


def counted(waits: Waits, must_be_right: bool) -> Waits:
    """Only a case with a gold label can be right."""
    return waits.where(~np.isnan(waits.right)) if must_be_right else waits


def hits(waits: Waits, deadline_ms: float, must_be_right: bool) -> Array:
    """Of the waits that are counted."""
    on_time = waits.ms <= deadline_ms
    return np.asarray(on_time & (waits.right == 1) if must_be_right else on_time)


def share_in_time(
    waits: Waits, deadline_ms: float, must_be_right: bool, miss: float
) -> tuple[float | None, Interval | None]:
    """Being late comes in bursts, and being right goes by case, so its interval is the wider of those two."""
    waits = counted(waits, must_be_right)
    flags = hits(waits, deadline_ms, must_be_right)
    interval = share_over_time(flags, miss)
    if must_be_right and interval and (by_case := share_over_clusters(flags, waits.clusters, miss)):
        interval = min(interval[0], by_case[0]), max(interval[1], by_case[1])
    return mean(flags), interval


def difference_in_time(
    top: Waits, bottom: Waits, deadline_ms: float, must_be_right: bool, separation: Separation
) -> Estimate | None:
    """Drift that the two did not share moves a side's latencies, which is as if its deadline had moved."""
    top, bottom = counted(top, must_be_right), counted(bottom, must_be_right)
    estimate = share_difference(
        hits(top, deadline_ms, must_be_right),
        hits(bottom, deadline_ms, must_be_right),
        groupings=[(top.clusters, bottom.clusters), (stretches(len(top)), stretches(len(bottom)))],
        units=max(1, len(np.union1d(top.clusters, bottom.clusters)) if must_be_right else min(len(top), len(bottom))),
    )
    if estimate is None:
        return None
    drift = math.exp(2 * math.sqrt(separation.unseen_share(top.length_s)) * UNSEEN_DRIFT)  # two standard deviations
    allowance = 0.0
    for side in (top, bottom):
        sooner, now, later = (
            hits(side, deadline_ms * factor, must_be_right).mean() for factor in (1 / drift, 1, drift)
        )
        allowance += float(max(now - sooner, later - now) / 2) ** 2
    return estimate.widened(0, degrees=1, allowance=allowance)
