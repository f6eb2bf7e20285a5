"""Right and on time."""

from collections.abc import Iterator

from jevtime.analysis.explain.deadline import Deadline, DeadlinePoint
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, section

_MOST_DEADLINES = 12


def _deadlines(summary: Summary) -> dict[str, Deadline]:
    return {name: arm.deadline for name, arm in summary.in_order() if arm.deadline and not arm.levels}


def in_time(summary: Summary) -> Iterator[Block]:
    deadlines = _deadlines(summary)
    rows = [
        [
            name,
            words.share(each.on_time),
            words.between(each.on_time_ci, words.share),
            words.share(each.right_on_time),
            words.between(each.right_on_time_ci, words.share),
        ]
        for name, each in deadlines.items()
    ]
    if deadlines:
        title = f"Within {words.duration(next(iter(deadlines.values())).ms)}, of all cases"
        yield from section(title, ("judge", "on time", "95% interval", "right and on time", "95% interval"), rows)


def other_deadlines(summary: Summary) -> Iterator[Block]:
    """The curves, thinned to a table."""
    deadlines = _deadlines(summary)
    has_gold = any(each.right_on_time is not None for each in deadlines.values())
    all_ms = sorted({point.ms for each in deadlines.values() for point in each.curve})
    shown_ms = all_ms[::-1][:: len(all_ms) // _MOST_DEADLINES + 1][::-1]

    def cell(curve: list[DeadlinePoint], ms: float) -> str:
        reached = [point.right_on_time if has_gold else point.on_time for point in curve if point.ms <= ms]
        return words.share(reached[-1] if reached else 0)

    rows = ([words.duration(ms), *(cell(each.curve, ms) for each in deadlines.values())] for ms in shown_ms)
    title = f"{'Right and on time' if has_gold else 'On time'}, at other deadlines"
    yield from section(title, ("deadline", *deadlines), rows)
