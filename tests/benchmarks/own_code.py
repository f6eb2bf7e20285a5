"""What serving a user's code adds: each interval against the 50 ms that it asks to sleep, and against its own time."""

from pathlib import Path

import numpy as np

import jevtime
from tests.benchmarks.harness import row

SECONDS = 4
SLEEP_MS = 50
SOURCE = f"""
import asyncio, time

def plain(state):
    time.sleep({SLEEP_MS / 1000})
    return "allow"

async def asynchronous(state):
    await asyncio.sleep({SLEEP_MS / 1000})
    return "allow"
"""
ARMS = {
    "plain": {"python": "sleeper.py:plain"},
    "async": {"python": "sleeper.py:asynchronous"},
    "command": {"command": ["sh", "-c", f"sleep {SLEEP_MS / 1000}; echo allow"]},
}


def main():
    Path("sleeper.py").write_text(SOURCE)
    row("code", "in flight", "calls", f"median over {SLEEP_MS} ms", "p99", "median outside the call")
    for name, arm in ARMS.items():
        for in_flight in (1, 32):
            run = jevtime.run({"arms": {name: arm}}, f"{name}-{in_flight}", concurrency=in_flight, duration=SECONDS)
            intervals, inside = np.array([(each["interval_ms"], each["server_ms"]) for each in run.attempts()]).T
            figures = (*np.percentile(intervals - SLEEP_MS, [50, 99]), np.median(intervals - inside))
            row(name, in_flight, len(intervals), *(f"{figure:.2f}" for figure in figures))
