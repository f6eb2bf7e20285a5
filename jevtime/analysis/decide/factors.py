"""What each factor of a grid does.

Two values of a factor are compared between arms that differ in nothing else, and those comparisons are averaged.
The value that others are held against is chosen by the data, so the intervals hold for every two values at once.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.choice import Advice
from jevtime.analysis.decide.pairs import Contest
from jevtime.analysis.figures.comparison import Change, Difference, alpha_for, conclude, mean_difference
from jevtime.analysis.figures.figure import Figure
from jevtime.stats.error_model import MARGIN_IN_ONE_RUN, SURE
from jevtime.stats.estimate import combine

_OTHER_FINDINGS = 3  # Accuracy, coverage and dependence share the chance of a false finding that speed does not take.


class Dependence(Struct, frozen=True):
    """Another factor, and the ratio at the two of its values where it is lowest and highest."""

    factor: str
    ratios: dict[str, float]


class SpeedEffect(Struct, frozen=True):
    value: str
    against: str
    ratio: Change  # Of the median waits for a verdict, on the cases that both arms answered.
    depends_on: list[Dependence]


class ShareEffect(Struct, frozen=True):
    value: str
    against: str
    difference: Change


class Factor(Struct, frozen=True):
    speed: list[SpeedEffect]  # Each value against the fastest.
    accuracy: list[ShareEffect]  # Each against the best.
    coverage: list[ShareEffect]


class Standings(Struct, frozen=True):
    """A grid's arms in the choice among all of the run's."""

    unbeaten: list[str]  # They are taken.
    in_doubt: list[str]  # They may yet be.
    beaten: list[str]


class GridSummary(Struct, frozen=True):
    arms: list[str]
    factors: dict[str, Factor]
    standings: Standings
    fastest: str | None  # These two are as they scored here.
    most_accurate: str | None


class _Grid:
    def __init__(self, contest: Contest, names: list[str]) -> None:
        self._contest = contest
        self._varied = {name: contest.arms[name].settings.varied for name in names}
        values = {key: list(dict.fromkeys(own[key] for own in self._varied.values())) for key in self._varied[names[0]]}
        self.values = {key: own for key, own in values.items() if len(own) > 1}
        self._counts = [math.comb(len(own), 2) for own in self.values.values()]

    def _differences(self, figure: Figure, key: str, value: str, against: str) -> dict[str, Difference]:
        """Of each arm with `value`, from the one that differs only in having `against`."""
        return {
            name: self._contest.difference(figure, name, twin)
            for name, own in self._varied.items()
            for twin, other in self._varied.items()
            if own[key] == value and other == own | {key: against}
        }

    def _against_best(self, aspect: str, key: str) -> Iterator[tuple[str, str, dict[str, Difference]]]:
        """For each value but the best: itself, the best, and their differences."""
        figure = self._contest.figure(aspect)

        def lead(value: str) -> float:
            """Its mean lead over the other values, on common cases. One that has no such figure comes last."""
            found = (
                each for other in self.values[key] for each in self._differences(figure, key, value, other).values()
            )
            leads = [figure.sign * each.estimate.value for each in found if each.estimate]
            return sum(leads) / len(leads) if leads else -math.inf

        best = max(self.values[key], key=lead)
        for value in self.values[key]:
            if value != best and (found := self._differences(figure, key, value, best)):
                yield value, best, found

    def factor(self, key: str) -> Factor:
        speed = []
        for value, best, found in self._against_best("speed", key):
            ratio = conclude(mean_difference(list(found.values())), alpha_for(sum(self._counts)))
            dependences = (self._dependence(found, other) for other in self.values if other != key)
            speed.append(SpeedEffect(value, best, ratio, list(filter(None, dependences))))
        return Factor(speed, list(self._shares("accuracy", key)), list(self._shares("coverage", key)))

    def _shares(self, aspect: str, key: str) -> Iterator[ShareEffect]:
        for value, best, found in self._against_best(aspect, key):
            change = conclude(mean_difference(list(found.values())), alpha_for(sum(self._counts) * _OTHER_FINDINGS))
            if change.change is not None:
                yield ShareEffect(value, best, change)

    def _dependence(self, found: dict[str, Difference], other: str) -> Dependence | None:
        """Only one that is sure, and large enough to matter."""
        by_value: defaultdict[str, list[Difference]] = defaultdict(list)
        for name, each in found.items():
            by_value[self._varied[name][other]].append(each)
        means = {value: mean for value, own in by_value.items() if (mean := mean_difference(own).estimate)}
        if len(means) < 2:
            return None
        low, *_, high = sorted(means, key=lambda value: means[value].value)
        gap = combine([means[high], means[low]], [1, -1])
        gap = replace(gap, allowance=math.hypot(means[high].allowance, means[low].allowance))
        alpha = alpha_for(_OTHER_FINDINGS * sum(one * other for one, other in combinations(self._counts, 2)))
        if gap.value <= math.log1p(MARGIN_IN_ONE_RUN) or gap.interval(alpha)[0] <= 0:
            return None
        return Dependence(factor=other, ratios={value: math.exp(means[value].value) for value in (low, high)})


def grid_summaries(contest: Contest, advice: Advice) -> dict[str, GridSummary]:
    """A sweep has none, since its arms may be judged at different loads."""
    members: defaultdict[str, list[str]] = defaultdict(list)
    for name, arm in contest.arms.items():
        if arm.settings.grid and len(arm.scored.decided) and not contest.run.manifest.sweep:
            members[arm.settings.grid].append(name)
    return {grid: _summary(contest, advice, names) for grid, names in members.items() if len(names) > 1}


def _summary(contest: Contest, advice: Advice, names: list[str]) -> GridSummary:
    grid = _Grid(contest, names)
    others = [name for name in names if name not in advice.take]
    return GridSummary(
        arms=names,
        factors={key: grid.factor(key) for key in grid.values},
        standings=Standings(
            unbeaten=[name for name in names if name in advice.take],
            in_doubt=[name for name in others if advice.arms[name].sureness > 1 - SURE],
            beaten=[name for name in others if advice.arms[name].sureness <= 1 - SURE],
        ),
        fastest=next((name for name in contest.best_first("speed") if name in names), None),
        most_accurate=next((name for name in contest.best_first("accuracy") if name in names), None),
    )
