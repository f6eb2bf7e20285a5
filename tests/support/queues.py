"""Simulated servers, the highest rate at which each holds its limit, and what the search makes of them.

The search is read only through the public summary, so that an earlier version can be set the same task.
"""

import heapq
import math
import random
from dataclasses import dataclass

import numpy as np

from jevtime.judges.timing import Service, TokenBucket, parse_latency
from tests.support.simulation import Judge, errors, simulate, timing


class WholeBatches:
    """It takes all that waits, up to a size, whenever it is free. A batch is padded, so it takes one service time."""

    def __init__(self, latency, size, seed):
        self._draw, self._size, self._rng = parse_latency(latency), size, random.Random(seed)
        self._last, self._members = Service(-math.inf, -math.inf), 0

    def serve(self, now_s, *_, **__):
        if now_s > self._last.begin_s or self._members == self._size:
            begin_s = max(now_s, self._last.end_s)
            self._last, self._members = Service(begin_s, begin_s + self._draw(self._rng)), 0
        self._members += 1
        return self._last


class ContinuousBatches:
    """A call joins those that are running, and each of them adds a share to its time."""

    def __init__(self, latency, slots, slowdown, seed):
        self._draw, self._slots, self._slowdown = parse_latency(latency), slots, slowdown
        self._rng, self._ends_s = random.Random(seed), []

    def serve(self, now_s, *_, **__):
        while self._ends_s and self._ends_s[0] <= now_s:
            heapq.heappop(self._ends_s)
        begin_s = heapq.heappop(self._ends_s) if len(self._ends_s) == self._slots else now_s
        end_s = begin_s + self._draw(self._rng) * (1 + self._slowdown * len(self._ends_s))
        heapq.heappush(self._ends_s, end_s)
        return Service(begin_s, end_s)


class FixedWindow:
    """With a `spread`, it counts tokens: a call takes a lognormal amount, whose mean is 1."""

    def __init__(self, per_s, window_s, spread=0, seed=0):
        self._allowance, self._window_s, self._spread = per_s * window_s, window_s, spread
        self._rng = random.Random(f"window {seed}")
        self._phase, self._window, self._used = self._rng.random(), None, 0

    def take(self, now_s):
        if (window := math.floor(now_s / self._window_s + self._phase)) != self._window:
            self._window, self._used = window, 0
        amount = self._rng.lognormvariate(-(self._spread**2) / 2, self._spread)
        has_room = self._used + amount <= self._allowance
        self._used += amount * has_room
        return has_room


@dataclass(frozen=True)
class Queue:
    slots: int
    service_s: float  # the mean
    limit_s: float  # on the p95
    sigma: float | None = None  # lognormal service; None is exponential
    status: int | None = None  # given to 1% of the calls
    whole_batches: bool = False
    slowdown: float = 0  # of continuous batching
    quota_per_s: float | None = None
    window_s: float | None = None  # of a fixed window
    burst_s: float = 1  # of a bucket, where there is no window
    token_spread: float = 0

    def __str__(self):
        kind = "batches of" if self.whole_batches else "continuous batches of" if self.slowdown else "slots:"
        server = f"{kind} {self.slots}"
        if self.quota_per_s:
            period = f"windows of {self.window_s}" if self.window_s else f"a burst of {self.burst_s}"
            server = f"{'token ' * bool(self.token_spread)}quota of {self.quota_per_s}/s, {period} s"
        spread = "exponential" if self.sigma is None else f"sigma {self.sigma}"
        return f"{server}; {self.service_s} s, {spread}; p95<{self.limit_s}s" + f"; 1% {self.status}" * bool(
            self.status
        )

    @property
    def latency(self):
        if self.sigma is None:
            return f"exp:{self.service_s}s"
        return f"lognormal:{self.service_s / math.exp(self.sigma**2 / 2):.9f}s:{self.sigma}"

    @property
    def capacity(self):
        """Of requests sent. An error takes no slot."""
        served = self.slots / self.service_s / (1 + self.slowdown * (self.slots - 1))
        return min(served, self.quota_per_s or math.inf) / (0.99 if self.status else 1)

    def server(self, seed):
        if self.whole_batches:
            return WholeBatches(self.latency, self.slots, seed)
        if self.slowdown:
            return ContinuousBatches(self.latency, self.slots, self.slowdown, seed)
        server = timing(self.latency, slots=self.slots, seed=seed)
        if self.window_s:
            server._bucket = FixedWindow(self.quota_per_s, self.window_s, self.token_spread, seed)
        elif self.quota_per_s:
            server._bucket = TokenBucket(self.quota_per_s, self.burst_s)
        return server

    def p95_s(self, rate, requests):
        """By one long run that shares nothing with the search."""
        rng, server, now_s, waits = random.Random(0), self.server(-1), 0.0, []
        for _ in range(requests):
            now_s += rng.expovariate(rate * (0.99 if self.status else 1))
            service = server.serve(now_s)
            waits.append(1e9 if service.refused else service.end_s - now_s)
        return np.quantile(waits, 0.95 / 0.99 if self.status else 0.95)

    def true_rate(self, requests=300_000):
        low, high = 0, self.capacity
        for _ in range(9):
            middle = (low + high) / 2
            low, high = (middle, high) if self.p95_s(middle, requests) < self.limit_s else (low, middle)
        return (low + high) / 2

    def searched(self, seed, keys=None, **options):
        """A server with a quota is taken to be on another machine."""
        status = self.status and errors(0.01, self.status)
        judge = Judge(
            self.server(seed), status=status, keys=keys or {}, host="judge.example" if self.quota_per_s else "127.0.0.1"
        )
        options = {"cases": 60, "slo": f"p95<{self.limit_s}s", "arrivals": "poisson", "timeout": 600} | options
        return simulate({"a": judge}, seed, **options)

    def search(self, seed, **options):
        """The rate that is said to hold, the calls, and the simulated seconds."""
        run = self.searched(seed, **options)
        return run.summary.arms["a"].slo.held, len(run.arms.run.attempts), run.now_s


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

BATCHING = [
    Queue(8, 0.05, 0.25, sigma=0.1, whole_batches=True),
    Queue(32, 0.5, 2, sigma=0.2, whole_batches=True),
    Queue(4, 1, 3, sigma=0.3, whole_batches=True),
    Queue(4, 0.5, 4, sigma=0.3, slowdown=0.5),
    Queue(16, 0.2, 1, sigma=0.4, slowdown=0.1),
    Queue(256, 0.5, 3, sigma=0.3, slowdown=0.03),
]

QUOTAS = [
    Queue(1000, 0.8, 3, sigma=0.3, quota_per_s=8.5, window_s=60),
    Queue(1000, 0.3, 2, sigma=0.3, quota_per_s=50, window_s=60),
    Queue(1000, 0.1, 1, sigma=0.3, quota_per_s=20, window_s=1),
    Queue(1000, 0.8, 3, sigma=0.3, quota_per_s=5, window_s=60, token_spread=0.6),
    Queue(1000, 0.3, 2, sigma=0.3, quota_per_s=20, burst_s=1),
    Queue(1000, 0.8, 3, sigma=0.3, quota_per_s=10, burst_s=60),
]


HOSTED = Queue(1000, 1, 3, sigma=0.4, quota_per_s=100, window_s=60)
LOCAL = Queue(1, 0.4, 3, sigma=0.3)  # It holds 2.1 a second.


def drawn(number):
    """A server of any of these kinds, at random."""
    rng = random.Random(f"queue {number}")
    service_s = float(f"{10 ** rng.uniform(-1.7, 0.4):.2g}")
    limit_s = float(f"{service_s * 10 ** rng.uniform(0.65, 1.4):.2g}")
    slots, sigma = rng.choice([1, 2, 3, 6, 12, 24, 48]), rng.choice([None, 0.15, 0.4, 0.7])
    quota = {"quota_per_s": float(f"{slots / service_s * rng.uniform(0.2, 0.7):.2g}")}
    kinds = [
        {},
        {"status": 503},
        {"whole_batches": True},
        {"slowdown": round(rng.uniform(0.5, 2) / (slots + 2), 3)},
        quota | rng.choice([{"window_s": 10}, {"window_s": 60}, {"burst_s": 10}]),
    ]
    return Queue(slots, service_s, limit_s, sigma, **kinds[number % len(kinds)])
