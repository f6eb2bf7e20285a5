"""One file that works offline: the answer, the timing explorer, and every table."""

import re
from collections.abc import Iterator

import jinja2
import msgspec
import vl_convert

from jevtime.analysis.series import slowest_responses
from jevtime.report import words
from jevtime.report.chart_style import CONFIG
from jevtime.report.charts import POPULATIONS, charts
from jevtime.report.formats import View
from jevtime.report.text.blocks import Block, section
from jevtime.report.text.outline import how_sure, which_one, why
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment

_SLOWEST = 5
_EXCERPT = 300


def render(view: View) -> Iterator[str]:
    summary = view.summary
    drawn = charts(view.arms, summary, view.aggregate_only)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jevtime.report.formats", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["printable"] = words.printable
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    parts = {
        "answer": [*which_one(summary), *how_sure(summary)],
        "timing": list(why(summary, detail=True)),
        "cases": [] if view.aggregate_only else list(_cases(view)),
        "quality": list(quality(summary)),
        "environment": list(environment(summary)),
    }
    yield templates.get_template("page.html").render(
        **msgspec.to_builtins(parts),
        arms=list(summary.arms),
        populations=POPULATIONS,
        sweep_charts=[chart for chart in drawn if chart.part == "sweep"],
        explorer=[chart for chart in drawn if chart.part == "explorer"],
        timing_charts=[chart for chart in drawn if chart.part == "timing"],
        quality_charts=[chart for chart in drawn if chart.part == "quality"],
        specs={chart.name: chart.spec for chart in drawn},
        config=CONFIG,
        library=re.sub(r"<(?=/script|!--)", r"\\x3c", vl_convert.javascript_bundle()),  # type: ignore[call-arg]
    )


def _excerpt(text: str) -> str:
    return text[:_EXCERPT] + "…" if len(text) > _EXCERPT else text


def _state(view: View, number: int) -> str:
    state = view.arms.run.cases[number].state
    value = msgspec.json.decode(state)
    return "" if value is None else _excerpt(value if isinstance(value, str) else bytes(state).decode())


def _cases(view: View) -> Iterator[Block]:
    run = view.arms.run
    rows = [
        [name, _excerpt(run.cases[slow.case].id), words.ms(slow.ms), slow.outcome, _state(view, slow.case)]
        for name, arm in view.arms.arms.items()
        for slow in slowest_responses(arm, _SLOWEST)
    ]
    yield from section("The slowest responses", ("arm", "case", "ms", "outcome", "state"), rows, 1, 3, 4)
    rows = [
        [
            attempt.arm,
            _excerpt(run.cases[attempt.case].id),
            words.ms(attempt.interval_ns and attempt.interval_ns / 1e6),
            attempt.reason,
            _state(view, attempt.case),
            _excerpt(attempt.reply or ""),
        ]
        for attempt in run.examples
    ]
    headers = ("arm", "case", "ms", "reason", "state", "reply")
    yield from section("Attempts with no verdict: the first five for each reason", headers, rows, 1, 3, 4, 5)
