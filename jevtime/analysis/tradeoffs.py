"""Live cascades against their prediction, and the frontier of latency, accuracy and cost."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData, RunArms
from jevtime.analysis.cascade import Point, replay, with_retries_ns
from jevtime.analysis.figures import Latency, latency
from jevtime.model.arms import CascadeArm
from jevtime.stats.basics import mean, undominated

_FRONTIER_THRESHOLDS = 12


class LiveCascade(Struct, frozen=True):
    first: str
    fallback: str
    threshold: float | None  # None: the fallback is asked only where there is no verdict
    escalated_share: float | None
    measured_ms: Latency  # these three include timeouts, retries and back-off
    accepted_ms: Latency
    escalated_ms: Latency
    predicted: Point | None  # from the two arms' own decisions in this run


class FrontierPoint(Struct):
    """An arm, or a cascade at one threshold. Latency is the mean, since a median hides escalations."""

    name: str
    threshold: float | None
    mean_ms: float
    accuracy: float
    cost_per_1000: float | None
    on_frontier: bool = False


def live_cascade(arm: ArmData, whole: RunArms) -> LiveCascade | None:
    if not isinstance(cascade := arm.settings, CascadeArm):
        return None
    predicted = None
    if cascade.first in whole.arms and cascade.fallback in whole.arms:
        cases = replay(whole.arms[cascade.first], whole.arms[cascade.fallback], question=0)
        predicted = cases.at(cascade.threshold or 0)
    sent = arm.scored.decided.judge.only(cascade.first, cascade.fallback)
    verdicts = arm.scored.headline
    return LiveCascade(
        first=cascade.first,
        fallback=cascade.fallback,
        threshold=cascade.threshold,
        escalated_share=mean(sent.judge.among(cascade.fallback)),
        measured_ms=latency(with_retries_ns(arm, verdicts)),
        accepted_ms=latency(with_retries_ns(arm, verdicts.judge.only(cascade.first))),
        escalated_ms=latency(with_retries_ns(arm, verdicts.judge.only(cascade.fallback))),
        predicted=predicted,
    )


def frontier(whole: RunArms) -> list[FrontierPoint]:
    question = whole.index.first_graded()
    if question is None or whole.run.manifest.sweep:
        return []
    choices = []
    for name, arm in whole.arms.items():
        choices += _choices(name, [replay(arm, arm, question).alone(fallback=False)])
    for first, fallback in _chains(whole, choices, question):
        cases = replay(whole.arms[first], whole.arms[fallback], question)
        points = [cases.at(threshold) for threshold in cases.thresholds(_FRONTIER_THRESHOLDS)[1:]]
        choices += _choices(f"{first} → {fallback}", points)
    all_priced = all(choice.cost_per_1000 is not None for choice in choices)
    places = [(each.mean_ms, -each.accuracy, each.cost_per_1000 or 0 if all_priced else 0) for each in choices]
    for choice, is_undominated in zip(choices, undominated(places), strict=True):
        choice.on_frontier = is_undominated
    return choices


def _choices(name: str, points: list[Point]) -> list[FrontierPoint]:
    return [
        FrontierPoint(
            name=name,
            threshold=point.threshold,
            mean_ms=point.mean_ms,
            accuracy=point.accuracy,
            cost_per_1000=point.cost_per_1000,
        )
        for point in points
        if point.mean_ms is not None and point.accuracy is not None
    ]


def _chains(whole: RunArms, alone: list[FrontierPoint], question: int) -> list[tuple[str, str]]:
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
