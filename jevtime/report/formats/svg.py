"""The page's charts for papers: the one that --chart names, or all of them in a column."""

import subprocess
import sys
import textwrap
from collections.abc import Iterator

import msgspec

from jevtime.analysis.notable import notable_attempts
from jevtime.model.errors import InputError, hint
from jevtime.report.charts import charts
from jevtime.report.charts.style import CONFIG, QUIET, Chart, Spec
from jevtime.report.formats import View
from jevtime.report.words import printable

_WIDTH = 520
_CONVERT = """
import sys, vl_convert
svg = vl_convert.vegalite_to_svg(sys.stdin.buffer.read().decode(), allowed_base_urls=[])
sys.stdout.buffer.write(svg.encode())
"""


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
    yield _as_svg(column) + "\n"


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


def _as_svg(spec: Spec) -> str:
    """In a process of its own, because its JavaScript engine aborts where it cannot reserve memory."""
    done = subprocess.run([sys.executable, "-P", "-c", _CONVERT], input=msgspec.json.encode(spec), capture_output=True)
    if not done.returncode:
        return done.stdout.decode()
    complaint = done.stderr.decode(errors="replace").strip()
    if "out of memory" in complaint.lower():
        raise InputError(
            "SVG needs a JavaScript engine, which cannot reserve its address space here; "
            "lift `ulimit -v`, or use --format html, which needs none"
        )
    raise InputError(f"the charts could not be drawn: {complaint[-300:]}; --format html may still work")
