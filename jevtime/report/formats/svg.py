"""The page's charts for papers: the one that --chart names, or all of them in a column."""

import textwrap
from collections.abc import Iterator

from jevtime.analysis.explain.notable import notable_attempts
from jevtime.model.errors import InputError, hint
from jevtime.report.charts import charts
from jevtime.report.charts.style import CONFIG, QUIET, Chart, Spec
from jevtime.report.engine import draw_svg
from jevtime.report.formats import View
from jevtime.report.words import printable

_WIDTH = 520


def render(view: View) -> Iterator[str]:
    notable = [] if view.aggregate_only else notable_attempts(view.arms, view.summary.sorted_arms)
    drawn = {chart.name: chart for chart in charts(view.arms, view.summary, notable, view.aggregate_only)}
    if view.chart is not None and view.chart not in drawn:
        raise InputError(f"--chart: this run has no chart {view.chart!r}; {hint(view.chart, drawn)}")
    note = " (simulated)" if any(arm.simulated for arm in view.summary.arms.values()) else ""
    apart = dict.fromkeys(("color", "shape", "strokeDash", "fill", "stroke"), "independent")
    column = {
        "vconcat": [_titled(chart, note) for name, chart in drawn.items() if view.chart in (None, name)],
        "params": [{"name": "room", "value": _WIDTH}],
        "spacing": 40,
        "padding": 12,
        "resolve": {"scale": apart},
        "config": CONFIG,
    }
    yield draw_svg(column) + "\n"


def _titled(chart: Chart, note: str) -> Spec:
    title = {
        "text": printable(chart.title) + note,
        "subtitle": textwrap.wrap(printable(chart.guide), 85) or "",
        "subtitleColor": QUIET,
        "anchor": "start",
    }
    if not chart.panels:
        return chart.spec | {"title": title, "width": _WIDTH}
    columns = min(2, chart.panels)
    return chart.spec | {
        "title": title,
        "columns": columns,
        "spec": chart.spec["spec"] | {"width": _WIDTH // columns - 40},
    }
