"""What a sweep's finished levels together show of the servers behind an arm: one, or a cascade's two."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.rates import starts_s
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.table import Attempts
from jevtime.stats import estimators, queueing
from jevtime.stats.basics import Interval
from jevtime.stats.error_model import LIMIT_ALPHA
from jevtime.stats.estimate import Origin

_MOST_CALLS_OF_A_LEVEL = 5000


class Service(Struct, frozen=True):
    queue: queueing.Queue
    calls_each: float  # The calls that it gets for each decision.
    saturation: float  # The decisions a second that keep all its slots busy. It is infinite where they never were.
    saturation_bounds: Interval


@remembered
def bottleneck(arm: Sample) -> Service | None:
    """The server that is saturated first. None where no call was served."""
    services = filter(None, (_service(arm, judge) for judge in arm.scenario.judges_of(arm.name)))
    return min(services, key=lambda service: service.saturation, default=None)


def _service(arm: Sample, judge: str) -> Service | None:
    finished = sorted(level for name, level in arm.run.finished_levels if name == arm.name)
    answered = arm.scored.first_pass.outcome.only("compliant", "invalid")
    answered = answered.where(np.isin(answered.level, finished))
    served = answered.calls_to(judge)
    stretches = [_calls(arm, served.where(served.level == level)) for level in finished]
    if (queue := queueing.fit(stretches)) is None:
        return None
    decided = answered.where(answered.last).decision_key
    calls_each = max(1, int(np.isin(served.decision_key, decided).sum())) / max(1, len(decided))
    places = np.arange(len(queue.queued_s))
    service_s = estimators.mean(queue.queued_s, Origin(places, places, places / max(1, len(places))))
    if queue.slots is None or service_s is None:
        return Service(queue, calls_each, math.inf, (0, math.inf))
    shortest_s, longest_s = service_s.interval(LIMIT_ALPHA)
    slots = queue.slots / calls_each
    return Service(queue, calls_each, slots / service_s.value, (slots / longest_s, slots / shortest_s))


def _calls(arm: Sample, rows: Attempts) -> queueing.Calls:
    starts = starts_s(arm, rows)
    first = np.argsort(starts)[:_MOST_CALLS_OF_A_LEVEL]
    return queueing.Calls(starts[first], (starts + rows.interval_ns / 1e9)[first])
