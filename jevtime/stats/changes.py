"""How far two sets of samples differ, on a machine whose speed wanders.

The error of a ratio of latencies has four parts:

1. Which cases were drawn, and each call's own noise: a bootstrap over clusters, the same for both sides.
2. Wander that the run saw. Each side is cut into stretches of time. Whatever their ratios vary beyond noise is added,
   divided by the number of stretches.
3. That same variation undivided, as far as the sides did not share their time or their server. What differs from one
   stretch to the next differs at least as much from one block, run or server to the next.
4. A fixed allowance for drift too slow for the run to see, as far as the sides did not share their time or their
   machine; and a small one where each has its own place in a server's cache.

How far they did not is one number, `apart`: the widest gap between the shares of their calls that each has made at
any moment. It is 1 for blocks and separate runs, and one over the number of rounds for arms that take turns.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.model.populations import Waits
from jevtime.model.table import Array
from jevtime.stats.basics import quantiles
from jevtime.stats.bootstrap import Resamples
from jevtime.stats.dependence import effective_count, stretches, variance_of_sum
from jevtime.stats.estimates import MISS, Estimate, from_resamples

Shared = Literal["server", "machine", "nothing"]
UNSEEN_DRIFT = 0.06  # the standard deviation of the logarithm of a block's or a run's speed
_SLOT_SPREAD = 0.02  # on llama-server, the second of two equal arms runs about 3% slower
_MOST_SEEN_DRIFT = 0.2  # more than this between a block's stretches is rather the order of the cases
_STRETCHES = 8
_FEWEST_STRETCHES = 4
_QUICK_WANDER_S = 15  # a shorter run sees only a part even of quick wander
_SLOW_WANDER_S = 60  # a longer one begins to average out the slow kind
_NEVER_MS = 1e100  # stands in for infinity, which cannot be interpolated
_LEAST_MS = 1e-6


class Separation(Struct, frozen=True):
    apart: float
    shared: Shared
    has_own_slots: bool = False  # each side keeps its own prefix in one server's cache

    @property
    def took_turns(self) -> bool:
        return self.apart < 0.6

    def unseen_share(self, length_s: float) -> float:
        """Of the variance of the drift that is too slow to see: how much the sides did not have in common."""
        if self.shared == "nothing" and self.took_turns:
            return max(self.apart**2, _SLOW_WANDER_S / max(length_s, _SLOW_WANDER_S))
        return self.apart**2


SEPARATE_RUNS = Separation(apart=1, shared="nothing")


def time_apart(a: Waits, b: Waits) -> float:
    if not (len(a) and len(b)) or np.isnan(a.seconds[-1] + b.seconds[-1]):
        return 1
    moments = np.concatenate([a.seconds, b.seconds])
    done_by_a = np.searchsorted(a.seconds, moments, side="right") / len(a)
    done_by_b = np.searchsorted(b.seconds, moments, side="right") / len(b)
    return float(np.abs(done_by_a - done_by_b).max())


def on_common_cases(a: Waits, b: Waits) -> tuple[Waits, Waits]:
    """The waits for a verdict on the cases that both answered."""
    a, b = a.answered(), b.answered()
    return a.where(np.isin(a.cases, b.cases)), b.where(np.isin(b.cases, a.cases))


class QuantileSamples:
    """A side's resampled quantile is the same against every other that answered the same cases, so it is remembered."""

    def __init__(self, resamples: Resamples, share: float) -> None:
        self.resamples = resamples
        self.share = share
        self._known: dict[tuple[int, int], Array] = {}

    def logarithms(self, waits: Waits) -> Array:
        key = hash(waits.ms.tobytes()), hash(waits.clusters.tobytes())
        if key not in self._known:
            samples = self.resamples.quantile(np.clip(waits.ms, _LEAST_MS, _NEVER_MS), waits.clusters, self.share)
            self._known[key] = np.log(np.where(samples > math.sqrt(_NEVER_MS), math.inf, samples))
        return self._known[key]


def quantile_ratio(top: Waits, bottom: Waits, samples: QuantileSamples, separation: Separation) -> Estimate | None:
    """None where there are too few samples, or a quantile is infinite."""
    [top_value], [bottom_value] = quantiles(top.ms, [samples.share]), quantiles(bottom.ms, [samples.share])
    if not top_value or not bottom_value:
        return None
    top_samples, bottom_samples = samples.logarithms(top), samples.logarithms(bottom)
    with np.errstate(invalid="ignore"):  # where both are infinite, the top may be any amount longer
        ratios = np.where(np.isinf(top_samples), math.inf, top_samples - bottom_samples)
    value = math.log(top_value / bottom_value)
    is_tail = samples.share > 0.5
    clusters = min(len(np.unique(top.clusters)), len(np.unique(bottom.clusters)))
    estimate = from_resamples(value, ratios, clusters, is_lopsided=is_tail)
    if estimate is None:
        return None
    if is_tail and math.isfinite(estimate.variance):  # slow calls that come in bursts are worth fewer samples
        bursts = (_burstiness(top.ms > top_value) + _burstiness(bottom.ms > bottom_value)) / 2
        estimate = estimate.widened(estimate.variance * (bursts - 1), degrees=estimate.degrees)
    return with_drift(estimate, top, bottom, separation)


def _burstiness(flags: Array) -> float:
    return len(flags) / effective_count(flags, stretches(len(flags)), MISS)


def with_drift(estimate: Estimate, a: Waits, b: Waits, separation: Separation) -> Estimate:
    a, b = a.answered(), b.answered()
    count = _stretch_count(a, b, separation)
    by_stretch, by_noise = _stretch_variances(a, b, count)
    beyond_chance = max(0.0, by_stretch - by_noise * (1 + math.sqrt(2 / (count - 1))))
    allowance = _allowance(count * beyond_chance, separation, length_s=a.length_s)
    widened = estimate.widened(max(0.0, by_stretch - by_noise), degrees=count - 1, allowance=allowance)
    # A few stretches may look calm by chance, so all that they measured has only their degrees of freedom.
    return widened.with_part_measured(by_stretch, degrees=count - 1)


def _stretch_count(a: Waits, b: Waits, separation: Separation) -> int:
    """Stretches that split a round between them would not be independent."""
    is_paired = separation.took_turns and separation.shared == "server"
    rounds = round(1 / separation.apart) if is_paired and separation.apart else _STRETCHES
    return max(2, min(_STRETCHES, max(_FEWEST_STRETCHES, rounds), len(a) // 2, len(b) // 2))


def _allowance(between_stretches: float, separation: Separation, length_s: float) -> float:
    """Parts 3 and 4, as a variance."""
    seen_share = separation.apart**2 if separation.shared == "server" else 1
    if separation.took_turns and separation.shared == "machine":
        between_stretches *= np.clip(_QUICK_WANDER_S / max(length_s, 1), 1, 4)
    if not separation.took_turns:
        between_stretches = min(between_stretches, _MOST_SEEN_DRIFT**2)
    slots = _SLOT_SPREAD**2 if separation.has_own_slots else 0
    return slots + seen_share * float(between_stretches) + separation.unseen_share(length_s) * 2 * UNSEEN_DRIFT**2


def _stretch_variances(a: Waits, b: Waits, count: int) -> tuple[float, float]:
    """The variance of the mean log ratio as its stretches show it, and as noise alone would make it."""
    of_a, of_b = _residuals(a, b)
    influences = np.concatenate([(of_a - of_a.mean()) / len(a), (of_b.mean() - of_b) / len(b)])
    stretch = np.concatenate([stretches(len(a), count), stretches(len(b), count)])
    by_stretch, _ = variance_of_sum(influences, stretch)
    within = influences - (np.bincount(stretch, influences) / np.bincount(stretch))[stretch]
    by_noise, _ = variance_of_sum(within, np.concatenate([a.cases, b.cases]).astype(np.int64) * count + stretch)
    return by_stretch, by_noise


def _residuals(a: Waits, b: Waits) -> tuple[Array, Array]:
    """Log latencies without the side's own level or the case's, and with outliers pulled in."""
    logs = [np.log(np.maximum(side.ms, _LEAST_MS)) for side in (a, b)]
    pooled = np.concatenate([values - values.mean() for values in logs])
    cases = np.concatenate([a.cases, b.cases])
    counts = np.bincount(cases)
    case_levels = np.where(counts > 1, np.bincount(cases, pooled) / np.maximum(counts, 1), 0)
    residuals = pooled - case_levels[cases]
    low, high = np.quantile(residuals, [0.025, 0.975])
    residuals = np.clip(residuals, low, high)
    return residuals[: len(a)], residuals[len(a) :]


def share_difference(top: Array, bottom: Array, groupings: list[tuple[Array, Array]], units: int) -> Estimate | None:
    """Of two sets of flags. Each grouping says which of them go together, and the one that matters most counts.

    One made-up disagreement each way among `units` keeps a few agreeing samples from proving that nothing differs.
    """
    if not (len(top) and len(bottom)):
        return None
    top_share, bottom_share = float(top.mean()), float(bottom.mean())
    influences = np.concatenate([(top - top_share) / len(top), (bottom_share - bottom) / len(bottom)])
    variance, count = variance_of_sum(influences, np.concatenate(groupings[0]))
    error = math.sqrt(variance + 2 / units**2)
    estimate = Estimate(value=top_share - bottom_share, error_below=error, error_above=error, degrees=max(1, count - 1))
    for grouping in groupings[1:]:
        other_variance, other_count = variance_of_sum(influences, np.concatenate(grouping))
        estimate = estimate.widened(max(0.0, other_variance - estimate.variance), degrees=max(1, other_count - 1))
    return estimate
