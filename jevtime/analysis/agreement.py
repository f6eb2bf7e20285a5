"""How two arms' answers to one question relate."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.graded import GradedAnswers, common
from jevtime.analysis.rankings import ranking_inputs
from jevtime.model.table import Array
from jevtime.stats import classification
from jevtime.stats.basics import Interval, ratio
from jevtime.stats.bootstrap import Resamples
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


class ResampledAurocs:
    """An arm's resampled AUROC is the same against every arm that answered the same cases, so it is remembered."""

    def __init__(self, resamples: Resamples) -> None:
        self.resamples = resamples
        self._known: dict[tuple[bytes, ...], tuple[float | None, Array]] = {}

    def of(self, answers: GradedAnswers) -> dict[str, tuple[float | None, Array]]:
        aurocs = {}
        for name, ranked in ranking_inputs(answers).items():
            key = ranked.scores.tobytes(), ranked.positive.tobytes(), ranked.clusters.tobytes()
            if key not in self._known:
                samples = self.resamples.auroc(ranked.scores, ranked.positive, ranked.clusters)
                self._known[key] = auroc(ranked.scores, ranked.positive), samples
            aurocs[name] = self._known[key]
        return aurocs


def agreement(a: GradedAnswers, b: GradedAnswers, aurocs: ResampledAurocs) -> Agreement:
    in_a, in_b = common(a.cases, b.cases)
    a = a.where(in_a)
    b = b.where(in_b)
    table = classification.cross_table(a.said, b.said, a.probabilities.shape[1])
    valid = table[:-1, :-1]
    only_a_right = int((a.right & ~b.right).sum())
    only_b_right = int((b.right & ~a.right).sum())
    return Agreement(
        n=int(valid.sum()),
        agreement=ratio(int(valid.trace()), int(valid.sum())),
        kappa=classification.kappa(valid),
        table=table.tolist(),
        only_a_right=only_a_right,
        only_b_right=only_b_right,
        mcnemar_p=classification.mcnemar(only_a_right, only_b_right) if (a.gold >= 0).any() else None,
        auroc_difference=_auroc_differences(a, b, aurocs),
    )


def _auroc_differences(a: GradedAnswers, b: GradedAnswers, aurocs: ResampledAurocs) -> dict[str, Difference]:
    both_sure = ~np.isnan(a.certainty + b.certainty)
    of_b = aurocs.of(b.where(both_sure))
    differences = {}
    for name, (a_value, a_samples) in aurocs.of(a.where(both_sure)).items():
        b_value, b_samples = of_b.get(name, (None, a_samples))
        if a_value is not None and b_value is not None:
            interval = aurocs.resamples.interval(a_samples - b_samples)
            differences[name] = Difference(value=a_value - b_value, ci=interval)
    return differences
