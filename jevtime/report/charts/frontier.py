"""Latency, accuracy and cost together. Costs are in the legend, since labels on close points would overprint."""

from collections.abc import Iterator

from msgspec import Struct

from jevtime.analysis.decide.frontier import FrontierPoint
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.charts.names import COLOURS, Names, keyed
from jevtime.report.charts.style import GREY, Chart, amount_axis, field, hover, legend, share_axis

_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down")


class _Look(Struct, frozen=True, order=True):
    key: str
    colour: str
    shape: str
    size: int


_OTHER_ARM = _Look(key=keyed(len(COLOURS), "other judges"), colour=GREY, shape="circle", size=40)
_CASCADE = _Look(key=keyed(len(COLOURS) + 1, "cascades, predicted"), colour=GREY, shape="triangle-right", size=40)


def frontier_chart(summary: Summary, names: Names) -> Iterator[Chart]:
    points = [point for point in summary.frontier if point.mean_ms > 0]
    if not any(point.accuracy for point in points):
        return
    highlighted = _highlighted(points, names)
    looks = [_look(summary, point, names, highlighted) for point in points]
    data = [
        {
            "key": look.key,
            "size": look.size,
            "arm": words.printable(point.name) + (f" below {point.threshold:g}" if point.threshold else ""),
            "mean ms": point.mean_ms,
            "accuracy": point.accuracy,
            "1,000 cases": _cost(summary, point),
            "n": summary.arms[point.name].assigned if point.name in summary.arms else summary.run.cases,
            "frontier": point.on_frontier,
        }
        for look, point in sorted(zip(looks, points, strict=True), key=lambda pair: pair[0].size)
    ]
    listed = sorted(set(looks))
    keys = [look.key for look in listed]
    by_key = {"field": "key", "type": "nominal", "legend": legend(keys)}
    colour = by_key | {"scale": {"domain": keys, "range": [look.colour for look in listed]}}
    encoding = {
        "x": amount_axis("mean ms per verdict", (point.mean_ms for point in points)) | field("mean ms"),
        "y": share_axis("accuracy", (point.accuracy for point in points)) | field("accuracy"),
        "stroke": colour,
        "fill": colour,
        "shape": by_key | {"scale": {"domain": keys, "range": [look.shape for look in listed]}},
        "fillOpacity": {"condition": {"test": "datum.frontier", "value": 1}, "value": 0},
        "size": {"value": {"expr": "datum.size"}},
        "tooltip": hover({"mean ms": ",.4~r", "accuracy": ".1%", "1,000 cases": "", "n": ","}),
    }
    mark = {"type": "point", "opacity": 1, "strokeWidth": 1.6}
    guide = "Top left is best. A mark is hollow if another matched or beat it on every count in this run."
    if _CASCADE in looks:
        guide += " A cascade asks a second judge only where the first is unsure."
    if any(point.cost_per_1000 is not None for point in points):
        guide += " Costs are for 1,000 cases."
    spec = {"data": {"values": data}, "height": 230, "mark": mark, "encoding": encoding}
    yield Chart(
        name="frontier",
        title="Latency, accuracy and cost",
        guide=guide,
        spec=spec,
        part="tradeoff" if len(points) > 2 else None,
    )


def _highlighted(points: list[FrontierPoint], names: Names) -> list[str]:
    """All of a few arms. Of many, some on the frontier, beginning with its ends."""
    if names.are_few:
        return names.arms
    best = [point for point in points if point.on_frontier and point.name in names.arms]
    ends = [
        *sorted(best, key=lambda point: point.mean_ms)[:1],
        *sorted(best, key=lambda point: -point.accuracy)[:1],
        *sorted(best, key=lambda point: point.cost_per_1000 or 0)[:1],
    ]
    chosen = list(dict.fromkeys(point.name for point in [*ends, *best]))[: len(COLOURS)]
    return [arm for arm in names.arms if arm in chosen]


def _look(summary: Summary, point: FrontierPoint, names: Names, highlighted: list[str]) -> _Look:
    if point.name not in highlighted:
        return _OTHER_ARM if point.name in names.arms else _CASCADE
    number = highlighted.index(point.name)
    label = names.labels[point.name]
    if point.cost_per_1000 is not None:
        label += f", {_cost(summary, point)}"
    return _Look(key=keyed(number, label), colour=COLOURS[number], shape=_SHAPES[number], size=130)


def _cost(summary: Summary, point: FrontierPoint) -> str:
    """An arm's is the one in its row of the table."""
    if arm := summary.arms.get(point.name):
        return words.dollars(arm.cost_per_1000, at_least=arm.cost_is_lower_bound)
    return words.dollars(point.cost_per_1000)
