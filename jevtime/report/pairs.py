"""Two arms of one run, set side by side."""

from itertools import combinations

import numpy as np
from msgspec import Struct

from jevtime.model.table import Array
from jevtime.report.figures import Scored, decision_ns
from jevtime.report.quality import ranking_inputs
from jevtime.report.verdicts import CaseIndex, FirstDecisions, Marks, common
from jevtime.stats import classification
from jevtime.stats.basics import Interval, median, ratio
from jevtime.stats.bootstrap import Resamples, divide
from jevtime.stats.confidence import auroc


class Difference(Struct, frozen=True):
    value: float
    ci: Interval | None


class Agreement(Struct, frozen=True):
    n: int  # cases that both answered validly
    agreement: float | None
    kappa: float | None
    table: list[list[int]]  # rows are a and columns b; the last of each is no valid answer
    only_a_right: int
    only_b_right: int
    mcnemar_p: float | None
    auroc_difference: dict[str, Difference]  # a less b


class Pair(Struct, frozen=True):
    a: str
    b: str
    median_ratio: float | None  # a over b
    median_ratio_ci: Interval | None
    agreement: dict[str, Agreement]


def resampled_latency(resamples: Resamples, scored: Scored, clusters: Array, share: float) -> Array:
    rows = scored.headline.where(scored.headline["interval_ns"] >= 0)
    return resamples.quantile(decision_ns(rows), clusters[rows["case"]], share)


def pairs(
    index: CaseIndex, scored: dict[str, Scored], decisions: dict[str, FirstDecisions], resamples: Resamples
) -> list[Pair]:
    if len(scored) < 2:
        return []
    timed = not index.run.manifest.sweep  # a median over several loads describes none of them
    values = {arm: decision_ns(rows.headline) for arm, rows in scored.items()}
    medians = {arm: median(each[each >= 0]) if timed else None for arm, each in values.items()}
    samples = {arm: resampled_latency(resamples, rows, index.clusters, 0.5) for arm, rows in scored.items() if timed}
    rankings = _Rankings(resamples)
    return [
        Pair(
            a,
            b,
            ratio(medians[a], medians[b]),
            resamples.interval(divide(samples[a], samples[b])) if timed else None,
            {
                name: _agreement(decisions[a].marks[number], decisions[b].marks[number], rankings)
                for number, name in enumerate(index.questions)
            },
        )
        for b, a in combinations(scored, 2)
    ]


class _Rankings:
    """An arm's resampled AUROC is the same against every arm that answered the same cases."""

    def __init__(self, resamples: Resamples) -> None:
        self.resamples = resamples
        self._known: dict[tuple[bytes, ...], tuple[float | None, Array]] = {}

    def of(self, marks: Marks) -> dict[str, tuple[float | None, Array]]:
        found = {}
        for name, (scores, positive, rows) in ranking_inputs(marks).items():
            key = scores.tobytes(), positive.tobytes(), rows.clusters.tobytes()
            if key not in self._known:
                self._known[key] = auroc(scores, positive), self.resamples.auroc(scores, positive, rows.clusters)
            found[name] = self._known[key]
        return found


def _agreement(a: Marks, b: Marks, rankings: _Rankings) -> Agreement:
    in_a, in_b = common(a.cases, b.cases)
    a, b = a.where(in_a), b.where(in_b)
    table = classification.cross_table(a.said, b.said, a.probabilities.shape[1])
    valid, only_a, only_b = table[:-1, :-1], int((a.right & ~b.right).sum()), int((b.right & ~a.right).sum())
    sure = ~np.isnan(a.certainty + b.certainty)
    ours, theirs, differences = rankings.of(a.where(sure)), rankings.of(b.where(sure)), {}
    for name, (one, samples) in ours.items():
        other, others = theirs.get(name, (None, samples))
        if one is not None and other is not None:
            differences[name] = Difference(one - other, rankings.resamples.interval(samples - others))
    return Agreement(
        int(valid.sum()),
        ratio(int(valid.trace()), int(valid.sum())),
        classification.kappa(valid),
        table.tolist(),
        only_a,
        only_b,
        classification.mcnemar(only_a, only_b) if (a.gold >= 0).any() else None,
        differences,
    )
