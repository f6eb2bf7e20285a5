"""Every chart of a report, in Vega-Lite. A new one is a function here, and a line in `charts`."""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict, replace

from jevtime.analysis import series
from jevtime.analysis.arms import RunArms
from jevtime.analysis.quality import Quality
from jevtime.analysis.series import Bin
from jevtime.analysis.summary import Summary
from jevtime.model.vocabulary import Population
from jevtime.report import words
from jevtime.report.chart_style import Chart, Spec, axis, bars, by_arm, lines, share_axis

POPULATIONS: tuple[Population, ...] = ("compliant", "invalid", "all")
_SESSION_PARTS = ("startup", "warmup", "loop", "cooldown", "shutdown")


def charts(whole: RunArms, summary: Summary, aggregate_only: bool) -> list[Chart]:
    """In the order of the page. One with no data is left out."""
    drawn = [*_sweeps(summary)]
    for population in POPULATIONS:
        drawn.append(_typical(summary, population))
        drawn.append(_curves(whole, population, aggregate_only))
        drawn.append(_summed(whole, summary, population))
    drawn += _scopes(summary)
    drawn += _deadlines(summary)
    drawn.append(_over_time(whole))
    if not summary.run.imported:
        drawn += [_sessions(summary), _phases(summary), _by_size(whole)]
    drawn.append(_frontier(summary))
    for number, question in enumerate(next(iter(summary.arms.values())).quality, 1):
        qualities = {name: arm.quality[question] for name, arm in summary.arms.items()}
        suffix = f"-{number}" if number > 1 else ""
        drawn.append(Chart(f"reliability{suffix}", f"Reliability: {question}", _reliability(qualities), part="quality"))
        drawn.append(
            Chart(f"spread{suffix}", f"Spread of probabilities: {question}", _spread(qualities), part="quality")
        )
    return [chart for chart in drawn if chart.spec["data"]["values"]]


def _bars(
    summary: Summary, unit: str, shown: Callable[[float], str], values: dict[tuple[str, str], float | None]
) -> Spec:
    rows = [
        {"arm": arm, "label": f"{arm} {part}".strip(), "value": value, "text": shown(value)}
        for (arm, part), value in values.items()
        if value
    ]
    return bars(rows, list(summary.arms), unit)


def _banded(rows: list[Spec], arms: list[str], x: Spec) -> Spec:
    spec = lines(rows, arms, x, axis("median", "ms: median, shaded up to p95", log=True), points=True)
    band = {"mark": {"type": "area", "opacity": 0.15}, "encoding": {"y2": {"field": "p95"}, **by_arm(arms)}}
    return spec | {"layer": [band, *spec["layer"]]}


def _binned(bins: dict[str, list[Bin]], x: Spec) -> Spec:
    return _banded([{"arm": name, **asdict(each)} for name, own in bins.items() for each in own], list(bins), x)


def _typical(summary: Summary, population: Population) -> Chart:
    values = {}
    for name, arm in summary.arms.items():
        values[name, "median"] = arm.latency_ms.of(population).median
        values[name, "p95"] = arm.latency_ms.of(population).p95
    return Chart(
        name=f"latency-{population}",
        title=f"Median and p95 of {population} responses",
        spec=_bars(summary, "milliseconds per request", words.ms, values),
        part="explorer",
        population=population,
        scope="request",
    )


def _curves(whole: RunArms, population: Population, aggregate_only: bool) -> Chart:
    rows = [
        {"arm": name, **asdict(point)}
        for name, arm in whole.arms.items()
        for point in series.cumulative_curve(arm, population, aggregate_only)
    ]
    x = axis("ms", "milliseconds, log scale", log=True)
    return Chart(
        name=f"curves-{population}",
        title=f"Cumulative latency of {population} responses",
        spec=lines(rows, list(whole.arms), x, share_axis("share", "at least this fast")),
        part="explorer",
        population=population,
        scope="request",
    )


def _summed(whole: RunArms, summary: Summary, population: Population) -> Chart:
    sums = {(name, ""): series.summed_s(arm, population) or None for name, arm in whole.arms.items()}
    return Chart(
        name=f"summed-{population}",
        title=f"Summed intervals of {population} responses",
        spec=_bars(summary, "seconds, summed over requests", words.seconds, sums),
        part="explorer",
        population=population,
        scope="summed",
    )


def _scopes(summary: Summary) -> Iterator[Chart]:
    for scope, title in (("loop", "Wall time of sending"), ("session", "Wall time from start-up to shutdown")):
        values = {(name, ""): getattr(arm.scopes_s, scope) for name, arm in summary.arms.items()}
        yield Chart(
            scope, title, _bars(summary, "seconds elapsed", words.seconds, values), part="explorer", scope=scope
        )


def _deadlines(summary: Summary) -> Iterator[Chart]:
    deadlines = {name: arm.deadline for name, arm in summary.arms.items() if arm.deadline and not arm.levels}
    if not deadlines:
        return
    longest_ms = max((point.ms for each in deadlines.values() for point in each.curve), default=0)
    chosen = {
        "data": {"values": [{"ms": next(iter(deadlines.values())).ms}]},
        "mark": {"type": "rule", "color": "#888"},
        "encoding": {"y": {"value": 0}, "y2": {"value": "height"}},
    }
    for figure, title in (("on_time", "On time"), ("right_on_time", "Right and on time")):
        rows = [
            {"arm": name, "ms": point.ms, "share": getattr(point, figure)}
            for name, each in deadlines.items()
            if each.curve and getattr(each, figure) is not None
            for point in (*each.curve, replace(each.curve[-1], ms=longest_ms))  # it stays level after its last verdict
        ]
        x = axis("ms", "deadline in milliseconds, log scale", log=True)
        spec = lines(rows, list(deadlines), x, share_axis("share", "of assigned decisions"))
        spec["layer"].insert(0, chosen)
        yield Chart(figure.replace("_", "-"), f"{title}, at any deadline", spec, part="timing")


def _over_time(whole: RunArms) -> Chart:
    bins = {name: series.latency_over_time(arm) for name, arm in whole.arms.items()}
    x = axis("x", "seconds into the run" if series.has_start_times(whole.run) else "row")
    return Chart("time", "Latency over time", _binned(bins, x), part="timing")


def _sessions(summary: Summary) -> Chart:
    spent = {(name, part): getattr(arm.scopes_s, part) for name, arm in summary.arms.items() for part in _SESSION_PARTS}
    return Chart(
        "sessions", "Where each arm's session went", _bars(summary, "seconds", words.seconds, spent), part="timing"
    )


def _phases(summary: Summary) -> Chart:
    phases = {(name, part): ms for name, arm in summary.arms.items() for part, ms in asdict(arm.phases_ms).items()}
    return Chart("phases", "Phases of a request", _bars(summary, "mean milliseconds", words.ms, phases), part="timing")


def _by_size(whole: RunArms) -> Chart:
    bins = {name: series.latency_by_size(arm) for name, arm in whole.arms.items()}
    x = axis("x", "bytes of state", scale={"zero": False})
    return Chart("size", "Latency against input size", _binned(bins, x), part="timing")


def _sweeps(summary: Summary) -> Iterator[Chart]:
    arms = list(summary.arms)
    levels = [(name, level) for name, arm in summary.arms.items() for level in arm.levels]
    rows: list[Spec] = [
        {
            "arm": name,
            "x": level.load,
            "verdicts": level.throughput.compliant_per_s,
            "median": level.latency_ms.compliant.median,
            "p95": level.latency_ms.compliant.p95,
        }
        for name, level in levels
    ]
    x = axis("x", "requests per second" if any(level.rate for _, level in levels) else "requests in flight", log=True)
    rates = lines(rows, arms, x, axis("verdicts", "compliant verdicts per second"), points=True)
    yield Chart("sweep-throughput", "Throughput against load", rates, part="sweep")
    yield Chart(
        "sweep-latency", "Latency against load", _banded([row for row in rows if row["median"]], arms, x), part="sweep"
    )


def _reliability(qualities: dict[str, Quality]) -> Spec:
    rows: list[Spec] = [
        {"arm": name, "confidence": band.confidence, "accuracy": band.accuracy}
        for name, quality in qualities.items()
        for band in quality.reliability
        if band.n
    ]
    x = share_axis("confidence", "confidence")
    spec = lines(rows, list(qualities), x, share_axis("accuracy", "accuracy"), points=True)
    ideal = [{"confidence": end, "accuracy": end} for end in (0, 1)]
    spec["layer"].insert(0, {"data": {"values": ideal}, "mark": {"type": "line", "color": "#888", "strokeWidth": 0.5}})
    return spec


def _spread(qualities: dict[str, Quality]) -> Spec:
    rows: list[Spec] = [
        {"arm": name, "probability": (index + 0.5) / len(spread.histogram), "share": count / spread.n}
        for name, quality in qualities.items()
        if (spread := quality.spread)
        for index, count in enumerate(spread.histogram)
    ]
    x = share_axis("probability", "probability")
    spec = lines(rows, list(qualities), x, share_axis("share", "of answers", whole=False))
    spec["layer"][0]["mark"]["interpolate"] = "step"
    return spec


def _frontier(summary: Summary) -> Chart:
    rows = [
        {
            "arm": choice.name,
            "ms": choice.mean_ms,
            "accuracy": choice.accuracy,
            "threshold": choice.threshold,
            "cost per 1,000": words.dollars(choice.cost_per_1000),
            "cost": choice.cost_per_1000 or 0,
            "frontier": choice.on_frontier,
            "label": words.dollars(choice.cost_per_1000) if choice.threshold is None and choice.cost_per_1000 else "",
        }
        for choice in summary.frontier
        if choice.mean_ms > 0
    ]
    names = list(dict.fromkeys([*summary.arms, *(choice.name for choice in summary.frontier)]))
    styles = by_arm(names, "shape")
    size = {"field": "cost", "type": "quantitative", "scale": {"range": [60, 400]}, "legend": None}
    filling = {
        "fill": styles["color"],
        "fillOpacity": {"condition": {"test": "datum.frontier", "value": 0.9}, "value": 0},
    }
    tooltip = [{"field": name} for name in ("arm", "threshold", "cost per 1,000")]
    x = axis("ms", "mean milliseconds per verdict, log scale; larger marks cost more", log=True)
    x["scale"]["padding"] = 48
    spec = {
        "data": {"values": rows},
        "height": 280,
        "encoding": {"x": x, "y": share_axis("accuracy", "accuracy", whole=False)},
        "layer": [
            {"mark": "point", "encoding": {**styles, **filling, "size": size, "tooltip": tooltip}},
            {"mark": {"type": "text", "dy": -16, "fontSize": 12}, "encoding": {"text": {"field": "label"}}},
        ],
    }
    return Chart("frontier", "Latency, accuracy and cost (the frontier is filled)", spec, part="quality")
