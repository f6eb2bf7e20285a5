"""Two arms of one run, set side by side: in speed, in accuracy and in their answers.

The intervals of all pairs hold together, so that many arms make no more false findings than two.
"""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.agreement import Agreement, ResampledAurocs, agreement
from jevtime.analysis.arms import RunArms
from jevtime.analysis.changes import SAME_SHARE, Change, Conclusion, Measured, Remedy, accuracy_change, conclude
from jevtime.analysis.deadline import change_in_time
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
    in_time: Change | None  # the same for being right and on time, or without gold labels for being on time
    agreement: dict[str, Agreement] = {}  # by question, once `with_agreement` has added it


def pairs(whole: RunArms) -> list[Pair]:
    if len(whole.arms) < 2:
        return []
    scored = {name: arm.scored for name, arm in whole.arms.items()}
    miss = pair_miss(whole.run, whole.run.manifest.scenario, len(scored))
    return [_pair(whole, speed, miss) for speed in speed_ratios(whole.run, whole.run.manifest.scenario, scored)]


def _pair(whole: RunArms, speed: SpeedRatio, miss: float) -> Pair:
    of_a = whole.arms[speed.a].first_decisions.graded
    of_b = whole.arms[speed.b].first_decisions.graded
    measured = Measured(a=1, b=speed.ratio, scale="ratio", estimate=speed.estimate)
    if whole.run.manifest.sweep:  # a median over several loads describes none of them
        measured = Measured(a=None, b=None, scale="ratio", estimate=None)
    in_speed = conclude(measured, miss, margin=_SAME_SPEED, is_time=True)
    graded = whole.index.first_graded()
    deadline_ms = None if whole.run.manifest.sweep else whole.run.manifest.scenario.load.deadline_ms
    if graded is not None and deadline_ms is not None:
        miss /= 2  # they share the half that is not the medians'
    in_accuracy = in_time = None
    if deadline_ms is not None:
        a, b = (whole.arms[name].waits for name in (speed.a, speed.b))
        measured_in_time = change_in_time(
            b, a, deadline_ms, must_be_right=graded is not None, separation=speed.separation
        )
        in_time = conclude(measured_in_time, miss, SAME_SHARE)
    has_verdicts = any(len(whole.arms[name].scored.headline) for name in (speed.a, speed.b))
    if graded is not None and has_verdicts:
        in_a, in_b = common(of_a[graded].cases, of_b[graded].cases)
        in_accuracy = conclude(accuracy_change(of_b[graded].where(in_b), of_a[graded].where(in_a)), miss, SAME_SHARE)
    return Pair(
        a=speed.a,
        b=speed.b,
        median_ratio=measured.b,
        median_ratio_ci=in_speed.ci,
        speed=in_speed.verdict,
        same_within=in_speed.within,
        remedy=_remedy(in_speed, speed),
        common_cases=speed.common_cases,
        took_turns=speed.separation.took_turns,
        accuracy=in_accuracy,
        in_time=in_time,
    )


def with_agreement(whole: RunArms, compared: list[Pair]) -> list[Pair]:
    """With many arms this is half of a summary's work, and the usual report shows none of it."""
    if not compared:
        return []
    aurocs = ResampledAurocs(whole.resamples)
    completed = []
    for pair in compared:
        of_a, of_b = (whole.arms[name].first_decisions.graded for name in (pair.a, pair.b))
        by_question = zip(whole.index.questions, of_a, of_b, strict=True)
        completed.append(replace(pair, agreement={name: agreement(a, b, aurocs) for name, a, b in by_question}))
    return completed


def by_speed(compared: list[Pair]) -> list[str]:
    """By how many others each is slower than on their common cases, since an arm's own median may be of easier ones."""
    slower_than: dict[str, int] = {}
    for pair in compared:
        if pair.median_ratio:
            slower_than[pair.b] = slower_than.get(pair.b, 0) + (pair.median_ratio < 1)
            slower_than[pair.a] = slower_than.get(pair.a, 0) + (pair.median_ratio >= 1)
    return sorted(slower_than, key=slower_than.__getitem__)


def highest(compared: list[Pair], change_of: Callable[[Pair], Change | None]) -> str | None:
    """The arm that scored above the most others, among those that no other is surely above."""
    wins = Counter[str]()
    beaten = set()
    for pair in compared:
        if (change := change_of(pair)) and change.change is not None:
            winner, loser = (pair.a, pair.b) if change.change > 0 else (pair.b, pair.a)
            wins[winner] += 1
            if change.verdict in ("higher", "lower"):
                beaten.add(loser)
    return max((arm for arm in wins if arm not in beaten), key=wins.__getitem__, default=None)


def _remedy(in_speed: Change, speed: SpeedRatio) -> Remedy | None:
    """Turns cancel only the drift of a server that the arms share."""
    has_had_turns = speed.separation.took_turns and speed.separation.shared != "server"
    return Remedy("time") if has_had_turns and in_speed.remedy == Remedy("turns") else in_speed.remedy
