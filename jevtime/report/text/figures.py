"""Any figure, change or interval in words, by its unit."""

import math
from collections.abc import Callable

from jevtime.analysis.figures.comparison import Scale
from jevtime.analysis.figures.figure import Figure, Unit
from jevtime.report import words
from jevtime.stats.basics import Interval

Shown = Callable[[float | None], str]
_FORMS: dict[Unit | Scale, tuple[Shown, str]] = {
    "ms": (words.ms, " ms"),
    "share": (words.share, ""),
    "rate": (words.rate, "/s"),
    "dollars": (words.dollars, ""),
    "cpu_ms": (words.ms, " ms"),
    "mb": (lambda value: words.NOTHING if value is None else f"{value:,.0f}", " MB"),
    "number": (lambda value: words.NOTHING if value is None else f"{value:,.6g}", ""),
    "ratio": (words.percent_change, ""),
    "difference": (words.points, ""),
}


def heading(figure: Figure) -> str:
    """For a column or row of bare numbers."""
    return f"{figure.title} ms" if figure.unit == "ms" else figure.title


def bare(kind: Unit | Scale, value: float | None) -> str:
    return _FORMS[kind][0](value)


def amount(kind: Unit | Scale, value: float | None) -> str:
    """With its unit. A time that is missing is one that never came."""
    if kind == "ms" and (value is None or math.isinf(value)):
        return "never"
    return bare(kind, value) + _FORMS[kind][1]


def span(kind: Unit | Scale, interval: Interval | None) -> str:
    if interval is None:
        return ""
    low, high = interval
    if math.isinf(high):
        return "never" if math.isinf(low) else "any" if not low else f"{amount(kind, low)} or more"
    return f"{bare(kind, low).removesuffix(' pt')} to {amount(kind, high)}"
