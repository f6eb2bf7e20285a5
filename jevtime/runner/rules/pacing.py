"""When the requests of an open loop are due. Each way puts `count` requests within `count / rate` seconds."""

import random
from collections.abc import Iterator, Sequence

from msgspec import Struct

from jevtime.model.scenario import Load


class Replay(Struct, frozen=True):
    """A level's share of a log. Its places are in mean gaps, so a part of n requests lasts n."""

    whole: Sequence[float]
    rounds: int  # through the whole log
    excerpt: Sequence[float]  # comes after those
    most_in_flight: int  # at a judge with no queue


def offsets_ns(load: Load, replay: Replay | None, count: int, rate: float, level: int) -> Iterator[int]:
    """The same for each arm, turn and worker."""
    if replay:
        return replayed_offsets_ns(replay, rate)
    if load.arrivals == "poisson":
        return poisson_offsets_ns(count, rate, seed=f"{load.seed} {level}")
    return constant_offsets_ns(count, rate)


def constant_offsets_ns(count: int, rate: float) -> Iterator[int]:
    for index in range(count):
        yield round(index / rate * 1e9)


def poisson_offsets_ns(count: int, rate: float, seed: str) -> Iterator[int]:
    """They are conditioned on their number, which makes them sorted uniform draws: as bursty, but at an exact rate."""
    span_ns = count / rate * 1e9
    position_ns = 0.0
    draw = random.Random(seed).random
    for index in range(count):
        position_ns += (span_ns - position_ns) * (1 - draw() ** (1 / (count - index)))
        yield round(position_ns)


def replayed_offsets_ns(replay: Replay, rate: float) -> Iterator[int]:
    for number in range(replay.rounds + 1):
        beginning = number * len(replay.whole)
        places = replay.whole if number < replay.rounds else replay.excerpt
        for place in places:
            yield round((beginning + place) / rate * 1e9)
