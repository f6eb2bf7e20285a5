"""What an arm costs. An hourly price has a cost for each case only at some volume."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.rates import served_by_stage, served_per_s
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.table import Array, Attempts, known
from jevtime.stats.basics import finite, mean, ratio


class Costs(Struct, frozen=True):
    """In USD. Each "per 1,000" is of assigned decisions."""

    cost_per_1000: float | None
    cost_is_lower_bound: bool  # Some attempts may have been billed for an unknown amount.
    unpriced_attempts: int
    unpriced_cache_writes: int  # Attempts that wrote to a cache, where that has no price.
    most_cost_per_1000: float | None  # If each of those cost the most that it could.
    use_cost_per_1000: float | None  # Without the hourly price.
    cost_per_hour: float


def hourly_prices(arm: Sample) -> dict[str, float]:
    """By judge. Where two are on one server, its price counts once."""
    servers = arm.scenario.servers
    prices = {judge: servers[judge].price for judge in arm.scenario.judges_of(arm.name) if judge in servers}
    return dict(
        {arm.scenario.server_of(judge): (judge, price.hour) for judge, price in prices.items() if price}.values()
    )


def hourly_price(arm: Sample) -> float:
    return sum(hourly_prices(arm).values())


def replicas(volume: float, served: float) -> int:
    """How many replicas that each serve so many decisions a second take this many, split evenly."""
    return math.ceil(volume / served - 1e-9)


def hourly_per_1000(arm: Sample, volume: float | None) -> float | None:
    if not hourly_price(arm):
        return 0.0
    if not (volume and (served := served_per_s(arm))):
        return None
    by_stage = served_by_stage(arm)
    each = (price * replicas(volume, by_stage.get(judge, served)) for judge, price in hourly_prices(arm).items())
    return sum(each) / 3600 / volume * 1000


@remembered
def costs(arm: Sample, volume: float | None) -> Costs:
    attempts, unpriced = arm.scored.first_pass, arm.scored.unpriced()
    billed, surcharges = known(attempts.cost), known(attempts.cost_ceiling - attempts.cost)
    thousands = (len(arm.scored.decided) + arm.scored.interrupted()) / 1000
    by_use = ratio(billed.sum(), thousands) if len(billed) else None
    unknown = unpriced.cost_ceiling.sum() + surcharges.sum()
    by_the_hour = hourly_per_1000(arm, volume)
    total = None if by_use is None or by_the_hour is None else by_use + by_the_hour
    return Costs(
        cost_per_1000=total,
        cost_is_lower_bound=by_use is not None and bool(unknown),
        unpriced_attempts=len(unpriced),
        unpriced_cache_writes=len(surcharges),
        most_cost_per_1000=None if total is None else finite(total + unknown / thousands),
        use_cost_per_1000=by_use,
        cost_per_hour=hourly_price(arm),
    )


def summed_by_decision(arm: Sample, decisions: Attempts, values: Array) -> Array:
    """For each of these decisions, the sum of its attempts' values. `values` are of the first pass."""
    keys, of_attempts = decisions.decision_key, arm.scored.first_pass.decision_key
    order, is_of_these = np.argsort(keys), np.isin(of_attempts, keys)
    return np.bincount(order[np.searchsorted(keys[order], of_attempts[is_of_these])], values[is_of_these], len(keys))


def likely_cost_of_each(arm: Sample, decisions: Attempts) -> Array:
    """An attempt that may have been billed counts as the mean of the others. NaN where the cost is unknown."""
    attempts = arm.scored.first_pass
    usual, by_the_hour = mean(known(attempts.cost)), hourly_per_1000(arm, arm.need)
    if usual is None or by_the_hour is None:
        return np.full(len(decisions), np.nan)
    is_unpriced = np.isin(attempts.row_numbers, arm.scored.unpriced().row_numbers)
    by_use = summed_by_decision(arm, decisions, np.where(is_unpriced, usual, np.nan_to_num(attempts.cost)))
    return np.asarray(by_use + by_the_hour / 1000)
