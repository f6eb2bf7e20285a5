"""A turn: a stretch in which one arm is sent scored cases. There are three kinds, by how they end."""

import math
from collections.abc import Iterator
from itertools import chain, count, islice

from msgspec import Struct

from jevtime.model.scenario import Level, Load
from jevtime.runner.rules.marking import Marking
from jevtime.runner.rules.pacing import Replay, offsets_ns

_HICCUP_S = 0.02


class Turn(Struct, frozen=True, kw_only=True):
    arm: str
    load: Level
    level: int
    pass_number: int
    total: int | None  # the decisions of the whole level and pass; None where it ends by time
    start: int  # this turn's first decision
    skip: frozenset[int]  # later ones that are not to be sent
    markings: dict[str, Marking]  # by judge
    latency_ns: int  # as the warm-up found it
    unaltered_for: str = ""  # a judge, where the turn is unscored and only asks that judge for its verdicts
    worker: int = 0
    workers: int = 1

    def decisions(self) -> Iterator[int]:
        """This worker's share."""
        left = (number for number in self._numbers() if number not in self.skip) if self.skip else self._numbers()
        return islice(left, self.worker, None, self.workers)

    def _numbers(self) -> Iterator[int]:
        raise NotImplementedError

    def slots(self, load: Load) -> int:
        """This worker's share of the requests that may be in flight."""
        return len(range(self.worker, self.load.concurrency or load.max_in_flight, self.workers))

    def connections(self, load: Load) -> int:
        """How many to open beforehand."""
        return self.slots(load)


class CountedTurn(Turn, frozen=True, kw_only=True):
    """A closed loop that ends before a decision."""

    stop: int

    def _numbers(self) -> Iterator[int]:
        return iter(range(self.start, self.stop))

    def connections(self, load: Load) -> int:
        return min(self.slots(load), math.ceil((self.stop - self.start - len(self.skip)) / self.workers))


class TimedTurn(Turn, frozen=True, kw_only=True):
    """A closed loop that ends after a time."""

    length_ns: int
    fewest_per_slot: int  # it goes on until each slot has had this many, so that ramp-up stays a small part
    longest_ns: int  # but never past the arm's whole duration
    stop: int | None = None  # nor to this decision, whose verdict has yet to be asked for

    def _numbers(self) -> Iterator[int]:
        return count(self.start) if self.stop is None else iter(range(self.start, self.stop))

    def is_over(self, elapsed_ns: int, started_per_slot: float) -> bool:
        if elapsed_ns < self.length_ns:
            return False
        return elapsed_ns >= self.longest_ns or started_per_slot >= self.fewest_per_slot


class PacedTurn(Turn, frozen=True, kw_only=True):
    """A piece of an open loop's schedule.

    It ends only where no request is queueing, so the pieces join up into what one long block would have been.
    An arm that stays behind therefore keeps its turn to the end.
    """

    rate: float
    total: int
    earliest_stop: int
    replay: Replay | None = None
    wanted_slots: int = 0  # where that is more, it replaces max_in_flight

    def slots(self, load: Load) -> int:
        return len(range(self.worker, max(load.max_in_flight, self.wanted_slots), self.workers))

    def _numbers(self) -> Iterator[int]:
        return iter(range(self.start, self.total))

    def connections(self, load: Load) -> int:
        """The mean number in flight, with room for bursts."""
        mean = usual_in_flight(self.rate, self.latency_ns) / self.workers
        with_bursts = math.ceil(1.2 * mean + 3 * math.sqrt(mean))
        if self.replay:
            with_bursts = max(with_bursts, math.ceil(self.replay.most_in_flight / self.workers))
        return min(self.slots(load), with_bursts, math.ceil((self.total - self.start) / self.workers))

    def schedule(self, load: Load) -> tuple[Iterator[tuple[int, int]], int]:
        """This worker's decisions with when each is due, and when the whole schedule ends: from the turn's start."""
        offsets = islice(offsets_ns(load, self.replay, self.total, self.rate, self.level), self.start, None)
        first_ns = next(offsets)
        origin_ns = first_ns if self.start else 0

        def due() -> Iterator[tuple[int, int]]:
            for number, offset_ns in enumerate(chain([first_ns], offsets), self.start):
                if number % self.workers == self.worker and number not in self.skip:
                    yield number, offset_ns - origin_ns

        return due(), round(self.total / self.rate * 1e9) - origin_ns

    def ends_before(self, decision: int, in_flight: int) -> bool:
        if decision < self.earliest_stop:
            return False
        without_a_queue = int(self.rate * self.latency_ns / 1e9)
        return self.workers > 1 or in_flight <= without_a_queue  # several workers must end at the same place


def usual_in_flight(rate: float, latency_ns: int) -> float:
    """Under even arrivals, and with room for a hiccup."""
    return rate * (latency_ns / 1e9 + _HICCUP_S)
