"""Every chart of a report, in Vega-Lite.

`rows` and `lines` are the two forms, `names` and `style` what they share, and each other file is a topic.
"""

from collections.abc import Sequence

from jevtime.analysis.explain.notable import Notable
from jevtime.analysis.samples.sample import RunSamples
from jevtime.analysis.summary import Summary
from jevtime.report.charts.changes import gap_charts
from jevtime.report.charts.choice import choice_charts
from jevtime.report.charts.explorer import explorer_charts
from jevtime.report.charts.frontier import frontier_chart
from jevtime.report.charts.names import Names
from jevtime.report.charts.quality import quality_charts
from jevtime.report.charts.style import Chart
from jevtime.report.charts.sweep import sweep_charts
from jevtime.report.charts.timing import timing_charts


def charts(whole: RunSamples, summary: Summary, notable: Sequence[Notable], aggregate_only: bool) -> list[Chart]:
    names = Names(summary.sorted_arms)
    return [
        *sweep_charts(summary, names),
        *gap_charts(summary, names),
        *frontier_chart(summary, names),
        *choice_charts(summary, names),
        *explorer_charts(whole, summary, names, aggregate_only),
        *timing_charts(whole, summary, names, notable),
        *quality_charts(summary, names),
    ]
