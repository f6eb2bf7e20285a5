"""The load that each judge of a cascade holds. Where one of them makes it miss, the other may have room to spare."""

import math
from collections.abc import Iterable

import numpy as np

from jevtime.analysis.decide.findings import bounds
from jevtime.analysis.decide.limits import Limit
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.rates import starts_s, throughput
from jevtime.analysis.samples.sample import Sample
from jevtime.model.table import Array
from jevtime.stats.basics import mean, quantiles
from jevtime.stats.estimators import fewest_for_a_bound
from jevtime.stats.rates import backlog_of


def stages_held(held: Sample, heavier: Iterable[Sample], limits: list[Limit]) -> dict[str, float]:
    """In the cascade's decisions a second, or nothing where its judges are not on two servers.

    A judge holds a heavier level if it kept up there, and slowed by no more than the limits had to spare at the level
    that held. The other judge then gets enough replicas to stay at that level.
    """
    judges = held.scenario.judges_of(held.name)
    if len(judges) < 2 or len(set(map(held.scenario.server_of, judges))) < 2 or not (held.load and held.load.rate):
        return {}
    spare_ms = min(_spare_ms(held, limit) for limit in limits)
    tail = max(0.95, *(limit.figure.level or 0 for limit in limits))
    rates = dict.fromkeys(judges, held.load.rate)
    for level in heavier:
        for judge in judges:
            waits_ms, [before_ms] = _waits_ms(level, judge), quantiles(_waits_ms(held, judge), [tail])
            [after_ms] = quantiles(waits_ms, [tail])
            if len(waits_ms) < fewest_for_a_bound(tail) or after_ms is None or before_ms is None:
                continue
            if after_ms - before_ms <= spare_ms and backlog_of(waits_ms[np.isfinite(waits_ms)]) == "steady":
                rates[judge] = max(rates[judge], _rate_that_reached(level, judge, held))
    return rates


def gave_way(held: Sample, missed: Sample) -> str:
    """The judge whose calls slowed most from the level that held to one that missed."""

    def slowing_ms(judge: str) -> float:
        timeout_ms = 1000 * held.scenario.timeout_s(held.name)
        before_ms, after_ms = (mean(_waits_ms(level, judge).clip(max=timeout_ms)) for level in (held, missed))
        return (after_ms or 0) - (before_ms or 0)

    return max(held.scenario.judges_of(held.name), key=slowing_ms)


def _spare_ms(held: Sample, limit: Limit) -> float:
    if limit.figure.unit != "ms":
        deadline_ms, p95_ms = held.scenario.load.deadline_ms, FIGURES["p95"].value(held)
        return (deadline_ms or 0) - (p95_ms or math.inf) if limit.figure.needs_deadline else math.inf
    estimate = limit.figure.estimate(held)
    return limit.value - bounds(limit, estimate)[1] if estimate else 0


def _waits_ms(level: Sample, judge: str) -> Array:
    """In the order of time. A call that got no answer is infinitely late."""
    calls = level.scored.first_pass.calls_to(judge)
    waits_ms = np.where(calls.outcome.among("compliant", "invalid"), calls.interval_ns / 1e6, math.inf)
    return waits_ms[np.argsort(level.run.seconds_into(calls))]


def _rate_that_reached(level: Sample, judge: str, held: Sample) -> float:
    """A first judge that falls behind passes cases on more slowly than they came, so it shields the fallback."""
    rate = throughput(level).requested_rate or 0
    if judge == level.scenario.judges_of(level.name)[0]:
        return rate
    calls = level.scored.first_pass.calls_to(judge)
    calls_each = len(held.scored.first_pass.calls_to(judge)) / len(held.scored.decided)
    return min(rate, len(calls) / float(np.ptp(starts_s(level, calls))) / calls_each)
