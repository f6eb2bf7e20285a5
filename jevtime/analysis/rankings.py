"""Whether an arm's probabilities put its answers in the right order."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.graded import GradedAnswers
from jevtime.model.table import Array
from jevtime.stats import confidence
from jevtime.stats.basics import Interval, ratio
from jevtime.stats.bootstrap import Resamples

_FEW_CLUSTERS = 40


class Ranked(Struct, frozen=True):
    scores: Array
    positive: Array  # those that should come first
    clusters: Array


class Ranking(Struct, frozen=True):
    auroc: float | None
    ci: Interval | None
    within_cluster: float | None
    within_cluster_ci: Interval | None
    leave_one_out: Interval | None
    jackknife_ci: Interval | None


def ranking_inputs(answers: GradedAnswers) -> dict[str, Ranked]:
    """Confidence against being right, and p(yes) against the label, where there is something to rank."""
    sure = answers.where((answers.gold >= 0) & ~np.isnan(answers.certainty))
    inputs = {"confidence": Ranked(scores=sure.certainty, positive=sure.right, clusters=sure.clusters)}
    if answers.probabilities.shape[1] == 2:
        full = sure.where(~np.isnan(sure.probabilities[:, 1]))
        inputs["label"] = Ranked(scores=full.probabilities[:, 1], positive=full.gold == 1, clusters=full.clusters)
    return {name: ranked for name, ranked in inputs.items() if len(ranked.scores)}


def ranking(ranked: Ranked, resamples: Resamples) -> Ranking:
    scores, positive, clusters = ranked.scores, ranked.positive, ranked.clusters
    pooled = confidence.auroc(scores, positive)
    names = np.unique(clusters)
    left_out = []
    if len(names) <= _FEW_CLUSTERS:
        left_out = [confidence.auroc(scores[clusters != name], positive[clusters != name]) for name in names]
    extremes, jackknife = confidence.jackknife(pooled, left_out)
    ordered, pairs = confidence.ranked_pairs(scores, positive, clusters)
    has_pairs = pairs > 0
    return Ranking(
        auroc=pooled,
        ci=resamples.interval(resamples.auroc(scores, positive, clusters)),
        within_cluster=ratio(ordered.sum(), pairs.sum()),
        within_cluster_ci=resamples.interval(resamples.ratio(ordered[has_pairs], pairs[has_pairs], names[has_pairs])),
        leave_one_out=extremes,
        jackknife_ci=jackknife and (max(0.0, jackknife[0]), min(1.0, jackknife[1])),
    )
