"""Figures from labels. A label is the number of its option, and -1 stands for no valid answer."""

import math

import numpy as np

from jevtime.model.table import Array
from jevtime.stats.basics import mean, ratio


def cross_table(rows: Array, columns: Array, options: int) -> Array:
    """Counts, with one more row and column, the last, for no valid answer."""
    size = options + 1
    cells = (rows % size) * size + columns % size  # the remainder turns -1 into the last
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def precision_recall_f1(table: Array, option: int) -> tuple[float | None, float | None, float | None]:
    hits = int(table[option, option])
    said = int(table[:, option].sum())
    present = int(table[option].sum())
    return ratio(hits, said), ratio(hits, present), ratio(2 * hits, said + present)


def macro(table: Array) -> tuple[float | None, float | None, float | None]:
    """Means over the options that occur as gold or as an answer. An undefined term counts as 0."""
    precisions, recalls, f1s = [], [], []
    for option in range(len(table) - 1):
        precision, recall, f1 = precision_recall_f1(table, option)
        if f1 is not None:
            precisions.append(precision or 0)
            recalls.append(recall or 0)
            f1s.append(f1)
    return mean(np.array(precisions)), mean(np.array(recalls)), mean(np.array(f1s))


def balanced_accuracy(table: Array) -> float | None:
    present = table.sum(axis=1)
    return mean(table.diagonal()[present > 0] / present[present > 0])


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
