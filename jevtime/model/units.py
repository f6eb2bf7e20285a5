"""Durations as people type them."""

import re

from jevtime.model.errors import InputError

SECONDS_PER = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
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
