"""What an arm costs: by use, and by the hour at the load that was measured."""

from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.rates import Throughput
from jevtime.model.table import known
from jevtime.stats.basics import finite, mean, ratio


class Costs(Struct, frozen=True):
    """USD for one assigned decision."""

    by_use: float | None  # as far as it is known
    most_by_use: float | None  # if each unpriced attempt and cache write cost the most that it could
    by_the_hour: float | None  # None where there is an hourly price and no steady rate
    unpriced_attempts: int
    unpriced_cache_writes: int

    def total(self, by_use: float | None) -> float | None:
        return None if by_use is None or self.by_the_hour is None else by_use + self.by_the_hour


def hourly_price(arm: ArmData) -> float:
    """Of all the servers that it calls, each once."""
    scenario = arm.run.manifest.scenario
    prices = {
        judge: scenario.servers[judge].price for judge in scenario.judges_of(arm.name) if judge in scenario.servers
    }
    return sum({scenario.server_of(judge): price.hour for judge, price in prices.items() if price}.values())


def decisions_per_s(arm: ArmData, rates: Throughput) -> float | None:
    """In the steady state, with a verdict or without."""
    return ratio(rates.compliant_per_s, mean(arm.scored.decided.outcome.among("compliant")))


def by_the_hour(arm: ArmData, rates: Throughput) -> float | None:
    per_hour = hourly_price(arm)
    return ratio(per_hour / 3600, decisions_per_s(arm, rates)) if per_hour else 0.0


def costs(arm: ArmData, rates: Throughput, assigned: int) -> Costs:
    billed = known(arm.scored.first_pass.cost)
    unpriced = arm.scored.unpriced()
    surcharges = known(arm.scored.first_pass.cost_ceiling - arm.scored.first_pass.cost)
    total = float(billed.sum()) if len(billed) else None
    most = None if total is None else finite(total + unpriced.cost_ceiling.sum() + surcharges.sum())
    return Costs(
        by_use=ratio(total, assigned),
        most_by_use=ratio(most, assigned),
        by_the_hour=by_the_hour(arm, rates),
        unpriced_attempts=len(unpriced),
        unpriced_cache_writes=len(surcharges),
    )
