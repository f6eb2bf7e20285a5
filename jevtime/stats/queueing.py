"""A server as a queue with several slots: fitted to the calls that it served, and simulated at other rates.

Calls take the slots in the order of their arrival. So with c slots, call i begins once i - c + 1 calls have ended, and
its own service time can be read from any log, however long it queued. The right c is the one that leaves those times
least scattered. A server that batches fits too, since a call may be slower for each other one that is in flight.
"""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from jevtime.model.table import Array

_SLOT_COUNTS_TRIED = 100
_FEWEST_QUEUED = 12
_MOST_IMPOSSIBLE = 0.02  # The share of queued calls that may end before a slot was free, since networks reorder them.
_CLEARLY_BETTER = 20  # Twice the log-likelihood ratio by which a limit on the slots must beat no limit.
_MOST_SLOWDOWN = 10
_LEAST_S = 1e-6


class Calls(Struct, frozen=True):
    """Those of a stretch that began with an idle server, in the order of their starts. Times are in seconds."""

    starts: Array
    ends: Array


class Queue(Struct, frozen=True):
    slots: int | None  # None where no call was seen to wait for one.
    alone_s: float  # The mean service time of a call that finds the server idle.
    each_other_s: float  # What each call that it finds in flight adds to that.
    scatter: Array  # The service times of the calls that found a free slot, over their expected ones.
    queued_s: Array  # The service times of the others, in the order of time.

    def usual_service_s(self, rate: float) -> float:
        """By Little's law, for as far as the slots and a fitted line can be trusted."""
        unlimited_s = self.alone_s / max(1 / _MOST_SLOWDOWN, 1 - rate * self.each_other_s)
        return min(unlimited_s, float(self.queued_s.mean())) if self.slots else unlimited_s

    def latencies(self, arrivals: Array) -> Array:
        """Simulated. The draws are the same each time, so that two rates differ only by the rate."""
        rng = np.random.default_rng(0)
        factors = rng.permutation(np.resize(self.scatter, len(arrivals)))
        services = rng.permutation(np.resize(self.queued_s, len(arrivals)))
        busy_until: list[float] = []
        ends = []
        for arrival, factor, service_s in zip(arrivals.tolist(), factors.tolist(), services.tolist(), strict=True):
            while busy_until and busy_until[0] <= arrival:
                heapq.heappop(busy_until)
            if len(busy_until) == self.slots:
                end = heapq.heappop(busy_until) + service_s
            else:
                end = arrival + factor * (self.alone_s + self.each_other_s * len(busy_until))
            heapq.heappush(busy_until, end)
            ends.append(end)
        return np.asarray(np.array(ends) - arrivals)


def fit(stretches: Sequence[Calls]) -> Queue | None:
    """None where there is no call."""
    if not any(len(calls.starts) for calls in stretches):
        return None
    starts = np.concatenate([calls.starts for calls in stretches])
    ends = np.concatenate([calls.ends for calls in stretches])
    in_order = [np.sort(calls.ends) for calls in stretches]
    ordered_ends = np.concatenate(in_order)
    others = np.concatenate(
        [
            (np.arange(len(own_ends)) - own_ends.searchsorted(calls.starts, side="right")).clip(0)
            for calls, own_ends in zip(stretches, in_order, strict=True)
        ]
    )

    def with_slots(slots: int | None) -> tuple[float, Queue]:
        """Returns the squared error too."""
        is_free = others < (slots or math.inf)
        queued = np.flatnonzero(~is_free)
        queued_s = ends[queued] - ordered_ends[queued - (slots or 0)]
        free_s = (ends - starts)[is_free]
        alone_s, each_other_s = _rising_line(others[is_free], free_s)
        expected_s = alone_s + each_other_s * others[is_free]
        error = float(np.square(free_s - expected_s).sum() + (queued_s.var() * len(queued) if len(queued) else 0))
        return error + len(ends) * _LEAST_S**2, Queue(slots, alone_s, each_other_s, free_s / expected_s, queued_s)

    unlimited_error, unlimited = with_slots(None)
    counts = np.unique(np.geomspace(1, max(1, others.max()), _SLOT_COUNTS_TRIED).round().astype(int)).tolist()
    possible = (
        (error, queue)
        for error, queue in map(with_slots, counts)
        if len(queue.queued_s) >= max(_FEWEST_QUEUED, queue.slots or 0)
        and (queue.queued_s <= 0).mean() <= _MOST_IMPOSSIBLE
    )
    error, limited = min(possible, key=lambda fitted: fitted[0], default=(unlimited_error, unlimited))
    return limited if len(ends) * math.log(unlimited_error / error) > _CLEARLY_BETTER else unlimited


def _rising_line(x: Array, y: Array) -> tuple[float, float]:
    """The intercept and slope by least squares, of a line that does not fall and starts no lower than every point."""
    slope = max(0.0, float(np.mean((x - x.mean()) * y) / x.var())) if x.var() else 0.0
    return max(float(y.mean() - slope * x.mean()), float(y.min()), _LEAST_S), slope
