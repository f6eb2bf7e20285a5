"""The mean of several ratios between arms, and the difference between two such means.

Arms share their cases, so the resamples are averaged, which keeps what a case does to all of them. The wander that each
ratio saw is its own, and averages out. The allowance for drift does not: every ratio may cross the same two servers,
or the same two halves of the run.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from jevtime.model.populations import Waits
from jevtime.model.table import Array
from jevtime.stats.basics import median
from jevtime.stats.changes import QuantileSamples, Separation, with_drift
from jevtime.stats.estimates import Estimate, from_resamples

_EXACT = Estimate(value=0, error_below=0, error_above=0, degrees=1)


class Contrast(Struct, frozen=True):
    """The logarithm of a ratio of medians, with the parts of its error kept apart."""

    value: float
    samples: Array  # one for each resample of the clusters
    clusters: int
    wander: float  # a variance
    wander_degrees: float
    allowance: float

    def estimate(self) -> Estimate | None:
        estimate = from_resamples(self.value, self.samples, self.clusters, is_lopsided=False)
        return estimate and estimate.widened(self.wander, degrees=self.wander_degrees, allowance=self.allowance)


def median_contrast(top: Waits, bottom: Waits, samples: QuantileSamples, separation: Separation) -> Contrast | None:
    """Of waits on the same cases. None where there are too few for an interval."""
    top_ms, bottom_ms = median(top.ms), median(bottom.ms)
    if not top_ms or not bottom_ms:
        return None
    ratios = samples.logarithms(top) - samples.logarithms(bottom)
    if np.isnan(ratios).all():
        return None
    drift = with_drift(_EXACT, top, bottom, separation)
    return Contrast(
        value=math.log(top_ms / bottom_ms),
        samples=ratios,
        clusters=len(np.unique(top.clusters)),
        wander=drift.variance,
        wander_degrees=drift.degrees,
        allowance=drift.allowance,
    )


def mean_contrast(contrasts: Sequence[Contrast]) -> Contrast:
    count = len(contrasts)
    return Contrast(
        value=sum(each.value for each in contrasts) / count,
        samples=np.mean([each.samples for each in contrasts], axis=0),
        clusters=min(each.clusters for each in contrasts),
        wander=sum(each.wander for each in contrasts) / count**2,
        wander_degrees=max(each.wander_degrees for each in contrasts),
        allowance=sum(each.allowance for each in contrasts) / count,
    )


def difference(one: Contrast, other: Contrast) -> Contrast:
    """Of contrasts between different arms."""
    return Contrast(
        value=one.value - other.value,
        samples=one.samples - other.samples,
        clusters=min(one.clusters, other.clusters),
        wander=one.wander + other.wander,
        wander_degrees=max(one.wander_degrees, other.wander_degrees),
        allowance=one.allowance + other.allowance,
    )
