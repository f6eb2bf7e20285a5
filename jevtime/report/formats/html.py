"""One file that works offline: the answer, the timing explorer, and every table."""

import re
from collections.abc import Iterator

import jinja2
import msgspec
import numpy as np
import vl_convert

from jevtime.report import words
from jevtime.report.chart_style import CONFIG
from jevtime.report.charts import POPULATIONS, charts
from jevtime.report.figures import Scored, decision_ns
from jevtime.report.formats import View
from jevtime.report.text.answer import answer
from jevtime.report.text.blocks import Block, section
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment, timing, warnings

_SLOWEST = 5
_EXCERPT = 300
_QUALITY_CHARTS = ("frontier", "reliability", "spread")


def render(view: View) -> Iterator[str]:
    summary = view.summary
    found = charts(view.run, summary, view.aggregate_only)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jevtime.report.formats", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["printable"] = words.printable
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    parts = {
        "answer": [*answer(summary), *warnings(summary)],
        "timing": list(timing(summary, detail=True)),
        "cases": [] if view.aggregate_only else list(_cases(view)),
        "quality": list(quality(summary)),
        "environment": list(environment(summary)),
    }
    yield templates.get_template("page.html").render(
        **msgspec.to_builtins(parts),
        arms=list(summary.arms),
        populations=POPULATIONS,
        sweep_charts=[chart for chart in found if chart.name.startswith("sweep")],
        explorer=[chart for chart in found if chart.scope],
        timing_charts=[c for c in found if not (c.scope or c.name.startswith(("sweep", *_QUALITY_CHARTS)))],
        quality_charts=[chart for chart in found if chart.name.startswith(_QUALITY_CHARTS)],
        specs={chart.name: chart.spec for chart in found},
        config=CONFIG,
        library=re.sub(r"<(?=/script|!--)", r"\\x3c", vl_convert.javascript_bundle()),  # type: ignore[call-arg]
    )


def _excerpt(text: str) -> str:
    return text[:_EXCERPT] + "…" * (len(text) > _EXCERPT)


def _state(view: View, number: int) -> str:
    state = view.run.cases[number].state
    value = msgspec.json.decode(state)
    return "" if value is None else _excerpt(value if isinstance(value, str) else bytes(state).decode())


def _cases(view: View) -> Iterator[Block]:
    run, rows = view.run, []
    for name in view.summary.arms:
        responses = Scored(run.attempts.having("arm", name)).uncached
        times, numbers = np.nan_to_num(decision_ns(responses)) / 1e6, responses["case"]
        for index in np.argsort(-times)[:_SLOWEST].tolist():
            if times[index]:
                case, outcome = numbers[index], responses.word("outcome", index)
                rows.append([name, _excerpt(run.cases[case].id), words.ms(times[index]), outcome, _state(view, case)])
    yield from section("The slowest responses", ("arm", "case", "ms", "outcome", "state"), rows, 1, 3, 4)
    rows = [
        [
            *(
                attempt.arm,
                _excerpt(run.cases[attempt.case].id),
                words.ms(attempt.interval_ns and attempt.interval_ns / 1e6),
            ),
            *(attempt.reason, _state(view, attempt.case), _excerpt(attempt.reply or "")),
        ]
        for attempt in run.examples
    ]
    headers = ("arm", "case", "ms", "reason", "state", "reply")
    yield from section("Attempts with no verdict: the first five for each reason", headers, rows, 1, 3, 4, 5)
