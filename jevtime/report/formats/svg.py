"""The explorer's charts for papers: the one that --chart names, or all of them in a column."""

from collections.abc import Iterator

import vl_convert

from jevtime.model.errors import InputError, hint
from jevtime.report.chart_style import CONFIG
from jevtime.report.charts import charts
from jevtime.report.formats import View
from jevtime.report.words import printable


def render(view: View) -> Iterator[str]:
    drawn = {chart.name: chart for chart in charts(view.arms, view.summary, view.aggregate_only)}
    if view.chart is not None and view.chart not in drawn:
        raise InputError(f"--chart: this run has no chart {view.chart!r}; {hint(view.chart, drawn)}")
    note = " (simulated)" if any(arm.simulated for arm in view.summary.arms.values()) else ""
    specs = [
        {**chart.spec, "title": printable(chart.title) + note, "width": 520}
        for name, chart in drawn.items()
        if view.chart in (None, name)
    ]
    empty = {"data": {"values": [{}]}, "mark": {"type": "text", "text": "Nothing was measured."}}
    apart = dict.fromkeys(("color", "shape", "strokeDash", "fill", "size"), "independent")
    column = {"vconcat": specs or [empty], "spacing": 40, "resolve": {"scale": apart}, "config": CONFIG}
    yield vl_convert.vegalite_to_svg(column, allowed_base_urls=[]) + "\n"
