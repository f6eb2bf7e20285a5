"""Numbers as every format prints them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

NOTHING = "-"
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without what could steer a terminal or reorder a line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _decimals(value: float, by_size: dict[float, int], otherwise: int) -> int:
    return next((decimals for size, decimals in by_size.items() if abs(value) >= size), otherwise)


def ms(value: float | None) -> str:
    if value is None:
        return NOTHING
    return "never" if math.isinf(value) else f"{value:,.{_decimals(value, {10: 1, 1: 2}, 3)}f}"


def seconds(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.{3 if 0 < value < 1 else 2}f}"


def rate(value: float | None) -> str:
    return f"{value:,.0f}" if value is not None and not 0 < value < 1000 else ms(value)


def share(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return NOTHING
    if 0.9995 <= value < 1:
        return ">99.9%"
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def dollars(value: float | None, at_least: bool = False) -> str:
    if value is None:
        return NOTHING
    decimals = _decimals(value, {10: 2, 0.01: 3, 0.0001: 5}, 0) if value else 2
    decimals = decimals or 1 - math.floor(math.log10(abs(value)))  # two digits, so that only what is free reads as 0
    return f"{'at least ' if at_least else ''}${value:,.{decimals}f}"


def whole_dollars(value: float, at_least: bool = False) -> str:
    return f"{'at least ' if at_least else ''}${math.ceil(round(value, 2)):,}"


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:z.3f}"


def times(value: float | None) -> str:
    """A ratio, to three digits."""
    if value is None:
        return NOTHING
    if math.isinf(value):
        return "any"
    return f"{value:.3g}" if value < 0.1 else f"{value:,.{_decimals(value, {100: 0, 10: 1}, 2)}f}"


def percent_change(ratio: float | None) -> str:
    if ratio is None:
        return NOTHING
    return "any" if math.isinf(ratio) else f"{ratio - 1:+,.1%}"


def points(difference: float | None) -> str:
    return NOTHING if difference is None else f"{difference * 100:+z.1f} pt"


def between(interval: tuple[float, float] | None, shown: Callable[[float], str] = number) -> str:
    if interval is None:
        return NOTHING
    return f"{shown(interval[0]).removesuffix(' pt')} to {shown(interval[1])}"


def counts(named: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in named.items() if count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def duration(milliseconds: float) -> str:
    """As it would be typed."""
    return f"{milliseconds / 1000:g} s" if milliseconds >= 1000 else f"{milliseconds:g} ms"


def rough_time(seconds: float) -> str:
    """In whole units, of which there are at least two."""
    for unit, length_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


def about(count: float) -> str:
    """To three digits."""
    return f"{float(f'{count:.3g}'):,.0f}"


def some(names: Sequence[str], most: int = 3) -> str:
    """A list that stays short."""
    if len(names) <= most:
        return listed(names)
    return listed([*names[: most - 1], f"{len(names) - most + 1:,} others"])


def verb(subjects: Sized, for_one: str, for_several: str) -> str:
    return for_one if len(subjects) == 1 else for_several
