"""A cascade worked out from two arms' recorded decisions: accept the first when it is sure, else ask the other."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.costs import by_the_hour, hourly_price
from jevtime.analysis.graded import common
from jevtime.analysis.rates import throughput
from jevtime.model.errors import InputError
from jevtime.model.limits import Kind, Limit, parse_limit
from jevtime.model.table import Array, Attempts, known
from jevtime.stats.basics import Interval, finite, mean, quantiles, ratio
from jevtime.stats.bootstrap import Resamples
from jevtime.stats.confidence import auroc, split_clusters
from jevtime.stats.dependence import share_over_clusters
from jevtime.stats.estimates import MISS

_GOALS: dict[str, Kind] = {
    "loss": "share",
    "accuracy": "share",
    "cost": "number",
    "median": "ms",
    "p95": "ms",
    "mean": "ms",
}
_WORK = 30_000_000  # cases times thresholds


class Point(Struct, frozen=True):
    threshold: float | None  # None: nothing is accepted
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


class Cascade(Struct, frozen=True):
    first: str
    fallback: str
    question: str
    goal: str
    confidence_auroc: float | None
    confidence_auroc_ci: Interval | None
    ranks_errors: bool | None
    thresholds: list[Point]  # on all cases
    selection: Point | None  # the chosen threshold, on the clusters that chose it
    held_out: Point | None
    held_out_meets_goal: bool | None
    held_out_first: Point
    held_out_fallback: Point


class Replay(Struct, frozen=True):
    """The cases that both arms decided. Arrays of two rows hold the first arm's values, then the fallback's."""

    clusters: Array
    labelled: Array
    certainty: Array  # the first arm's lowest over the questions; -inf where it gave no verdict
    right: Array
    valid: Array
    time_ms: Array
    cost: Array

    def where(self, chosen: Array) -> "Replay":
        return Replay(**{name: getattr(self, name)[..., chosen] for name in self.__struct_fields__})

    def at(self, threshold: float) -> Point:
        escalated = self.certainty < threshold
        return self._point(finite(threshold), escalated, np.stack([np.ones_like(escalated), escalated]))

    def alone(self, fallback: bool) -> Point:
        escalated = np.full(len(self.certainty), fallback)
        return self._point(None, escalated, np.stack([~escalated, escalated]))

    def _point(self, threshold: float | None, escalated: Array, called: Array) -> Point:
        right = np.where(escalated, self.right[1], self.right[0])
        correct = int(right.sum())
        graded = int(self.labelled.sum())
        has_verdict = np.where(escalated, self.valid[1], self.valid[0])
        times = known(np.where(called, self.time_ms, 0).sum(axis=0)[has_verdict])
        median, p95 = quantiles(times, (0.5, 0.95))
        return Point(
            threshold=threshold,
            n=len(escalated),
            escalated=int(escalated.sum()),
            accepted_share=mean(~escalated),
            correct=correct,
            accuracy=ratio(correct, graded),
            accuracy_ci=share_over_clusters(right[self.labelled], self.clusters[self.labelled], MISS),
            cost_per_1000=mean(np.where(called, self.cost, 0).sum(axis=0) * 1000),
            median_ms=median,
            p95_ms=p95,
            mean_ms=mean(times),
        )

    def thresholds(self, most: int | None = None) -> list[float]:
        """Every observed one, thinned evenly past `most`, or where cases and thresholds both run to thousands."""
        most = most or max(200, _WORK // max(1, len(self.certainty)))
        observed = np.unique(self.certainty[self.certainty >= 0])
        return list(observed[np.linspace(0, len(observed) - 1, min(most, len(observed))).round().astype(int)].tolist())


def with_retries_ns(arm: ArmData, decisions: Attempts) -> Array:
    """The time that each of these decisions took, with every failed try and back-off on the way."""
    attempts = arm.scored.first_pass
    tried_again = attempts.where(~attempts.last & ~attempts.folded)
    was_retried = np.isin(decisions.decision_key, tried_again.decision_key)
    from_first_start_ns = np.fmax(decisions.decision_ns, decisions.end_ns - decisions.began_ns)
    return np.where(was_retried, from_first_start_ns, decisions.decision_ns)


def _time_ns(arm: ArmData) -> Array:
    """Of its first decision on each case. NaN where a cache answered."""
    decisions = arm.first_decisions
    return np.where(np.isnan(decisions.time_ns()), np.nan, with_retries_ns(arm, decisions.rows))


def _cost(arm: ArmData) -> Array:
    """Of its first decision on each case, with that decision's share of any hourly price."""
    hourly_share = by_the_hour(arm, throughput(arm)) if hourly_price(arm) else 0
    return np.asarray(arm.first_decisions.cost() + (np.nan if hourly_share is None else hourly_share))


def replay(first: ArmData, fallback: ArmData, question: int) -> Replay:
    firsts = first.first_decisions
    fallbacks = fallback.first_decisions
    in_first, in_fallback = common(firsts.cases, fallbacks.cases)
    first_answers = firsts.graded[question].where(in_first)
    fallback_answers = fallbacks.graded[question].where(in_fallback)
    certainty = np.min([np.nan_to_num(answers.certainty[in_first]) for answers in firsts.graded], axis=0)
    return Replay(
        clusters=first_answers.clusters,
        labelled=first_answers.gold >= 0,
        certainty=np.where(first_answers.said >= 0, certainty, -math.inf),
        right=np.stack([first_answers.right, fallback_answers.right]),
        valid=np.stack([first_answers.said >= 0, fallback_answers.said >= 0]),
        time_ms=np.stack([_time_ns(first)[in_first], _time_ns(fallback)[in_fallback]]) / 1e6,
        cost=np.stack([_cost(first)[in_first], _cost(fallback)[in_fallback]]),
    )


def plan_cascade(first: ArmData, fallback: ArmData, question: str, goal: str, share: float, seed: int) -> Cascade:
    limit = parse_limit(goal, kinds=_GOALS)
    if limit.relative or limit.is_upper == (limit.figure == "accuracy"):
        raise InputError(f"{goal!r}: a goal is a least accuracy, or a most loss, cost, median, p95 or mean")
    cases = replay(first, fallback, list(first.index.questions).index(question))
    if not cases.labelled.any():
        raise InputError(f"{first.name} and {fallback.name} share no case with a gold label for {question!r}")
    if not (cases.certainty > 0).any():
        raise InputError(f"{first.name} gave no probabilities or confidence, so there is nothing to set a threshold on")
    if _figure(cases.at(math.inf), limit, fallback_accuracy=0) is None:
        raise InputError(f"{goal!r}: the run does not give that figure for both {first.name} and {fallback.name}")

    sure = cases.where(cases.labelled & cases.valid[0])
    resamples = Resamples(sure.clusters)
    ranking = auroc(sure.certainty, sure.right[0])
    interval = resamples.interval(resamples.auroc(sure.certainty, sure.right[0], sure.clusters))
    ranks_errors = None
    if ranking is not None:
        ranks_errors = interval[0] > 0.5 if interval else ranking > 0.6

    selected = split_clusters(cases.clusters, share, seed)
    chosen = _choose(cases.where(selected), limit)
    rest = cases.where(~selected)
    held_out = chosen and rest.at(chosen.threshold or 0)
    fallback_alone = rest.alone(fallback=True)
    return Cascade(
        first=first.name,
        fallback=fallback.name,
        question=question,
        goal=goal,
        confidence_auroc=ranking,
        confidence_auroc_ci=interval,
        ranks_errors=ranks_errors,
        thresholds=[cases.at(threshold) for threshold in cases.thresholds()],
        selection=chosen,
        held_out=held_out,
        held_out_meets_goal=limit.met_by(_figure(held_out, limit, fallback_alone.accuracy)) if held_out else None,
        held_out_first=rest.alone(fallback=False),
        held_out_fallback=fallback_alone,
    )


def _figure(point: Point, goal: Limit, fallback_accuracy: float | None) -> float | None:
    loss = None if fallback_accuracy is None else fallback_accuracy - (point.accuracy or 0)
    named = {"loss": loss, "accuracy": point.accuracy, "cost": point.cost_per_1000}
    return named.get(goal.figure, getattr(point, f"{goal.figure}_ms", None))


def _choose(cases: Replay, goal: Limit) -> Point | None:
    """For a goal on accuracy, the point that escalates least; for one on cost or time, the most accurate."""
    best = cases.alone(fallback=True).accuracy
    meeting = [point for point in map(cases.at, cases.thresholds()) if goal.met_by(_figure(point, goal, best))]
    if goal.kind == "share":
        return min(meeting, key=lambda point: point.escalated, default=None)
    return max(meeting, key=lambda point: (point.correct, -point.escalated), default=None)
