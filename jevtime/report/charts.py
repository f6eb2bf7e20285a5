"""The explorer's charts. All draw summaries or bins, so their size does not depend on the length of the run."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from jevtime.model.table import Array, RunData, Table
from jevtime.report import words
from jevtime.report.breakdown import AROUND_THE_LOOP
from jevtime.report.chart_style import Chart, Spec, axis, bars, by_arm, lines, share_axis
from jevtime.report.figures import Scored, decision_ns
from jevtime.report.summary import Summary
from jevtime.stats.basics import quantiles

POPULATIONS = ("compliant", "invalid", "all")
_CURVE = (*np.linspace(0, 0.95, 77).tolist(), *np.linspace(0.955, 1, 10).tolist())
_COARSE_CURVE = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_BINS = 40
_FEWEST_IN_BIN = 5


def charts(run: RunData, summary: Summary, aggregate_only: bool) -> list[Chart]:
    scored = {name: Scored(run.attempts.having("arm", name)) for name in summary.arms}
    found = [*_sweeps(summary), *_explorer(summary, scored, aggregate_only), *_timing(run, summary, scored)]
    return [chart for chart in (*found, *_quality(summary)) if chart.spec["data"]["values"]]


def _bars(
    summary: Summary, unit: str, shown: Callable[[float], str], values: dict[tuple[str, str], float | None]
) -> Spec:
    rows = [
        {"arm": arm, "label": f"{arm} {part}".strip(), "value": value, "text": shown(value)}
        for (arm, part), value in values.items()
        if value
    ]
    return bars(rows, list(summary.arms), unit)


def _explorer(summary: Summary, scored: dict[str, Scored], aggregate_only: bool) -> Iterator[Chart]:
    arms = summary.arms
    for population in POPULATIONS:
        latency = {name: arm.latency_ms[population] for name, arm in arms.items()}
        typical = {(name, part): getattr(found, part) for name, found in latency.items() for part in ("median", "p95")}
        spec = _bars(summary, "milliseconds per request", words.ms, typical)
        yield Chart(f"latency-{population}", f"Median and p95 of {population} responses", spec, population, "request")
        rows, shares = [], _COARSE_CURVE if aggregate_only else _CURVE
        for name in arms:
            values = decision_ns(scored[name].population(population)) / 1e6
            curve = zip(quantiles(values[values > 0], shares), shares, strict=True)
            if len(values) >= _FEWEST_IN_BIN or not aggregate_only:
                rows += [{"arm": name, "ms": round(ms, 4), "share": share} for ms, share in curve if ms]
        spec = lines(
            rows, list(arms), axis("ms", "milliseconds, log scale", log=True), share_axis("share", "at least this fast")
        )
        yield Chart(
            f"curves-{population}", f"Cumulative latency of {population} responses", spec, population, "request"
        )
        sums = {(name, ""): found.mean and found.n * found.mean / 1000 for name, found in latency.items()}
        spec = _bars(summary, "seconds, summed over requests", words.seconds, sums)
        yield Chart(f"summed-{population}", f"Summed intervals of {population} responses", spec, population, "summed")
    for scope, title in (("loop", "Wall time of sending"), ("session", "Wall time from start-up to shutdown")):
        spec = _bars(
            summary, "seconds elapsed", words.seconds, {(n, ""): arm.scopes_s[scope] for n, arm in arms.items()}
        )
        yield Chart(scope, title, spec, scope=scope)


def _binned(name: str, along: Array, rows: Table) -> Iterator[Spec]:
    """The median and p95 in bins of equal count."""
    values = decision_ns(rows) / 1e6
    usable = ~np.isnan(along) & (values > 0)
    order = np.argsort(along[usable], kind="stable")
    along, values = along[usable][order], values[usable][order]
    edges = np.linspace(0, len(along), min(_BINS, len(along) // _FEWEST_IN_BIN) + 1).astype(int)
    for start, stop in pairwise(np.unique([*np.searchsorted(along, along[edges[:-1]]), len(along)])):
        if stop - start >= _FEWEST_IN_BIN:
            median, p95 = quantiles(values[start:stop], (0.5, 0.95))
            yield {"arm": name, "x": float(along[start:stop].mean()), "median": median, "p95": p95}


def _banded(rows: list[Spec], arms: list[str], x: Spec) -> Spec:
    spec = lines(rows, arms, x, axis("median", "ms: median, shaded up to p95", log=True), points=True)
    band = {"mark": {"type": "area", "opacity": 0.15}, "encoding": {"y2": {"field": "p95"}, **by_arm(arms)}}
    return spec | {"layer": [band, *spec["layer"]]}


def _run_seconds(run: RunData, rows: Table) -> Array:
    """Sittings follow one another without the pause between them."""
    sitting = np.array([segment.sitting for segment in run.segments], np.int32)
    lengths = np.zeros(sitting.max(initial=0) + 2)
    for number, span in run.spans if not run.manifest.imported else ():
        lengths[sitting[number] + 1] = max(lengths[sitting[number] + 1], span.end_ns or 0)
    return np.asarray((rows["start_ns"] + lengths.cumsum()[sitting[rows["segment"]]]) / 1e9)


def _timing(run: RunData, summary: Summary, scored: dict[str, Scored]) -> Iterator[Chart]:
    arms, headlines = list(summary.arms), {name: rows.headline for name, rows in scored.items()}
    timed = len(run.attempts.known("start_ns")) > 0
    rows = [
        row
        for name, each in headlines.items()
        for row in _binned(name, _run_seconds(run, each) if timed else np.arange(len(each), dtype=float), each)
    ]
    yield Chart("time", "Latency over time", _banded(rows, arms, axis("x", "seconds into the run" if timed else "row")))
    parts = ("startup", "warmup", "loop", *AROUND_THE_LOOP[2:])
    spent = {(name, part): arm.scopes_s[part] for name, arm in summary.arms.items() for part in parts}
    if not run.manifest.imported:
        yield Chart("sessions", "Where each arm's session went", _bars(summary, "seconds", words.seconds, spent))
    phases = {(name, part): value for name, arm in summary.arms.items() for part, value in arm.phases_ms.items()}
    yield Chart("phases", "Phases of a request", _bars(summary, "mean milliseconds", words.ms, phases))
    sizes = np.array([len(case.state) for case in run.cases], float)
    rows = [row for name, each in headlines.items() for row in _binned(name, sizes[each["case"]], each)]
    if not run.manifest.imported:
        x = axis("x", "bytes of state", scale={"zero": False})
        yield Chart("size", "Latency against input size", _banded(rows, arms, x))


def _sweeps(summary: Summary) -> Iterator[Chart]:
    levels = [(name, level) for name, arm in summary.arms.items() for level in arm.levels]
    rows: list[Spec] = [
        {
            "arm": name,
            "x": level.rate or level.concurrency,
            "verdicts": level.throughput.compliant_per_s,
            "median": level.latency_ms["compliant"].median,
            "p95": level.latency_ms["compliant"].p95,
        }
        for name, level in levels
    ]
    x = axis("x", "requests per second" if any(level.rate for _, level in levels) else "requests in flight", log=True)
    spec = lines(rows, list(summary.arms), x, axis("verdicts", "compliant verdicts per second"), points=True)
    yield Chart("sweep-throughput", "Throughput against load", spec)
    yield Chart(
        "sweep-latency", "Latency against load", _banded([row for row in rows if row["median"]], list(summary.arms), x)
    )


def _quality(summary: Summary) -> Iterator[Chart]:
    arms = list(summary.arms)
    yield Chart("frontier", "Latency, accuracy and cost (the frontier is filled)", _frontier(summary))
    for number, question in enumerate(next(iter(summary.arms.values())).quality):
        found, suffix = (
            {name: arm.quality[question] for name, arm in summary.arms.items()},
            f"-{number + 1}" * bool(number),
        )
        rows: list[Spec] = [
            {"arm": name, "confidence": band.confidence, "accuracy": band.accuracy}
            for name, each in found.items()
            for band in each.reliability
            if band.n
        ]
        spec = lines(
            rows, arms, share_axis("confidence", "confidence"), share_axis("accuracy", "accuracy"), points=True
        )
        ideal = [{"confidence": end, "accuracy": end} for end in (0, 1)]
        spec["layer"].insert(
            0, {"data": {"values": ideal}, "mark": {"type": "line", "color": "#888", "strokeWidth": 0.5}}
        )
        yield Chart(f"reliability{suffix}", f"Reliability: {question}", spec)
        rows = [
            {"arm": name, "probability": (index + 0.5) / 20, "share": count / each.spread.n}
            for name, each in found.items()
            if each.spread
            for index, count in enumerate(each.spread.histogram)
        ]
        spec = lines(
            rows, arms, share_axis("probability", "probability"), share_axis("share", "of answers", whole=False)
        )
        spec["layer"][0]["mark"]["interpolate"] = "step"
        yield Chart(f"spread{suffix}", f"Spread of probabilities: {question}", spec)


def _frontier(summary: Summary) -> Spec:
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
    return {
        "data": {"values": rows},
        "height": 280,
        "encoding": {"x": x, "y": share_axis("accuracy", "accuracy", whole=False)},
        "layer": [
            {"mark": "point", "encoding": {**styles, **filling, "size": size, "tooltip": tooltip}},
            {"mark": {"type": "text", "dy": -16, "fontSize": 12}, "encoding": {"text": {"field": "label"}}},
        ],
    }
