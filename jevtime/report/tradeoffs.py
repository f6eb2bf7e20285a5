"""Live cascades against their prediction, and the frontier of latency, accuracy and cost."""

import numpy as np
from msgspec import Struct

from jevtime.model.arms import Arm, CascadeArm
from jevtime.report.cascade import Point, replay
from jevtime.report.figures import Latency, Scored, decision_ns, latency
from jevtime.report.verdicts import FirstDecisions
from jevtime.stats.basics import mean, undominated

_FRONTIER_THRESHOLDS = 12


class LiveCascade(Struct, frozen=True):
    first: str
    fallback: str
    threshold: float
    escalated_share: float | None
    accepted_ms: Latency
    escalated_ms: Latency
    predicted: Point | None  # from the two arms' own decisions in this run


class Choice(Struct):
    """An arm, or a cascade at one threshold. Latency is the mean, since a median hides escalations."""

    name: str
    threshold: float | None
    mean_ms: float
    accuracy: float
    cost_per_1000: float | None
    on_frontier: bool = False


def live_cascade(arm: Arm, scored: Scored, decisions: dict[str, FirstDecisions]) -> LiveCascade | None:
    if not isinstance(arm, CascadeArm):
        return None
    predicted = None
    if arm.first in decisions and arm.fallback in decisions:
        predicted = replay(decisions[arm.first], decisions[arm.fallback], 0).at(arm.threshold)
    accepted, escalated = (decision_ns(scored.headline.having("judge", judge)) for judge in (arm.first, arm.fallback))
    share = mean(scored.decided.equals("judge", arm.fallback))
    return LiveCascade(arm.first, arm.fallback, arm.threshold, share, latency(accepted), latency(escalated), predicted)


def frontier(arms: dict[str, Arm], decisions: dict[str, FirstDecisions], question: int) -> list[Choice]:
    """The arms; the thresholds of each live cascade, or else of the fastest confident arm before the most accurate."""
    choices = []

    def add(name: str, point: Point) -> None:
        if point.mean_ms is not None and point.accuracy is not None:
            choices.append(Choice(name, point.threshold, point.mean_ms, point.accuracy, point.cost_per_1000))

    for name, decided in decisions.items():
        add(name, replay(decided, decided, question).alone(fallback=False))
    judges = {(arm.first, arm.fallback) for arm in arms.values() if isinstance(arm, CascadeArm)}
    chains = sorted(chain for chain in judges if set(chain) <= decisions.keys())
    confident = [c for c in choices if not np.isnan(decisions[c.name].marks[question].certainty).all()]
    if not chains and confident:
        fastest, best = min(confident, key=lambda c: c.mean_ms), max(choices, key=lambda c: c.accuracy)
        chains = [(fastest.name, best.name)] if fastest.mean_ms < best.mean_ms else []
    for first, fallback in chains:
        cases = replay(decisions[first], decisions[fallback], question)
        for threshold in cases.thresholds(_FRONTIER_THRESHOLDS)[1:]:
            add(f"{first} → {fallback}", cases.at(threshold))
    priced = all(choice.cost_per_1000 is not None for choice in choices)
    points = [(c.mean_ms, -c.accuracy, (c.cost_per_1000 or 0) * priced) for c in choices]
    for choice, kept in zip(choices, undominated(points), strict=True):
        choice.on_frontier = kept
    return choices
