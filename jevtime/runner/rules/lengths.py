"""A sweep's level with no `duration` goes on until it can show a steady rate and a p95, if that costs nothing."""

import math

from jevtime.model.scenario import Level
from jevtime.runner.rules.caps import may_be_billed
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

LONGEST_LEVEL_S = 120
_FEWEST_DECISIONS = 65  # a p95 needs 59 verdicts, and a few may fail
_FEWEST_WAVES = 6
_LATENCIES_AT_A_RATE = 10


def may_lengthen(plan: Plan, progress: Progress, arm: str) -> bool:
    judges = plan.scenario.judges_of(arm)
    return plan.has_default_duration and not any(may_be_billed(plan, progress, judge) for judge in judges)


def fewest_per_slot(concurrency: int) -> int:
    return max(_FEWEST_WAVES, math.ceil(_FEWEST_DECISIONS / concurrency))


def paced_level(plan: Plan, rate: float, latency_ns: int) -> Level:
    needed_s = math.ceil(max(_FEWEST_DECISIONS / rate, _LATENCIES_AT_A_RATE * latency_ns / 1e9))
    if needed_s <= (plan.load.duration or 0):
        return Level(rate=rate)
    return Level(rate=rate, duration=min(needed_s, LONGEST_LEVEL_S))
