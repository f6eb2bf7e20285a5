"""Counts, latencies and rates for some of an arm's attempts: all of them, a level, a host or a group of cases."""

from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.client import Client, client_figures
from jevtime.analysis.costs import costs, hourly_price
from jevtime.analysis.deadline import Deadline, deadline
from jevtime.analysis.rates import Throughput, throughput
from jevtime.analysis.streams import Streams, streams
from jevtime.model.table import Array, known
from jevtime.model.vocabulary import OUTCOMES, POPULATIONS, Outcome, Population, Reason
from jevtime.stats.basics import mean, quantiles, ratio


class Latency(Struct, frozen=True):
    n: int
    median: float | None
    p95: float | None
    p99: float | None
    mean: float | None


class Latencies(Struct, frozen=True):
    """One for each population."""

    compliant: Latency
    invalid: Latency
    error: Latency
    all: Latency
    repeat: Latency
    to_verdict: Latency
    from_schedule: Latency
    first_token: Latency
    first_answer: Latency
    complete_verdict: Latency

    def of(self, population: Population) -> Latency:
        latency: Latency = getattr(self, population)
        return latency


class Figures(Struct, frozen=True):
    assigned: int
    coverage: float | None
    outcomes: dict[Outcome, int]
    reasons: dict[Reason, int]
    attempts: dict[Outcome, int]  # retries and steps included
    attempt_reasons: dict[Reason, int]
    failed_s: float
    latency_ms: Latencies
    throughput: Throughput
    streams: Streams | None
    client: Client
    deadline: Deadline | None
    cost_usd: float | None
    cost_per_1000: float | None
    cost_is_lower_bound: bool  # some attempts may have been billed for an unknown amount
    unpriced_attempts: int
    unpriced_cache_writes: int  # attempts that wrote to a cache, where that has no price
    most_cost_per_1000: float | None  # if each of those cost the most that it could
    use_cost_per_1000: float | None  # without the hourly price
    cost_per_hour: float


def latency(values_ns: Array) -> Latency:
    values = known(values_ns) / 1e6
    median, p95, p99 = quantiles(values, (0.5, 0.95, 0.99))
    return Latency(n=len(values), median=median, p95=p95, p99=p99, mean=mean(values))


def figures(arm: ArmData) -> Figures:
    scored = arm.scored
    attempts = scored.first_pass
    outcomes = dict.fromkeys(OUTCOMES, 0) | scored.decided.outcome.counts()
    reasons = scored.decided.reason.counts()
    if interrupted := scored.interrupted():
        outcomes["cancelled"] += interrupted
        reasons["interrupted"] = interrupted
    assigned = len(scored.decided) + interrupted
    rates = throughput(arm)
    each = costs(arm, rates, assigned)
    cost = each.total(each.by_use)
    most_cost = each.total(each.most_by_use)
    return Figures(
        assigned=assigned,
        coverage=ratio(outcomes["compliant"], len(scored.decided)),
        outcomes=outcomes,
        reasons=reasons,
        attempts=dict.fromkeys(OUTCOMES, 0) | attempts.outcome.counts(),
        attempt_reasons=attempts.reason.counts(),
        failed_s=float(known(attempts.outcome.only("failed").interval_ns).sum()) / 1e9,
        latency_ms=Latencies(**{name: latency(scored.latency_ns(name)) for name in POPULATIONS}),
        throughput=rates,
        streams=streams(scored, rates.compliant_per_s),
        client=client_figures(arm),
        deadline=deadline(arm),
        cost_usd=cost and cost * assigned,
        cost_per_1000=cost and cost * 1000,
        cost_is_lower_bound=each.by_use is not None and each.most_by_use != each.by_use,
        unpriced_attempts=each.unpriced_attempts,
        unpriced_cache_writes=each.unpriced_cache_writes,
        most_cost_per_1000=most_cost and most_cost * 1000,
        use_cost_per_1000=each.by_use and each.by_use * 1000,
        cost_per_hour=hourly_price(arm),
    )
