"""What all charts share. They are Vega-Lite; whoever draws one gives its width as the parameter `room`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

from jevtime.report.charts.names import ACCENT, WITHOUT_NUMBER

Spec = dict[str, Any]
Part = Literal["choice", "tradeoff", "sureness", "explorer", "slow", "timing", "quality"]

# page.css swaps these three for the reader's theme.
INK = "#1c2128"
QUIET = "#59636e"
RULE = "#dfe3e8"
GREY = "#8c959f"
BAD = "#d9534f"
AMBER = "#d9a521"
PURPLE = "#b863a8"
GOOD = "#1a9e77"
LETTER_WIDTH = 7  # in pixels, of a wide font

CONFIG = {
    "view": {"stroke": None},
    "font": "system-ui, Helvetica, Arial, sans-serif",
    "padding": 2,
    "mark": {"color": ACCENT},
    "text": {"color": INK, "fontSize": 12},
    "axis": {
        "labelFontSize": 11,
        "labelColor": QUIET,
        "labelOverlap": "greedy",
        "labelSeparation": 6,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titleColor": QUIET,
        "gridColor": RULE,
        "domain": False,
        "ticks": False,
        "labelPadding": 5,
    },
    "header": {
        "labelFontSize": 12,
        "labelColor": INK,
        "labelAnchor": "start",
        "labelPadding": 6,
        "titleAnchor": "start",
        "titleColor": QUIET,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 6,
    },
    "legend": {
        "orient": "bottom",
        "offset": 10,
        "title": None,
        "labelFontSize": 12,
        "labelColor": INK,
        "labelLimit": 320,
        "symbolOpacity": 1,
        "symbolSize": 160,
    },
}
OWN_COLOUR = {"value": {"expr": "datum.colour"}}
_WIDEST_LINEAR = 25  # values further apart than this factor get a log scale
_MOST_TICKS = 5


class Chart(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    spec: Spec
    part: Part | None  # of the page; None where it would tell a reader nothing
    guide: str = ""  # how to read it
    population: str = ""  # the explorer shows it only while these are chosen
    scope: str = ""

    @property
    def panels(self) -> int:
        """0 where all arms are drawn together."""
        return int(self.spec["usermeta"]["panels"]) if "facet" in self.spec else 0


def rounded(value: float | None) -> float | None:
    """To six digits, since the page holds thousands. JSON has no infinity."""
    return None if value is None or not math.isfinite(value) else float(f"{value:.6g}")


def field(name: str) -> Spec:
    return {"field": name, "type": "quantitative"}


def amount_axis(title: str, values: Iterable[float | None], from_zero: bool = True) -> Spec:
    """Linear where that shows all the values, or else logarithmic."""
    known = [value for value in values if value is not None and math.isfinite(value)] or [0]
    low, high = min(known), max(known)
    if low > 0 and high / low > _WIDEST_LINEAR:
        return log_axis(title, low, high)
    return linear_axis(title, low, high, from_zero)


def linear_axis(title: str, low: float, high: float, from_zero: bool = False) -> Spec:
    if from_zero or low == high:
        scale = {"domain": [0, high * 1.06 or 1], "nice": False}
    else:
        scale = {"domain": [low, high], "nice": False, "zero": False, "padding": 8}
    return {"type": "quantitative", "title": title, "scale": scale, "axis": {"tickCount": 4, "format": ",~f"}}


def log_axis(title: str, low: float, high: float) -> Spec:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.2, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [float(f"{step}e{power}") for power in powers for step in steps]
        if sum(low <= tick <= high for tick in ticks) <= _MOST_TICKS:
            break
    return {
        "type": "quantitative",
        "title": f"{title}, log scale",
        "scale": {"type": "log", "domain": [low, high], "nice": False, "padding": 10},
        "axis": {"values": ticks, "format": ",~r"},
    }


def own_axis(title: str, ranges: Iterable[Sequence[float]] = ()) -> Spec:
    """For panels whose values have little in common. Given each panel's values, it starts at 0 or is logarithmic."""
    spreads = [max(values) / min(values) for values in ranges if values]
    axis = {"tickCount": 3, "labelExpr": "format(datum.value, ',.6~r')"}
    if max(spreads, default=1) > _WIDEST_LINEAR:
        scale = {"type": "log", "nice": False, "padding": 8}
        return {"type": "quantitative", "title": f"{title}, log scale", "scale": scale, "axis": axis | {"grid": False}}
    scale = {"zero": True} if spreads else {"zero": False, "nice": False, "padding": 8}
    return {"type": "quantitative", "title": title, "scale": scale, "axis": axis}


def share_axis(title: str, values: Iterable[float | None] = (0, 1)) -> Spec:
    known = [value for value in values if value is not None] or [0, 1]
    domain = [max(0, min(known) - 0.02), min(1, max(known) + 0.02)]
    only_shares = "datum.value > 1 || datum.value < 0 ? '' : datum.label"
    return {
        "type": "quantitative",
        "title": title,
        "scale": {"domain": domain, "nice": False, "zero": False, "padding": 6},
        "axis": {"tickCount": 4, "format": ".1~%", "labelExpr": only_shares},
    }


def legend(keys: Iterable[str]) -> Spec:
    """In as many columns as there is room for."""
    widest = max(map(len, keys), default=0) * LETTER_WIDTH
    return {"labelExpr": WITHOUT_NUMBER, "columns": {"expr": f"max(1, floor((room - 50) / {widest + 1}))"}}


def hover(formats: dict[str, str]) -> list[Spec]:
    """A tooltip: the arm's whole name, then these fields, each with its number format or as text."""
    lines = [{"field": name} | ({"format": form} if form else {}) for name, form in formats.items()]
    return [{"field": "arm", "title": "title"}, *lines]
