"""A rate limiter lets a burst through before it refuses anything, so a short level can hold above the quota.

The levels that met the limiter show how fast it refills. A level that got more than that is not sure to hold.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from jevtime.model.populations import Scored
from jevtime.stats.error_model import USUAL_FAILURES

_FEWEST_REFILLED = 10  # requests; fewer show no rate
_LARGEST_BURST_S = 60  # quotas are mostly by the minute
_MARGIN = 1.05


class Admission(Struct, frozen=True):
    """What one level's attempts show of a limiter."""

    length_s: float = 0
    sent_per_s: float = 0
    admitted_per_s: float = 0  # with anything but a 429
    refill_per_s: float | None = None  # None where the level did not stay at the limit


def admission_of(scored: Scored) -> Admission:
    rows = scored.rows.where(~np.isnan(scored.rows.interval_ns))
    order = np.argsort(rows.start_ns)
    starts_s, is_refused = rows.start_ns[order] / 1e9, rows.status[order] == 429
    length_s = float(np.ptp(starts_s)) if len(starts_s) else 0
    if not length_s:
        return Admission()
    # The allowance has just run out at each of these, so what was admitted between two of them is all refill.
    exhausted = np.flatnonzero(is_refused[1:] & ~is_refused[:-1]) + 1
    refill_per_s = None
    if len(exhausted) and is_refused.mean() > USUAL_FAILURES:
        first, last = exhausted[0], exhausted[-1]
        refilled = int((~is_refused[first:last]).sum())
        if refilled >= _FEWEST_REFILLED:
            refill_per_s = refilled / float(starts_s[last] - starts_s[first])
    return Admission(
        length_s=length_s,
        sent_per_s=len(starts_s) / length_s,
        admitted_per_s=int((~is_refused).sum()) / length_s,
        refill_per_s=refill_per_s,
    )


def may_be_a_burst(level: Admission, all_levels: Sequence[Admission]) -> bool:
    """Whether a burst allowance could account for what the level was admitted."""
    heavier = [other for other in all_levels if other.sent_per_s > level.admitted_per_s]
    quota_per_s = max((other.refill_per_s for other in heavier if other.refill_per_s), default=None)
    if quota_per_s is None or level.admitted_per_s <= quota_per_s * _MARGIN:
        return False
    return (level.admitted_per_s - quota_per_s) * level.length_s <= quota_per_s * _LARGEST_BURST_S * _MARGIN
