"""The highest rate at which a fitted queue meets the limits. It only tells the search where to look."""

import math

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.decide.limits import Limit
from jevtime.analysis.samples.sample import Sample
from jevtime.analysis.samples.service import Service
from jevtime.model.scenario import Load
from jevtime.model.table import Array, known
from jevtime.runner.rules.pacing import offsets_ns
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.replay import replay_of
from jevtime.stats.basics import mean

_ARRIVALS = 24_000
_TYPICAL_SEED = 28  # Its Poisson arrivals fill a queue as two million do: the p95 is within 4%, up to 95% busy.
_HALVINGS = 8


def predicted_rate(plan: Plan, service: Service, limits: list[Limit], calm: Sample | None, highest: float) -> float:
    """Returns `highest` if that meets them. `calm` is a level whose failures and errors are not the load's doing."""
    arrivals = _arrivals(plan) / service.calls_each

    def meets_limits(rate: float) -> bool:
        waits_ms = 1000 * service.queue.latencies(arrivals / rate)
        return all(_meets(limit, waits_ms, min(1, service.calls_each), plan.load, calm) for limit in limits)

    if meets_limits(highest):
        return highest
    low, high = 0.0, highest
    if service.queue.slots is None and service.queue.each_other_s:  # No more than this is ever served.
        high = min(high, 1 / service.queue.each_other_s / service.calls_each)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if meets_limits(middle) else (low, middle)
    return low


def _arrivals(plan: Plan) -> Array:
    """At one a second."""
    replay = replay_of(plan.arrival_log, _ARRIVALS, plan.load.seed, usual_in_flight=0) if plan.arrival_log else None
    offsets = offsets_ns(replace(plan.load, seed=_TYPICAL_SEED), replay, _ARRIVALS, rate=1, level=0)
    return np.array([offset_ns / 1e9 for offset_ns in offsets])


def _meets(limit: Limit, waits_ms: Array, reached: float, load: Load, calm: Sample | None) -> bool:
    """The waits are those at one server, which only a share of a cascade's decisions have reached."""
    figure = limit.figure
    if figure.unit == "ms" and figure.level is None:
        return bool(limit.met_by(reached * float(waits_ms.mean())))
    if figure.unit == "ms":
        within_ms, wanted = limit.value, figure.level or 0
    else:
        within_ms, wanted = (figure.needs_deadline and load.deadline_ms) or math.inf, limit.value
    at_best = 1.0
    if calm and figure.name == "right_on_time":
        at_best = mean(known(calm.right_of_verdicts)) or 1
    elif calm:  # A brief level's few failures must not use up all that the limit allows.
        at_best = max((1 + wanted) / 2, mean(np.isfinite(calm.latency_ms("to_verdict"))) or 1)
    return at_best * (1 - reached * float((waits_ms > min(within_ms, 1000 * load.timeout)).mean())) >= wanted
