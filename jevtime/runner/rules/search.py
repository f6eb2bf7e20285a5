"""The search for the highest rate that holds a limit: its next level, from what the levels so far found.

1. Short levels double the rate until it misses, and then bisect. They steer by what they saw, sure or not.
2. A level a little under the lowest miss must then hold for sure, over a longer time. While it is unsure, levels
   grow three times longer.
3. A miss that rests on a shorter level than that is tried again.
4. Where levels may grow no longer, the rate steps down until one holds for sure.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from jevtime.analysis.decide.capacity import Holding, levels
from jevtime.analysis.decide.findings import fewest_to_hold
from jevtime.analysis.decide.limits import Limit, parse_slo
from jevtime.model.bounds import MAX_RATE, MIN_RATE
from jevtime.model.scenario import Level
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress
from jevtime.runner.rules.so_far import samples_so_far
from jevtime.stats.rates import BACKLOG_BATCHES

_SHORTEST_S = 20
_LATENCIES_IN_A_LEVEL = 40
_FEWEST_IN_FIRST_LEVEL = 5
_LONGEST_S = 1800  # a level is made no longer than this
_MOST_REQUESTS = 10_000  # nor once it has this many
_FEWEST_TO_CONFIRM = 1000
_MOST_LEVELS = 30
_MOST_HALVINGS = 4
_NARROW = 1.03  # bisection ends here
_STEP_DOWN = 1.03
_CLOSE = 1.05  # a sure rate this near to the lowest miss ends the search


class Tried(Struct, frozen=True):
    rate: float
    duration_s: float
    holding: Holding


class Bounds(Struct, frozen=True):
    first_rate: float
    highest_rate: float
    shortest_s: float
    may_lengthen: bool
    fewest_requests: int  # a level with fewer is never sure


def next_level(plan: Plan, progress: Progress, arm: str) -> Level | None:
    assert plan.sweep and plan.sweep.slo
    tried = [
        Tried(rate=level.size, duration_s=level.load.duration or plan.load.duration or 0, holding=level.holding)
        for level in levels(samples_so_far(plan, progress).arms[arm])
        if level.holding
    ]
    return next_of(tried, _bounds(plan, progress, arm, parse_slo(plan.sweep.slo)))


def _bounds(plan: Plan, progress: Progress, arm: str, limits: list[Limit]) -> Bounds:
    latency_s = progress.latency_ns(arm) / 1e9 * plan.scenario.orders
    caps = [plan.scenario.servers[judge].max_rpm for judge in plan.scenario.judges_of(arm)]
    shortest_s = plan.load.duration or max(_SHORTEST_S, math.ceil(_LATENCIES_IN_A_LEVEL * latency_s))
    return Bounds(
        first_rate=max(0.5 / latency_s if latency_s else 1, _FEWEST_IN_FIRST_LEVEL / shortest_s),
        highest_rate=min([MAX_RATE, *(cap / 60 / plan.scenario.orders for cap in caps if cap)]),
        shortest_s=shortest_s,
        may_lengthen=plan.load.duration is None,
        fewest_requests=max(BACKLOG_BATCHES, *map(fewest_to_hold, limits)),
    )


def next_of(tried: Sequence[Tried], bounds: Bounds) -> Level | None:
    if not tried:
        return _level(bounds.first_rate, bounds.shortest_s, bounds)
    if len(tried) >= _MOST_LEVELS:
        return None
    level = _narrow(tried, bounds) or _confirm(tried, bounds)
    is_new = level and not any((each.rate, each.duration_s) == (level.rate, level.duration) for each in tried)
    return level if is_new else None


def _level(rate: float, duration_s: float, bounds: Bounds) -> Level:
    return Level(rate=max(MIN_RATE, min(float(f"{rate:.3g}"), bounds.highest_rate)), duration=duration_s)


def _bracket(tried: Sequence[Tried]) -> tuple[list[Tried], Tried | None]:
    """By each rate's latest level: those below the lowest that looked like a miss, in rising order; and that one."""
    latest = sorted({level.rate: level for level in tried}.values(), key=lambda level: level.rate)
    miss = next((level for level in latest if not level.holding.looks_held), None)
    return [level for level in latest if miss is None or level.rate < miss.rate], miss


def _narrow(tried: Sequence[Tried], bounds: Bounds) -> Level | None:
    below, miss = _bracket(tried)
    duration_s = tried[-1].duration_s
    if miss is None:
        return _level(2 * below[-1].rate, duration_s, bounds) if below[-1].rate < bounds.highest_rate else None
    if not below:
        may_halve = miss.rate * 2 ** (_MOST_HALVINGS - 0.5) > tried[0].rate
        return _level(miss.rate / 2, duration_s, bounds) if may_halve else None
    if duration_s == bounds.shortest_s:
        is_narrow = miss.rate <= below[-1].rate * _NARROW
        return None if is_narrow else _level(math.sqrt(below[-1].rate * miss.rate), duration_s, bounds)
    if miss.rate <= below[-1].rate * _CLOSE**2:
        return None
    # Long levels are dear, and the short ones were seldom far out, so it steps on from the last.
    return _level(miss.rate / _CLOSE if miss is tried[-1] else below[-1].rate * _CLOSE, duration_s, bounds)


def _confirm(tried: Sequence[Tried], bounds: Bounds) -> Level | None:
    below, miss = _bracket(tried)
    if not below:
        return None
    top_rate = miss.rate if miss else below[-1].rate
    target = top_rate / _STEP_DOWN if miss else top_rate
    duration_s = tried[-1].duration_s
    can_lengthen = bounds.may_lengthen and duration_s < _LONGEST_S and target * duration_s < _MOST_REQUESTS
    longer_s = min(
        _LONGEST_S, math.ceil(max(min(3 * duration_s, 2 * _MOST_REQUESTS / target), _FEWEST_TO_CONFIRM / target))
    )
    if can_lengthen and miss and duration_s == bounds.shortest_s:
        return _level(target, longer_s, bounds)
    current = [level for level in below if level.duration_s == duration_s]
    held_rate = max((level.rate for level in current if level.holding.verdict == "holds"), default=0)
    if held_rate * _CLOSE >= top_rate:
        return _level(miss.rate, duration_s, bounds) if miss and miss.duration_s < duration_s else None
    unsure = [level.rate for level in current if held_rate < level.rate <= target * 1.01]
    if not unsure:
        return _level(target, duration_s, bounds)
    if can_lengthen:
        return _level(target, longer_s, bounds)
    lower = min(unsure) / _NARROW ** max(1, len(unsure) - 1)
    known_rate = max((level.rate for level in below if level.holding.verdict == "holds"), default=0)
    lowest = max(known_rate * 1.02, top_rate / 2**_MOST_HALVINGS, bounds.fewest_requests / duration_s)
    return _level(lower, duration_s, bounds) if lower > lowest else None
