"""What each factor of a grid does.

Two values of a factor are compared between arms that differ in nothing else, and those comparisons are averaged.
The value that others are held against is chosen by the data, so the intervals hold for every two values at once.
Half of a report's chance of a false finding goes to speed. Accuracy, coverage and dependence share the other half.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData, RunArms
from jevtime.analysis.case_values import CaseValues, mean_difference, right_answers, verdicts_given
from jevtime.analysis.changes import SAME_SHARE, Change, Measured, conclude
from jevtime.analysis.pairs import Pair, by_speed, highest
from jevtime.analysis.standings import Standings, standings
from jevtime.stats.changes import QuantileSamples, on_common_cases
from jevtime.stats.contrasts import Contrast, difference, mean_contrast, median_contrast
from jevtime.stats.estimates import shared_miss
from jevtime.stats.speeds import pair_miss, separation

_SAME_SPEED = 0.10
_OTHER_FINDINGS = 3  # accuracy, coverage and dependence


class Dependence(Struct, frozen=True):
    """Another factor, and the ratio at the two of its values where it is lowest and highest."""

    factor: str
    ratios: dict[str, float]


class SpeedEffect(Struct, frozen=True):
    value: str
    against: str
    ratio: Change  # of the median waits for a verdict
    is_on_all_cases: bool  # and not only on those that both arms answered
    depends_on: list[Dependence]


class ShareEffect(Struct, frozen=True):
    value: str
    against: str
    difference: Change


class Factor(Struct, frozen=True):
    speed: list[SpeedEffect]  # each value against the fastest
    accuracy: list[ShareEffect]  # each against the best
    coverage: list[ShareEffect]


class GridSummary(Struct, frozen=True):
    arms: list[str]
    factors: dict[str, Factor]
    standings: Standings
    fastest: str | None  # these two as they scored here
    most_accurate: str | None


class _Grid:
    """The arms of one grid that decided something."""

    def __init__(self, arms: list[ArmData]) -> None:
        self.arms = arms
        self._by_values = {frozenset(arm.settings.varied.items()): arm for arm in arms}
        values = {key: list(dict.fromkeys(arm.settings.varied[key] for arm in arms)) for key in arms[0].settings.varied}
        self.values = {key: own for key, own in values.items() if len(own) > 1}

    def matched(self, key: str, value: str, against: str) -> Iterator[tuple[ArmData, ArmData]]:
        """The arms with `value`, each with the one that differs only in having `against`."""
        for arm in self.arms:
            twin = self._by_values.get(frozenset((arm.settings.varied | {key: against}).items()))
            if twin and arm.settings.varied[key] == value:
                yield arm, twin


class _Effects:
    """What the grids of one run share: each arm's numbers, and the chance of a false finding."""

    def __init__(self, whole: RunArms, grids: list[_Grid], pairs: list[Pair]) -> None:
        arms = [arm for grid in grids for arm in grid.arms]
        self._scenario = whole.run.manifest.scenario
        self._samples = QuantileSamples(whole.resamples, share=0.5)
        self._waits = {arm.name: arm.scored.waits("to_verdict", whole.run) for arm in arms}
        self._right = {arm.name: right for arm in arms if (right := right_answers(arm))}
        self._verdicts = {arm.name: verdicts_given(arm) for arm in arms}
        self._log_ratios = {(pair.a, pair.b): math.log(pair.median_ratio) for pair in pairs if pair.median_ratio}
        self._log_ratios |= {(b, a): -value for (a, b), value in self._log_ratios.items()}
        counts = [[math.comb(len(values), 2) for values in grid.values.values()] for grid in grids]
        effects = sum(map(sum, counts))
        dependences = sum(one * other for own in counts for one, other in combinations(own, 2))
        self._speed_miss = shared_miss(effects, has_other_figures=True)
        self._share_miss = shared_miss(effects * _OTHER_FINDINGS, has_other_figures=True)
        self._dependence_miss = shared_miss(dependences * _OTHER_FINDINGS, has_other_figures=True)

    def factor(self, grid: _Grid, key: str) -> Factor:
        fastest = self._fastest(grid, key)
        return Factor(
            speed=[self._speed(grid, key, value, fastest) for value in grid.values[key] if value != fastest],
            accuracy=self._shares(grid, key, self._right) if self._right else [],
            coverage=self._shares(grid, key, self._verdicts),
        )

    def _fastest(self, grid: _Grid, key: str) -> str:
        """On common cases. A value that can be compared with no other comes last."""

        def slowness(value: str) -> float:
            matches = (match for other in grid.values[key] for match in grid.matched(key, value, other))
            ratios = [self._log_ratios[a.name, b.name] for a, b in matches if (a.name, b.name) in self._log_ratios]
            return sum(ratios) / len(ratios) if ratios else math.inf

        return min(grid.values[key], key=slowness)

    def _speed(self, grid: _Grid, key: str, value: str, against: str) -> SpeedEffect:
        contrasts: dict[ArmData, Contrast] = {}
        is_on_all_cases = True
        for arm, twin in grid.matched(key, value, against):
            own, twins = self._waits[arm.name], self._waits[twin.name]
            top, bottom = on_common_cases(own, twins)
            is_on_all_cases &= len(np.unique(top.cases)) == len(np.union1d(own.cases, twins.cases))
            apartness = separation(arm.run, self._scenario, (arm.name, twin.name), top, bottom)
            if contrast := median_contrast(top, bottom, self._samples, apartness):
                contrasts[arm] = contrast
        estimate = mean_contrast(list(contrasts.values())).estimate() if contrasts else None
        measured = Measured(a=None, b=None, scale="ratio", estimate=estimate)
        dependences = (self._dependence(contrasts, other) for other in grid.values if other != key)
        return SpeedEffect(
            value=value,
            against=against,
            ratio=conclude(measured, self._speed_miss, margin=_SAME_SPEED, is_time=True),
            is_on_all_cases=is_on_all_cases,
            depends_on=list(filter(None, dependences)),
        )

    def _dependence(self, contrasts: dict[ArmData, Contrast], other: str) -> Dependence | None:
        """Only one that is sure, and large enough to matter."""
        by_value: defaultdict[str, list[Contrast]] = defaultdict(list)
        for arm, contrast in contrasts.items():
            by_value[arm.settings.varied[other]].append(contrast)
        if len(by_value) < 2:
            return None
        means = {value: mean_contrast(own) for value, own in by_value.items()}
        low, *_, high = sorted(means, key=lambda value: means[value].value)
        gap = difference(means[high], means[low]).estimate()
        if gap is None or gap.value <= math.log1p(_SAME_SPEED) or gap.interval(self._dependence_miss)[0] <= 0:
            return None
        return Dependence(factor=other, ratios={value: math.exp(means[value].value) for value in (low, high)})

    def _shares(self, grid: _Grid, key: str, flags: dict[str, CaseValues]) -> list[ShareEffect]:
        def share(value: str) -> float:
            own = [flags[arm.name].values for arm in grid.arms if arm.settings.varied[key] == value]
            return float(sum(each.sum() for each in own) / max(1, sum(map(len, own))))

        best = max(grid.values[key], key=share)
        effects = []
        for value in grid.values[key]:
            if value != best and (matches := list(grid.matched(key, value, best))):
                tops = [flags[arm.name] for arm, _ in matches]
                bottoms = [flags[twin.name] for _, twin in matches]
                change = conclude(mean_difference(tops, bottoms), self._share_miss, SAME_SHARE)
                effects.append(ShareEffect(value=value, against=best, difference=change))
        return effects


def grid_summaries(whole: RunArms, pairs: list[Pair]) -> dict[str, GridSummary]:
    """A sweep has none, since a median over several loads describes none of them."""
    members: defaultdict[str, list[ArmData]] = defaultdict(list)
    for arm in whole.arms.values():
        if arm.settings.grid and len(arm.scored.decided):
            members[arm.settings.grid].append(arm)
    grids = {name: _Grid(arms) for name, arms in members.items() if len(arms) > 1}
    if not grids or whole.run.manifest.sweep:
        return {}
    effects = _Effects(whole, list(grids.values()), pairs)
    miss = pair_miss(whole.run, whole.run.manifest.scenario, len(whole.arms))
    summaries = {}
    for name, grid in grids.items():
        names = [arm.name for arm in grid.arms]
        within = [pair for pair in pairs if pair.a in names and pair.b in names]
        summaries[name] = GridSummary(
            arms=names,
            factors={key: effects.factor(grid, key) for key in grid.values},
            standings=standings(grid.arms, within, miss),
            fastest=next(iter(by_speed(within)), None),
            most_accurate=highest(within, lambda pair: pair.accuracy),
        )
    return summaries
