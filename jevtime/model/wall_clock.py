"""From a run's own clocks to the time of day."""

import math
from datetime import datetime

import numpy as np

from jevtime.model.records import Segment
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
