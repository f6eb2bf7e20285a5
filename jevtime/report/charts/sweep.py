"""A sweep: what each arm does as the load rises, against the limit."""

from collections.abc import Callable, Iterator, Mapping

from jevtime.analysis.arm_summary import LevelSummary
from jevtime.analysis.decide.limits import Limit, parse_slo
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.charts.lines import Marks, band, limit_line, line, lines, panels
from jevtime.report.charts.names import Names
from jevtime.report.charts.style import (
    AMBER,
    BAD,
    GOOD,
    GREY,
    Chart,
    Spec,
    amount_axis,
    field,
    hover,
    log_axis,
    share_axis,
)

Levels = Mapping[str, list[LevelSummary]]
_VERDICTS = {"holds": "holds", "fails": "misses", "unsure": "unsure", None: "not judged"}
_LOOKS = {
    "holds": (GOOD, "circle"),
    "misses": (BAD, "triangle-up"),
    "unsure": (AMBER, "diamond"),
    "not judged": (GREY, "square"),
}


def sweep_charts(summary: Summary, names: Names) -> Iterator[Chart]:
    levels = {
        name: [
            each
            for each in arm.latest_levels()
            if not (arm.slo and each.finished and each.level in arm.slo.replaced_levels)
        ]
        for name, arm in summary.arms.items()
    }
    every = [level for own in levels.values() for level in own]
    if not every:
        return
    x = _load_axis(every)
    slo = next((arm.slo.limit for arm in summary.arms.values() if arm.slo), None)
    limits = sorted(parse_slo(slo), key=lambda limit: limit.figure.unit != "ms") if slo else []
    yield from _latency(levels, names, x, limit=limits.pop(0) if limits and limits[0].figure.unit == "ms" else None)
    for number, limit in enumerate(limits, 1):
        yield _other_limit(levels, names, x, limit, name=f"sweep-limit-{number}" if number > 1 else "sweep-limit")
    rates = _figure(levels, "verdicts/s", lambda level: level.throughput.compliant_per_s)
    if rates.values("x"):
        spec = lines(names, rates, x, amount_axis("verdicts per second", [0, *rates.values("verdicts/s")]))
        yield Chart(name="sweep-throughput", title="Throughput against load", spec=spec, part="choice")
    costs = _figure(levels, "USD per 1,000", lambda level: level.cost_per_1000)
    if any(costs.values("USD per 1,000")):
        yield Chart(
            name="sweep-cost",
            title="Cost against load",
            guide="Some requests have no known cost, so it is at least this."
            * any(level.cost_is_lower_bound for level in every),
            spec=lines(names, costs, x, amount_axis("USD per 1,000 cases", [0, *costs.values("USD per 1,000")])),
            part="choice",
        )


def _load_axis(levels: list[LevelSummary]) -> Spec:
    loads = sorted({level.load for level in levels})
    title = "requests per second" if any(level.rate for level in levels) else "requests in flight"
    x = log_axis(title, loads[0], loads[-1]) | field("x")
    x["axis"] = {"values": loads, "format": ",.3~r", "grid": False, "ticks": True, "tickColor": GREY}
    return x


def _point(level: LevelSummary) -> Spec:
    return {"x": level.load, "load": level.throughput.load or "", "n": level.assigned}


def _figure(levels: Levels, name: str, value_of: Callable[[LevelSummary], float | None], form: str = ",.4~r") -> Marks:
    points = {
        arm: [_point(level) | {name: value_of(level)} for level in own if value_of(level) is not None]
        for arm, own in levels.items()
    }
    return Marks(points, line(name, {"load": "", name: form, "n": ","}, dotted=True))


def _latency(levels: Levels, names: Names, x: Spec, limit: Limit | None) -> Iterator[Chart]:
    points = {
        arm: [
            _point(level) | {"median": latency.median, "p95": latency.p95, "n": latency.n}
            for level in own
            if (latency := level.latency_ms["compliant"]).median
        ]
        for arm, own in levels.items()
    }
    formats = {"load": "", "median": ",.4~r", "p95": ",.4~r", "n": ","}
    typical = Marks(points, [band("median", "p95"), *line("median", formats, dotted=True)])
    reach = typical.values("median", "p95")
    guide = "The line is the median of usable replies, shaded up to p95."
    if limit:
        judged = _judged(levels, limit, highest=max([limit.value, *reach]))
        y = amount_axis("ms", [limit.value, *reach, *judged.values("y")])
        spec = panels(names, [typical, judged], x, y, guides=limit_line("y", limit.value, limit.text))
        guide += f" The larger marks are the figure in {limit.text}, with each load's verdict."
        if "never" in judged.values("found"):
            guide += " A hollow one at the top is never: too many got no verdict."
    elif reach:
        spec = panels(names, [typical], x, amount_axis("ms", reach))
    else:
        return
    yield Chart(name="sweep-latency", title="Latency against load", guide=guide, spec=spec, part="choice")


def _other_limit(levels: Levels, names: Names, x: Spec, limit: Limit, name: str) -> Chart:
    marks = _figure(
        levels,
        "found",
        lambda level: level.figures[limit.figure.name],
        form=",.4~r" if limit.figure.unit == "ms" else ".1%",
    )
    reach = [limit.value, *marks.values("found")]
    y = amount_axis("ms", reach) if limit.figure.unit == "ms" else share_axis("of cases", reach)
    return Chart(
        name=name,
        title=f"{limit.figure.title.capitalize()} against load",
        guide="A load at which too many got no verdict has no point." if limit.figure.unit == "ms" else "",
        spec=lines(names, marks, x, y, guides=limit_line("y", limit.value, limit.text)),
        part="choice",
    )


def _judged(levels: Levels, limit: Limit, highest: float) -> Marks:
    """The latency that the limit is on, marked with the load's verdict. Never is drawn above all else."""
    never = 1.4 * max([highest, *(level.figures[limit.figure.name] or 0 for own in levels.values() for level in own)])
    points: dict[str, list[Spec]] = {arm: [] for arm in levels}
    for arm, own in levels.items():
        for level in filter(lambda level: level.assigned, own):
            value = level.figures[limit.figure.name]
            found = "never" if value is None else f"{words.ms(value)} ms"
            points[arm].append(_point(level) | {"y": value or never, "found": found, "limit": _VERDICTS[level.verdict]})
    seen = [verdict for verdict in _LOOKS if any(point["limit"] == verdict for own in points.values() for point in own)]
    colour = {"field": "limit", "scale": {"domain": seen, "range": [_LOOKS[verdict][0] for verdict in seen]}}
    encoding = {
        "y": field("y"),
        "stroke": colour,
        "fill": colour,
        "fillOpacity": {"condition": {"test": "datum.found === 'never'", "value": 0}, "value": 1},
        "shape": {"field": "limit", "scale": {"domain": seen, "range": [_LOOKS[verdict][1] for verdict in seen]}},
        "tooltip": hover({"load": "", "found": "", "limit": "", "n": ","}),
    }
    return Marks(points, [{"mark": {"type": "point", "size": 60, "opacity": 1}, "encoding": encoding}])
