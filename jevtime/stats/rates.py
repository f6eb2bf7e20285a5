"""Steady rates, without ramp-up, drain or pauses. Times are in any one unit."""

import math
from itertools import combinations
from typing import Literal

import numpy as np

from jevtime.model.table import Array

Backlog = Literal["steady", "growing", "unsure"]
BACKLOG_BATCHES = 8
_WAVES_LEFT_OUT = 3  # one at the start, and two at the end
FEWEST_WAVES = _WAVES_LEFT_OUT + 1
FEWEST_LATENCIES = 2  # that an open loop must last


def steady_window(ends: Array, in_flight: int) -> tuple[float, float] | None:
    """Of a closed loop: from when its first wave is done until shortly before it stops replacing what finishes.

    The first wave found no queue, and the last have the server to themselves.
    """
    if len(ends) < FEWEST_WAVES * in_flight:
        return None
    ordered = np.sort(ends)
    return float(ordered[in_flight - 1]), float(ordered[len(ends) - (_WAVES_LEFT_OUT - 1) * in_flight])


def work_within(starts: Array, ends: Array, window: tuple[float, float]) -> float:
    """Each request counts by the share of its time that is inside. Whole ones would come in waves, and miscount."""
    inside = np.minimum(ends, window[1]) - np.maximum(starts, window[0])
    return float((np.maximum(inside, 0) / np.maximum(ends - starts, 1)).sum())


def pauses(starts: Array, ends: Array, shortest: float) -> list[tuple[float, float]]:
    """When a closed loop had nothing in flight for at least so long."""
    order = np.argsort(starts)
    busy_until = np.maximum.accumulate(ends[order])[:-1]
    next_starts = starts[order][1:]
    is_pause = next_starts - busy_until >= shortest
    return list(zip(busy_until[is_pause].tolist(), next_starts[is_pause].tolist(), strict=True))


def backlog_growth(waits: Array) -> float:
    """Of an open loop's waits, in the order of time: how much longer they got from start to end, if clearly so.

    Its requests took that much longer to finish than to send.
    """
    size = max(2, len(waits) // 10)
    if len(waits) < 2 * size:
        return 0
    early, late = waits[:size], waits[-size:]
    growth = float(np.median(late) - np.median(early))
    error = 1.25 * math.sqrt((early.var(ddof=1) + late.var(ddof=1)) / size)
    return growth / (1 - size / len(waits)) if growth > 3 * error else 0


def backlog_of(waits: Array) -> Backlog:
    """Whether an open loop's queue grows, from its waits for a verdict in the order of time.

    A queue that keeps up either clears in every batch, or stays at one length. One that does not keeps rising.
    """
    if len(waits) < BACKLOG_BATCHES:
        return "unsure"
    parts = np.array_split(waits, BACKLOG_BATCHES)
    medians = np.array([np.median(part) for part in parts])
    lowest = np.array([part.min() for part in parts])
    unqueued = float(np.median(waits[:5]))
    rising_pairs = sum(later > earlier for earlier, later in combinations(medians.tolist(), 2))
    is_rising = rising_pairs >= 24 and medians[-1] - medians[0] > 0.05 * unqueued  # There are 28 pairs.
    if is_rising and lowest[-1] > 1.25 * medians[0] and medians[-1] > 1.5 * medians[0]:
        return "growing"
    always_clears = lowest.max() <= lowest[0] + 0.25 * unqueued
    is_level = medians[1:].max() <= 1.2 * medians[1:].min()
    return "steady" if (always_clears or is_level) and not is_rising else "unsure"
