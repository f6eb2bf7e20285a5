"""A run's arms in each respect that a choice weighs: how they scored, and which gaps between them are real.

Speed and shares are compared case for case. The other figures are compared by their bounds, which must lie well apart.
"""

import math
from functools import cache

from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.arms import RunArms
from jevtime.analysis.bounds import WELL_APART, bounded, rates_held
from jevtime.analysis.gaps import SAME_COST, Aspect, Gap, Gaps, Standing
from jevtime.analysis.pairs import Pair, by_speed
from jevtime.stats.holding import USUAL_FAILURES
from jevtime.stats.speeds import pair_miss


class _Range(Struct, frozen=True):
    """A figure, and where its truth may lie."""

    value: float
    low: float
    high: float


class Contest:
    def __init__(self, whole: RunArms, arms: dict[str, ArmSummary], pairs: list[Pair]) -> None:
        self.whole = whole
        self.arms = arms
        self.is_sweep = whole.run.manifest.sweep is not None
        self.answering = [name for name, arm in arms.items() if arm.outcomes["compliant"]]
        self._by_speed = by_speed(pairs)
        self._gaps = Gaps(whole.arms, pairs, pair_miss(whole.run, whole.run.manifest.scenario, len(arms)))
        self._range = cache(self._measure_range)
        self.gap = cache(self._gap)
        self.failing = [name for name in self.answering if self._is_failing(name)]

    def _is_failing(self, name: str) -> bool:
        """It stopped, or gave far fewer verdicts than the arm that gave the most."""
        arm = self.arms[name]
        if arm.stopped or self.is_sweep:  # a sweep overloads its arms on purpose
            return arm.stopped
        best = next(other for other in self.best_first("coverage") if not self.arms[other].stopped)
        most = self.arms[best].coverage or 0
        if round(most - (arm.coverage or 0), 9) <= USUAL_FAILURES:
            return False
        all_fail_often = most < 1 - USUAL_FAILURES  # then chance alone could set them that far apart
        return not all_fail_often or self.if_worse("coverage", name, best) is not None

    def if_worse(self, aspect: Aspect, arm: str, rival: str) -> Gap | None:
        """The gap, where the arm is surely the worse."""
        gap = None if arm == rival else self.gap(aspect, arm, rival)
        return gap if gap and gap.standing == "worse" else None

    def may_win(self, aspect: Aspect, name: str) -> bool:
        """Nothing wins by failing. In the shares, a missing verdict already counts against the arm."""
        if aspect in ("accuracy", "in_time"):
            return not self.arms[name].stopped
        return name not in self.failing

    def best_first(self, aspect: Aspect) -> list[str]:
        """The arms that have that figure, as they scored."""
        scores = {name: score for name in self.answering if (score := self._score(aspect, name)) is not None}
        return sorted(scores, key=scores.__getitem__)

    def _score(self, aspect: Aspect, name: str) -> float | None:
        """Lower is better."""
        arm = self.arms[name]
        match aspect:
            case "speed" if name in self._by_speed:
                return self._by_speed.index(name)
            case "speed":  # it shares no case with another
                median = arm.latency_ms.compliant.median
                return median and len(self._by_speed) + median
            case "accuracy" | "in_time" | "coverage":
                share = {"accuracy": arm.accuracy(), "in_time": arm.in_time(), "coverage": arm.coverage}[aspect]
                return share and -share
        own = self._range(aspect, name)
        if own is None:
            return None
        return -own.value if aspect == "load" else own.value

    def _gap(self, aspect: Aspect, arm: str, rival: str) -> Gap | None:
        match aspect:
            case "speed" | "accuracy" | "in_time":
                return self._gaps.in_pair(aspect, arm, rival)
            case "coverage":
                return self._gaps.in_coverage(arm, rival)
        own, other = self._range(aspect, arm), self._range(aspect, rival)
        if not (own and other):
            return None
        if aspect == "cost":
            standing = self._in_cost(arm, rival, own, other)
        elif aspect == "load":  # the one that missed a rate that the other held
            standing = "better" if own.low >= other.high else "worse" if other.low >= own.high else "unsure"
        else:
            standing = _by_ranges(own, other, apart=WELL_APART)
        return Gap(aspect=aspect, arm=arm, rival=rival, standing=standing)

    def _in_cost(self, arm: str, rival: str, own: _Range, other: _Range) -> Standing:
        both = self.arms[arm], self.arms[rival]
        follows_speed = any(each.cost_per_hour for each in both) and not self.is_sweep
        standing = _by_ranges(own, other, apart=WELL_APART if follows_speed else 1 + SAME_COST)
        if standing != "unsure":
            return standing
        if max(own.high, other.high) <= (1 + SAME_COST) * min(own.low, other.low):
            return "same"
        if follows_speed or self.is_sweep or any(each.cost_is_lower_bound for each in both):
            return "unsure"
        return self._gaps.in_cost_by_use(arm, rival) or "unsure"

    def _measure_range(self, aspect: Aspect, name: str) -> _Range | None:
        arm = self.arms[name]
        if aspect == "load":
            return _load_held(arm)
        if self.is_sweep:
            return _cost_at_load_held(arm)
        figure = bounded(self.whole.arms[name], arm, "cost_per_1000" if aspect == "cost" else "p95")
        if figure.value is None or figure.interval is None:
            return None
        return _Range(value=figure.value, low=figure.interval[0], high=figure.interval[1])


def _by_ranges(own: _Range, other: _Range, apart: float) -> Standing:
    """Lower is better."""
    if own.high * apart < other.low:
        return "better"
    return "worse" if other.high * apart < own.low else "unsure"


def _load_held(arm: ArmSummary) -> _Range | None:
    if (rates := rates_held(arm)) is None:
        return None
    held, missed = rates
    return _Range(value=held, low=held, high=missed)


def _cost_at_load_held(arm: ArmSummary) -> _Range | None:
    """It may hold more than was shown, which would spread an hourly price further."""
    load, level, cost = _load_held(arm), arm.held_level(), arm.compared_cost()
    if load is None or level is None or cost is None:
        return None
    if arm.sizing and arm.sizing.replicas is None and load.value < arm.sizing.need_per_s:
        return None  # a service that was not shown to hold the rate that is needed
    least = cost
    if arm.cost_per_hour and arm.sizing and arm.sizing.replicas:
        least = cost * max(1, math.ceil(arm.sizing.need_per_s / load.high)) / arm.sizing.replicas
    elif arm.cost_per_hour:
        least = cost * load.low / load.high
    return _Range(value=cost, low=least, high=math.inf if level.cost_is_lower_bound else cost)
