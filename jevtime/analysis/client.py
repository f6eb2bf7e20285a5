"""How hard the client worked, and how much of its own time could be in the figures."""

from collections import Counter

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.model.table import known
from jevtime.stats.basics import quantiles


class Client(Struct, frozen=True):
    cpu_share: float | None  # of the busiest worker
    max_lag_ms: float | None
    late_p99_ms: float | None
    queued: int
    upper_bounds: int
    doubtful: int  # upper bounds whose slack is over 1 ms and 5% of the interval
    max_slack_ms: float | None


def client_figures(arm: ArmData) -> Client:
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
