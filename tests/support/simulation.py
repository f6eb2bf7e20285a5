"""Seeded trials of the intervals in reports, through the same code that reads a run."""

import numpy as np

from jevtime.report.compare import SAME, compare
from tests.support.fixtures import attempt, build_run

CASES, SIGMA = 300, 0.5


def trial(folder, rng, shift, clusters):
    """Two lognormal arms, the second slower by `shift`, so that the true ratio of any percentile is `shift`.

    With fewer clusters than cases, each arm has an effect of its own for each cluster.
    """
    cluster = np.arange(CASES) % clusters

    def rows(arm, scale):
        shared = rng.normal(0, SIGMA, clusters)[cluster] if clusters < CASES else 0
        values = 100 * scale * np.exp(rng.normal(0, SIGMA, CASES) + shared)
        return [attempt(arm, case, ms) for case, ms in enumerate(values.tolist())]

    first, second = rows("a", 1), rows("b", shift)
    parts = {"a": first, "b": second, "both": first + second}
    runs = {name: build_run(folder / name, attempts, clusters=cluster) for name, attempts in parts.items()}
    [changes] = compare(runs["a"].data, runs["b"].data).arms.values()
    intervals = runs["both"].summarised().pairs[0].median_ratio_ci, changes["median"].ci, changes["p95"].ci
    return [*(low <= shift <= high for low, high in intervals), changes["median"].verdict != SAME]


def rates(folder, trials, shift, clusters, seed=0):
    """Coverage of the pair's, the median's and the p95's intervals; and how often the medians are called different."""
    rng = np.random.default_rng(seed)
    return np.mean([trial(folder / f"{shift}-{clusters}-{n}", rng, shift, clusters) for n in range(trials)], axis=0)
