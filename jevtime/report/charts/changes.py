"""Differences on their intervals: between the arms of a run, and between two runs."""

import math
from collections.abc import Callable, Iterator, Mapping

from jevtime.analysis.decide.choice import Lead
from jevtime.analysis.decide.compare import Comparison
from jevtime.analysis.figures.comparison import Change, Conclusion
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
_IN_SPEED = {"worse": "slower", "better": "faster"}
_FURTHEST = 10  # an interval is drawn up to this many times past the values


def gap_charts(summary: Summary, names: Names) -> Iterator[Chart]:
    """Each arm against the leader, as in the report's sentences."""
    guide = "An interval that crosses the upright mark shows no sure difference."
    fastest, most_accurate = summary.choice.fastest, summary.choice.most_accurate
    if fastest and (rows := _gap_rows(summary, fastest, shown=lambda ratio: f"{words.times(ratio)}x")):
        yield Chart(
            name="ratios",
            title=f"Median wait, against {names.labels[fastest.arms[0]]}",
            guide=f"On the cases that both answered. {guide}",
            spec=dots(names, rows, _ratio_axis("times as long", rows), line_at=1),
            part="sureness",
        )
    if most_accurate and (rows := _gap_rows(summary, most_accurate, shown=words.points)):
        yield Chart(
            name="accuracy-gaps",
            title=f"Accuracy, against {names.labels[most_accurate.arms[0]]}",
            guide=guide,
            spec=dots(names, rows, _difference_axis("difference, in points", rows), line_at=0),
            part="sureness",
        )


def _gap_rows(summary: Summary, lead: Lead, shown: Callable[[float], str]) -> dict[str, Row]:
    """Empty where nothing was compared."""
    rows = {}
    for gap in lead.gaps:
        if gap.change is None:
            continue
        standing = _IN_SPEED.get(gap.standing, gap.standing) if gap.aspect == "speed" else gap.standing
        rows[gap.arm] = Row(
            value=gap.change,
            interval=gap.ci,
            note=f"{shown(gap.change)}, {standing}",
            colour=GREY if gap.standing == "unsure" else None,
            hover={
                "against": words.printable(gap.rival),
                "found": shown(gap.change),
                "95% interval": words.between(gap.ci, shown),
                "n": f"{summary.arms[gap.arm].cases:,}",
            },
        )
    if not rows:
        return {}
    leader = Row(value=1 if lead.gaps[0].aspect == "speed" else 0, note="the reference")
    return dict.fromkeys(summary.arms, Row(text="not compared")) | rows | {lead.arms[0]: leader}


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
            spec = dots(names, rows, _difference_axis("B less A, in points", rows), line_at=0)
        yield Chart(name=figure, title=f"Change in {figure.replace('_', ' ')}", spec=spec, part="sureness")


def _change_row(change: Change | None, cases: int) -> Row:
    if change is None:
        return Row(text="none")
    is_ratio = change.kind == "ratio"
    if change.change is None or (is_ratio and not 0 < change.change < math.inf):
        return Row(text="no figure to compare", note=change.verdict)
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


def _difference_axis(title: str, rows: Mapping[str, Row]) -> Spec:
    ends = [-0.01, 0.01, *(end for row in rows.values() for end in row.interval or [row.value or 0])]
    return {
        "type": "quantitative",
        "title": title,
        "scale": {"domain": [max(-1, min(ends)), min(1, max(ends))], "nice": False},
        "axis": {"tickCount": 4, "labelExpr": "datum.value ? format(datum.value * 100, '+~r') : '0'"},
    }
