"""A sweep's level with no `duration` goes on until it can show a steady rate and a p95, if that costs nothing."""

import math

from jevtime.model.scenario import Level
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

LONGEST_LEVEL_S = 120
_FEWEST_DECISIONS = 65  # a p95 needs 59 verdicts, and a few may fail
_FEWEST_WAVES = 6
_LATENCIES_AT_A_RATE = 10


def may_lengthen(plan: Plan, progress: Progress, arm: str) -> bool:
    judges = plan.scenario.judges_of(arm)
    return plan.has_default_duration and not any(_may_be_billed(plan, progress, arm, judge) for judge in judges)


def _may_be_billed(plan: Plan, progress: Progress, arm: str, judge: str) -> bool:
    """Without a price, a key is a sign of a bill, and a user's code may hold one."""
    server = plan.scenario.servers[judge]
    if any(call.cost for call in progress.warm_ups[arm, judge]):
        return True
    if server.price is not None:
        return bool(server.price.at_most(input_tokens=1, output_tokens=1))
    return bool(server.key_env or server.headers or server.is_code or "?" in server.url or "@" in server.url)


def fewest_per_slot(concurrency: int) -> int:
    return max(_FEWEST_WAVES, math.ceil(_FEWEST_DECISIONS / concurrency))


def paced_level(plan: Plan, rate: float, latency_ns: int) -> Level:
    needed_s = math.ceil(max(_FEWEST_DECISIONS / rate, _LATENCIES_AT_A_RATE * latency_ns / 1e9))
    if needed_s <= (plan.load.duration or 0):
        return Level(rate=rate)
    return Level(rate=rate, duration=min(needed_s, LONGEST_LEVEL_S))
