"""Hosted against local, in money: where an hourly price starts to pay, and how many replicas a load needs."""

import math
from collections.abc import Mapping

from msgspec import Struct

from jevtime.analysis.figures import Figures
from jevtime.analysis.levels import LevelFigures, Slo
from jevtime.model.scenario import Scenario
from jevtime.model.vocabulary import status_reason

_HOURS_A_MONTH = 730
_SECONDS_A_DAY = 86_400
_QUOTA_S = 60


class BreakEven(Struct, frozen=True):
    """An arm that is priced by the hour, against one that is priced by use."""

    hourly: str
    by_use: str
    per_day: float | None  # the decisions above which the hourly one is cheaper; None where it never is
    is_upper_bound: bool  # the other's cost is only a lower bound
    served_per_day: float | None  # by one replica: at the measured load, or at the highest that held a sweep's limit


class Sizing(Struct, frozen=True):
    need_per_s: float
    rate_per_replica: float | None  # the highest that holds the limit
    replicas: int | None  # None for a service that is priced by use alone, or where no load holds
    could_be_fewer: bool  # no load was found that misses the limit, or the client was the limit
    monthly_cost: float | None
    cost_is_lower_bound: bool
    quota_untested: bool  # a remote judge held that rate for too short a time to use up a minute's allowance


def break_evens(
    scenario: Scenario, arms: Mapping[str, Figures], served_per_s: Mapping[str, float | None]
) -> list[BreakEven]:
    hourly = {name: arm for name, arm in arms.items() if arm.cost_per_hour}
    by_use = {name: arm for name, arm in arms.items() if not arm.cost_per_hour and arm.use_cost_per_1000}
    points = []
    for name, own in hourly.items():
        rate = served_per_s[name]
        for other_name, other in by_use.items():
            saved_each = ((other.use_cost_per_1000 or 0) - (own.use_cost_per_1000 or 0)) / 1000
            if scenario.judges_of(name)[0] == other_name:  # it pays the other for every decision as well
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


def sizing(need_per_s: float | None, slo: Slo | None, swept: list[LevelFigures], is_remote: bool) -> Sizing | None:
    """It takes the traffic to be split evenly over replicas that are like the one measured, and on all month."""
    if need_per_s is None or slo is None:
        return None
    held = next((level for level in swept if level.level == slo.held_level), None)
    missed = next((level for level in swept if level.level == slo.missed_level), None)
    replicas = None
    monthly_cost = None
    if held and slo.held:
        is_a_service = held.use_cost_per_1000 and not held.cost_per_hour
        replicas = None if is_a_service else math.ceil(need_per_s / slo.held - 1e-9)
        if held.use_cost_per_1000 is not None:
            by_use = held.use_cost_per_1000 / 1000 * need_per_s * 3600
            monthly_cost = ((replicas or 0) * held.cost_per_hour + by_use) * _HOURS_A_MONTH
    return Sizing(
        need_per_s=need_per_s,
        rate_per_replica=slo.held,
        replicas=replicas,
        could_be_fewer=bool(replicas and replicas > 1) and (missed is None or missed.client_limited),
        monthly_cost=monthly_cost,
        cost_is_lower_bound=held is not None and held.cost_is_lower_bound,
        quota_untested=is_remote and held is not None and _may_hide_a_quota(held, swept),
    )


def _may_hide_a_quota(held: LevelFigures, swept: list[LevelFigures]) -> bool:
    """Levels that met a quota have measured it."""
    has_met_one = any(status_reason(429) in level.attempt_reasons for level in swept)
    return (held.throughput.window_s or 0) < _QUOTA_S and not has_met_one
