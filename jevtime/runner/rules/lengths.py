"""How much a sweep sends where the user gave no `duration`, and the most that this can come to.

A level goes on until it can show a steady rate and a p95, if that costs nothing.
"""

import math

from msgspec import Struct

from jevtime.model.bounds import MAX_RATE, QUOTA_PERIOD_S
from jevtime.model.scenario import Level
from jevtime.runner.rules.caps import may_be_billed
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

LONGEST_LEVEL_S = 120
MOST_SEARCH_LEVELS = 60
_MOST_SEARCH_DECISIONS = 1_000_000
_LONGEST_SEARCH_S = 4 * 3600
_FEWEST_DECISIONS = 65  # a p95 needs 59 verdicts, and a few may fail
_FEWEST_WAVES = 6
_LATENCIES_AT_A_RATE = 10


class Extent(Struct, frozen=True):
    """Of one arm. The time is that of sending, so each level may take one timeout longer to end."""

    decisions: int
    seconds: float
    levels: int = 1


def highest_rate(plan: Plan, arm: str) -> float:
    caps = [plan.scenario.servers[judge].max_rpm for judge in plan.scenario.judges_of(arm)]
    return min([MAX_RATE, *(cap / 60 / plan.scenario.orders for cap in caps if cap)])


def most_of_search(plan: Plan, arm: str) -> Extent:
    """A search starts no level that would take it past this."""
    seconds = MOST_SEARCH_LEVELS * (plan.load.duration + QUOTA_PERIOD_S) if plan.load.duration else _LONGEST_SEARCH_S
    decisions = math.ceil(highest_rate(plan, arm) * seconds) + MOST_SEARCH_LEVELS
    return Extent(
        decisions if plan.load.duration else min(decisions, _MOST_SEARCH_DECISIONS), seconds, MOST_SEARCH_LEVELS
    )


def most_of_level(plan: Plan, arm: str, level: Level) -> Extent:
    """Of a level that ends by time. Only the judge's speed bounds a closed loop, so it counts at the highest rate."""
    seconds = LONGEST_LEVEL_S if plan.has_default_duration else plan.load.duration or 0
    if level.rate is None:
        first = plan.scenario.judges_of(arm)[0]  # A cascade's fallback may seldom be asked.
        return Extent(math.ceil(highest_rate(plan, first) * seconds) + (level.concurrency or 1), seconds)
    return Extent(math.ceil(level.rate * seconds), seconds)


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
