"""Logs of arrival times, in seconds."""

import math
import random
from pathlib import Path


def bursty(seed=0, seconds=3600):
    """One request a second, and about once a minute 30 more within a second."""
    rng = random.Random(seed)
    times = [rng.uniform(0, seconds) for _ in range(seconds)]
    for _ in range(seconds // 60):
        begin = rng.uniform(0, seconds)
        times += [begin + rng.random() for _ in range(30)]
    return sorted(times)


def ramp(seed=0, count=5000):
    """It grows busier from its start to its end."""
    rng = random.Random(seed)
    return sorted(3600 * math.sqrt(rng.random()) for _ in range(count))


def saved(times, name="traffic.csv"):
    """As the value of `arrivals`."""
    Path(name).write_text("time\n" + "".join(f"{1_700_000_000 + time:.6f}\n" for time in times))
    return f"{name}:time"
