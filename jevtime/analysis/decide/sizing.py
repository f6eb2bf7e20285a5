"""Hosted against local, in money: where an hourly price starts to pay, and what a volume needs."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from jevtime.analysis.decide.capacity import capacity, levels
from jevtime.analysis.decide.stages import gave_way
from jevtime.analysis.samples.costs import costs, hourly_prices, replicas
from jevtime.analysis.samples.rates import served_by_stage, served_per_s, throughput
from jevtime.analysis.samples.resources import Footprint, resources
from jevtime.analysis.samples.sample import Sample
from jevtime.model.bounds import QUOTA_PERIOD_S
from jevtime.model.table import known
from jevtime.stats.error_model import TOLERANCE

_SECONDS_A_DAY = 86_400
_SECONDS_A_MONTH = 730 * 3600


class BreakEven(Struct, frozen=True):
    """An arm that is priced by the hour, against one that is priced by use."""

    hourly: str
    by_use: str
    per_day: float | None  # The decisions above which the hourly one is cheaper, or None where it never is.
    is_upper_bound: bool  # The other's cost is only a lower bound.
    served_per_day: float | None  # By one replica, at the load at which it is judged.


class Deployment(Struct, frozen=True):
    """What a need takes of one server, or of all that an arm calls."""

    rate_per_replica: float | None  # The highest that held a sweep's limit, or else the steady rate.
    replicas: int | None  # None for a service that is priced by use alone, or where there is no such rate.
    could_be_fewer: bool  # The rate that one fewer would each get was not shown to miss.
    cores: float | None  # Those that are kept busy, over all replicas. None where jevtime did not start it.
    memory_mb: float | None  # Over all replicas.


class Sizing(Deployment, frozen=True):
    """A cascade's replicas are those of the judge that needs most."""

    need_per_s: float
    monthly_cost: float | None
    cost_is_lower_bound: bool
    quota_untested: bool  # A remote judge held that rate for under two minutes, which a minute's allowance may carry.
    stages: dict[str, Deployment]  # Of a cascade on two servers. Their rates are in the cascade's decisions.
    bottleneck: str | None  # The one of those that gave way under load.


def break_evens(arms: Mapping[str, Sample]) -> list[BreakEven]:
    priced = {name: costs(arm, None) for name, arm in arms.items()}
    hourly = {name: own for name, own in priced.items() if own.cost_per_hour}
    by_use = {name: own for name, own in priced.items() if not own.cost_per_hour and own.use_cost_per_1000}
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
    if (need := judged.need) is None:
        return None
    priced, rate, used = costs(judged, need), served_per_s(judged), resources(judged)
    by_stage = served_by_stage(judged)
    bottleneck = _bottleneck(judged, whole) if by_stage else None
    missed = judged.rates_held[1] if judged.rates_held else math.inf
    stages = {
        judge: _deployment(
            judged,
            [judge],
            rates=(own_rate, missed if judge == bottleneck else math.inf),
            used=next((stage for stage in used.stages if judge in stage.judges), None) if used else None,
        )
        for judge, own_rate in by_stage.items()
    }
    own = _deployment(judged, judged.scenario.judges_of(judged.name), (rate, missed), used)
    if stages:
        most = max(stages.values(), key=lambda stage: stage.replicas or 0)
        memory_mb = sum(stage.memory_mb or 0 for stage in stages.values()) or None
        own = replace(own, replicas=most.replicas, could_be_fewer=most.could_be_fewer, memory_mb=memory_mb)
    has_cost = priced.cost_per_1000 is not None and not judged.holds_no_load
    is_short = judged.rates_held is not None and (throughput(judged).window_s or 0) < 1.9 * QUOTA_PERIOD_S
    met_a_quota = bool((whole.scored.rows.status == 429).any())
    return Sizing(
        **asdict(own),
        need_per_s=need,
        monthly_cost=(priced.cost_per_1000 or 0) / 1000 * need * _SECONDS_A_MONTH if has_cost else None,
        cost_is_lower_bound=priced.cost_is_lower_bound,
        quota_untested=bool(rate) and is_short and not met_a_quota and judged.scenario.is_remote(judged.name),
        stages=stages,
        bottleneck=bottleneck,
    )


def _deployment(
    judged: Sample, judges: Sequence[str], rates: tuple[float | None, float], used: Footprint | None
) -> Deployment:
    """One replica holds the first rate, and misses the second."""
    (held, missed), need = rates, judged.need or 0
    is_billed = any(known(judged.scored.first_pass.calls_to(judge).cost).any() for judge in judges)
    is_a_service = is_billed and not any(map(hourly_prices(judged).get, judges))
    count = replicas(need, held) if held and not is_a_service else None
    return Deployment(
        rate_per_replica=held,
        replicas=count,
        could_be_fewer=count is not None and count > 1 and need / (count - 1) < missed * (1 - 1e-9),
        cores=need * used.cpu_ms_per_case / 1000 if used and count else None,
        memory_mb=count * used.peak_memory_mb if used and count else None,
    )


def _bottleneck(judged: Sample, whole: Sample) -> str | None:
    if slo := capacity(whole).slo:
        missed = next((level for level in levels(whole) if level.number == slo.missed_level), None)
        return gave_way(judged, missed.sample) if missed else None
    by_stage = served_by_stage(judged)  # A backlog at the first judge holds up the fallback's verdicts as much.
    first, fallback = by_stage
    if throughput(judged).backlog != "growing":
        return None
    return fallback if by_stage[fallback] < by_stage[first] * (1 - TOLERANCE) else first
