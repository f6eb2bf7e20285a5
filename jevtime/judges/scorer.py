"""A linear, L2-regularised logistic scorer over features that it standardises as it learns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from jevtime.model.errors import InputError
from jevtime.model.table import Array

_L2 = 1e-4
_CLIP = 3.0  # a rare word would otherwise stand dozens of deviations out
_MOST_RATE = 0.1
_BIAS_RATE = 0.02


class Weights(Struct, frozen=True):
    weights: list[list[float]]  # a row for each output
    bias: list[float]
    mean: list[float]
    variance: list[float]
    updates: int


class Scorer:
    """Each output is a value from 0 to 1. The first call fixes the number of features."""

    def __init__(self, outputs: int, saved: Weights | None = None) -> None:
        if saved is None:
            saved = Weights(weights=[[] for _ in range(outputs)], bias=[0.0] * outputs, mean=[], variance=[], updates=0)
        self.updates = saved.updates
        self._outputs = outputs
        self._weights = np.array(saved.weights, float)
        self._bias = np.array(saved.bias, float)
        self._mean = np.array(saved.mean, float)
        self._variance = np.array(saved.variance, float)
        fits_together = (
            self._weights.shape == (outputs, len(self._mean))
            and self._bias.shape == (outputs,)
            and self._variance.shape == self._mean.shape
            and (self._variance >= 0).all()
        )
        if not fits_together:
            raise ValueError("its weights do not fit together")

    def save(self) -> Weights:
        return Weights(
            weights=self._weights.tolist(),
            bias=self._bias.tolist(),
            mean=self._mean.tolist(),
            variance=self._variance.tolist(),
            updates=self.updates,
        )

    def checked(self, features: Any) -> Array:
        try:
            values = np.asarray(features, float)
        except (TypeError, ValueError):
            raise InputError("the features are not a list of numbers") from None
        if values.ndim != 1 or not len(values) or not (np.abs(values) < 1e100).all():
            raise InputError("the features must be a flat list of finite numbers")
        if not len(self._mean):
            self._weights = np.zeros((self._outputs, len(values)))
            self._mean = np.zeros(len(values))
            self._variance = np.zeros(len(values))
        if len(values) != len(self._mean):
            raise InputError(f"there are {len(values)} features, where the first call had {len(self._mean)}")
        return values

    def _checked_targets(self, targets: Any) -> Array:
        values = np.asarray(targets, float)
        if values.shape != (self._outputs,) or not ((values >= 0) & (values <= 1)).all():
            raise InputError(f"the targets must be {self._outputs} values from 0 to 1")
        return values

    def _standardised(self, values: Array) -> Array:
        return np.asarray(np.clip((values - self._mean) / np.sqrt(self._variance + 1e-12), -_CLIP, _CLIP))

    def _logistic(self, scaled: Array) -> Array:
        """Written with tanh, which cannot overflow."""
        return np.asarray(0.5 + 0.5 * np.tanh((self._weights @ scaled + self._bias) / 2))

    def predict(self, features: Any) -> Array:
        return self._logistic(self._standardised(self.checked(features)))

    def observe(self, features: Any, targets: Any) -> None:
        """One gradient step. It is as large as the disagreement, so those items teach the most."""
        wanted = self._checked_targets(targets)
        values = self.checked(features)
        self.updates += 1
        change = values - self._mean
        self._mean += change / self.updates
        self._variance += (change * (values - self._mean) - self._variance) / self.updates
        scaled = self._standardised(values)
        error = self._logistic(scaled) - wanted
        rate = min(_MOST_RATE, 1 / (1 + scaled @ scaled))
        self._weights -= rate * (np.outer(error, scaled) + _L2 * self._weights)
        self._bias -= _BIAS_RATE * error

    def fit(
        self,
        features: Callable[[int], Any],
        targets: Mapping[int, Any],
        epochs: int,
        seed: int,
        disagreements_first: bool,
    ) -> None:
        for item, wanted in targets.items():  # nothing is learnt from a set with a bad item in it
            self._checked_targets(wanted)
            self.checked(features(item))

        def agrees(item: int) -> bool:
            return bool(np.argmax(self.predict(features(item))) == np.argmax(targets[item]))

        rng = np.random.default_rng(seed)
        for epoch in range(epochs):
            order = rng.permutation(list(targets)).tolist()
            if disagreements_first and epoch > 0:
                order.sort(key=agrees)
            for item in order:
                self.observe(features(item), targets[item])
