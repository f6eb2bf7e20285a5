"""The sides of a comparison: which cases they have in common, how far apart in time they ran, and whether they can be
compared in speed at all."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.answers import GradedAnswers
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.analysis.samples.view import Pairing, View
from jevtime.model.run import RunData
from jevtime.model.table import Array
from jevtime.stats.error_model import LEAST_TIME_MS, TURNS_APART
from jevtime.stats.estimate import Estimate

Obstacle = Literal["same_load", "whole_runs", "quiet_machine", "measured_rate"]


def twins(old: RunData, new: RunData) -> Array:
    """For each old case, the new case with its id and state, or else with its state; -1 for none."""
    if old is new:
        return np.arange(len(old.cases))
    by_id = {case.id: number for number, case in enumerate(new.cases)}
    if old.manifest.imported or new.manifest.imported:  # Their states are unknown.
        return np.array([by_id.get(case.id, -1) for case in old.cases])
    by_state = {bytes(case.state): number for number, case in enumerate(new.cases)}
    numbers = []
    for case in old.cases:
        is_same = case.id in by_id and new.cases[by_id[case.id]].state == case.state
        numbers.append(by_id[case.id] if is_same else by_state.get(bytes(case.state), -1))
    return np.array(numbers)


@remembered
def _cases(sample: Sample, only_answered: bool) -> Array:
    decided = sample.scored.decided
    return np.flatnonzero(np.bincount((decided.outcome.only("compliant") if only_answered else decided).case))


@remembered
def _seconds(sample: Sample) -> Array:
    return np.sort(sample.run.seconds_into(sample.scored.decided))


class Sides:
    """A sample against one or more others, from its own run or from earlier ones.

    They are compared on the cases that all of them have. Runs with no case in common are compared on all their cases.
    """

    def __init__(self, olds: Sequence[Sample], new: Sample) -> None:
        self.olds = olds
        self.new = new
        self.samples = [*olds, new]
        self.is_one_run = all(old.run is new.run for old in olds)
        self._numbers = [twins(sample.run, new.run) for sample in self.samples]
        self._common = {only_answered: self._common_cases(only_answered) for only_answered in (False, True)}

    def _common_cases(self, only_answered: bool) -> Array:
        """A flag for each of the new run's cases, and a last one for the number -1."""
        is_common = np.arange(len(self.new.run.cases) + 1) < len(self.new.run.cases)
        for sample, numbers in zip(self.samples, self._numbers, strict=True):
            is_own = np.zeros(len(is_common), bool)
            is_own[numbers[_cases(sample, only_answered)]] = True
            is_common &= is_own
        return is_common

    def common_cases(self, only_answered: bool = False) -> int:
        return int(self._common[only_answered].sum())

    def _pairing(self, side: int, only_answered: bool) -> Pairing:
        if not (self.is_one_run or self.common_cases()):
            return replace(Pairing.alone(self.samples[side]), only_answered=only_answered)
        numbers = self._numbers[side]
        return Pairing(
            np.where(self._common[only_answered][numbers], numbers, -1), self.new.run.clusters, only_answered
        )

    def estimates(self, figure: Figure) -> list[Estimate | None]:
        """One for each old sample, and then the new one's. A sample that loses nothing has its estimate already."""
        estimates = []
        for side, sample in enumerate(self.samples):
            is_whole = self.is_one_run and self.common_cases(figure.on_answered_cases) == len(_cases(sample, False))
            if is_whole and (not figure.on_answered_cases or FIGURES["coverage"].value(sample) == 1):
                estimates.append(figure.estimate(sample))
            else:
                estimates.append(figure.estimate(sample, self._pairing(side, figure.on_answered_cases)))
        return estimates

    def answers(self, question: str) -> list[GradedAnswers]:
        """Each side's answers, in the same order. Common cases have the new run's numbers."""
        return [
            View(sample, self._pairing(side, False), list(sample.index.questions).index(question)).answers
            for side, sample in enumerate(self.samples)
        ]

    def have_same_answers(self) -> bool:
        def by_case(answers: GradedAnswers) -> bytes:
            return answers.said[np.argsort(answers.cases)].tobytes()

        return all(len(set(map(by_case, self.answers(question)))) == 1 for question in self.new.index.questions)

    @cached_property
    def apart(self) -> float:
        """The widest gap between the shares of their calls that the sides had made at any moment.

        It is 1 for blocks and for separate runs, and one over the number of rounds for arms that take turns.
        """
        old, new = _seconds(self.olds[0]), _seconds(self.new)
        if self.new.scenario.load.race:  # Only their common cases count, which are the first that each was sent.
            old, new = old[: len(new)], new[: len(old)]
        if not (self.is_one_run and len(old) and len(new)) or self.new.run.manifest.imported:
            return 1
        moments = np.concatenate([old, new])
        done_by_old, done_by_new = (own.searchsorted(moments, "right") / len(own) for own in (old, new))
        return float(np.abs(done_by_old - done_by_new).max())

    @property
    def took_turns(self) -> bool:
        return self.apart < TURNS_APART

    def obstacle(self, figure: Figure) -> Obstacle | None:
        """What a verdict on this figure would need, if the sides cannot be compared in it."""
        if figure.unit in ("cpu_ms", "mb"):
            return "same_load" if self._obstacle_to_speed == "same_load" else None
        if figure.name == "slo_rate" or not (figure.unit in ("ms", "rate") or figure.needs_deadline):
            return None
        if figure.unit == "rate" and any(sample.run.manifest.imported for sample in self.samples):
            return "measured_rate"
        return self._obstacle_to_speed

    @cached_property
    def _obstacle_to_speed(self) -> Obstacle | None:
        loads = {(str(each.load), each.run.arrivals, each.run.manifest.replayed) for each in self.samples if each.load}
        if len(loads) > 1:
            return "same_load"
        if self.is_one_run:
            return None
        if not all(sample.run.finished for sample in self.samples):
            return "whole_runs"
        is_slow_enough = any((FIGURES["median"].value(sample) or 0) > LEAST_TIME_MS for sample in self.samples)
        return "quiet_machine" if is_slow_enough and any(map(_shared_a_busy_machine, self.samples)) else None


def _shared_a_busy_machine(sample: Sample) -> bool:
    was_busy = any(event.code == "busy_machine" for _, event in sample.run.events)
    return was_busy and not sample.scenario.is_remote(sample.name)
