"""Figures from labels. A label is the number of its option, and -1 stands for no valid answer."""

import math

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import mean, ratio


def cross_table(rows: Array, columns: Array, options: int) -> Array:
    """Counts, with one more row and column, the last, for no valid answer."""
    size = options + 1
    return np.bincount(rows % size * size + columns % size, minlength=size * size).reshape(size, size)


def precision_recall_f1(table: Array, option: int) -> tuple[float | None, float | None, float | None]:
    hits, said, present = int(table[option, option]), int(table[:, option].sum()), int(table[option].sum())
    return ratio(hits, said), ratio(hits, present), ratio(2 * hits, said + present)


def macro(table: Array) -> tuple[float | None, float | None, float | None]:
    """Means over the options that occur as gold or as an answer. An undefined term counts as 0."""
    terms = [precision_recall_f1(table, option) for option in range(len(table) - 1)]
    grid = np.array([[value or 0 for value in term] for term in terms if term[2] is not None]).reshape(-1, 3)
    return mean(grid[:, 0]), mean(grid[:, 1]), mean(grid[:, 2])


def balanced_accuracy(table: Array) -> float | None:
    present = table.sum(axis=1)
    return mean(table.diagonal()[present > 0] / present[present > 0])


def kappa(table: Array) -> float | None:
    total, chance = int(table.sum()), int(table.sum(axis=0) @ table.sum(axis=1))
    return ratio(total * int(table.trace()) - chance, total * total - chance)


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the cases that just one of two arms got right."""
    count, fewer = only_first + only_second, min(only_first, only_second)
    steps = np.arange(1, fewer + 1)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log((count - steps + 1) / steps))])
    return min(1.0, 2 * float(np.exp(log_ways - count * math.log(2)).sum()))
