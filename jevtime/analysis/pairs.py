"""Two arms of one run, set side by side: in speed, in accuracy and in their answers.

The intervals of all pairs hold together, so that many arms make no more false findings than two.
"""

from collections import Counter

from msgspec import Struct

from jevtime.analysis.agreement import Agreement, ResampledAurocs, agreement
from jevtime.analysis.arms import RunArms
from jevtime.analysis.changes import SAME_SHARE, Change, Conclusion, Measured, Remedy, accuracy_change, conclude
from jevtime.analysis.graded import common
from jevtime.stats.basics import Interval
from jevtime.stats.speeds import SpeedRatio, pair_miss, speed_ratios

_SAME_SPEED = 0.10


class Pair(Struct, frozen=True):
    a: str
    b: str
    median_ratio: float | None  # of the waits for a verdict, a over b, on the cases that both answered
    median_ratio_ci: Interval | None
    speed: Conclusion  # of a against b
    same_within: float | None
    remedy: Remedy | None
    common_cases: int
    took_turns: bool
    accuracy: Change | None  # a less b, on the first question with gold labels
    agreement: dict[str, Agreement]


def pairs(whole: RunArms) -> list[Pair]:
    if len(whole.arms) < 2:
        return []
    scored = {name: arm.scored for name, arm in whole.arms.items()}
    aurocs = ResampledAurocs(whole.resamples)
    miss = pair_miss(whole.run, len(scored))
    return [_pair(whole, speed, miss, aurocs) for speed in speed_ratios(whole.run, whole.run.manifest.scenario, scored)]


def _pair(whole: RunArms, speed: SpeedRatio, miss: float, aurocs: ResampledAurocs) -> Pair:
    of_a = whole.arms[speed.a].first_decisions.graded
    of_b = whole.arms[speed.b].first_decisions.graded
    measured = Measured(a=1, b=speed.ratio, scale="ratio", estimate=speed.estimate)
    if whole.run.manifest.sweep:  # a median over several loads describes none of them
        measured = Measured(a=None, b=None, scale="ratio", estimate=None)
    in_speed = conclude(measured, miss, margin=_SAME_SPEED, is_time=True)
    in_accuracy = None
    if (graded := whole.index.first_graded()) is not None:
        in_a, in_b = common(of_a[graded].cases, of_b[graded].cases)
        in_accuracy = conclude(accuracy_change(of_b[graded].where(in_b), of_a[graded].where(in_a)), miss, SAME_SHARE)
    return Pair(
        a=speed.a,
        b=speed.b,
        median_ratio=measured.b,
        median_ratio_ci=in_speed.ci,
        speed=in_speed.verdict,
        same_within=in_speed.within,
        remedy=in_speed.remedy,
        common_cases=speed.common_cases,
        took_turns=speed.took_turns,
        accuracy=in_accuracy,
        agreement={
            name: agreement(of_a[number], of_b[number], aurocs) for number, name in enumerate(whole.index.questions)
        },
    )


def by_speed(compared: list[Pair]) -> list[str]:
    """By how many others each is slower than on their common cases, since an arm's own median may be of easier ones."""
    slower_than: dict[str, int] = {}
    for pair in compared:
        if pair.median_ratio:
            slower_than[pair.b] = slower_than.get(pair.b, 0) + (pair.median_ratio < 1)
            slower_than[pair.a] = slower_than.get(pair.a, 0) + (pair.median_ratio >= 1)
    return sorted(slower_than, key=slower_than.__getitem__)


def most_accurate(compared: list[Pair]) -> str | None:
    wins = Counter[str]()
    for pair in compared:
        if pair.accuracy and pair.accuracy.change is not None:
            wins[pair.a if pair.accuracy.change > 0 else pair.b] += 1
    return max(wins, key=wins.__getitem__, default=None)
