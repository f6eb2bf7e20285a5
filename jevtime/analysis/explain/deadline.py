"""Right and on time: how many decisions get a verdict within the deadline, and how many within any other."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.sample import Sample
from jevtime.stats.basics import Interval, mean
from jevtime.stats.estimators import interval_of

_ROUND_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)  # The curve's deadlines within each power of ten.
_SHORTEST_MS = 0.001


class DeadlinePoint(Struct, frozen=True):
    ms: float
    on_time: float | None
    right_on_time: float | None  # None without gold labels.


class Deadline(DeadlinePoint, frozen=True):
    on_time_ci: Interval | None
    right_on_time_ci: Interval | None
    curve: list[DeadlinePoint]  # At round deadlines, from one that no verdict meets to one that all do.


def deadline(arm: Sample) -> Deadline | None:
    if (deadline_ms := arm.scenario.load.deadline_ms) is None:
        return None
    return Deadline(
        ms=deadline_ms,
        on_time=FIGURES["on_time"].value(arm),
        right_on_time=FIGURES["right_on_time"].value(arm),
        on_time_ci=interval_of(FIGURES["on_time"].estimate(arm)),
        right_on_time_ci=interval_of(FIGURES["right_on_time"].estimate(arm)),
        curve=_curve(arm, deadline_ms),
    )


def _curve(arm: Sample, deadline_ms: float) -> list[DeadlinePoint]:
    is_timed = ~np.isnan(arm.latency_ms("to_verdict"))
    waits_ms, right = arm.latency_ms("to_verdict")[is_timed], arm.right_of_verdicts[is_timed]
    answered_ms = np.maximum(waits_ms[np.isfinite(waits_ms)], _SHORTEST_MS)
    if not len(answered_ms):
        return []
    powers = range(math.floor(math.log10(answered_ms.min())) - 1, math.ceil(math.log10(answered_ms.max())) + 1)
    ladder = np.array([float(f"{step}e{power}") for power in powers for step in _ROUND_STEPS])
    first, last = np.searchsorted(ladder, [answered_ms.min(), answered_ms.max()])
    return [
        DeadlinePoint(
            ms, on_time=mean(waits_ms <= ms), right_on_time=mean(((waits_ms <= ms) * right)[~np.isnan(right)])
        )
        for ms in sorted({deadline_ms, *ladder[first - 1 : last + 1].tolist()})
    ]
