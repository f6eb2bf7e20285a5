"""A run's comparisons as sentences. Each is one of three: different, the same within a margin, or unsure."""

from collections.abc import Callable
from itertools import pairwise

from msgspec import Struct

from jevtime.analysis.changes import Change
from jevtime.analysis.pairs import Pair
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.factors import grid_lines
from jevtime.report.text.remedies import to_settle


class _Phrases(Struct, frozen=True):
    better: str
    same: str
    unsure: str


_ACCURACY = _Phrases(
    better="{best} is more accurate than {others}.",
    same="{best} is the same in accuracy as {others}, within {margin}.",
    unsure="Unsure whether {best} differs in accuracy from {others}.",
)


def conclusions(summary: Summary) -> list[str]:
    factors = [line for name, grid in summary.grids.items() for line in grid_lines(name, grid)]
    return _between_arms(summary) + factors


def _between_arms(summary: Summary) -> list[str]:
    """Against other arms, a grid is represented by its fastest and by its most accurate."""
    grid_of = {arm: grid for grid in summary.grids.values() for arm in grid.arms}
    by_speed = [arm for arm in summary.by_speed if arm not in grid_of or arm == grid_of[arm].fastest]
    pairs = {(pair.a, pair.b): pair for pair in summary.pairs}
    speeds = [pairs.get((slower, faster)) or pairs[faster, slower] for faster, slower in pairwise(by_speed)]
    sentences = [_speed(pair, summary) for pair in speeds]
    settling = to_settle("speed", [pair.remedy for pair in speeds])
    if (best := summary.most_accurate) is not None:
        left_out = {arm for arm, grid in grid_of.items() if arm != grid.most_accurate or best in grid.arms} - {best}
        rivals = _rivals(best, summary, lambda pair: pair.accuracy)
        rivals = {name: change for name, change in rivals.items() if name not in left_out}
        sentences += _best_against(best, rivals, _ACCURACY)
        settling += to_settle("accuracy", [change.remedy for change in rivals.values()])
    return sentences + settling


def in_time_conclusions(summary: Summary) -> list[str]:
    if (best := summary.most_in_time) is None:
        return []
    deadline = summary.arms[best].deadline
    topic = "right and on time" if deadline and deadline.right_on_time is not None else "on time"
    phrases = _Phrases(
        better=f"{{best}} is {topic} more often than {{others}}.",
        same=f"{{best}} is {topic} as often as {{others}}, within {{margin}}.",
        unsure=f"Unsure whether {{best}} is {topic} more often than {{others}}.",
    )
    rivals = _rivals(best, summary, lambda pair: pair.in_time)
    return _best_against(best, rivals, phrases) + to_settle("that", [change.remedy for change in rivals.values()])


def _speed(pair: Pair, summary: Summary) -> str:
    if not pair.median_ratio:
        return f"{pair.a} and {pair.b} answered no case in common, so their speeds cannot be compared."
    slower, faster, ratio, interval = pair.a, pair.b, pair.median_ratio, pair.median_ratio_ci
    if ratio < 1:
        slower, faster, ratio = faster, slower, 1 / ratio
        interval = interval and (1 / interval[1], 1 / interval[0])
    spread = f"95% interval {words.between(interval, words.times)}" if interval else "too few cases for an interval"
    cases = ""
    if pair.common_cases < min(summary.run.cases, max(summary.arms[name].assigned for name in (slower, faster))):
        cases = f", on the {pair.common_cases:,} cases that both answered"
    if pair.speed == "same":
        margin = words.rounded_up(pair.same_within or 0, "%")
        return f"{slower} and {faster} are the same in speed, within {margin}{cases}."
    if pair.speed == "unsure":
        return f"Unsure whether {slower} is slower than {faster} ({words.times(ratio)}x; {spread}){cases}."
    return f"{slower} takes {words.times(ratio)}x as long as {faster} ({spread}){cases}."


def _rivals(best: str, summary: Summary, change_of: Callable[[Pair], Change | None]) -> dict[str, Change]:
    own_pairs = (pair for pair in summary.pairs if best in (pair.a, pair.b))
    return {pair.b if pair.a == best else pair.a: change for pair in own_pairs if (change := change_of(pair))}


def _best_against(best: str, rivals: dict[str, Change], phrases: _Phrases) -> list[str]:
    """The arm that scored highest, against each of the others."""
    others: dict[str, list[str]] = {phrases.better: [], phrases.same: [], phrases.unsure: []}
    for name, change in rivals.items():
        phrase = {"same": phrases.same, "unsure": phrases.unsure}.get(change.verdict, phrases.better)
        others[phrase].append(name)
    margin = words.rounded_up(max((change.within or 0 for change in rivals.values()), default=0), " pt")
    return [
        phrase.format(best=best, others=words.listed(names), margin=margin) for phrase, names in others.items() if names
    ]
