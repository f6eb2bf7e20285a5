"""Numbers as every format prints them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jevtime.report.compare import Change

NOTHING = "-"
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without what could steer a terminal or reorder a line."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def ms(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.{1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3}f}"


def seconds(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.{2 if value >= 1 or not value else 3}f}"


def rate(value: float | None) -> str:
    return f"{value:,.0f}" if value is not None and value >= 1000 else ms(value)


def share(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return NOTHING
    return ">99.9%" if 0.9995 <= value < 1 else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def dollars(value: float | None) -> str:
    return NOTHING if value is None else f"${value:,.{2 if value >= 10 or not value else 3 if value >= 0.01 else 5}f}"


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:z.3f}"


def between(interval: tuple[float, float] | None, shown: Callable[[float], str] = number) -> str:
    return NOTHING if interval is None else f"{shown(interval[0])} to {shown(interval[1])}"


def counts(named: dict[str, int]) -> str:
    return ", ".join(f"{times:,} {name}" for name, times in named.items() if times)


def change(found: "Change", value: float | None = None) -> str:
    if (value := found.change if value is None else value) is None:
        return NOTHING
    return f"{value - 1:+.1%}" if found.kind == "ratio" else f"{value * 100:+.1f} pt"
