"""A linear, L2-regularised logistic scorer over features that it standardises as it learns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from jevtime.model.errors import InputError
from jevtime.model.table import Array

_L2 = 1e-4
_CLIP = 3.0  # a rare word would otherwise stand dozens of deviations out


class Weights(Struct, frozen=True):
    weights: list[list[float]]  # a row for each output
    bias: list[float]
    mean: list[float]
    variance: list[float]
    updates: int


class Scorer:
    """Each output is a value from 0 to 1. The first call fixes the number of features."""

    def __init__(self, outputs: int, saved: Weights | None = None) -> None:
        self._outputs, self.updates = outputs, saved.updates if saved else 0
        self._weights = np.array(saved.weights if saved else np.zeros((outputs, 0)), float)
        self._bias = np.array(saved.bias if saved else np.zeros(outputs), float)
        self._mean, self._variance = (np.array(getattr(saved, name, ()), float) for name in ("mean", "variance"))
        shapes = (self._weights.shape, self._bias.shape, self._variance.shape)
        if shapes != ((outputs, len(self._mean)), (outputs,), self._mean.shape) or (self._variance < 0).any():
            raise ValueError("its weights do not fit together")

    def save(self) -> Weights:
        return Weights(
            *(part.tolist() for part in (self._weights, self._bias, self._mean, self._variance)), self.updates
        )  # type: ignore[call-arg]

    def checked(self, features: Any) -> Array:
        try:
            values = np.asarray(features, float)
        except (TypeError, ValueError):
            raise InputError("the features are not a list of numbers") from None
        if values.ndim != 1 or not len(values) or not (np.abs(values) < 1e100).all():
            raise InputError("the features must be a flat list of finite numbers")
        if not len(self._mean):
            self._weights = np.zeros((self._outputs, len(values)))
            self._mean, self._variance = np.zeros(len(values)), np.zeros(len(values))
        if len(values) != len(self._mean):
            raise InputError(f"there are {len(values)} features, where the first call had {len(self._mean)}")
        return values

    def _targets(self, targets: Any) -> Array:
        values = np.asarray(targets, float)
        if values.shape != (self._outputs,) or not ((values >= 0) & (values <= 1)).all():
            raise InputError(f"the targets must be {self._outputs} values from 0 to 1")
        return values

    def _forward(self, values: Array) -> tuple[Array, Array]:
        scaled = np.clip((values - self._mean) / np.sqrt(self._variance + 1e-12), -_CLIP, _CLIP)
        return scaled, 0.5 + 0.5 * np.tanh((self._weights @ scaled + self._bias) / 2)

    def predict(self, features: Any) -> Array:
        return self._forward(self.checked(features))[1]

    def observe(self, features: Any, targets: Any) -> None:
        """One gradient step. It is as large as the disagreement, so those items teach the most."""
        wanted, values = self._targets(targets), self.checked(features)
        self.updates += 1
        change = values - self._mean
        self._mean += change / self.updates
        self._variance += (change * (values - self._mean) - self._variance) / self.updates
        scaled, predicted = self._forward(values)
        error, rate = predicted - wanted, min(0.1, 1 / (1 + scaled @ scaled))
        self._weights -= rate * (np.outer(error, scaled) + _L2 * self._weights)
        self._bias -= 0.02 * error

    def fit(
        self,
        features: Callable[[int], Any],
        targets: Mapping[int, Any],
        epochs: int,
        seed: int,
        disagreements_first: bool,
    ) -> None:
        for item, wanted in targets.items():  # nothing is learnt from a set with a bad item in it
            self._targets(wanted)
            self.checked(features(item))
        rng = np.random.default_rng(seed)
        for epoch in range(epochs):
            order = rng.permutation(list(targets)).tolist()
            if disagreements_first and epoch:
                order.sort(key=lambda item: np.argmax(self.predict(features(item))) == np.argmax(targets[item]))
            for item in order:
                self.observe(features(item), targets[item])
