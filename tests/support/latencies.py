"""Servers for runs in virtual time: the simulator's, and ones that draw from real logs or misbehave as real ones do."""

import json
import math
import random
from functools import cache
from pathlib import Path

from jevtime.judges.timing import Timing
from tests.support.simulation import timing

DATA = Path(__file__).parents[3] / "shared" / "data"
WANDERING = "0.08:3s"
_LOGS = {"Jev": "jev-*", "GPT-5.4": "*gpt*", "Gemini": "*gemini*"}
REAL = (*_LOGS, "tickets")


@cache
def logged_seconds(name):
    if name == "tickets":
        rows = json.loads((DATA / "tickets-concurrent-jev/phase-Jev-100.json").read_text())["results"]
        return [row["ms"] / 1000 for row in rows[20:]]  # the first twenty were a cold start
    lines = next((DATA / "claims-jev-vs-llm").glob(_LOGS[name])).read_text().splitlines()
    return [json.loads(line)["seconds"] for line in lines]


def steps(seed):
    """Every two seconds on average, the speed jumps to a new level."""
    rng, level, until_s = random.Random(f"steps {seed}"), 0.0, -1.0

    def wander(now_s, _):
        nonlocal level, until_s
        if now_s > until_s:
            level, until_s = rng.gauss(0, 0.08), now_s + rng.expovariate(0.5)
        return level

    return wander


def trend(seed):
    """1% slower each second, or faster."""
    return lambda now_s, _: (0.01 if seed % 2 else -0.01) * now_s


def bursts(seed):
    """For about ten calls in each hundred, the server is four times as slow."""
    rng = random.Random(f"bursts {seed}")
    is_slow = rng.random() < 0.1

    def wander(*_):
        nonlocal is_slow
        is_slow ^= rng.random() < (1 / 10 if is_slow else 1 / 90)
        return math.log(4) * is_slow

    return wander


def cold_start(seed):
    """In half of the runs, up to twenty calls after the warm-up take 4.7 times as long, as in the tickets log."""
    rng = random.Random(f"cold {seed}")
    calls = iter(range(3 + rng.randint(1, 20) * (rng.random() < 0.5)))
    return lambda *_: 0 if next(calls, None) is None else math.log(4.7)


def two_regions(seed):
    """Four calls in ten go to a region that takes 1.8 times as long."""
    rng = random.Random(f"regions {seed}")
    return lambda *_: math.log(1.8) * (rng.random() < 0.4)


def server(seed, latency="lognormal:30ms:0.1", wander=None, **more):
    """`latency` is the simulator's, or the name of a real log. `wander` is the simulator's, or a function above."""
    wander = wander(seed) if callable(wander) else wander
    if latency not in REAL:
        return timing(latency, wander, seed, **more)
    seconds = logged_seconds(latency)
    return Timing(lambda rng: rng.choice(seconds) * math.exp(rng.gauss(0, 0.01)), wander=wander, seed=seed, **more)
