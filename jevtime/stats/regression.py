"""A robust straight-line fit of positive values, such as latencies, whose noise grows with their size.

An error is the logarithm of a value over its fitted value, so the line is that of the typical value. Huber's weights
find the line, and Tukey's then let go of the outliers.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.table import Array
from jevtime.stats.basics import Interval
from jevtime.stats.error_model import FEWEST_BATCHES
from jevtime.stats.estimate import Estimate, Origin
from jevtime.stats.estimators import symmetric

_HUBER_REACH = 1.345  # in standard deviations; each keeps 95% of the efficiency of least squares
_TUKEY_REACH = 4.685
_DEVIATIONS_PER_MEDIAN_ERROR = 1.4826
_LEAST_DEVIATION = 0.01
_MOST_STEPS = 30
_SETTLED = 1e-4
_LEAST_OUTLIER = math.log(1.5)
_MOST_OUTLIERS = 0.1


class Line(Struct, frozen=True):
    coefficients: Array  # The value where every column is 0, and then a slope for each column.
    explained: float  # The share of the variance, without the outliers.
    outliers: int
    influences: Array  # A row for each value, with its influence on each coefficient.
    origin: Origin

    def estimate(self, weights: Array) -> Estimate:
        """The estimate of a weighted sum of the coefficients."""
        estimate = symmetric(float(self.coefficients @ weights), self.influences @ weights, self.origin)
        return replace(estimate, batches=FEWEST_BATCHES)

    def interval(self, term: Estimate) -> Interval:
        """The interval of a positive term.

        Wander scales the whole line, and may outlast the run. So the term is also as unsure as one batch's height.
        """
        height = self.estimate(np.eye(len(self.coefficients))[0])
        wander = math.sqrt(FEWEST_BATCHES * max(0.0, height.variance - height.error**2)) / height.value
        low, high = replace(term, allowance=wander * term.value, allowance_degrees=FEWEST_BATCHES - 1).interval()
        return max(0.0, low), high


def fit_line(columns: Array, values: Array, origin: Origin) -> Line:
    """`columns` has a row for each value, and is 0 at its middle."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = np.median(values)
    for weigh in (np.ones_like, _huber_weights, _tukey_weights):
        coefficients = _settle(design, values, coefficients, weigh)

    fitted = design @ coefficients
    errors = np.log(values / fitted)
    gradients = design / fitted[:, None]
    curvatures = _tukey_curvatures(errors)
    steps = gradients @ np.linalg.pinv((gradients.T * curvatures) @ gradients)
    leverages = np.minimum(curvatures * (steps * gradients).sum(axis=1), 0.99)
    is_usual = np.abs(errors) <= _outlier_bound(errors)
    return Line(
        coefficients=coefficients,
        explained=_explained(values[is_usual], fitted[is_usual]),
        outliers=int((~is_usual).sum()),
        influences=steps * (_tukey_weights(errors) * errors / (1 - leverages))[:, None],
        origin=origin,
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


def _tukey_curvatures(errors: Array) -> Array:
    """How fast each value's pull grows with its error. Each has its weight's share of the sum, so none is negative."""
    nearness = _tukey_nearness(errors)
    weights = np.square(nearness)
    return np.asarray(weights * (nearness * (5 * nearness - 4)).sum() / weights.sum())


def _outlier_bound(errors: Array) -> float:
    rare = float(np.quantile(np.abs(errors), 1 - _MOST_OUTLIERS))
    return max(_TUKEY_REACH * _deviation(errors), _LEAST_OUTLIER, rare)


def _explained(values: Array, fitted: Array) -> float:
    variance = float(values.var())
    return max(0.0, 1 - float((values - fitted).var()) / variance) if variance else 0.0
