"""The threshold of a cascade that keeps a goal, or the judge that does better alone.

Among many thresholds, one will look good by chance. So a threshold is chosen on some of the clusters only if its 95%
bound meets the goal, and it is then reported on the others.
"""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.findings import fewest_to_hold
from jevtime.analysis.decide.limits import Limit, parse_limit
from jevtime.analysis.decide.replay import Decided, Point, Replay, replay
from jevtime.analysis.explain.rankings import ranking
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.answers import Ranked
from jevtime.analysis.samples.sample import Sample
from jevtime.model.errors import InputError
from jevtime.stats import estimators
from jevtime.stats.basics import Interval
from jevtime.stats.confidence import split_clusters
from jevtime.stats.error_model import LIMIT_ALPHA
from jevtime.stats.estimate import Estimate

_GOALS = {name: FIGURES[name] for name in ("accuracy", "cost_per_1000", "median", "p95", "mean")}
_GOALS["loss"] = replace(
    FIGURES["accuracy"], name="loss", is_better="lower"
)  # In points below the fallback's accuracy.
_MOST_CANDIDATES = 200


class Cascade(Struct, frozen=True):
    first: str
    fallback: str
    question: str
    goal: str
    better_alone: str | None  # A judge that meets the goal, and is the cascade's equal or better in every respect.
    confidence_auroc: float | None
    confidence_auroc_ci: Interval | None
    ranks_errors: bool | None
    alone: dict[str, Point]  # These two are on all cases.
    thresholds: list[Point]
    selection: Point | None  # The chosen threshold, on the clusters that chose it.
    held_out: Point | None
    held_out_meets_goal: bool | None
    held_out_first: Point
    held_out_fallback: Point


def plan_cascade(first: Sample, fallback: Sample, question: str, goal: str, share: float, seed: int) -> Cascade:
    limit = parse_limit(goal, figures=_GOALS)
    if limit.relative or limit.is_upper == (limit.figure.name == "accuracy"):
        raise InputError(f"{goal!r}: a goal is a least accuracy, or a most loss, cost, median, p95 or mean")
    cases = replay(first, fallback, list(first.index.questions).index(question))
    if np.isnan(cases.right).all():
        raise InputError(f"{first.name} and {fallback.name} share no case with a gold label for {question!r}")
    if not (cases.certainty > 0).any():
        raise InputError(f"{first.name} gave no probabilities or confidence, so there is nothing to set a threshold on")
    if _estimate(limit, cases, cases.at(math.inf)) is None:
        advice = "; an hourly price needs --need" if limit.figure.unit == "dollars" else ""
        raise InputError(
            f"{goal!r}: the run does not give that figure for both {first.name} and {fallback.name}{advice}"
        )

    sure = cases.where(~np.isnan(cases.right[0]) & cases.valid[0])
    ranked = ranking(Ranked(sure.certainty, sure.right[0] == 1, sure.alone(False).origin))
    selected = split_clusters(cases.clusters, share, seed, cases.certainty, *cases.right, *cases.spent_ms)
    chosen, rest = _choose(cases.where(selected), limit), cases.where(~selected)
    held_out = None if chosen is None else _estimate(limit, rest, rest.at(chosen))
    alone = {first.name: cases.alone(fallback=False), fallback.name: cases.alone(fallback=True)}
    return Cascade(
        first=first.name,
        fallback=fallback.name,
        question=question,
        goal=goal,
        better_alone=_better_alone(cases, alone, chosen, limit),
        confidence_auroc=ranked.auroc,
        confidence_auroc_ci=ranked.ci,
        ranks_errors=None if ranked.auroc is None else ranked.ci[0] > 0.5 if ranked.ci else ranked.auroc > 0.6,
        alone={name: each.point() for name, each in alone.items()},
        thresholds=[cases.at(threshold).point() for threshold in cases.thresholds()],
        selection=None if chosen is None else cases.where(selected).at(chosen).point(),
        held_out=None if chosen is None else rest.at(chosen).point(),
        held_out_meets_goal=bool(limit.met_by(held_out.value)) if held_out else None,
        held_out_first=rest.alone(fallback=False).point(),
        held_out_fallback=rest.alone(fallback=True).point(),
    )


def _estimate(goal: Limit, cases: Replay, decided: Decided) -> Estimate | None:
    figure = goal.figure
    values = {"share": decided.right, "dollars": decided.cost * 1000}.get(figure.unit, decided.ms)
    is_known = ~np.isnan(values)
    values, origin = values[is_known], decided.origin.where(is_known)
    if figure.name == "loss" and len(values):
        losses = cases.right[1][is_known] - values
        return estimators.symmetric(float(losses.mean()), (losses - losses.mean()) / len(losses), origin)
    if figure.unit == "share":
        return estimators.share(values, origin)
    return estimators.quantile(values, figure.level, origin) if figure.level else estimators.mean(values, origin)


def _keeps(goal: Limit, cases: Replay, decided: Decided) -> bool:
    """Whether its 95% bound meets the goal, or its estimate where the cases are too few for a bound."""
    if (estimate := _estimate(goal, cases, decided)) is None or not goal.met_by(estimate.value):
        return False
    low, high = estimate.interval(LIMIT_ALPHA)
    is_too_few = goal.figure.level is not None and estimate.count < fewest_to_hold(goal)
    return is_too_few or bool(goal.met_by(high if goal.is_upper else low))


def _choose(cases: Replay, goal: Limit) -> float | None:
    """For a goal on accuracy, the threshold that escalates least. For one on cost or time, the most accurate."""
    candidates = cases.thresholds(_MOST_CANDIDATES)
    if goal.figure.unit != "share":
        candidates.sort(key=lambda threshold: -np.nansum(cases.at(threshold).right))
    return next((threshold for threshold in candidates if _keeps(goal, cases, cases.at(threshold))), None)


def _better_alone(cases: Replay, alone: dict[str, Decided], chosen: float | None, goal: Limit) -> str | None:
    """Of two that would both do, the first judge is taken unless the fallback is its equal or better too."""
    best, rival = None, None if chosen is None else cases.at(chosen)
    for name, decided in alone.items():
        estimate = _estimate(goal, cases, decided)
        if estimate and goal.met_by(estimate.value) and (rival is None or _is_as_good(decided, rival, goal)):
            best, rival = name, decided
    return best


def _is_as_good(one: Decided, other: Decided, goal: Limit) -> bool:
    """In accuracy, cost and mean time, but for the respect in which the goal says what is good enough."""
    for name, own, rivals in (
        ("accuracy", one.right, other.right),
        ("cost_per_1000", one.cost, other.cost),
        ("mean", one.ms, other.ms),
    ):
        figure, own, rivals = FIGURES[name], own[np.isfinite(own)], rivals[np.isfinite(rivals)]
        if (
            figure.unit != goal.figure.unit
            and len(own)
            and len(rivals)
            and not figure.equals(rivals.mean(), own.mean())
        ):
            return False
    return True
