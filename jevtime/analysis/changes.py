"""A change between two sides as reports show it, and what would settle one that is unsure."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.analysis.graded import GradedAnswers
from jevtime.stats.basics import Interval, mean
from jevtime.stats.changes import share_difference
from jevtime.stats.estimates import Direction, Estimate, direction, times_as_many

Scale = Literal["ratio", "difference"]
Conclusion = Literal["faster", "slower", "lower", "higher", "same", "unsure"]
SAME_SHARE = 0.05  # two shares are called the same within this
HOPELESS_TIMES = 1000  # as many samples
_AS_SPEED: dict[Direction, Conclusion] = {"lower": "faster", "higher": "slower"}


class Remedy(Struct, frozen=True):
    """What would settle an unsure conclusion."""

    needs: Literal["samples", "turns", "time", "duration", "same_load", "known_costs", "cache_price", "sweep"]
    amount: float | None = None  # times as many samples, seconds, or a rate


class Measured(Struct, frozen=True):
    """One figure on two sides."""

    a: float | None
    b: float | None
    scale: Scale  # b over a, or b less a
    estimate: Estimate | None

    @property
    def change(self) -> float | None:
        if self.estimate is not None:
            return self.shown(self.estimate.value)
        if self.a is None or self.b is None:
            return None
        if self.scale == "difference":
            return self.b - self.a
        return self.b / self.a if self.a else None

    def shown(self, value: float) -> float:
        """A ratio is estimated as its logarithm."""
        if self.scale == "difference":
            return value
        return math.exp(value) if value < 700 else math.inf

    def interval(self, miss: float) -> Interval | None:
        if self.estimate is None:
            return None
        low, high = self.estimate.interval(miss)
        return self.shown(low), self.shown(high)


class Change(Struct, frozen=True):
    a: float | None
    b: float | None
    kind: Scale
    change: float | None
    ci: Interval | None
    verdict: Conclusion
    within: float | None  # where it is the same: the margin, as a share or a difference
    remedy: Remedy | None


def conclude(measured: Measured, miss: float, margin: float, is_time: bool = False) -> Change:
    """`margin` is the widest within which two figures are called the same."""
    is_ratio = measured.scale == "ratio"
    margin = math.log1p(margin) if is_ratio else margin
    interval = measured.estimate.interval(miss) if measured.estimate else None
    conclusion = direction(interval, margin)
    within = None
    if interval and conclusion == "same":
        reach = max(-interval[0], interval[1])
        within = math.expm1(reach) if is_ratio else reach
    return Change(
        a=measured.a,
        b=measured.b,
        kind=measured.scale,
        change=measured.change,
        ci=measured.interval(miss),
        verdict=_AS_SPEED.get(conclusion, conclusion) if is_time else conclusion,
        within=within,
        remedy=_to_compare(measured.estimate, margin, miss) if conclusion == "unsure" else None,
    )


def _to_compare(estimate: Estimate | None, margin: float, miss: float) -> Remedy:
    """A comparison has no limit to sit at, so a hopeless amount only shows that there are too few samples to tell."""
    remedy = remedy_for(estimate, margin, miss)
    return Remedy("samples") if (remedy.amount or 0) >= HOPELESS_TIMES else remedy


def remedy_for(estimate: Estimate | None, margin: float, miss: float) -> Remedy:
    if estimate is None or math.isinf(estimate.variance):
        return Remedy("samples")
    times = times_as_many(estimate, margin, miss)
    return Remedy("samples", times) if math.isfinite(times) else Remedy("turns")


def accuracy_change(a: GradedAnswers, b: GradedAnswers) -> Measured:
    """Both must number their clusters alike."""
    a, b = a.labelled(), b.labelled()
    clusters = len(np.union1d(a.clusters, b.clusters))
    return Measured(
        a=mean(a.right),
        b=mean(b.right),
        scale="difference",
        estimate=share_difference(b.right, a.right, [(b.clusters, a.clusters)], units=clusters),
    )
