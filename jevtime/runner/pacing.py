"""When to send. Pure functions, so that pacing is tested without sleeping."""

import math
import random
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

LONGEST_WAIT_S = 600


def offsets_ns(count: int, rate: float, poisson: bool, seed: str) -> Iterator[int]:
    """When each of `count` requests is due, within `count / rate` seconds.

    Poisson arrivals are conditioned on their number, which makes them sorted uniform draws: as bursty, but at
    exactly the requested rate.
    """
    span, position, draw = count / rate * 1e9, 0.0, random.Random(seed).random
    for index in range(count):
        if poisson:
            position += (span - position) * (1 - draw() ** (1 / (count - index)))
        yield round(position if poisson else index / rate * 1e9)


def backoff_s(try_number: int, headers: Mapping[str, str]) -> float:
    """What the server asked for, else half a second doubling to five, less up to a quarter."""
    for name, scale in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if (value := headers.get(name)) is not None and (wait := _wait(value, scale)) is not None:
            return wait
    return min(5.0, 0.5 * 2.0**try_number) * (1 - random.random() / 4)


def _wait(value: str, scale: float) -> float | None:
    try:
        wait = float(value) * scale
    except ValueError:
        try:
            moment = parsedate_to_datetime(value)
        except (ValueError, OverflowError):
            return None
        return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return wait if 0 <= wait < math.inf else None
