"""A robust straight-line fit of positive values, such as latencies, whose noise grows with their size.

An error is the logarithm of a value over its fitted value, so the line is that of the typical value. Huber's weights
find the line, and Tukey's then let go of the outliers.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from jevtime.model.table import Array
from jevtime.stats.basics import Interval
from jevtime.stats.dependence import stretches
from jevtime.stats.estimates import Estimate

_HUBER_REACH = 1.345  # in standard deviations; each keeps 95% of the efficiency of least squares
_TUKEY_REACH = 4.685
_DEVIATIONS_PER_MEDIAN_ERROR = 1.4826
_LEAST_DEVIATION = 0.01
_MOST_STEPS = 30
_SETTLED = 1e-4
_LEAST_OUTLIER = math.log(1.5)
_MOST_OUTLIERS = 0.1
_STRETCHES = 4  # few and long, since speed wanders slowly


class Line(Struct, frozen=True):
    coefficients: Array  # the value where every column is 0, then a slope for each column
    explained: float  # the share of the variance, without the outliers
    outliers: int
    by_cluster: Array  # a row for each cluster: how the coefficients change without it
    by_stretch: Array  # the same for each stretch of time
    by_sample: Array

    def estimate(self, weights: Array) -> Estimate:
        """Of a weighted sum of the coefficients."""
        error = math.sqrt(_jackknife_variance(self.by_cluster @ weights))
        over_clusters = Estimate(
            value=float(self.coefficients @ weights),
            error_below=error,
            error_above=error,
            degrees=len(self.by_cluster) - 1,
        )
        return over_clusters.widened(self._variance_from_time(weights), degrees=_STRETCHES - 1)

    def interval(self, estimate: Estimate) -> Interval:
        """Of something positive. Wander scales the whole line, which cannot make a term but does change its size.

        It may outlast the run, so the height of the whole is taken to be as unsure as that of one stretch.
        """
        height = np.eye(len(self.coefficients))[0]
        from_wander = _STRETCHES * self._variance_from_time(height * estimate.value / self.coefficients[0])
        low, high = estimate.widened(from_wander, degrees=_STRETCHES - 1).interval()
        return max(0.0, low), high

    def _variance_from_time(self, weights: Array) -> float:
        """What the stretches show beyond independent samples."""
        return max(0.0, _jackknife_variance(self.by_stretch @ weights) - _jackknife_variance(self.by_sample @ weights))


def fit_line(columns: Array, values: Array, clusters: Array) -> Line:
    """`columns` has a row for each value, and is 0 at its middle. Values are in the order of time."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = np.median(values)
    for weigh in (np.ones_like, _huber_weights, _tukey_weights):
        coefficients = _settle(design, values, coefficients, weigh)

    fitted = design @ coefficients
    errors = np.log(values / fitted)
    gradients = design / fitted[:, None]
    pulls = gradients * (_tukey_weights(errors) * errors)[:, None]
    stiffness = np.einsum("n,ni,nj->nij", _tukey_stiffness(errors), gradients, gradients)
    is_usual = np.abs(errors) <= _outlier_bound(errors)
    return Line(
        coefficients=coefficients,
        explained=_explained(values[is_usual], fitted[is_usual]),
        outliers=int((~is_usual).sum()),
        by_cluster=_changes_without_each(clusters, pulls, stiffness),
        by_stretch=_changes_without_each(stretches(len(values), _STRETCHES), pulls, stiffness),
        by_sample=pulls @ np.linalg.pinv(stiffness.sum(axis=0)),
    )


def _settle(design: Array, values: Array, coefficients: Array, weigh: Callable[[Array], Array]) -> Array:
    """Gauss-Newton steps, each with new weights."""
    for _ in range(_MOST_STEPS):
        fitted = design @ coefficients
        errors = np.log(values / fitted)
        gradients = design / fitted[:, None]
        weighted = gradients.T * weigh(errors)
        step = np.linalg.pinv(weighted @ gradients) @ (weighted @ errors)
        changes = gradients @ step
        coefficients = coefficients + step / max(1.0, -2 * changes.min())  # no fitted value falls by more than half
        if np.abs(changes).max() < _SETTLED:
            break
    return coefficients


def _deviation(errors: Array) -> float:
    return max(_LEAST_DEVIATION, _DEVIATIONS_PER_MEDIAN_ERROR * float(np.median(np.abs(errors))))


def _huber_weights(errors: Array) -> Array:
    reach = _HUBER_REACH * _deviation(errors)
    return np.asarray(reach / np.maximum(np.abs(errors), reach))


def _tukey_nearness(errors: Array) -> Array:
    """1 on the line, and 0 from the reach on."""
    return np.asarray(np.maximum(0, 1 - np.square(errors / (_TUKEY_REACH * _deviation(errors)))))


def _tukey_weights(errors: Array) -> Array:
    return np.asarray(np.square(_tukey_nearness(errors)))


def _tukey_stiffness(errors: Array) -> Array:
    """How fast a sample's pull grows with its error. Each has its weight's share of the sum, so none is negative."""
    nearness = _tukey_nearness(errors)
    weights = np.square(nearness)
    return np.asarray(weights * (nearness * (5 * nearness - 4)).sum() / weights.sum())


def _outlier_bound(errors: Array) -> float:
    rare = float(np.quantile(np.abs(errors), 1 - _MOST_OUTLIERS))
    return max(_TUKEY_REACH * _deviation(errors), _LEAST_OUTLIER, rare)


def _explained(values: Array, fitted: Array) -> float:
    variance = float(values.var())
    return max(0.0, 1 - float((values - fitted).var()) / variance) if variance else 0.0


def _changes_without_each(groups: Array, pulls: Array, stiffness: Array) -> Array:
    """One Newton step from the whole fit stands in for fitting again without each group."""
    order = np.argsort(groups, kind="stable")
    _, firsts = np.unique(groups[order], return_index=True)
    own_pulls = np.add.reduceat(pulls[order], firsts)
    whole = stiffness.sum(axis=0)
    of_others = whole - np.add.reduceat(stiffness[order], firsts)
    never_singular = 1e-9 * (np.diag(np.diag(whole)) + 1e-20 * np.eye(len(whole)))
    return np.asarray(np.linalg.solve(of_others + never_singular, -own_pulls[:, :, None])[:, :, 0])


def _jackknife_variance(changes: Array) -> float:
    return (len(changes) - 1) * float(changes.var())
