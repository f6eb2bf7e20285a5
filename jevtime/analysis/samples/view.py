"""What a figure is estimated from: a sample, on all its cases or on those that it has in common with another."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.samples.answers import GradedAnswers
from jevtime.analysis.samples.sample import Sample
from jevtime.model.question import Question
from jevtime.model.table import Array, Attempts
from jevtime.stats.estimate import Origin


class Pairing(Struct, frozen=True):
    """How a sample's cases stand in a comparison."""

    numbers: Array  # For each of its cases, the number by which all sides know it, or -1 if it is left out.
    clusters: Array  # For each of those numbers, its cluster.
    only_answered: bool = False  # Decisions without a verdict are left out too.

    @staticmethod
    def alone(sample: Sample) -> "Pairing":
        return Pairing(np.arange(len(sample.run.cases)), sample.run.clusters)


class View(Struct, frozen=True):
    sample: Sample
    pairing: Pairing
    question_number: int = 0

    @property
    def question(self) -> Question:
        return list(self.sample.index.questions.values())[self.question_number]

    @property
    def answers(self) -> GradedAnswers:
        """The first answer to the question on each case."""
        return self.paired(self.sample.first_decisions.graded[self.question_number])

    def paired(self, answers: GradedAnswers) -> GradedAnswers:
        numbers = self.pairing.numbers[answers.cases]
        return replace(answers, cases=numbers, clusters=self.pairing.clusters[numbers]).where(numbers >= 0)

    def observe(self, rows: Attempts, values: Array) -> tuple[Array, Origin]:
        """The values of those rows that are in view, and where they come from. A row with a NaN is left out.

        `values` has a number for each row, or is a stack of such arrays. Calls are taken to be independent of each
        other but for time, so that a run which repeats its cases is about those cases.
        """
        run = self.sample.run
        numbers = self.pairing.numbers[rows.case]
        is_seen = (numbers >= 0) & ~np.isnan(np.atleast_2d(values)).any(axis=0)
        if self.pairing.only_answered:
            is_seen &= np.isfinite(np.atleast_2d(values)).all(axis=0)
        units = (rows.decision // len(run.cases) * len(self.pairing.clusters) + numbers)[is_seen]
        seconds = run.seconds_into(rows)[is_seen]
        moments = np.where(np.isnan(seconds), np.nan, np.sort(seconds).searchsorted(seconds) / max(1, len(seconds)))
        return values[..., is_seen], Origin(units=units, clusters=units, moments=moments)
