"""Any figure that a limit can name, for one arm, with an interval each of whose ends is a 95% bound."""

import math

import numpy as np
from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.arms import ArmData
from jevtime.analysis.graded import GradedAnswers
from jevtime.analysis.quality import DEFAULT_BINS, plain_quality
from jevtime.model.limits import DEADLINE_FIGURES, LATENCY_FIGURES, QUALITY_FIGURES
from jevtime.model.table import Array
from jevtime.stats.basics import Interval, student, wilson
from jevtime.stats.deadlines import share_in_time
from jevtime.stats.dependence import jackknife_interval, mean_over_time, share_over_clusters, share_over_time
from jevtime.stats.estimates import ONE_SIDED_MISS
from jevtime.stats.holding import latency_figure

WELL_APART = 1.25  # one arm's bounds leave out the drift between arms, so figures that follow speed need this much
_JACKKNIFE_GROUPS = 20
_JUST_UNDER = 1 - 1e-6


class Bounded(Struct, frozen=True):
    value: float | None
    interval: Interval | None = None  # None where the value is exact, or missing
    samples: int = 0


def bounded(arm: ArmData, summary: ArmSummary, figure: str, question: str | None = None) -> Bounded:
    if figure in LATENCY_FIGURES:
        population, statistic = LATENCY_FIGURES[figure]
        waits = arm.scored.waits(population, arm.run)
        value, interval = latency_figure(waits, statistic)
        return Bounded(value, interval, samples=len(waits))
    if figure in QUALITY_FIGURES:
        return _quality(arm, figure, list(arm.index.questions).index(question) if question else 0)
    if figure in DEADLINE_FIGURES:
        deadline_ms = arm.run.manifest.scenario.load.deadline_ms or 0
        value, interval = share_in_time(arm.waits, deadline_ms, DEADLINE_FIGURES[figure], ONE_SIDED_MISS)
        return Bounded(value, interval, samples=len(arm.waits))
    if figure == "coverage":
        flags = arm.scored.verdict_flags(arm.run)
        return Bounded(summary.coverage, share_over_time(flags, ONE_SIDED_MISS), samples=len(flags))
    if figure in ("throughput", "requests_per_s"):
        return _rate(arm, summary, counts_verdicts=figure == "throughput")
    if figure == "cost_per_1000":
        return _cost(arm, summary)
    if figure == "slo_rate":
        return _slo_rate(summary)
    exact = {"assigned": summary.assigned, "achieved_rate": summary.throughput.achieved_rate}
    return Bounded(exact[figure])


def rates_held(summary: ArmSummary) -> Interval | None:
    """The highest rate that holds a sweep's limit is at least the first of these, and under the second."""
    if summary.slo is None:
        return None
    held = summary.slo.held or 0
    missed = summary.level(summary.slo.missed_level)
    if missed is None or missed.client_limited:
        return held, math.inf
    return held, missed.rate or WELL_APART * max(held, summary.slo.missed or 0)  # a closed loop's rate is measured


def _slo_rate(summary: ArmSummary) -> Bounded:
    if summary.slo is None or (rates := rates_held(summary)) is None:
        return Bounded(None)
    held, missed = rates
    return Bounded(summary.slo.held, (held, missed * _JUST_UNDER))


def _scaled_like_mean(value: float, terms: Array, inverse: bool) -> Interval:
    """For a figure that is as uncertain as the mean of these terms, or as its inverse."""
    low, high = mean_over_time(terms, ONE_SIDED_MISS)
    if not len(terms) or not (mean := float(terms.mean())):
        return value, value
    if inverse:
        return value * mean / high, value * mean / low if low else math.inf
    return value * low / mean, value * high / mean


def _rate(arm: ArmData, summary: ArmSummary, counts_verdicts: bool) -> Bounded:
    rates = summary.throughput
    value = rates.compliant_per_s if counts_verdicts else rates.requests_per_s
    if value is None:
        return Bounded(None, (0, math.inf) if rates.needs_s else None)
    flags = arm.scored.verdict_flags(arm.run)
    if rates.requested_rate and rates.backlog != "growing":  # the schedule sets it, but for the failures
        terms = flags.astype(float) if counts_verdicts else np.ones(len(flags))
        return Bounded(value, _scaled_like_mean(value, terms, inverse=False), samples=len(flags))
    rows = arm.scored.headline if counts_verdicts else arm.scored.complete
    spent_ns = rows.decision_ns[np.argsort(arm.run.seconds_into(rows), kind="stable")]
    return Bounded(value, _scaled_like_mean(value, spent_ns, inverse=True), samples=len(flags))


def _cost(arm: ArmData, summary: ArmSummary) -> Bounded:
    if summary.cost_per_1000 is None:
        return Bounded(None)
    rows = arm.scored.first_pass
    by_decision = np.bincount(np.unique(rows.decision_key, return_inverse=True)[1], np.nan_to_num(rows.cost))
    by_use = summary.use_cost_per_1000 or 0
    low, high = _scaled_like_mean(by_use, by_decision, inverse=False)
    rate = _rate(arm, summary, counts_verdicts=True)
    if summary.cost_per_hour and rate.value and rate.interval:  # that part is as uncertain as the rate
        slowest, fastest = rate.interval
        low += (summary.cost_per_1000 - by_use) * rate.value / fastest
        high += (summary.cost_per_1000 - by_use) * rate.value / slowest if slowest else math.inf
    if summary.cost_is_lower_bound:
        high += math.inf if summary.most_cost_per_1000 is None else summary.most_cost_per_1000 - summary.cost_per_1000
    return Bounded(summary.cost_per_1000, (low, high), samples=summary.assigned)


def _quality(arm: ArmData, figure: str, question: int) -> Bounded:
    def value_on(answers: GradedAnswers) -> float | None:
        value: float | None = getattr(plain_quality(arm, question, answers, DEFAULT_BINS), figure)
        return value

    answers = arm.first_decisions.graded[question]
    if (value := value_on(answers)) is None:
        return Bounded(None)
    if figure == "accuracy":
        labelled = answers.labelled()
        return Bounded(
            value, share_over_clusters(labelled.right, labelled.clusters, ONE_SIDED_MISS), len(labelled.gold)
        )
    names, clusters = np.unique(answers.clusters, return_inverse=True)
    groups = clusters % _JACKKNIFE_GROUPS
    left_out = [value_on(answers.where(groups != group)) for group in np.unique(groups)]
    values = [each for each in left_out if each is not None]
    if len(values) < max(3, len(left_out)):
        return Bounded(value, (-math.inf, math.inf), samples=len(groups))
    low, high = jackknife_interval(value, values, ONE_SIDED_MISS)
    if QUALITY_FIGURES[figure] == "share":
        if low == high and value in (0, 1):  # no case differs, which few cases cannot prove
            low, high = wilson(value * len(names), len(names), z=student(math.inf, ONE_SIDED_MISS)) or (0, 1)
        high = min(1.0, high)
    return Bounded(value, (low if figure == "kappa" else max(0.0, low), high), samples=len(groups))
