"""Differences on their intervals: between the arms of a run, and between two runs."""

import math
from collections.abc import Iterator, Mapping

from jevtime.analysis.changes import Change, Conclusion
from jevtime.analysis.compare import Comparison
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.charts.names import ACCENT, Names
from jevtime.report.charts.rows import Row, dots
from jevtime.report.charts.style import BAD, GOOD, GREY, Chart, Spec, log_axis

_COLOURS: dict[Conclusion, str] = {
    "faster": GOOD,
    "higher": GOOD,
    "slower": BAD,
    "lower": BAD,
    "same": ACCENT,
    "unsure": GREY,
}
_OPPOSITE: dict[Conclusion, Conclusion] = {"faster": "slower", "slower": "faster"}
_FURTHEST = 10  # an interval is drawn up to this many times past the values


def ratio_chart(summary: Summary, names: Names) -> Iterator[Chart]:
    """Each arm against the first in the report."""
    first, *others = names.arms
    rows = {name: Row(text="no case that both answered", hover={"n": "0"}) for name in others}
    for pair in summary.pairs:
        if first not in (pair.a, pair.b) or not pair.median_ratio:
            continue
        name, ratio, interval, speed = pair.a, pair.median_ratio, pair.median_ratio_ci, pair.speed
        if name == first:
            name, ratio, speed = pair.b, 1 / ratio, _OPPOSITE.get(speed, speed)
            interval = interval and (_inverse(interval[1]), _inverse(interval[0]))
        rows[name] = Row(
            value=ratio,
            interval=interval,
            note=f"{words.times(ratio)}x, {speed}",
            colour=GREY if speed == "unsure" else None,
            hover={
                "ratio": f"{words.times(ratio)}x",
                "95% interval": words.between(interval, words.times),
                "n": words.counted(pair.common_cases, "case"),
            },
        )
    if any(row.value for row in rows.values()):
        yield Chart(
            name="ratios",
            title=f"Median wait, against {names.labels[first]}",
            guide="On the cases that both answered. An interval that crosses the mark at 1 shows no sure difference.",
            spec=dots(names, rows, _ratio_axis("times as long", rows), line_at=1),
            part="sureness",
        )


def _inverse(value: float) -> float:
    return 1 / value if value else math.inf


def _ratio_axis(title: str, rows: Mapping[str, Row]) -> Spec:
    values = [0.8, 1.25, *(row.value for row in rows.values() if row.value)]
    ends = [*values, *(end for row in rows.values() for end in row.interval or ())]
    return log_axis(title, low=max(min(ends), min(values) / _FURTHEST), high=min(max(ends), max(values) * _FURTHEST))


def comparison_charts(compared: Comparison) -> Iterator[Chart]:
    names = Names(compared.arms)
    figures = dict.fromkeys(figure for changes in compared.arms.values() for figure in changes)
    for figure in figures:
        changes = {arm: own.get(figure) for arm, own in compared.arms.items()}
        rows = {arm: _change_row(change, compared.paired_cases) for arm, change in changes.items()}
        if all(row.value is None for row in rows.values()):
            continue
        if any(change and change.kind == "ratio" for change in changes.values()):
            spec = dots(names, rows, _ratio_axis("B over A", rows), line_at=1)
        else:
            spec = dots(names, rows, _difference_axis(rows), line_at=0)
        yield Chart(name=figure, title=f"Change in {figure.replace('_', ' ')}", spec=spec, part="sureness")


def _change_row(change: Change | None, cases: int) -> Row:
    if change is None:
        return Row(text="none")
    is_ratio = change.kind == "ratio"
    if change.change is None or (is_ratio and not 0 < change.change < math.inf):
        return Row(text="no figure on one side", note=change.verdict)
    shown = words.percent_change if is_ratio else words.points
    return Row(
        value=change.change,
        interval=change.ci,
        note=f"{shown(change.change)}, {change.verdict}",
        colour=_COLOURS[change.verdict],
        hover={
            "change": shown(change.change),
            "95% interval": words.between(change.ci, shown),
            "n": words.counted(cases, "paired case"),
        },
    )


def _difference_axis(rows: Mapping[str, Row]) -> Spec:
    ends = [-0.01, 0.01, *(end for row in rows.values() for end in row.interval or [row.value or 0])]
    return {
        "type": "quantitative",
        "title": "B less A, in points",
        "scale": {"domain": [max(-1, min(ends)), min(1, max(ends))], "nice": False},
        "axis": {"tickCount": 4, "labelExpr": "format(datum.value * 100, '+~r')"},
    }
