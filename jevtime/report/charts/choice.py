"""What each arm gives for its time: accuracy, cost, and verdicts within the deadline."""

from collections.abc import Iterator

from msgspec.structs import replace

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.charts.lines import Marks, limit_line, line, lines
from jevtime.report.charts.names import Names
from jevtime.report.charts.rows import Row, bars, dots
from jevtime.report.charts.style import Chart, amount_axis, field, share_axis


def choice_charts(summary: Summary, names: Names) -> Iterator[Chart]:
    yield from _accuracy(summary, names)
    if not summary.is_sweep():
        yield from _cost(summary, names)
        yield from _deadlines(summary, names)


def _accuracy(summary: Summary, names: Names) -> Iterator[Chart]:
    rows = {name: _accuracy_row(arm) for name, arm in summary.arms.items()}
    if any(row.value for row in rows.values()):
        x = share_axis("of cases with a gold label", [end for row in rows.values() for end in row.interval or ()])
        guide = "On its 95% interval. A case with no verdict counts as wrong."
        yield Chart(name="accuracy", title="Accuracy", guide=guide, spec=dots(names, rows, x), part="choice")


def _accuracy_row(arm: ArmSummary) -> Row:
    if (accuracy := arm.figures["overall_accuracy"]) is None:
        return Row(text="none", hover={"n": "0"})
    shown, count = words.share(accuracy), max(quality.n for quality in arm.quality.values())
    hover = {"accuracy": shown, "95% interval": words.between(arm.overall_accuracy_ci, words.share), "n": f"{count:,}"}
    return Row(value=accuracy, interval=arm.overall_accuracy_ci, text=shown, hover=hover)


def _cost(summary: Summary, names: Names) -> Iterator[Chart]:
    rows = {}
    for name, arm in summary.arms.items():
        shown = "" if arm.cost_per_1000 is None else words.dollars(arm.cost_per_1000, at_least=arm.cost_is_lower_bound)
        details = {"1,000 cases": shown or "unknown", "n": f"{arm.assigned:,}"}
        rows[name] = Row(
            value=arm.cost_per_1000, text="by the hour" if arm.cost_per_hour else "unknown", note=shown, hover=details
        )
    if any(row.value for row in rows.values()):
        guide = "With a verdict or without. An hourly price has such a cost only at the volume of --need."
        spec = bars(names, rows, "USD")
        yield Chart(name="cost", title="Cost of 1,000 cases", guide=guide, spec=spec, part="choice")


def _deadlines(summary: Summary, names: Names) -> Iterator[Chart]:
    deadlines = {name: arm.deadline for name, arm in summary.arms.items() if arm.deadline and arm.deadline.curve}
    if not deadlines:
        return
    longest_ms = max(each.curve[-1].ms for each in deadlines.values())
    chosen_ms = next(iter(deadlines.values())).ms
    for figure, title in (("on_time", "On time"), ("right_on_time", "Right and on time")):
        points = {
            name: [
                {"ms": point.ms, "share": getattr(point, figure), "n": summary.arms[name].assigned}
                for point in (*each.curve, replace(each.curve[-1], ms=longest_ms))  # level after its last verdict
            ]
            for name, each in deadlines.items()
            if getattr(each, figure) is not None
        }
        if not points:
            continue
        marks = Marks(points, line("share", {"ms": ",~r", "share": ".1%", "n": ","}))
        x = amount_axis("deadline in ms", marks.values("ms"), from_zero=False) | field("ms")
        chosen = limit_line("x", chosen_ms, words.duration(chosen_ms))
        yield Chart(
            name=figure.replace("_", "-"),
            title=f"{title}, at any deadline",
            guide="The dashed upright line is your deadline.",
            spec=lines(names, marks, x, share_axis("of all cases"), guides=chosen),
            part="sureness",
        )
