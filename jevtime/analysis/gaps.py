"""One arm against a rival in one respect, whichever way round they are asked for."""

from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis import case_values
from jevtime.analysis.arms import ArmData
from jevtime.analysis.case_values import mean_difference
from jevtime.analysis.changes import SAME_SHARE, Change, Conclusion, Remedy, conclude
from jevtime.analysis.pairs import Pair
from jevtime.stats.basics import Interval

Aspect = Literal["speed", "tail", "load", "accuracy", "in_time", "coverage", "cost"]
Standing = Literal["better", "worse", "same", "unsure"]
SAME_COST = 0.10
_MORE_IS_BETTER: dict[Conclusion, Standing] = {
    "faster": "better",
    "higher": "better",
    "slower": "worse",
    "lower": "worse",
    "same": "same",
    "unsure": "unsure",
}
_TURNED: dict[Standing, Standing] = {"better": "worse", "worse": "better"}


class Gap(Struct, frozen=True, kw_only=True):
    aspect: Aspect
    arm: str
    rival: str
    standing: Standing  # of the arm
    change: float | None = None  # in speed, its time over the rival's; in a share, its own less the rival's
    ci: Interval | None = None
    within: float | None = None  # where they are the same
    remedy: Remedy | None = None
    common_cases: int | None = None  # in speed: those that both answered

    def turned(self) -> "Gap":
        def inverse(value: float) -> float:
            return -value if self.aspect != "speed" else 1 / value if value else float("inf")

        return replace(
            self,
            arm=self.rival,
            rival=self.arm,
            standing=_TURNED.get(self.standing, self.standing),
            change=self.change and inverse(self.change),
            ci=self.ci and (inverse(self.ci[1]), inverse(self.ci[0])),
        )


class Gaps:
    """Those that are measured case for case. A gap is None where the run does not have that figure."""

    def __init__(self, arms: dict[str, ArmData], pairs: list[Pair], miss: float) -> None:
        self._pairs = {(pair.a, pair.b): pair for pair in pairs}
        self._miss = miss
        self._verdicts = cache(lambda name: case_values.verdicts_given(arms[name]))
        self._costs = cache(lambda name: case_values.costs(arms[name]))

    def in_pair(self, aspect: Literal["speed", "accuracy", "in_time"], arm: str, rival: str) -> Gap | None:
        if (pair := self._pairs.get((arm, rival))) is None:
            gap = self.in_pair(aspect, arm=rival, rival=arm)
            return gap and gap.turned()
        if aspect != "speed":
            change = pair.accuracy if aspect == "accuracy" else pair.in_time
            return _of_change(aspect, arm, rival, change) if change and change.change is not None else None
        return Gap(
            aspect=aspect,
            arm=arm,
            rival=rival,
            standing=_MORE_IS_BETTER[pair.speed],
            change=pair.median_ratio,
            ci=pair.median_ratio_ci,
            within=pair.same_within,
            remedy=pair.remedy,
            common_cases=pair.common_cases,
        )

    def in_coverage(self, arm: str, rival: str) -> Gap | None:
        """None where neither ever failed."""
        own, other = self._verdicts(arm), self._verdicts(rival)
        if own.values.all() and other.values.all():
            return None
        return _of_change("coverage", arm, rival, conclude(mean_difference([own], [other]), self._miss, SAME_SHARE))

    def in_cost_by_use(self, arm: str, rival: str) -> Standing | None:
        """None where neither has a cost."""
        own, other = self._costs(arm), self._costs(rival)
        if not (own and other):
            return "unsure" if own or other else None
        dearer = max(own.values.mean(), other.values.mean())
        if not dearer:
            return "same"
        saving = mean_difference(
            [replace(other, values=other.values / dearer)], [replace(own, values=own.values / dearer)]
        )
        return _MORE_IS_BETTER[conclude(saving, self._miss, SAME_COST).verdict]


def _of_change(aspect: Aspect, arm: str, rival: str, change: Change) -> Gap:
    return Gap(
        aspect=aspect,
        arm=arm,
        rival=rival,
        standing=_MORE_IS_BETTER[change.verdict],
        change=change.change,
        ci=change.ci and (max(-1.0, change.ci[0]), min(1.0, change.ci[1])),  # shares differ by no more
        within=change.within,
        remedy=change.remedy,
    )
