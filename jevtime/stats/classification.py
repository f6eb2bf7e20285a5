"""Figures from labels. A label is the number of its option, and -1 stands for no valid answer."""

import math

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import ratio


def cross_table(rows: Array, columns: Array, options: int) -> Array:
    """Counts, with one more row and column, the last, for no valid answer."""
    size = options + 1
    cells = (rows % size) * size + columns % size  # the remainder turns -1 into the last
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def kappa(table: Array) -> float | None:
    total = int(table.sum())
    chance = int(table.sum(axis=0) @ table.sum(axis=1))
    return ratio(total * int(table.trace()) - chance, total * total - chance)


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the cases that just one of two arms got right."""
    count = only_first + only_second
    fewer = min(only_first, only_second)
    steps = np.arange(1, fewer + 1)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log((count - steps + 1) / steps))])
    return min(1.0, 2 * float(np.exp(log_ways - count * math.log(2)).sum()))
