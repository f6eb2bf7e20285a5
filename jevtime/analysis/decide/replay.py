"""A cascade worked out from two arms' recorded decisions: accept the first when it is sure, else ask the other."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.answers import common
from jevtime.analysis.samples.costs import likely_cost_of_each
from jevtime.analysis.samples.sample import Sample
from jevtime.model.table import Array, known
from jevtime.stats import estimators
from jevtime.stats.basics import Interval, finite, mean, quantiles, ratio
from jevtime.stats.estimate import Origin

_WORK = 30_000_000  # The most cases times thresholds.


class Point(Struct, frozen=True):
    """Times are to a verdict, so one is None where too many decisions got none."""

    threshold: float | None  # None for one judge alone.
    n: int
    escalated: int
    accepted_share: float | None
    correct: int
    accuracy: float | None
    accuracy_ci: Interval | None
    cost_per_1000: float | None
    median_ms: float | None
    p95_ms: float | None
    mean_ms: float | None


class Decided(Struct, frozen=True):
    """How each case comes out under one threshold, or with one judge alone."""

    threshold: float | None
    escalated: Array
    right: Array  # NaN where the case has no gold label.
    ms: Array  # Infinite where there is no verdict, and NaN where a cache answered.
    cost: Array
    origin: Origin

    def point(self) -> Point:
        is_graded, times = ~np.isnan(self.right), known(self.ms)
        correct = int(self.right[is_graded].sum())
        median, p95 = quantiles(times, (0.5, 0.95))
        return Point(
            threshold=self.threshold,
            n=len(self.ms),
            escalated=int(self.escalated.sum()),
            accepted_share=mean(~self.escalated),
            correct=correct,
            accuracy=ratio(correct, int(is_graded.sum())),
            accuracy_ci=estimators.interval_of(estimators.share(self.right[is_graded], self.origin.where(is_graded))),
            cost_per_1000=mean(self.cost * 1000),
            median_ms=median,
            p95_ms=p95,
            mean_ms=mean(times),
        )


class Replay(Struct, frozen=True):
    """The cases that both arms decided. Arrays of two rows hold the first arm's values, then the fallback's."""

    cases: Array
    clusters: Array
    certainty: Array  # The first arm's lowest over the questions, or minus infinity where it gave no verdict.
    right: Array
    valid: Array
    spent_ms: Array
    cost: Array

    def where(self, chosen: Array) -> "Replay":
        return Replay(**{name: getattr(self, name)[..., chosen] for name in self.__struct_fields__})

    def at(self, threshold: float) -> Decided:
        escalated = self.certainty < threshold
        return self._decided(finite(threshold), escalated, np.stack([np.ones_like(escalated), escalated]))

    def alone(self, fallback: bool) -> Decided:
        escalated = np.full(len(self.certainty), fallback)
        return self._decided(None, escalated, np.stack([~escalated, escalated]))

    def _decided(self, threshold: float | None, escalated: Array, called: Array) -> Decided:
        has_verdict = np.where(escalated, self.valid[1], self.valid[0])
        return Decided(
            threshold=threshold,
            escalated=escalated,
            right=np.where(escalated, self.right[1], self.right[0]),
            ms=np.where(has_verdict, np.where(called, self.spent_ms, 0).sum(axis=0), math.inf),
            cost=np.where(called, self.cost, 0).sum(axis=0),
            origin=Origin(self.cases, self.clusters, np.full(len(self.cases), np.nan)),
        )

    def thresholds(self, most: int | None = None) -> list[float]:
        """Every observed one, thinned evenly past `most`, or where cases and thresholds both run to thousands."""
        most = most or max(200, _WORK // max(1, len(self.certainty)))
        observed = np.unique(self.certainty[self.certainty >= 0])
        return list(observed[np.linspace(0, len(observed) - 1, min(most, len(observed))).round().astype(int)].tolist())


def replay(first: Sample, fallback: Sample, question: int) -> Replay:
    places = common(first.first_decisions.cases, fallback.first_decisions.cases)
    sides = list(zip((first, fallback), places, strict=True))
    answers = [arm.first_decisions.graded[question].where(own) for arm, own in sides]
    certainty = np.min([np.nan_to_num(each.certainty[places[0]]) for each in first.first_decisions.graded], axis=0)
    return Replay(
        cases=answers[0].cases,
        clusters=answers[0].clusters,
        certainty=np.where(answers[0].said >= 0, certainty, -math.inf),
        right=np.stack([np.where(each.gold >= 0, each.right, np.nan) for each in answers]),
        valid=np.stack([each.said >= 0 for each in answers]),
        spent_ms=np.stack([each.wait_ms for each in answers]),
        cost=np.stack([likely_cost_of_each(arm, arm.first_decisions.rows)[own] for arm, own in sides]),
    )
