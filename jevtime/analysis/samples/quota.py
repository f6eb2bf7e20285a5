"""A rate limiter lets a burst through before it refuses anything, so a short level can hold above the quota.

The levels that met the limiter show how fast it refills. A level that got more than that is not sure to hold.
"""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.rates import starts_s
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.bounds import QUOTA_PERIOD_S
from jevtime.model.table import Array
from jevtime.stats.error_model import USUAL_FAILURES

_FEWEST_REFUSED = 5  # Fewer may be strays.
_FEWEST_REFILLED = 10  # Fewer requests show no rate.
_TOKEN_SPREAD = 0.6  # This is assumed for the standard deviation of a request's tokens, over their mean.
_MARGIN = 1.02


class Admission(Struct, frozen=True):
    """What one level shows of a limiter. It counts in decisions."""

    admitted: float = 0  # With anything but a 429.
    met_a_quota: bool = False
    refilled: float = 0
    refill_s: float = 0  # The time in which that many were.


@remembered
def admission(level: Sample) -> Admission:
    """Of a cascade, it is that of the judge which refused most."""
    sent = level.scored.rows.where(~np.isnan(level.scored.rows.interval_ns))
    of_judges = (sent.calls_to(judge) for judge in level.scenario.judges_of(level.name))
    rows = max(of_judges, key=lambda rows: int((rows.status == 429).sum()))
    if not len(rows):
        return Admission()
    starts = starts_s(level, rows)
    is_refused = rows.status[np.argsort(starts)] == 429
    share = len(np.unique(rows.decision_key)) / len(np.unique(sent.decision_key))
    calls_each = share * level.scenario.orders
    admitted = int((~is_refused).sum()) / calls_each
    if is_refused.sum() < max(_FEWEST_REFUSED, USUAL_FAILURES * len(rows)):
        return Admission(admitted)
    # The limiter has just begun to admit again at each of these, so what it admitted between two is all refill.
    reopened, counts_tokens = _reopenings(is_refused)
    refilled = int((~is_refused[reopened[0] : reopened[-1]]).sum()) if len(reopened) else 0
    if refilled < _FEWEST_REFILLED:
        return Admission(admitted, met_a_quota=True)
    surely_refilled = refilled - counts_tokens * _TOKEN_SPREAD * math.sqrt(refilled)  # Those may have been short ones.
    return Admission(admitted, True, surely_refilled / calls_each, float(np.ptp(np.sort(starts)[reopened])))


def _reopenings(is_refused: Array) -> tuple[Array, bool]:
    """Where each run of admitted calls begins, and whether the quota seems to count tokens.

    Such a quota still lets a small request through here and there once it is spent, so the shortest runs are left out.
    """
    begins = np.flatnonzero(is_refused[:-1] & ~is_refused[1:]) + 1
    refusals = np.append(np.flatnonzero(is_refused), len(is_refused))
    lengths = refusals[refusals.searchsorted(begins)] - begins
    is_long = lengths >= lengths.max(initial=0) / 10
    return begins[is_long], not is_long.all()


def quota_per_s(levels: Iterable[Sample]) -> float | None:
    """By the level that saw the most refill."""
    best = max(map(admission, levels), key=lambda shown: shown.refilled, default=Admission())
    return best.refilled / best.refill_s if best.refill_s else None


def may_be_a_burst(level: Sample, length_s: float, quota: float | None) -> bool:
    """Whether a burst allowance could account for what the level was admitted."""
    return quota is not None and 0 < admission(level).admitted / (quota * _MARGIN) - length_s <= QUOTA_PERIOD_S
