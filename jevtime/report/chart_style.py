"""What the Vega-Lite charts share. An arm is told apart by dash and shape as well as by colour."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

Spec = dict[str, Any]
COLOURS = ("#2f7fc1", "#d9730d", "#1a9e77", "#b863a8", "#8c8c8c", "#b59a00", "#d9534f", "#56b4e9")
_DASHES = ([1, 0], [8, 4], [2, 3], [10, 3, 2, 3], [4, 4], [14, 4], [1, 6])
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down")
CONFIG = {
    "view": {"stroke": None},
    "font": "system-ui, Helvetica, Arial, sans-serif",
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "labelLimit": 150},
    "legend": {
        "orient": "top",
        "title": None,
        "labelFontSize": 12,
        "columns": 3,
        "labelLimit": 110,
        "symbolOpacity": 1,
        "symbolSize": 200,
    },
}


class Chart(Struct, frozen=True):
    name: str
    title: str
    spec: Spec
    part: Literal["sweep", "explorer", "timing", "quality"]  # of the page
    population: str = ""  # the explorer shows it only while these are chosen
    scope: str = ""


def axis(field: str, title: str | None, log: bool = False, **more: Any) -> Spec:
    scale = {"scale": {"type": "log", "nice": False, "padding": 12}, "axis": {"tickCount": 5, "format": ",~g"}}
    return {"field": field, "type": "quantitative", "title": title, **(scale if log else {}), **more}


def share_axis(field: str, title: str, whole: bool = True) -> Spec:
    return axis(
        field,
        title,
        axis={"format": ".0%", "labelExpr": "datum.value > 1 || datum.value < 0 ? '' : datum.label"},
        scale={"domain": [0, 1]} if whole else {"zero": False, "padding": 16},
    )


def by_arm(arms: Sequence[str], *channels: str) -> Spec:
    ranges = {"color": COLOURS, "strokeDash": _DASHES, "shape": _SHAPES}
    return {
        channel: {"field": "arm", "type": "nominal", "scale": {"domain": list(arms), "range": ranges[channel]}}
        for channel in ("color", *channels)
    }


def lines(rows: list[Spec], arms: Sequence[str], x: Spec, y: Spec, points: bool = False) -> Spec:
    line = {"mark": {"type": "line", "tooltip": True}, "encoding": by_arm(arms, "strokeDash")}
    dots = {"mark": {"type": "point", "filled": True, "size": 60, "tooltip": True}, "encoding": by_arm(arms, "shape")}
    layers = [line, dots] if points else [line]
    return {"data": {"values": rows}, "height": 260, "encoding": {"x": x, "y": y}, "layer": layers}


def bars(rows: list[Spec], arms: Sequence[str], title: str) -> Spec:
    """Each row has an arm, a label, a value and that value in words. Every bar is labelled, so none needs a legend."""
    colour = {"color": by_arm(arms)["color"] | {"legend": None}}
    longest = max((row["value"] for row in rows), default=0) or 1
    return {
        "data": {"values": rows},
        "height": 22 * len(rows) + 4,
        "encoding": {
            "y": {"field": "label", "type": "nominal", "sort": None, "title": None},
            "x": axis("value", title, scale={"domain": [0, longest * 1.25], "nice": False}, axis={"tickCount": 5}),
        },
        "layer": [
            {"mark": {"type": "bar", "cornerRadiusEnd": 2}, "encoding": colour},
            {
                "mark": {"type": "text", "align": "left", "dx": 4, "fontSize": 12},
                "encoding": {"text": {"field": "text"}},
            },
        ],
    }
