"""The arms of one run against each other. Their intervals hold together, so many arms make few false findings."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations

from msgspec import Struct

from jevtime.analysis.decide.capacity import capacity
from jevtime.analysis.explain.agreement import Agreement
from jevtime.analysis.figures.comparison import Change, Conclusion, Remedy, Standing, alpha_for, conclude, difference
from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.sides import Sides
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.sample import RunSamples
from jevtime.stats.basics import Interval


class Pair(Struct, frozen=True):
    a: str
    b: str
    median_ratio: float | None  # Of the waits for a verdict, a over b, on the cases that both answered.
    median_ratio_ci: Interval | None
    mean_ratio: float | None
    speed: Conclusion  # Of a against b: by the medians or, where those show no difference, by the means.
    same_within: float | None
    remedy: Remedy | None
    common_cases: int
    took_turns: bool
    same_answers: bool  # They gave the same answer to every question on every common case.
    accuracy: Change | None  # It is a less b, over all graded questions.
    in_time: Change | None  # The same for being right and on time, or without gold labels for being on time.
    agreement: dict[str, Agreement] = {}  # By question. Only a summary in full has it.


class Gap(Struct, frozen=True, kw_only=True):
    """One arm against a rival in one respect."""

    aspect: str
    figure: str
    arm: str
    rival: str
    standing: Standing  # Of the arm.
    values: tuple[float | None, float | None]  # The arm's and the rival's.
    change: float | None  # A ratio, or for a share a difference.
    ci: Interval | None
    within: float | None
    remedy: Remedy | None


class Contest:
    """A run's arms, each at the load at which it is judged."""

    def __init__(self, whole: RunSamples) -> None:
        self.run = whole.run
        self.arms = {name: capacity(arm).judged for name, arm in whole.arms.items()}
        self.alpha = alpha_for(math.comb(len(self.arms), 2))
        self.respects = {
            "accuracy": FIGURES["overall_accuracy"],
            "in_time": FIGURES["overall_right_on_time" if whole.index.graded_questions else "on_time"],
            "coverage": FIGURES["coverage"],
            "cost": FIGURES["cost_per_1000"],
            "speed": FIGURES["median"],
            "tail": FIGURES["p95"],
            "load": FIGURES["slo_rate"],
        }
        self.sides = cache(lambda arm, rival: Sides([self.arms[rival]], self.arms[arm]))
        self.difference = cache(lambda figure, arm, rival: difference(figure, self.sides(arm, rival)))
        self.change = cache(lambda figure, arm, rival: conclude(self.difference(figure, arm, rival), self.alpha))

    def figure(self, aspect: str) -> Figure:
        """Any figure of the table may be a respect under its own name."""
        return self.respects.get(aspect) or FIGURES[aspect]

    def gap(self, aspect: str, arm: str, rival: str) -> Gap:
        """A median cannot see that a few decisions take very long, so the means decide where the medians do not."""
        figure = self.figure(aspect)
        change = self.change(figure, arm, rival)
        if aspect == "speed" and change.standing in ("same", "unsure"):
            of_means = self.change(FIGURES["mean"], arm, rival)
            if of_means.standing in ("better", "worse"):
                figure, change = FIGURES["mean"], of_means
        return Gap(
            aspect=aspect,
            figure=figure.name,
            arm=arm,
            rival=rival,
            standing=change.standing,
            values=(change.b, change.a),
            change=change.change,
            ci=change.ci,
            within=change.within,
            remedy=change.remedy,
        )

    def best_first(self, aspect: str) -> list[str]:
        """The arms that gave verdicts and have that figure, as they scored."""
        figure = self.figure(aspect)
        estimates = {
            name: each for name, arm in self.arms.items() if arm.has_verdicts and (each := figure.estimate(arm))
        }
        return sorted(estimates, key=lambda name: -figure.sign * estimates[name].value)

    def pairs(self) -> Iterator[Pair]:
        for b, a in combinations(self.arms, 2):
            median = self.change(FIGURES["median"], a, b)
            speed = self.change(FIGURES[self.gap("speed", a, b).figure], a, b)
            accuracy, in_time = (self.change(self.respects[aspect], a, b) for aspect in ("accuracy", "in_time"))
            yield Pair(
                a=a,
                b=b,
                median_ratio=median.change,
                median_ratio_ci=median.ci,
                mean_ratio=self.change(FIGURES["mean"], a, b).change,
                speed=speed.verdict,
                same_within=speed.within,
                remedy=speed.remedy,
                common_cases=self.sides(a, b).common_cases(only_answered=True),
                took_turns=self.sides(a, b).took_turns,
                same_answers=accuracy.change == 0 and self.sides(a, b).have_same_answers(),
                accuracy=None if accuracy.change is None else accuracy,
                in_time=None if in_time.change is None else in_time,
            )

    def widest_margin(self) -> float:
        """Half the width of the widest interval of a ratio of medians, as a share. Of one arm, that of its median."""
        intervals = [self.change(FIGURES["median"], a, b).ci for b, a in combinations(self.arms, 2)]
        if not intervals:
            estimate = FIGURES["median"].estimate(next(iter(self.arms.values())))
            intervals = [estimate.interval() if estimate else None]
        return max(
            math.sqrt(each[1] / each[0]) - 1 if each and 0 < each[0] < math.inf else math.inf for each in intervals
        )
