"""What a figure is. `table.py` lists them all."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.analysis.samples.view import Pairing, View
from jevtime.model.table import Array
from jevtime.stats.basics import finite
from jevtime.stats.error_model import LEAST_TIME_MS
from jevtime.stats.estimate import Estimate

Unit = Literal["ms", "share", "rate", "dollars", "cpu_ms", "mb", "number"]
Estimator = Callable[[View], Estimate | None]


class Figure(Struct, frozen=True, kw_only=True):
    name: str  # As a limit names it.
    title: str  # As a report calls it.
    unit: Unit  # Two shares are compared by their difference, and anything else by its ratio.
    is_better: Literal["higher", "lower"]
    estimator: Estimator
    equal_within: float = 0  # In a choice: a difference between shares, or else a share of the better value.
    margin_factor: float = 1  # Its part of the margin within which two values are called the same.
    limits_respects: tuple[str, ...] = ()  # The respects of a choice in which a limit on it says what is good enough.
    is_of_a_question: bool = False
    question: str | None = None
    needs_deadline: bool = False
    on_answered_cases: bool = False  # Two samples are compared on the cases that both answered.
    level: float | None = None  # Of a percentile.

    @property
    def is_ratio(self) -> bool:
        return self.unit != "share"

    @property
    def sign(self) -> int:
        """The sign of a change for the better."""
        return 1 if self.is_better == "higher" else -1

    def of_question(self, question: str | None) -> "Figure":
        return replace(self, question=question) if self.is_of_a_question else self

    def estimate(self, sample: Sample, pairing: Pairing | None = None) -> Estimate | None:
        """None where the sample has no such figure. A time that never comes is infinite."""
        if pairing is None:
            return _on_all_cases(sample, self)
        questions = list(sample.index.questions)
        if self.question is not None and self.question not in questions:
            return None
        return self.estimator(View(sample, pairing, questions.index(self.question) if self.question else 0))

    def value(self, sample: Sample) -> float | None:
        estimate = self.estimate(sample)
        return finite(estimate.value) if estimate else None

    def equals(self, best: Array | float, values: Array | float) -> Array:
        """Whether each value is as good as the best, for a choice."""
        if not self.is_ratio:
            return np.asarray(self.sign * (best - values) <= self.equal_within + 1e-9)
        factor = 1 + self.equal_within + 1e-9
        if self.is_better == "higher":
            return np.asarray(values * factor >= best)
        return np.asarray(values <= np.maximum(best * factor, best + LEAST_TIME_MS * (self.unit == "ms")))


@remembered
def _on_all_cases(sample: Sample, figure: Figure) -> Estimate | None:
    return figure.estimate(sample, Pairing.alone(sample))
