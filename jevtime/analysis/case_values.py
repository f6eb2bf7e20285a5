"""A number for each of an arm's decisions, so that arms can be compared in its mean, case for case."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.changes import Measured
from jevtime.model.table import Array
from jevtime.stats.basics import mean
from jevtime.stats.changes import share_difference
from jevtime.stats.dependence import stretches


class CaseValues(Struct, frozen=True):
    values: Array
    cases: Array
    clusters: Array
    stretches: Array  # of the arm's time

    def where(self, chosen: Array) -> "CaseValues":
        return CaseValues(**{name: getattr(self, name)[chosen] for name in self.__struct_fields__})


def _of_rows(arm: ArmData, values: Array, cases: Array) -> CaseValues:
    return CaseValues(values=values, cases=cases, clusters=arm.run.clusters[cases], stretches=stretches(len(cases)))


def right_answers(arm: ArmData) -> CaseValues | None:
    """To the first question with gold labels, if there is one."""
    if (question := arm.index.first_graded()) is None:
        return None
    answers = arm.first_decisions.graded[question].labelled()
    return _of_rows(arm, answers.right, answers.cases)


def verdicts_given(arm: ArmData) -> CaseValues:
    in_order = arm.scored.decided.case[arm.scored.decision_order(arm.run)]
    return _of_rows(arm, arm.scored.verdict_flags(arm.run), in_order)


def costs(arm: ArmData) -> CaseValues | None:
    """None for an arm whose requests have no known cost."""
    dollars = arm.first_decisions.cost()
    if np.isnan(dollars).any() or np.isnan(arm.scored.first_pass.cost).all():
        return None
    return _of_rows(arm, dollars, arm.first_decisions.cases)


def mean_difference(tops: Sequence[CaseValues], bottoms: Sequence[CaseValues]) -> Measured:
    """Of values from 0 to about 1. Each top is paired with its bottom, on the cases that both have."""
    pairs = list(zip(tops, bottoms, strict=True))
    top = _joined([own.where(np.isin(own.cases, other.cases)) for own, other in pairs])
    bottom = _joined([own.where(np.isin(own.cases, other.cases)) for other, own in pairs])
    groupings = [(top.clusters, bottom.clusters), (top.stretches, bottom.stretches)]
    estimate = share_difference(top.values, bottom.values, groupings, units=len(np.unique(top.clusters)))
    return Measured(a=mean(bottom.values), b=mean(top.values), scale="difference", estimate=estimate)


def _joined(parts: list[CaseValues]) -> CaseValues:
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in CaseValues.__struct_fields__}
    return CaseValues(**columns)
