"""Figures from probabilities: calibration, ranking and spread."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from jevtime.model.table import Array
from jevtime.stats.basics import mean, ratio

_FLOOR = 1e-4  # rounded probabilities are often exactly 0


class Band(Struct, frozen=True):
    low: float
    high: float
    n: int
    confidence: float | None
    accuracy: float | None


class Spread(Struct, frozen=True):
    n: int
    distinct: int
    top3_share: float
    middle_share: float  # from 0.10 to 0.90, ends included
    gate_mobility: float
    histogram: list[int]  # 20 equal bins


def squared_errors(probabilities: Array, gold: Array) -> Array:
    """Each case's part in the Brier score: on the second option of two, or else summed over the options."""
    option_count = probabilities.shape[1]
    errors = (probabilities - (gold[:, None] == np.arange(option_count))) ** 2
    return np.asarray(errors[:, 1] if option_count == 2 else errors.sum(axis=1))


def band_of(confidence: Array, edges: Sequence[float]) -> Array:
    """Each band includes its lower edge; the last includes both."""
    return np.searchsorted(edges[1:-1], confidence + 1e-9)


def bands(confidence: Array, right: Array, edges: Sequence[float]) -> list[Band]:
    places = band_of(confidence, edges)
    binned = []
    for index, (low, high) in enumerate(pairwise(edges)):
        inside = places == index
        band = Band(
            low=low, high=high, n=int(inside.sum()), confidence=mean(confidence[inside]), accuracy=mean(right[inside])
        )
        binned.append(band)
    return binned


def equal_edges(bins: int) -> list[float]:
    return [index / bins for index in range(bins + 1)]


def calibration_errors(confidence: Array, right: Array, bins: int) -> Array:
    """Each case's part in the calibration error, which is their mean."""
    places = band_of(confidence, equal_edges(bins))
    return np.asarray((confidence - right) * np.sign(np.bincount(places, confidence - right))[places])


def ranked_pairs(scores: Array, positive: Array, clusters: Array) -> tuple[Array, Array]:
    """For each cluster: its positive-negative pairs that the scores put in order (a tie is half), and all its pairs."""
    _, cluster = np.unique(clusters, return_inverse=True)
    _, rank = np.unique(scores, return_inverse=True)
    # A group is the rows of one cluster with one score. Groups come in order of cluster, and then of score.
    stride = len(scores) + 1
    group_keys, group = np.unique(cluster * stride + rank, return_inverse=True)
    group_cluster = group_keys // stride
    group_positives = np.bincount(group, positive)
    group_negatives = np.bincount(group, ~positive)
    cluster_positives = np.bincount(group_cluster, group_positives)
    cluster_negatives = np.bincount(group_cluster, group_negatives)
    in_earlier_clusters = cluster_negatives.cumsum() - cluster_negatives
    negatives_below = group_negatives.cumsum() - group_negatives / 2 - in_earlier_clusters[group_cluster]
    ordered = np.bincount(group_cluster, group_positives * negatives_below)
    return ordered, cluster_positives * cluster_negatives


def pooled_auroc(scores: Array, positive: Array) -> float | None:
    ordered, pairs = ranked_pairs(scores, positive, np.zeros(len(scores)))
    return ratio(ordered.sum(), pairs.sum())


def spread(values: Array) -> Spread | None:
    if not len(values):
        return None
    values = values.round(9)
    _, counts = np.unique(values, return_counts=True)
    hundredths = np.unique(values.round(2))
    return Spread(
        n=len(values),
        distinct=len(counts),
        top3_share=float(np.sort(counts)[-3:].sum() / len(values)),
        middle_share=float(((values >= 0.1) & (values <= 0.9)).mean()),
        gate_mobility=int((hundredths < 1).sum()) / 100,
        histogram=[band.n for band in bands(values, values, equal_edges(20))],
    )


def tempered(probabilities: Array, temperature: float) -> Array:
    powers = np.maximum(probabilities, _FLOOR) ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def log_loss(probabilities: Array, gold: Array, temperature: float) -> float:
    of_gold = tempered(probabilities, temperature)[np.arange(len(gold)), gold]
    return float(-np.log(of_gold).mean())


def fit_temperature(probabilities: Array, gold: Array) -> float:
    """Between 0.05 and 20. Log loss is convex in 1/T, so bisection on its slope finds the minimum."""
    logs = np.log(np.maximum(probabilities, _FLOOR))
    gold_logs = logs[np.arange(len(gold)), gold].sum()
    low, high = 0.05, 20.0
    for _ in range(20):
        middle = math.sqrt(low * high)
        expected_logs = (tempered(probabilities, middle) * logs).sum()
        if expected_logs > gold_logs:  # still too confident
            low = middle
        else:
            high = middle
    return math.sqrt(low * high)


def shuffled_clusters(clusters: Array, *contents: Array, seed: int = 0) -> Array:
    """New numbers for the clusters, from 0 and in a random order that follows from their contents, not their rows."""
    names, numbers = np.unique(clusters, return_inverse=True)
    sums = [np.bincount(numbers, np.nan_to_num(column, posinf=-2, neginf=-1)).round(9) for column in contents]
    ranks = np.argsort(np.lexsort(sums)) if sums else np.arange(len(names))
    return np.asarray(np.argsort(np.random.default_rng(seed).permutation(len(names)))[ranks][numbers])


def split_clusters(clusters: Array, share: float, seed: int, *contents: Array) -> Array:
    """True for the rows of a random `share` of the clusters."""
    return shuffled_clusters(clusters, *contents, seed=seed) < round(len(np.unique(clusters)) * share)
