"""Charts with a line for each arm: together where the arms are few, or else in a panel each."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from jevtime.report.charts.names import WITHOUT_NUMBER, Names
from jevtime.report.charts.style import OWN_COLOUR, QUIET, Spec, field, hover, legend, rounded

Points = Sequence[Mapping[str, Any]]
_DASHES = ([1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 4], [13, 3])
_LEAST_PANEL_WIDTH = 160
_NO_POINTS = -1  # the kind of the one point that keeps an empty panel


class Marks(Struct, frozen=True):
    """Some points of each arm, and the layers that draw them. The first kind in a chart is its line."""

    points: Mapping[str, Points]
    layers: list[Spec]

    def values(self, *names: str) -> list[Any]:
        return [point[name] for points in self.points.values() for point in points for name in names]


def line(y: str, formats: dict[str, str], dotted: bool = False, **style: Any) -> list[Spec]:
    """Vega gives a line the tooltip of its first point, so the points carry it, seen or not."""
    dot = {"type": "circle", "size": 36 if dotted else 90, "opacity": int(dotted), "aria": dotted}
    return [
        {"mark": {"type": "line", "strokeWidth": 1.8, **style}, "encoding": {"y": field(y), "color": OWN_COLOUR}},
        {"mark": dot, "encoding": {"y": field(y), "color": OWN_COLOUR, "tooltip": hover(formats)}},
    ]


def band(low: str, high: str) -> Spec:
    encoding = {"y": field(low), "y2": {"field": high}, "color": OWN_COLOUR}
    return {"mark": {"type": "area", "opacity": 0.2}, "encoding": encoding}


def lines(names: Names, marks: Marks, x: Spec, y: Spec, guides: Sequence[Spec] = ()) -> Spec:
    """`x` names the points' field; their layers name their own for `y`."""
    if not names.are_few:
        return panels(names, [marks], x, y, guides)
    keys = [names.key(arm) + ("" if marks.points.get(arm) else ": none") for arm in names.arms]
    by_arm = {"field": "key", "type": "nominal", "legend": legend(keys) if len(keys) > 1 else None}
    styles = {
        "color": by_arm | {"scale": {"domain": keys, "range": list(map(names.colour, names.arms))}},
        "strokeDash": by_arm | {"scale": {"domain": keys, "range": _DASHES}},
    }
    stroke, *others = marks.layers
    styled = Marks(marks.points, [stroke | {"encoding": stroke["encoding"] | styles}, *others])
    return _data(names, [marks]) | {"height": 230, "layer": [*_layers([styled], x, y), *guides]}


def panels(names: Names, kinds: Sequence[Marks], x: Spec, y: Spec, guides: Sequence[Spec] = ()) -> Spec:
    """An axis with no domain is each panel's own. Whoever draws them sets `columns` and the panels' width."""
    none = {
        "transform": [{"filter": f"datum.kind === {_NO_POINTS}"}],
        "mark": {"type": "text", "text": "none", "color": QUIET, "fontStyle": "italic"},
    }
    layers = _layers(kinds, x | {"title": None}, y | {"title": None})
    own_scales = [channel for channel, axis in (("x", x), ("y", y)) if "domain" not in axis["scale"]]
    notes = dict.fromkeys(own_scales if len(names.arms) > 1 else (), "; each panel has its own")
    titles = [f"↑ {y['title']}{notes.get('y', '')}", f"→ {x['title']}{notes.get('x', '')}"]
    header = {"labelExpr": WITHOUT_NUMBER, "title": titles}
    longest_label = max(map(len, names.labels.values()))
    return _data(names, kinds) | {
        "facet": {"field": "key", "type": "ordinal", "header": header},
        "spec": {"height": 160 if names.are_few else 90, "layer": [*layers, *guides, none]},
        "align": "each",
        "spacing": {"column": 14, "row": 14},
        "resolve": {"scale": dict.fromkeys(own_scales, "independent"), "axis": dict.fromkeys("xy", "independent")},
        "usermeta": {"panels": len(names.arms), "least_width": max(_LEAST_PANEL_WIDTH, 6.5 * longest_label)},
    }


def _data(names: Names, kinds: Sequence[Marks]) -> Spec:
    """A row for each arm, with its points as columns, which takes far less room than a row for each point."""
    points = {
        arm: [{"kind": kind, **point} for kind, marks in enumerate(kinds) for point in marks.points.get(arm, ())]
        or [{"kind": _NO_POINTS}]
        for arm in names.arms
    }
    columns = list(dict.fromkeys(name for own in points.values() for point in own for name in point))
    rows = [
        names.fields(arm) | {f"each {name}": [_compact(point.get(name)) for point in own] for name in columns}
        for arm, own in points.items()
    ]
    return {"data": {"values": rows}, "transform": [{"flatten": [f"each {name}" for name in columns], "as": columns}]}


def _compact(value: Any) -> Any:
    return rounded(value) if isinstance(value, float) else value


def _layers(kinds: Sequence[Marks], x: Spec, y: Spec) -> list[Spec]:
    return [
        {
            "transform": [{"filter": f"datum.kind === {kind}"}],
            "mark": layer["mark"],
            "encoding": layer["encoding"] | {"x": x, "y": y | layer["encoding"]["y"]},
        }
        for kind, marks in enumerate(kinds)
        for layer in marks.layers
        if any(marks.points.values())
    ]


def limit_line(channel: str, value: float, label: str) -> list[Spec]:
    """Across the whole chart or panel, at this value of `x` or `y`."""
    once = [{"aggregate": [{"op": "count", "as": "arms"}]}]
    at = {channel: {"datum": value, "type": "quantitative"}}
    rule = {"type": "rule", "color": QUIET, "strokeDash": [4, 3]}
    text = {"type": "text", "text": label, "color": QUIET, "fontSize": 11, "align": "left", "dx": 3, "dy": -7}
    corner = {"y": {"value": 0}} if channel == "x" else {"x": {"value": 0}}
    return [
        {"transform": once, "mark": rule, "encoding": at},
        {"transform": once, "mark": text, "encoding": at | corner},
    ]
