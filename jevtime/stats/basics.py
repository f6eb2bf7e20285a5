"""Percentiles, means and other plain arithmetic."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from jevtime.model.table import Array

Interval = tuple[float, float]
_NORMAL_FROM_DEGREES = 2000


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
    ordered = np.sort(values)
    results = []
    for share in shares:
        rank = (len(ordered) - 1) * share
        below = float(ordered[math.floor(rank + 1e-9)])
        above = float(ordered[math.ceil(rank - 1e-9)])
        results.append(finite(below + (above - below) * (rank - math.floor(rank + 1e-9))))
    return results


def median(values: Array) -> float | None:
    return quantiles(values, [0.5])[0]


def t_quantile(degrees: float, alpha: float) -> float:
    """The point of Student's t that is passed, on either side, in a share `alpha` of tries."""
    if degrees > _NORMAL_FROM_DEGREES:
        return NormalDist().inv_cdf(1 - alpha / 2)
    return _t_quantile(max(1, math.floor(degrees + 1e-9)), alpha)


@lru_cache(maxsize=4096)
def _t_quantile(degrees: int, alpha: float) -> float:
    """With t = sqrt(degrees) tan(a), the density of a is a power of its cosine."""
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 4001)
    area = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(float(np.interp((1 - alpha) * area[-1], area, edges[1:])))


def merged(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """In order, with those that overlap made one."""
    united: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if united and start <= united[-1][1]:
            united[-1] = united[-1][0], max(end, united[-1][1])
        else:
            united.append((start, end))
    return united


def union_length(spans: Iterable[tuple[float, float]]) -> float:
    return sum(end - start for start, end in merged(spans))


def undominated(points: Sequence[Sequence[float]]) -> list[bool]:
    """For each point, whether no other is as low in every coordinate and lower in one."""
    grid = np.array(points, float)
    return [not ((grid <= point).all(axis=1) & (grid < point).any(axis=1)).any() for point in grid]
