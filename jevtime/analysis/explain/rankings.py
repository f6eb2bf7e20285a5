"""Whether an arm's probabilities put its answers in the right order."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.answers import Ranked
from jevtime.stats import bootstrap, confidence
from jevtime.stats.basics import Interval, ratio

_FEW_CLUSTERS = 40


class Ranking(Struct, frozen=True):
    auroc: float | None
    ci: Interval | None
    within_cluster: float | None
    within_cluster_ci: Interval | None
    leave_one_out: Interval | None
    jackknife_ci: Interval | None


def ranking(ranked: Ranked) -> Ranking:
    scores, positive = ranked.scores, ranked.positive
    clusters = confidence.shuffled_clusters(ranked.origin.clusters, scores, positive)
    pooled = confidence.pooled_auroc(scores, positive)
    names = np.unique(clusters)
    left_out = []
    if len(names) <= _FEW_CLUSTERS:
        left_out = [confidence.pooled_auroc(scores[clusters != name], positive[clusters != name]) for name in names]
    extremes, jackknife = bootstrap.jackknife(pooled, left_out)
    ordered, pairs = confidence.ranked_pairs(scores, positive, clusters)
    return Ranking(
        auroc=pooled,
        ci=None if pooled is None else bootstrap.auroc_interval(scores, positive, clusters),
        within_cluster=ratio(ordered.sum(), pairs.sum()),
        within_cluster_ci=bootstrap.ratio_interval(ordered[pairs > 0], pairs[pairs > 0]),
        leave_one_out=extremes,
        jackknife_ci=jackknife and (max(0.0, jackknife[0]), min(1.0, jackknife[1])),
    )
