"""How hard the client worked, and how much of its own time could be in the figures."""

from collections import Counter

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.table import known
from jevtime.stats.basics import median, quantiles

_LATE_TOKEN_MS = 3  # An idle worker looks at its streams every 2 ms.
_SATURATED_CPU = 0.85
_LATE_MS = 5


class Client(Struct, frozen=True):
    cpu_share: float | None  # of the busiest worker
    max_lag_ms: float | None
    late_p99_ms: float | None
    queued: int
    upper_bounds: int
    doubtful: int  # upper bounds whose slack is over 1 ms and 5% of the interval
    max_slack_ms: float | None


@remembered
def client_figures(arm: Sample) -> Client:
    cpu_ns = Counter[int]()  # by worker
    wall_ns = Counter[int]()
    for segment, span in arm.turns:
        if span.cpu_ns:
            cpu_ns[segment] += span.cpu_ns
            wall_ns[segment] += (span.end_ns or 0) - span.start_ns
    sends = arm.scored.first_sends()
    [late_p99_ms] = quantiles(known(sends.start_ns - sends.scheduled_ns) / 1e6, [0.99])
    bounded = arm.scored.complete.where(arm.scored.complete.slack_ns >= 0)
    slack_ns = np.minimum(bounded.slack_ns, bounded.interval_ns)
    return Client(
        cpu_share=max((cpu_ns[worker] / wall_ns[worker] for worker in cpu_ns), default=None),
        max_lag_ms=max(span.max_lag_ns for _, span in arm.turns) / 1e6 if cpu_ns else None,
        late_p99_ms=late_p99_ms,
        queued=sum(span.queued for _, span in arm.turns),
        upper_bounds=len(bounded),
        doubtful=int((slack_ns > np.maximum(1e6, 0.05 * bounded.interval_ns)).sum()),
        max_slack_ms=float(slack_ns.max()) / 1e6 if len(slack_ns) else None,
    )


def client_limits(arm: Sample) -> list[str]:
    """The ways, if any, in which the sample describes the client and not the judge."""
    client = client_figures(arm)
    reasons = []
    if (client.cpu_share or 0) > _SATURATED_CPU and _is_long_and_answered(arm):
        reasons.append(f"a worker used {client.cpu_share:.0%} of a core")
    if client.queued:
        reasons.append(f"{client.queued:,} requests waited for a slot under max_in_flight")
    elif (client.late_p99_ms or 0) > max(_LATE_MS, 0.05 * (median(known(arm.latency_ms("compliant"))) or 0)):
        reasons.append(f"sends were {client.late_p99_ms:,.1f} ms late at p99")
    if unsent := len(arm.scored.decided.reason.only("client_limit")):
        reasons.append(f"{unsent:,} requests were never sent")
    if client.doubtful >= max(3, 0.05 * len(arm.scored.uncached)):
        reasons.append(f"{client.doubtful:,} intervals are upper bounds, by up to {client.max_slack_ms:,.1f} ms")
    if late_ms := _first_token_doubt_ms(arm):
        reasons.append(f"first tokens are upper bounds, by up to {late_ms:,.1f} ms")
    return reasons


def _is_long_and_answered(arm: Sample) -> bool:
    """Errors come back at once, so a closed loop of them keeps any client busy. The errors are then the finding."""
    rates, attempts = throughput(arm), arm.scored.first_pass
    is_mostly_errors = attempts.outcome.among("error", "failed").sum() > len(attempts) / 2
    return (rates.window_s or 0) > 0.2 and bool(rates.requested_rate or not is_mostly_errors)


def _first_token_doubt_ms(arm: Sample) -> float:
    """How far slack could move the median or p95, where that matters."""
    most_ms = arm.latency_ms("first_token")
    least_ms = most_ms - arm.scored.slack_ns("first_token") / 1e6
    ranges = zip(quantiles(known(least_ms), (0.5, 0.95)), quantiles(known(most_ms), (0.5, 0.95)), strict=True)
    doubts = [((high or 0) - (low or 0), high or 0) for low, high in ranges]
    return max((doubt for doubt, high in doubts if doubt > max(_LATE_TOKEN_MS, 0.05 * high)), default=0)
