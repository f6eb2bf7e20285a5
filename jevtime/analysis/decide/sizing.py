"""Hosted against local, in money: where an hourly price starts to pay, and what a volume needs."""

import math
from collections.abc import Mapping

from msgspec import Struct

from jevtime.analysis.samples.costs import costs, replicas
from jevtime.analysis.samples.rates import served_per_s, throughput
from jevtime.analysis.samples.sample import Sample

_SECONDS_A_DAY = 86_400
_SECONDS_A_MONTH = 730 * 3600
_QUOTA_S = 60


class BreakEven(Struct, frozen=True):
    """An arm that is priced by the hour, against one that is priced by use."""

    hourly: str
    by_use: str
    per_day: float | None  # The decisions above which the hourly one is cheaper, or None where it never is.
    is_upper_bound: bool  # The other's cost is only a lower bound.
    served_per_day: float | None  # By one replica, at the load at which it is judged.


class Sizing(Struct, frozen=True):
    need_per_s: float
    rate_per_replica: float | None  # The highest that held a sweep's limit, or else the steady rate.
    replicas: int | None  # None for a service that is priced by use alone, or where there is no such rate.
    could_be_fewer: bool  # No load was found that it does not hold.
    monthly_cost: float | None
    cost_is_lower_bound: bool
    quota_untested: bool  # A remote judge held that rate for too short a time to use up a minute's allowance.


def break_evens(arms: Mapping[str, Sample]) -> list[BreakEven]:
    known = {name: costs(arm, None) for name, arm in arms.items()}
    hourly = {name: own for name, own in known.items() if own.cost_per_hour}
    by_use = {name: own for name, own in known.items() if not own.cost_per_hour and own.use_cost_per_1000}
    points = []
    for name, own in hourly.items():
        rate = served_per_s(arms[name])
        for other_name, other in by_use.items():
            saved_each = ((other.use_cost_per_1000 or 0) - (own.use_cost_per_1000 or 0)) / 1000
            if arms[name].scenario.judges_of(name)[0] == other_name:  # It pays the other for every decision as well.
                saved_each = 0
            points.append(
                BreakEven(
                    hourly=name,
                    by_use=other_name,
                    per_day=24 * own.cost_per_hour / saved_each if saved_each > 0 else None,
                    is_upper_bound=other.cost_is_lower_bound and not own.cost_is_lower_bound,
                    served_per_day=rate and rate * _SECONDS_A_DAY,
                )
            )
    return points


def sizing(judged: Sample, whole: Sample) -> Sizing | None:
    """The traffic is taken to be split evenly over replicas that are like the one measured, and on all month."""
    if judged.need is None:
        return None
    known, rate = costs(judged, judged.need), served_per_s(judged)
    is_a_service = known.use_cost_per_1000 and not known.cost_per_hour
    count = None if is_a_service else replicas(judged, judged.need)
    has_cost = known.cost_per_1000 is not None and not judged.holds_no_load
    is_short = judged.rates_held is not None and (throughput(judged).window_s or 0) < _QUOTA_S
    met_a_quota = bool((whole.scored.rows.status == 429).any())
    return Sizing(
        need_per_s=judged.need,
        rate_per_replica=rate,
        replicas=count,
        could_be_fewer=(count or 0) > 1 and (judged.rates_held is None or math.isinf(judged.rates_held[1])),
        monthly_cost=(known.cost_per_1000 or 0) / 1000 * judged.need * _SECONDS_A_MONTH if has_cost else None,
        cost_is_lower_bound=known.cost_is_lower_bound,
        quota_untested=bool(rate) and is_short and not met_a_quota and judged.scenario.is_remote(judged.name),
    )
