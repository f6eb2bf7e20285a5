"""An estimate with its uncertainty, and the one way to combine estimates.

An estimate is a value, and a function from normal scores to confidence bounds that holds for independent observations.
Each observation's influence on the value tells the rest:

- Two estimates are correlated as far as their influences are, unit by unit. That pairs cases.
- A sum or a difference takes its bounds from those of its parts. This is Zou and Donner's MOVER, which for two shares
  is Newcombe's interval.
- Where influences go together within a cluster of cases or a batch of time, a design effect widens the bounds. It is
  taken after combining, so wander that two arms shared has cancelled by then.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.table import Array
from jevtime.stats.basics import Interval, t_quantile
from jevtime.stats.error_model import ALPHA, BATCHES, MOST_AUTOCORRELATION, MULTIPLES, SETTLES

Bound = Callable[[Array], Array]
IsSettled = Callable[[Array, Array, Array], Array]  # It takes values, and the two ends of each one's interval.
NEVER = 1e100  # This stands in for infinity wherever a value is interpolated or subtracted.
_FAR = 1e6  # This stands in for an infinite distance to a bound.
_LEAST = 1e-12
_ONE_EACH_WAY = np.array([-1.0, 1.0])
_EVEN_SCORES = np.array([NormalDist().inv_cdf((rank + 0.5) / 60) for rank in range(60)])


class Origin(Struct, frozen=True):
    """Where each observation comes from."""

    units: Array  # Observations of two samples that have the same unit are a pair.
    clusters: Array
    moments: Array  # The share of its sample's calls that came earlier, or NaN where time is unknown or plays no part.

    @staticmethod
    def independent(count: int) -> "Origin":
        return Origin(np.arange(count), np.arange(count), np.full(count, np.nan))

    def where(self, chosen: Array) -> "Origin":
        return Origin(self.units[chosen], self.clusters[chosen], self.moments[chosen])


class Estimate(Struct, frozen=True, dict=True, kw_only=True):
    value: float
    bound: Bound
    origin: Origin
    influences: Array  # In standard errors. The part of the error that they leave is shared with no other estimate.
    degrees: float = math.inf  # The degrees of freedom behind `bound`.
    batches: int = BATCHES
    drift: float = 0  # How far the value moves with one standard deviation of drift in the judge's speed.
    allowance: float = 0  # A standard deviation that is added for error that the observations cannot show.
    allowance_degrees: float = math.inf

    @property
    def count(self) -> int:
        return len(self.influences)

    @cached_property
    def error(self) -> float:
        """The standard error, if the observations were independent."""
        return float(np.abs(self.reach(_ONE_EACH_WAY)).mean())

    @property
    def cancels_out(self) -> bool:
        """Of a difference: whether the two sides agree on every unit."""
        by_unit = np.bincount(self.origin.units, self.influences)
        return bool(self.count and abs(self.value) < _LEAST and np.abs(by_unit).max() < 1e-8)

    def reach(self, scores: Array) -> Array:
        """The signed distance from the value to each bound."""
        with np.errstate(invalid="ignore"):
            distances = self.bound(scores) - self.value
        return np.asarray(np.where(np.isnan(distances), 0, distances).clip(-_FAR, _FAR))

    @cached_property
    def _excess(self) -> tuple[float, float]:
        """The variance that clusters or batches add, as a share of the rest, and its degrees of freedom."""
        by_unit, by_cluster = (_sums(self.influences, groups) for groups in (self.origin.units, self.origin.clusters))
        excesses = [(_variance(by_cluster) - _variance(by_unit), len(by_cluster))]
        if not np.isnan(self.origin.moments).any():
            by_batch = _sums(self.influences, (self.origin.moments * self.batches).astype(int))
            excesses.append(((_variance(by_batch) - _variance(by_unit)) * _persistence(by_batch), len(by_batch)))
        excess, groups = max(excesses)
        return (max(0.0, excess) if groups < len(by_unit) else 0.0), max(1, groups - 1)

    @cached_property
    def variance(self) -> float:
        return self.error**2 * (1 + self._excess[0]) + self.allowance**2

    def _widening(self, alpha: float) -> float:
        """Student's t over the normal score, with Satterthwaite's degrees of freedom."""
        excess, excess_degrees = self._excess
        parts = (
            (self.error**2, self.degrees),
            (self.error**2 * excess, excess_degrees),
            (self.allowance**2, self.allowance_degrees),
        )
        unsteadiness = sum(variance**2 / degrees for variance, degrees in parts)
        degrees = self.variance**2 / unsteadiness if unsteadiness else math.inf
        return t_quantile(degrees, alpha) / t_quantile(math.inf, alpha)

    def at(self, scores: Array, alpha: float = ALPHA) -> Array:
        """The bounds at these normal scores, with every source of error."""
        scores = scores * self._widening(alpha)
        dependent = scores * math.sqrt(1 + self._excess[0])
        if not self.allowance:
            return self.bound(dependent)
        return np.asarray(self.value + np.sign(scores) * np.hypot(self.reach(dependent), scores * self.allowance))

    def interval(self, alpha: float = ALPHA) -> Interval:
        low, high = self.at(_ONE_EACH_WAY * t_quantile(math.inf, alpha), alpha).tolist()
        return low, high

    def logarithm(self) -> "Estimate":
        def log(values: Array) -> Array:
            return np.asarray(np.log(np.clip(values, _LEAST, NEVER)))

        relative_drift = self.drift / self.value if 0 < self.value < math.inf else 0
        value = float(log(np.array(self.value)))
        return replace(self, value=value, bound=lambda scores: log(self.bound(scores)), drift=relative_drift)

    def times_to_settle(self, alpha: float, is_settled: IsSettled) -> int | None:
        """How many times the observations would probably settle a question, or None if no likely number would.

        It tries each value that the truth may have, with the interval that it would get. More observations do not
        shrink the allowance.
        """
        fixed = self.allowance**2 / self.variance if self.allowance else 0
        widths = t_quantile(math.inf, alpha) * np.sqrt(fixed + (1 - fixed) / np.array(MULTIPLES))
        scores = _EVEN_SCORES + np.multiply.outer([0, -1, 1], widths)[..., None]
        truths, lows, highs = self.at(scores.ravel(), alpha).reshape(scores.shape)
        settles = is_settled(truths, lows, highs).mean(axis=1) >= SETTLES
        return MULTIPLES[settles.argmax()] if settles.any() else None


def _sums(influences: Array, groups: Array) -> Array:
    return np.asarray(np.bincount(groups, influences)[np.bincount(groups) > 0])


def _variance(sums: Array) -> float:
    """The variance of the total of independent sums that add up to zero."""
    return float(sums @ sums) * len(sums) / max(1, len(sums) - 1)


def _persistence(sums: Array) -> float:
    """How far batch means fall short where a burst outlasts a batch. It takes them to be autoregressive."""
    autocorrelation = min(MOST_AUTOCORRELATION, max(0.0, float(sums[1:] @ sums[:-1]) / max(float(sums @ sums), _LEAST)))
    return (1 + autocorrelation) / (1 - autocorrelation)


def combine(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """The weighted sum. It has no allowance, since only the caller knows whether the parts' drift is their own."""
    pairs = list(zip(parts, weights, strict=True))
    origin = Origin(
        *(np.concatenate([getattr(part.origin, name) for part in parts]) for name in Origin.__struct_fields__)
    )
    width = int(origin.units.max(initial=0)) + 1
    by_unit = np.array([np.bincount(part.origin.units, part.influences, width) for part in parts])
    correlation = by_unit @ by_unit.T
    np.fill_diagonal(correlation, 1)
    value = sum(weight * part.value for part, weight in pairs)

    def bound(scores: Array) -> Array:
        sizes = np.array([weight * np.abs(part.reach(scores * np.sign(weight))) for part, weight in pairs])
        return np.asarray(value + np.sign(scores) * np.sqrt(np.abs((sizes * (correlation @ sizes)).sum(axis=0))))

    errors = np.array([weight * part.error for part, weight in pairs])
    error = max(_LEAST, math.sqrt(abs(errors @ correlation @ errors)))
    return Estimate(
        value=value,
        bound=bound,
        origin=origin,
        influences=np.concatenate([part.influences * (own / error) for part, own in zip(parts, errors, strict=True)]),
        degrees=min(part.degrees for part in parts),
        batches=min(part.batches for part in parts),
        drift=sum(weight * part.drift for part, weight in pairs),
    )


def average(parts: Sequence[Estimate]) -> Estimate:
    return parts[0] if len(parts) == 1 else combine(parts, [1 / len(parts)] * len(parts))


def joint_scores(estimates: Sequence[Estimate], count: int, rng: np.random.Generator) -> Array:
    """Random normal scores, a column for each estimate, under which each difference is as uncertain as it is.

    Two that agree on every unit move together, as they would in any resample.
    """
    variances = np.array([estimate.variance for estimate in estimates])
    correlation = np.eye(len(estimates))
    for one, other in combinations(np.flatnonzero(variances).tolist(), 2):
        a, b = estimates[one], estimates[other]
        difference = combine([a, b], [1, -1])
        of_difference = (0 if difference.cancels_out else difference.variance) + a.allowance**2 + b.allowance**2
        covariance = (a.variance + b.variance - of_difference) / 2
        correlation[one, other] = correlation[other, one] = covariance / math.sqrt(a.variance * b.variance)
    sizes, axes = np.linalg.eigh(correlation.clip(-1, 1))
    root = (axes * np.sqrt(sizes.clip(0))) @ axes.T
    return np.asarray(rng.standard_normal((count, len(estimates))) @ (root / np.linalg.norm(root, axis=0)))
