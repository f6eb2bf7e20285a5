"""Charts with one row for each arm. The name stands above its marks, so a long one fits a narrow screen."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from jevtime.report.charts.names import Names, keyed
from jevtime.report.charts.style import (
    GREY,
    INK,
    LETTER_WIDTH,
    OWN_COLOUR,
    QUIET,
    RULE,
    Spec,
    amount_axis,
    field,
    legend,
    rounded,
    share_axis,
)
from jevtime.report.words import printable

_ROW_HEIGHT = 42
_GOES_ON = "…"  # beside an interval that runs off the axis
_ABOVE = {"yOffset": -9}
_BELOW = {"yOffset": 9}


class Row(Struct, frozen=True, kw_only=True):
    value: float | None = None
    interval: tuple[float, float] | None = None
    tail: float | None = None  # a second, larger value
    parts: Sequence[float] = ()  # of a stacked bar
    text: str = ""  # the value in words, or why there is none
    tail_text: str = ""
    note: str = ""  # opposite the name
    colour: str | None = None  # in place of the arm's
    hover: Mapping[str, str] = {}


def dots(names: Names, rows: Mapping[str, Row], x: Spec, line_at: float | None = None) -> Spec:
    """A dot on its interval, and a line to the tail. The numbers stand on either side."""
    low, high = x["scale"]["domain"]
    data: list[Spec] = []
    for arm, row in rows.items():
        start, end = row.interval or (row.value or 0, row.value or 0)
        reach = {
            "start": rounded(max(low, start)),
            "end": rounded(min(high, end)),
            "tail": rounded(row.tail),
            "right": rounded(min(high, max(end, row.tail or end))),
        }
        texts = {"text": row.text or _GOES_ON * (start < low), "tail_text": row.tail_text or _GOES_ON * (end > high)}
        data.append(_datum(names, arm, row) | reach | texts)
    drawn = [row for row in data if row["value"] is not None]
    if not drawn:
        return _with_names(names, data, marks=[])
    longest = max(len(row[text]) for row in drawn for text in ("text", "tail_text"))
    x = _with_ticks(x) | {"scale": x["scale"] | {"padding": longest * LETTER_WIDTH + 14}}
    x["axis"].setdefault("labelExpr", "datum.value < 0 ? '' : datum.label")
    interval = {"type": "bar", "height": 12, "opacity": 0.4, "cornerRadius": 2}
    before = {"type": "text", "align": "right", "dx": -8, "fontWeight": 600}
    after = {"type": "text", "align": "left", "dx": 7}
    marks = [
        _mark(interval, x=x | field("start"), x2={"field": "end"}),
        _mark({"type": "rule", "strokeWidth": 1.5}, x=field("tail"), x2={"field": "value"}),
        _mark({"type": "tick", "size": 12, "thickness": 2, "opacity": 1}, x=field("tail")),
        _mark({"type": "circle", "size": 56, "opacity": 1}, x=field("value")),
        _layer(before | _BELOW, x=field("start"), text={"field": "text"}),
        _layer(after | _BELOW, x=field("right"), text={"field": "tail_text"}),
    ]
    if line_at is not None:
        marks.append(_layer({"type": "tick", "size": 16, "color": INK, **_BELOW}, x={"datum": line_at}))
    return _with_names(names, data, marks)


def bars(names: Names, rows: Mapping[str, Row], title: str) -> Spec:
    """From zero, with the value opposite the name."""
    x = amount_axis(title, [0, *(row.value for row in rows.values())])
    bar = _mark({"type": "bar", "height": 12, "cornerRadiusEnd": 2}, x=_with_ticks(x) | field("value"))
    return _with_names(names, [_datum(names, arm, row) for arm, row in rows.items()], [bar])


def stacks(names: Names, rows: Mapping[str, Row], colours: Mapping[str, str], title: str, as_shares: bool) -> Spec:
    """Each row's parts are in the order of `colours`. A part that no row has stays out of the legend."""
    keys = [keyed(number, part) for number, part in enumerate(colours)]
    used = [number for number in range(len(keys)) if any(row.parts and row.parts[number] for row in rows.values())]
    data = [
        _datum(names, arm, row) | {"part": keys[: len(row.parts)], "amount": list(map(rounded, row.parts))}
        for arm, row in rows.items()
    ]
    x = share_axis(title) if as_shares else amount_axis(title, [0, *(row.value for row in rows.values())])
    x["scale"]["padding"] = 0
    palette = list(colours.values())
    scale = {"domain": [keys[number] for number in used], "range": [palette[number] for number in used]}
    bar = _layer(
        {"type": "bar", "height": 12, **_BELOW},
        x=_with_ticks(x) | field("amount") | {"stack": "normalize" if as_shares else "zero"},
        color={"field": "part", "type": "nominal", "scale": scale, "legend": legend(scale["domain"])},
        order={"field": "part"},
    )
    bar["transform"] = [{"flatten": ["part", "amount"]}, {"filter": "datum.amount > 0"}]
    return _with_names(names, data, [bar])


def _with_ticks(x: Spec) -> Spec:
    return x | {"axis": x["axis"] | {"grid": False, "ticks": True, "tickColor": GREY}}


def _layer(mark: Spec, **encoding: Spec) -> Spec:
    return {"mark": mark, "encoding": encoding}


def _mark(mark: Spec, **encoding: Spec) -> Spec:
    """Below the name, in the row's colour."""
    return _layer(mark | _BELOW, color=OWN_COLOUR, **encoding)


def _datum(names: Names, arm: str, row: Row) -> Spec:
    return names.fields(arm) | {
        "colour": row.colour or names.colour(arm),
        "label": names.labels[arm],
        "value": rounded(row.value),
        "text": row.text,
        "note": row.note,
        "hover": {"title": printable(arm), **row.hover},
    }


def _with_names(names: Names, data: list[Spec], marks: list[Spec]) -> Spec:
    """An arm with no value keeps its row, which says why. Whole names are used where all of them fit."""
    needed = max(len(row["arm"]) + len(row["note"]) + 2 for row in data) * LETTER_WIDTH
    name = {
        "type": "text",
        "align": "left",
        "color": INK,
        "text": {"expr": f"room >= {needed} ? datum.arm : datum.label"},
        **_ABOVE,
    }
    note = {
        "type": "text",
        "align": "right",
        "color": QUIET,
        "limit": {"expr": f"room - {LETTER_WIDTH} * (length(datum.label) + 1)"},
        **_ABOVE,
    }
    absent = {"type": "text", "align": "left", "color": QUIET, "fontStyle": "italic", **_BELOW}
    absent["limit"] = {"expr": "room - 8"}
    divider = {"type": "rule", "color": RULE, "yOffset": _ROW_HEIGHT / 2}
    whole_row = {"type": "bar", "height": _ROW_HEIGHT, "opacity": 0, "tooltip": {"expr": "datum.hover"}}
    has_value = [{"filter": "isValid(datum.value)"}]
    has_none = [{"filter": "!isValid(datum.value)"}]
    return {
        "data": {"values": data},
        "height": _ROW_HEIGHT * len(data),
        "encoding": {
            "y": {"field": "key", "type": "ordinal", "axis": None, "scale": {"type": "point", "padding": 0.5}}
        },
        "layer": [
            *([{"layer": marks, "transform": has_value}] if any(row["value"] is not None for row in data) else []),
            _layer(divider, x={"value": 0}, x2={"value": "width"}),
            _layer(name, x={"value": 0}),
            _layer(note, x={"value": "width"}, text={"field": "note"}),
            _layer(absent, x={"value": 0}, text={"field": "text"}) | {"transform": has_none},
            _layer(whole_row, x={"value": 0}, x2={"value": "width"}),
        ],
    }
