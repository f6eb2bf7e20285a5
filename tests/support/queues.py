"""Twenty simulated queues, the highest rate at which each holds its limit, and what the search makes of them."""

import heapq
import math
import random
from dataclasses import dataclass

import numpy as np

from jevtime.analysis.decide.capacity import capacity, levels
from jevtime.judges.timing import parse_latency
from tests.support.simulation import Judge, errors, simulate, timing


@dataclass(frozen=True)
class Queue:
    slots: int
    service_s: float  # the mean
    limit_s: float  # on the p95
    sigma: float | None = None  # lognormal service; None is exponential
    status: int | None = None  # given to 1% of the calls

    @property
    def latency(self):
        if self.sigma is None:
            return f"exp:{self.service_s}s"
        return f"lognormal:{self.service_s / math.exp(self.sigma**2 / 2):.9f}s:{self.sigma}"

    @property
    def capacity(self):
        """Of requests sent. An error takes no slot."""
        return self.slots / self.service_s / (0.99 if self.status else 1)

    def p95_s(self, rate, requests):
        """By a plain recursion that shares nothing with the search."""
        rng, draw = random.Random(0), parse_latency(self.latency)
        free_at, now_s, waits = [0.0] * self.slots, 0.0, []
        for _ in range(requests):
            now_s += rng.expovariate(rate * (0.99 if self.status else 1))
            end_s = max(now_s, free_at[0]) + draw(rng)
            heapq.heapreplace(free_at, end_s)
            waits.append(end_s - now_s)
        return np.quantile(waits, 0.95 / 0.99 if self.status else 0.95)

    def true_rate(self, requests=300_000):
        low, high = 0, self.capacity
        for _ in range(9):
            middle = (low + high) / 2
            low, high = (middle, high) if self.p95_s(middle, requests) < self.limit_s else (low, middle)
        return (low + high) / 2

    def search(self, seed):
        """The rate that is said to hold, the number of levels, and the simulated seconds."""
        judge = Judge(
            timing(self.latency, slots=self.slots, seed=seed), status=self.status and errors(0.01, self.status)
        )
        limit = f"p95<{self.limit_s}s"
        run = simulate({"a": judge}, seed, cases=60, slo=limit, arrivals="poisson", timeout=600)
        arm = run.arms.arms["a"]
        return capacity(arm).slo.held, len(levels(arm)), run.now_s


QUEUES = [
    Queue(1, 0.01, 0.3),
    Queue(1, 0.01, 0.06),
    Queue(1, 0.02, 0.3, status=500),
    Queue(1, 0.01, 5, sigma=0.3),
    Queue(1, 0.125, 5, sigma=0.1),
    Queue(1, 0.125, 1, sigma=0.3, status=429),
    Queue(1, 1, 8, sigma=0.3),
    Queue(1, 4, 30, sigma=0.3),
    Queue(2, 0.05, 0.3, sigma=0.5, status=500),
    Queue(2, 0.5, 5, status=429),
    Queue(4, 0.01, 0.1),
    Queue(4, 0.3, 1, sigma=0.3),
    Queue(4, 4, 15, sigma=0.3, status=500),
    Queue(8, 0.1, 0.3, sigma=0.3, status=429),
    Queue(8, 1, 5, sigma=0.1),
    Queue(16, 0.05, 1, status=500),
    Queue(16, 2, 5, sigma=0.5),
    Queue(32, 0.1, 0.25, sigma=0.3),
    Queue(32, 1, 30, sigma=0.3, status=429),
    Queue(32, 4, 10, sigma=0.3, status=500),
]
