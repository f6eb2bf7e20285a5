"""When the requests of an open loop are due."""

import random
from collections.abc import Iterator


def offsets_ns(count: int, rate: float, poisson: bool, seed: str) -> Iterator[int]:
    """When each of `count` requests is due, within `count / rate` seconds.

    Poisson arrivals are conditioned on their number, which makes them sorted uniform draws: as bursty, but at
    exactly the requested rate.
    """
    span_ns = count / rate * 1e9
    position_ns = 0.0
    draw = random.Random(seed).random
    for index in range(count):
        if poisson:
            position_ns += (span_ns - position_ns) * (1 - draw() ** (1 / (count - index)))
        else:
            position_ns = index / rate * 1e9
        yield round(position_ns)
