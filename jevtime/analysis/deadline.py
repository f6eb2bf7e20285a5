"""Right and on time: how many assigned decisions get a verdict within the deadline, and how many the right one."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.changes import Measured
from jevtime.model.populations import Waits
from jevtime.stats.basics import Interval, mean
from jevtime.stats.changes import Separation
from jevtime.stats.deadlines import counted, difference_in_time, hits, share_in_time
from jevtime.stats.estimates import MISS

_ROUND_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)  # the curve's deadlines within each power of ten
_SHORTEST_MS = 0.001


class DeadlinePoint(Struct, frozen=True):
    ms: float
    on_time: float | None
    right_on_time: float | None  # None without gold labels


class Deadline(DeadlinePoint, frozen=True):
    on_time_ci: Interval | None
    right_on_time_ci: Interval | None
    curve: list[DeadlinePoint]  # at round deadlines, from one that no verdict meets to one that all do


def deadline(arm: ArmData) -> Deadline | None:
    if (deadline_ms := arm.run.manifest.scenario.load.deadline_ms) is None:
        return None
    waits = arm.waits
    on_time, on_time_ci = share_in_time(waits, deadline_ms, must_be_right=False, miss=MISS)
    right_on_time, right_on_time_ci = share_in_time(waits, deadline_ms, must_be_right=True, miss=MISS)
    return Deadline(
        ms=deadline_ms,
        on_time=on_time,
        right_on_time=right_on_time,
        on_time_ci=on_time_ci,
        right_on_time_ci=right_on_time_ci,
        curve=_curve(waits, deadline_ms),
    )


def _curve(waits: Waits, deadline_ms: float) -> list[DeadlinePoint]:
    answered_ms = np.maximum(waits.answered().ms, _SHORTEST_MS)
    if not len(answered_ms):
        return []
    powers = range(math.floor(math.log10(answered_ms.min())) - 1, math.ceil(math.log10(answered_ms.max())) + 1)
    ladder = np.array([float(f"{step}e{power}") for power in powers for step in _ROUND_STEPS])
    first, last = np.searchsorted(ladder, [answered_ms.min(), answered_ms.max()])
    labelled = counted(waits, must_be_right=True)
    return [
        DeadlinePoint(
            ms=ms,
            on_time=mean(hits(waits, ms, must_be_right=False)),
            right_on_time=mean(hits(labelled, ms, must_be_right=True)),
        )
        for ms in sorted({deadline_ms, *ladder[first - 1 : last + 1].tolist()})
    ]


def change_in_time(a: Waits, b: Waits, deadline_ms: float, must_be_right: bool, separation: Separation) -> Measured:
    before, after = (mean(hits(counted(side, must_be_right), deadline_ms, must_be_right)) for side in (a, b))
    estimate = difference_in_time(b, a, deadline_ms, must_be_right, separation)
    return Measured(a=before, b=after, scale="difference", estimate=estimate)
