"""An estimated change with its uncertainty, and the three conclusions that can be drawn from one."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.table import Array
from jevtime.stats.basics import Z_95, Interval, student

Direction = Literal["lower", "higher", "same", "unsure"]
MISS = 0.05  # how often an interval may miss the truth
ONE_SIDED_MISS = 0.10  # an interval each of whose ends is a 95% bound
_TO_SPARE = 1.5  # a remedy aims at a variance this much smaller than is needed


class Estimate(Struct, frozen=True):
    """A difference, or the logarithm of a ratio."""

    value: float
    error_below: float  # standard errors, which differ where the samples are lopsided
    error_above: float
    degrees: float
    allowance: float = 0  # a variance, for drift that the samples cannot show

    def interval(self, miss: float = MISS) -> Interval:
        return self.value - self._reach(self.error_below, miss), self.value + self._reach(self.error_above, miss)

    def _reach(self, error: float, miss: float) -> float:
        if math.isinf(error):
            return error
        variance = error**2 + self.allowance
        degrees = self.degrees * (variance / error**2) ** 2 if error > 1e-12 else math.inf  # Satterthwaite's
        return student(degrees, miss) * math.sqrt(variance)

    @property
    def variance(self) -> float:
        return ((self.error_below + self.error_above) / 2) ** 2

    def negated(self) -> "Estimate":
        return replace(self, value=-self.value, error_below=self.error_above, error_above=self.error_below)

    def widened(self, variance: float, degrees: float, allowance: float = 0) -> "Estimate":
        """With a further source of error, itself estimated with so many degrees of freedom."""
        own = self.variance
        merged = self.degrees
        if variance > 0 and math.isfinite(own):
            merged = (own + variance) ** 2 / (own**2 / self.degrees + variance**2 / degrees)
        return Estimate(
            value=self.value,
            error_below=math.sqrt(self.error_below**2 + variance),
            error_above=math.sqrt(self.error_above**2 + variance),
            degrees=merged,
            allowance=self.allowance + allowance,
        )

    def with_part_measured(self, variance: float, degrees: float) -> "Estimate":
        """Where that much of its own variance rests on so few degrees of freedom."""
        part = min(variance, self.variance)
        if not part or math.isinf(self.variance):
            return self
        merged = self.variance**2 / ((self.variance - part) ** 2 / self.degrees + part**2 / degrees)
        return replace(self, degrees=min(self.degrees, merged))


def from_resamples(value: float, samples: Array, clusters: int, is_lopsided: bool) -> Estimate | None:
    """A high percentile is lopsided: its samples may reach far to one side, even to infinity."""
    samples = samples[~np.isnan(samples)]
    finite = samples[np.isfinite(samples)]
    if len(finite) < 2:
        return None
    below = above = float(np.sqrt(np.mean((finite - value) ** 2)))
    if is_lopsided:
        low, high = np.quantile(samples, [0.025, 0.975], method="inverted_cdf")
        below = max(below, (value - float(low)) / Z_95) if low < value else below
        above = max(above, (float(high) - value) / Z_95) if high > value else above
    few_clusters = math.sqrt(clusters / (clusters - 1))
    return Estimate(
        value=value, error_below=below * few_clusters, error_above=above * few_clusters, degrees=clusters - 1
    )


def against_several(changes: Sequence[Estimate]) -> Estimate:
    """One run against the mean of several, from its change against each.

    How much those changes differ is how much runs vary, so the more there are, the less allowance is needed.
    """
    count = len(changes)
    if count == 1:
        return changes[0]
    values = np.array([change.value for change in changes])
    kept = (1 + 1 / count) / 2  # half of each variance is the baseline's, and that half averages out
    sampling = Estimate(
        value=float(values.mean()),
        error_below=float(np.median([change.error_below for change in changes])) * math.sqrt(kept),
        error_above=float(np.median([change.error_above for change in changes])) * math.sqrt(kept),
        degrees=min(change.degrees for change in changes),
        allowance=float(np.mean([change.allowance for change in changes])) * kept / (count - 1),
    )
    between_runs = float(values.var(ddof=1)) * 2 * kept
    return sampling.widened(max(0.0, between_runs - sampling.variance), degrees=count - 1)


def direction(interval: Interval | None, margin: float) -> Direction:
    """A change under a fifth of the margin is no finding, however sure."""
    if interval is None:
        return "unsure"
    low, high = interval
    reach = max(-low, high)
    if reach > margin / 5 and (low > 0 or high < 0):
        return "higher" if low > 0 else "lower"
    return "same" if reach <= margin else "unsure"


def shared_miss(comparisons: int, has_other_figures: bool) -> float:
    """So that all of a report's comparisons together make a false finding once in twenty reports.

    Half of that chance goes to the medians, and half to the other figures, where there are any.
    """
    return MISS / max(1, comparisons) / (2 if has_other_figures else 1)


def times_as_many(estimate: Estimate, margin: float, miss: float) -> float:
    """How many times the samples would show the change as it stands, or else that it is within the margin.

    More samples do not shrink the allowance, so it is infinite where that leaves them no room.
    """
    low, high = estimate.interval(miss)
    needed_reach = max(abs(estimate.value), margin - abs(estimate.value), 1e-6)
    allowance_share = estimate.allowance / (estimate.variance + estimate.allowance) if estimate.allowance else 0
    room = (needed_reach / max((high - low) / 2, 1e-9)) ** 2 / _TO_SPARE - allowance_share
    return max(2.0, (1 - allowance_share) / room) if room > 0 else math.inf
