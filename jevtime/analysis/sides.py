"""Two arms as the sides of a comparison, from one run or from two, paired by case."""

import math
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.arms import ArmData
from jevtime.analysis.changes import Measured, accuracy_change
from jevtime.analysis.deadline import change_in_time
from jevtime.analysis.rates import only_load, throughput
from jevtime.model.limits import DEADLINE_FIGURES, LATENCY_FIGURES, QUANTILES, Statistic
from jevtime.model.populations import Scored, Waits
from jevtime.model.run import RunData
from jevtime.model.table import Array
from jevtime.model.vocabulary import Population
from jevtime.stats.basics import mean, student
from jevtime.stats.bootstrap import Resamples, divide
from jevtime.stats.changes import (
    SEPARATE_RUNS,
    QuantileSamples,
    Separation,
    on_common_cases,
    quantile_ratio,
    share_difference,
    with_drift,
)
from jevtime.stats.dependence import stretches
from jevtime.stats.estimates import ONE_SIDED_MISS, Estimate, from_resamples
from jevtime.stats.holding import latency_figure, statistic_of
from jevtime.stats.speeds import separation


def twins(a: RunData, b: RunData) -> Array:
    """For each case of b, the case of a with its id and state, or else with its state; -1 for none."""
    if a is b:
        return np.arange(len(a.cases))
    by_id = {case.id: number for number, case in enumerate(a.cases)}
    if a.manifest.imported or b.manifest.imported:  # their states are unknown
        return np.array([by_id.get(case.id, -1) for case in b.cases])
    by_state = {bytes(case.state): number for number, case in enumerate(a.cases)}
    numbers = []
    for case in b.cases:
        is_same = case.id in by_id and a.cases[by_id[case.id]].state == case.state
        numbers.append(by_id[case.id] if is_same else by_state.get(bytes(case.state), -1))
    return np.array(numbers)


def _log_slack(waits: Waits, statistic: Statistic) -> float:
    """How far the client's own lateness may have raised the figure."""
    if not (waits.least_ms < waits.ms).any():
        return 0
    most, least = statistic_of(waits.ms, statistic), statistic_of(waits.least_ms, statistic)
    return math.log(most / max(least or 0, most / 100)) if most else 0


class Side:
    """One arm on the compared cases, which are numbered as on the other side."""

    def __init__(self, arm: ArmData, is_compared: Array, cases: Array, clusters: Array) -> None:
        self.whole = arm
        self.arm = arm if is_compared.all() else arm.part(is_compared[arm.rows.case], spans=[])
        self.scored: Scored = self.arm.scored
        self.cases = cases
        self.clusters = clusters

    def waits(self, population: Population) -> Waits:
        own = self.scored.waits(population, self.arm.run)
        return replace(own, cases=self.cases[own.cases], clusters=self.clusters[own.cases])


class Sides:
    """`a` is the earlier, or the baseline. With no case in common, all are compared and none is paired."""

    def __init__(self, a: ArmData, b: ArmData, twin: Array) -> None:
        count = len(a.run.cases)
        self.has_pairs = bool((twin >= 0).any())
        in_both = np.isin(np.arange(count), twin)
        self.a = Side(a, in_both | (not self.has_pairs), cases=np.arange(count), clusters=a.run.clusters)
        self.b = Side(
            b,
            (twin >= 0) | (not self.has_pairs),
            cases=np.where(twin >= 0, twin, count + np.arange(len(twin))),
            clusters=np.where(twin >= 0, a.run.clusters[twin], count + b.run.clusters),
        )

    @property
    def have_same_load(self) -> bool:
        loads = only_load(self.a.whole), only_load(self.b.whole)
        if None in loads:
            return True
        before, after = self.a.whole.run, self.b.whole.run
        arrive_alike = before.arrivals == after.arrivals and before.manifest.replayed == after.manifest.replayed
        return loads[0] == loads[1] and arrive_alike

    def steady_rate_needs_s(self) -> float | None:
        """How long to run, if a side was too short to show a steady rate."""
        return max(throughput(side.whole).needs_s or 0 for side in (self.a, self.b)) or None

    def is_surely_never(self, figure: str) -> bool:
        """Whether so many of b's decisions had no verdict that even the figure's lower bound is infinite."""
        population, statistic = LATENCY_FIGURES[figure]
        _, interval = latency_figure(self.b.waits(population), statistic)
        return interval is not None and math.isinf(interval[0])

    @cached_property
    def _resamples(self) -> Resamples:
        return Resamples(np.concatenate([side.clusters[np.unique(side.scored.rows.case)] for side in (self.a, self.b)]))

    def _separation(self, a: Waits, b: Waits) -> Separation:
        if self.a.arm.run is not self.b.arm.run:
            return SEPARATE_RUNS
        run = self.a.arm.run
        return separation(run, run.manifest.scenario, (self.a.arm.name, self.b.arm.name), a, b)

    def latency(self, figure: str) -> Measured:
        """Medians are compared on the cases that both answered. In a tail, a missing verdict is infinitely late."""
        population, statistic = LATENCY_FIGURES[figure]
        a, b = self.a.waits(population), self.b.waits(population)
        if statistic == "median":
            a, b = on_common_cases(a, b) if self.has_pairs else (a.answered(), b.answered())
        before, after = statistic_of(a.ms, statistic), statistic_of(b.ms, statistic)
        if statistic == "mean":
            estimate = self._mean_ratio(a, b, math.log(after / before)) if before and after else None
        else:
            samples = QuantileSamples(self._resamples, QUANTILES[statistic])
            estimate = quantile_ratio(b, a, samples, self._separation(a, b))
        if estimate and (doubt := max(_log_slack(a, statistic), _log_slack(b, statistic))):
            estimate = estimate.widened(0, math.inf, allowance=(doubt / student(math.inf, ONE_SIDED_MISS)) ** 2)
        return Measured(a=before, b=after, scale="ratio", estimate=estimate)

    def _mean_ratio(self, a: Waits, b: Waits, value: float) -> Estimate | None:
        """With the error that the logarithm of their means' ratio has."""
        if not (len(a) and len(b)):
            return None
        of_a, of_b = (self._resamples.ratio(side.ms, np.ones(len(side)), side.clusters) for side in (a, b))
        own_value = math.log(b.ms.mean() / a.ms.mean())
        estimate = from_resamples(own_value, np.log(divide(of_b, of_a)), self._resamples.count, is_lopsided=False)
        return estimate and replace(with_drift(estimate, b, a, self._separation(a, b)), value=value)

    def coverage(self) -> Measured:
        a, b = (side.scored.verdict_flags(side.arm.run) for side in (self.a, self.b))
        clusters_of_a, clusters_of_b = (
            side.clusters[side.scored.decided.case[side.scored.decision_order(side.arm.run)]]
            for side in (self.a, self.b)
        )
        groupings = [(clusters_of_b, clusters_of_a), (stretches(len(b)), stretches(len(a)))]
        estimate = share_difference(b, a, groupings, units=max(1, min(len(a), len(b))))
        return Measured(a=mean(a), b=mean(b), scale="difference", estimate=estimate)

    def rate(self, counts_verdicts: bool = True) -> Measured:
        """A closed loop's is as uncertain as its mean latency. An open loop's is set by its schedule and failures."""
        rates = [throughput(side.whole) for side in (self.a, self.b)]
        before, after = (rate.compliant_per_s if counts_verdicts else rate.requests_per_s for rate in rates)
        coverage = self.coverage()
        if not (before and after and coverage.estimate and coverage.a):
            return Measured(a=before, b=after, scale="ratio", estimate=None)
        value = math.log(after / before)
        by_failures = coverage.estimate.variance / coverage.a**2
        estimate: Estimate | None = Estimate(value=value, error_below=0, error_above=0, degrees=1)
        if not all(rate.requested_rate and rate.backlog != "growing" for rate in rates):
            estimate = self._mean_ratio(self.a.waits("compliant"), self.b.waits("compliant"), value)
        estimate = estimate and estimate.widened(by_failures, degrees=coverage.estimate.degrees)
        return Measured(a=before, b=after, scale="ratio", estimate=estimate)

    def in_time(self, figure: str) -> Measured:
        """By b's deadline."""
        a, b = self.a.waits("to_verdict"), self.b.waits("to_verdict")
        deadline_ms = self.b.arm.run.manifest.scenario.load.deadline_ms or 0
        return change_in_time(a, b, deadline_ms, DEADLINE_FIGURES[figure], self._separation(a, b))

    def accuracy(self, question: str) -> Measured:
        answers = []
        for side in (self.a, self.b):
            own = side.arm.first_decisions.graded[list(side.arm.index.questions).index(question)]
            answers.append(replace(own, clusters=side.clusters[own.cases]))
        return accuracy_change(*answers)

    @property
    def questions(self) -> list[str]:
        return [name for name in self.a.arm.index.questions if name in self.b.arm.index.questions]

    def usual_figures(self) -> dict[str, Measured]:
        """What `compare` shows, and what `check` holds a run to."""
        measured = {"median": self.latency("median"), "p95": self.latency("p95")}
        if measured["p95"].a is None:  # a twentieth had no verdict before, too; coverage speaks for those
            measured["compliant.p95"] = self.latency("compliant.p95")
        measured |= {"coverage": self.coverage(), "throughput": self.rate()}
        for question in self.questions:
            name = "accuracy" if len(self.a.arm.index.questions) == 1 else f"{question}.accuracy"
            measured[name] = self.accuracy(question)
        return measured
