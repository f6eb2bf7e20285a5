"""From a run's own clocks to the time of day."""

import math
from datetime import datetime

import numpy as np

from jevtime.model.records import Attempt, Segment
from jevtime.model.table import Array


def origin_unix_s(segment: Segment) -> float:
    """NaN for an imported log that has no dates. A run of 0.1.0 tells only the second in which a worker was ready."""
    if segment.origin_unix_ns is not None:
        return segment.origin_unix_ns / 1e9
    if segment.stamps is None:
        return math.nan
    return datetime.fromisoformat(segment.started).timestamp()


def unix_s(origin_s: Array | float, moments_ns: Array, clock_shifts_s: Array) -> Array:
    """Rounded, so that a float's error cannot put noon in the hour before."""
    return np.asarray(np.round(origin_s + moments_ns / 1e9 + clock_shifts_s, 5))


def starts_unix_s(segment: Segment, attempts: list[Attempt]) -> Array:
    """NaN where that is not known."""
    starts_ns = np.array([attempt.start_ns for attempt in attempts], float)
    shifts_s = np.array([attempt.clock_shift_s for attempt in attempts])
    return unix_s(origin_unix_s(segment), starts_ns, shifts_s)
