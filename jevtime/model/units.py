"""Durations, rates and sizes as people type them."""

import re

from jevtime.model.errors import InputError

SECONDS_PER = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
BYTES_PER = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30, "mi": 2**20, "gi": 2**30}
NUMBER = r"(?:\d+\.?\d*|\.\d+)"


def parse_seconds(text: str) -> float:
    """`30s`, `250ms` or `1m30s`. A bare number is seconds."""
    compact = text.lower().replace(" ", "")
    if re.fullmatch(NUMBER, compact):
        return float(compact)
    parts = re.findall(rf"({NUMBER})([a-zµ]+)", compact[:64])
    if not parts or "".join(map("".join, parts)) != compact or any(unit not in SECONDS_PER for _, unit in parts):
        raise InputError(f"{text!r} is not a duration; write it as in 250ms, 30s or 2m")
    return sum(float(number) * SECONDS_PER[unit] for number, unit in parts)


def parse_rate(text: str) -> float:
    """`50/s`, `3000/min` or `2000000/day`, in a second. A bare number is that already."""
    number, _, unit = text.lower().replace(" ", "").partition("/")
    per_s = {**SECONDS_PER, "": 1.0, "d": 86_400.0, "day": 86_400.0}
    if not re.fullmatch(NUMBER, number) or unit not in per_s:
        raise InputError(f"{text!r} is not a rate; write it as in 50/s, 3000/min or 2000000/day")
    return float(number) / per_s[unit]
