"""Live cascades against their prediction, and the frontier of latency, accuracy and cost."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.decide.replay import Decided, Point, replay
from jevtime.analysis.samples.latency import Latency, latency
from jevtime.analysis.samples.sample import RunSamples, Sample
from jevtime.model.arms import CascadeArm
from jevtime.stats.basics import mean, undominated

_FRONTIER_THRESHOLDS = 12


class LiveCascade(Struct, frozen=True):
    first: str
    fallback: str
    threshold: float | None  # With none, the fallback is asked only where there is no verdict.
    escalated_share: float | None
    measured_ms: Latency  # These three are times to a verdict.
    accepted_ms: Latency
    escalated_ms: Latency
    predicted: Point | None  # From the two arms' own decisions in this run.


class FrontierPoint(Struct):
    """An arm, or a cascade at one threshold. Latency is the mean of the verdicts, since a median hides escalations."""

    name: str
    threshold: float | None
    mean_ms: float
    accuracy: float
    cost_per_1000: float | None
    on_frontier: bool = False


def live_cascade(arm: Sample, whole: RunSamples) -> LiveCascade | None:
    if not isinstance(cascade := arm.settings, CascadeArm):
        return None
    predicted = None
    if cascade.first in whole.arms and cascade.fallback in whole.arms and not whole.run.manifest.sweep:
        cases = replay(whole.arms[cascade.first], whole.arms[cascade.fallback], question=0)
        predicted = cases.at(cascade.threshold or 0).point()
    judges, waits_ms = arm.scored.members("to_verdict").judge, arm.latency_ms("to_verdict")
    return LiveCascade(
        first=cascade.first,
        fallback=cascade.fallback,
        threshold=cascade.threshold,
        escalated_share=mean(
            arm.scored.decided.judge.only(cascade.first, cascade.fallback).judge.among(cascade.fallback)
        ),
        measured_ms=latency(waits_ms),
        accepted_ms=latency(waits_ms[judges.among(cascade.first)]),
        escalated_ms=latency(waits_ms[judges.among(cascade.fallback)]),
        predicted=predicted,
    )


def frontier(whole: RunSamples) -> list[FrontierPoint]:
    if not whole.index.graded_questions or whole.run.manifest.sweep:
        return []
    question = list(whole.index.questions).index(whole.index.graded_questions[0])
    alone = (_point(name, replay(arm, arm, question).alone(fallback=False)) for name, arm in whole.arms.items())
    points = [point for point in alone if point]
    for first, fallback in _chains(whole, points, question):
        cases = replay(whole.arms[first], whole.arms[fallback], question)
        chained = (
            _point(f"{first} → {fallback}", cases.at(each)) for each in cases.thresholds(_FRONTIER_THRESHOLDS)[1:]
        )
        points += filter(None, chained)
    all_priced = all(point.cost_per_1000 is not None for point in points)
    places = [(each.mean_ms, -each.accuracy, each.cost_per_1000 or 0 if all_priced else 0) for each in points]
    for point, is_undominated in zip(points, undominated(places), strict=True):
        point.on_frontier = is_undominated
    return points


def _point(name: str, decided: Decided) -> FrontierPoint | None:
    mean_ms, accuracy = (mean(values[np.isfinite(values)]) for values in (decided.ms, decided.right))
    if mean_ms is None or accuracy is None:
        return None
    return FrontierPoint(name, decided.threshold, mean_ms, accuracy, mean(decided.cost * 1000))


def _chains(whole: RunSamples, alone: list[FrontierPoint], question: int) -> list[tuple[str, str]]:
    """Those of the live cascades, or else the fastest arm that gives a confidence before the most accurate."""
    settings = whole.run.manifest.scenario.arms.values()
    live = {(arm.first, arm.fallback) for arm in settings if isinstance(arm, CascadeArm)}
    if chains := sorted(chain for chain in live if set(chain) <= whole.arms.keys()):
        return chains
    confident = [
        choice
        for choice in alone
        if not np.isnan(whole.arms[choice.name].first_decisions.graded[question].certainty).all()
    ]
    if not confident:
        return []
    fastest = min(confident, key=lambda choice: choice.mean_ms)
    most_accurate = max(alone, key=lambda choice: choice.accuracy)
    return [(fastest.name, most_accurate.name)] if fastest.mean_ms < most_accurate.mean_ms else []
