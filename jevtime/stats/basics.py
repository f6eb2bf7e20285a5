"""Percentiles, shares and their intervals."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

from jevtime.model.table import Array

Interval = tuple[float, float]
Z_95 = NormalDist().inv_cdf(0.975)


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def ratio(top: float | None, bottom: float | None) -> float | None:
    return finite(top / bottom) if top is not None and bottom else None


def mean(values: Array) -> float | None:
    return finite(values.mean()) if len(values) else None


def quantiles(values: Array, shares: Sequence[float]) -> list[float | None]:
    """Exact, by linear interpolation. One that reaches into infinite values is None."""
    if not len(values):
        return [None] * len(shares)
    ordered, found = np.sort(values), []
    for share in shares:
        rank = (len(ordered) - 1) * share
        below, above = float(ordered[math.floor(rank + 1e-9)]), float(ordered[math.ceil(rank - 1e-9)])
        found.append(finite(below + (above - below) * (rank - math.floor(rank + 1e-9))))
    return found


def median(values: Array) -> float | None:
    return quantiles(values, [0.5])[0]


def wilson(successes: int, trials: int) -> Interval | None:
    if not trials:
        return None
    centre = successes + Z_95**2 / 2
    half = Z_95 * math.sqrt(successes * (trials - successes) / trials + Z_95**2 / 4)
    low, high = ((centre + side) / (trials + Z_95**2) for side in (-half, half))
    return low if successes else 0.0, high if successes < trials else 1.0


def student_95(degrees: int) -> float:
    """The two-sided 95% point of Student's t. With t = sqrt(degrees) tan(a), the density of a is a power of cos."""
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 4001)
    area = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(float(np.interp(0.95 * area[-1], area, edges[1:])))


def union_length(spans: Iterable[tuple[int, int]]) -> int:
    total, reach = 0, None
    for start, end in sorted(spans):
        reach = start if reach is None else max(reach, start)
        total, reach = total + max(0, end - reach), max(reach, end)
    return total


def undominated(points: Sequence[Sequence[float]]) -> list[bool]:
    """For each point, whether no other is as low in every coordinate and lower in one."""
    grid = np.array(points, float)
    return [not ((grid <= point).all(axis=1) & (grid < point).any(axis=1)).any() for point in grid]
