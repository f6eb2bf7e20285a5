"""The estimators of times, rates, failures and costs."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.samples.costs import costs, summed_by_decision
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.view import View
from jevtime.model.vocabulary import Population
from jevtime.stats import estimators
from jevtime.stats.error_model import DRIFT
from jevtime.stats.estimate import Estimate


def latency(view: View, population: Population, level: float | None) -> Estimate | None:
    """A percentile, or the mean. Its lower bound allows for the client's slack."""
    sample = view.sample
    most_ms = sample.latency_ms(population)
    with np.errstate(invalid="ignore"):
        least_ms = most_ms - sample.scored.slack_ns(population) / 1e6
    (most_ms, least_ms), origin = view.observe(sample.scored.members(population), np.stack([most_ms, least_ms]))
    has_slack = (least_ms < most_ms).any()
    if level is not None:
        estimate = estimators.quantile(most_ms, level, origin, least_ms if has_slack else None)
    elif (estimate := estimators.mean(most_ms, origin)) and has_slack and math.isfinite(estimate.value):
        estimate = estimators.up_to(estimate, float((least_ms - most_ms).mean()))
    return estimate and replace(estimate, drift=DRIFT * estimate.value)


def coverage(view: View) -> Estimate | None:
    decided = view.sample.scored.decided
    return estimators.share(*view.observe(decided, decided.outcome.among("compliant")))


def first_try(view: View) -> Estimate | None:
    """The share of decisions that needed no second try. A connection that had gone stale is not the judge's fault."""
    attempts, decided = view.sample.scored.first_pass, view.sample.scored.decided
    retried = attempts.where(~attempts.last & ~attempts.folded & ~attempts.outcome.among("cancelled"))
    return estimators.share(*view.observe(decided, ~np.isin(decided.decision_key, retried.decision_key)))


def on_time(view: View, must_be_right: bool = False) -> Estimate | None:
    """Only a case with a gold label can be right."""
    rows = view.sample.scored.members("to_verdict")
    right = view.sample.right_of_verdicts if must_be_right else 1.0
    columns = np.stack(
        np.broadcast_arrays(view.sample.latency_ms("to_verdict"), right, view.pairing.numbers[rows.case])
    )
    (waits_ms, is_right, cases), origin = view.observe(rows, columns)
    if must_be_right:
        origin = replace(origin, clusters=view.pairing.clusters[cases.astype(int)])
    return by_deadline(view, lambda deadline_ms: estimators.share((waits_ms <= deadline_ms) * is_right, origin))


def by_deadline(view: View, estimate_at: Callable[[float], Estimate | None]) -> Estimate | None:
    """The estimate at the run's deadline. Drift in the judge's speed is as if the deadline had moved."""
    if (deadline_ms := view.sample.scenario.load.deadline_ms) is None:
        return None
    sooner, now, later = (estimate_at(deadline_ms * math.exp(deviations * DRIFT)) for deviations in (-2, 0, 2))
    if not (sooner and now and later):
        return None
    return replace(now, drift=max(now.value - sooner.value, later.value - now.value) / 2)


def rate(view: View, counts_verdicts: bool) -> Estimate | None:
    """The steady rate. It is as uncertain as the work done for the time spent, unless a schedule sets that time."""
    sample = view.sample
    rates, decided = throughput(sample), sample.scored.decided
    if not (value := rates.compliant_per_s if counts_verdicts else rates.requests_per_s):
        return None if value is None else estimators.exact(0)
    is_scheduled = rates.requested_rate and rates.backlog != "growing"
    spent = np.ones(len(decided)) if is_scheduled else np.fmax(decided.end_ns - decided.due_ns, decided.decision_ns)
    done = decided.outcome.among("compliant") if counts_verdicts else np.ones(len(decided))
    (done, spent), origin = view.observe(decided, np.stack([done, spent]))
    if not done.any() or not (estimate := estimators.mean(done * value * spent.sum() / done.sum(), origin, per=spent)):
        return estimators.exact(value)
    return replace(estimate, drift=0 if is_scheduled else DRIFT * value)


def achieved_rate(view: View) -> Estimate | None:
    value = throughput(view.sample).achieved_rate
    return None if value is None else estimators.exact(value)


def slo_rate(view: View) -> Estimate | None:
    """The highest rate that held a sweep's limit. The truth may lie anywhere below the lowest that missed."""
    if view.sample.rates_held is None:
        return None
    held, missed = view.sample.rates_held
    return estimators.up_to(estimators.exact(held), max(0.0, missed * (1 - 1e-6) - held))


def assigned(view: View) -> Estimate:
    return estimators.exact(len(view.sample.scored.decided) + view.sample.scored.interrupted())


def cost_per_1000(view: View) -> Estimate | None:
    """What no finished decision was billed for, such as an hourly price, is shared out among them."""
    sample, decided = view.sample, view.sample.scored.decided
    known = costs(sample, sample.need)
    if known.cost_per_1000 is None or not len(decided):
        return None
    each = 1000 * summed_by_decision(sample, decided, np.nan_to_num(sample.scored.first_pass.cost))
    estimate = estimators.mean(*view.observe(decided, each + (known.cost_per_1000 - each.mean())))
    most = math.inf if known.most_cost_per_1000 is None else known.most_cost_per_1000
    return estimate and estimators.up_to(estimate, most - known.cost_per_1000)
