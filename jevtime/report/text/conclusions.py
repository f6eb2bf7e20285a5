"""A run's comparisons as sentences. Each is one of three: different, the same within a margin, or unsure."""

from itertools import pairwise

from jevtime.analysis.changes import Remedy
from jevtime.analysis.pairs import Pair
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.factors import grid_lines
from jevtime.report.text.remedies import greatest, remedy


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
    remedies = [pair.remedy for pair in speeds]
    if summary.most_accurate is not None:
        best = summary.most_accurate
        left_out = {arm for arm, grid in grid_of.items() if arm != grid.most_accurate or best in grid.arms} - {best}
        rivals = [pair for pair in summary.pairs if best in (pair.a, pair.b) and pair.accuracy]
        rivals = [pair for pair in rivals if left_out.isdisjoint((pair.a, pair.b))]
        sentences += _accuracy(best, rivals)
        sentences += _to_settle("speed", remedies)
        return sentences + _to_settle("accuracy", [pair.accuracy.remedy for pair in rivals if pair.accuracy])
    return sentences + _to_settle("speed", remedies)


def _to_settle(topic: str, remedies: list[Remedy | None]) -> list[str]:
    return [f"To settle {topic}, {remedy(each)}." for each in greatest(remedies)]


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


def _accuracy(best: str, rivals: list[Pair]) -> list[str]:
    """The arm that scored highest, against each of the others."""
    worse, same, unsure = [], [], []
    widest = 0.0
    for pair in rivals:
        assert pair.accuracy
        other = pair.b if pair.a == best else pair.a
        if pair.accuracy.verdict == "same":
            same.append(other)
            widest = max(widest, pair.accuracy.within or 0)
        elif pair.accuracy.verdict == ("higher" if pair.a == best else "lower"):
            worse.append(other)
        else:
            unsure.append(other)
    sentences = []
    if worse:
        sentences.append(f"{best} is more accurate than {words.listed(worse)}.")
    if same:
        sentences.append(
            f"{best} is the same in accuracy as {words.listed(same)}, within {words.rounded_up(widest, ' pt')}."
        )
    if unsure:
        sentences.append(f"Unsure whether {best} differs in accuracy from {words.listed(unsure)}.")
    return sentences
