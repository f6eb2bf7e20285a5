"""Whether a figure meets its limit, and whether a load holds. A report and a search both ask here.

A load holds if every limit holds, no backlog grows, and no more decisions fail than the limits allow.
"""

import math
from itertools import combinations
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.model.limits import DEADLINE_FIGURES, LATENCY_FIGURES, QUANTILES, Limit, Statistic
from jevtime.model.populations import Scored, Waits
from jevtime.model.run import Timeline
from jevtime.model.scenario import Level
from jevtime.model.table import Array
from jevtime.model.vocabulary import Verdict
from jevtime.stats.basics import Interval, mean, quantiles
from jevtime.stats.deadlines import share_in_time
from jevtime.stats.dependence import mean_over_time, quantile_over_time, share_over_time
from jevtime.stats.estimates import ONE_SIDED_MISS

Backlog = Literal["steady", "growing", "unsure"]
Cause = Literal["limit", "backlog", "failures"]
USUAL_FAILURES = 0.05  # the most that may fail, unless a limit on coverage says otherwise
_BACKLOG_STRETCHES = 8


class Holding(Struct, frozen=True):
    verdict: Verdict
    looks_held: bool  # by the figures as they stand, sure or not
    cause: Cause | None = None  # why it does not hold


def judge_limit(limit: Limit, value: float | None, interval: Interval | None) -> Verdict:
    """It holds, or fails, only if the whole interval does. A limit of all or none is about the samples themselves."""
    is_absolute = limit.kind == "share" and not limit.relative and limit.value == (0 if limit.is_upper else 1)
    if interval is None or is_absolute:
        return "holds" if limit.met_by(value) else "fails"
    ends = [limit.met_by(end) for end in interval]
    return "holds" if all(ends) else "unsure" if any(ends) else "fails"


def latency_figure(waits: Waits, statistic: Statistic) -> tuple[float | None, Interval | None]:
    """The figure, and an interval each of whose ends is a 95% bound. Its lower end allows for the client's slack."""
    value, interval = _figure(waits.ms, statistic)
    if interval and (waits.least_ms < waits.ms).any():
        _, least = _figure(waits.least_ms, statistic)
        interval = min((least or interval)[0], interval[0]), interval[1]
    return value, interval


def _figure(values_ms: Array, statistic: Statistic) -> tuple[float | None, Interval | None]:
    if not len(values_ms):
        return None, None
    value = statistic_of(values_ms, statistic)
    if statistic == "mean":
        return value, mean_over_time(values_ms, ONE_SIDED_MISS)
    return value, quantile_over_time(values_ms, QUANTILES[statistic], ONE_SIDED_MISS)


def statistic_of(values_ms: Array, statistic: Statistic) -> float | None:
    if statistic == "mean":
        return mean(values_ms)
    [value] = quantiles(values_ms, [QUANTILES[statistic]])
    return value


def backlog_of(values_ms: Array) -> Backlog:
    """From an open loop's waits for a verdict, in the order of time.

    A queue that keeps up either clears in every stretch, or stays at one length. One that does not keeps rising.
    """
    if len(values_ms) < _BACKLOG_STRETCHES:
        return "unsure"
    parts = np.array_split(values_ms, _BACKLOG_STRETCHES)
    medians = np.array([np.median(part) for part in parts])
    lowest = np.array([part.min() for part in parts])
    unqueued = float(np.median(values_ms[:5]))
    rising_pairs = sum(later > earlier for earlier, later in combinations(medians.tolist(), 2))
    is_rising = rising_pairs >= 24 and medians[-1] - medians[0] > 0.05 * unqueued  # of 28 pairs
    if is_rising and lowest[-1] > 1.25 * medians[0] and medians[-1] > 1.5 * medians[0]:
        return "growing"
    always_clears = lowest.max() <= lowest[0] + 0.25 * unqueued
    is_level = medians[1:].max() <= 1.2 * medians[1:].min()
    return "steady" if (always_clears or is_level) and not is_rising else "unsure"


def judge_load(run: Timeline, scored: Scored, load: Level, limits: list[Limit], deadline_ms: float | None) -> Holding:
    got_verdict = scored.verdict_flags(run)
    findings: list[Holding] = []
    if load.rate is not None:
        backlog = backlog_of(scored.waits("to_verdict", run).answered().ms)
        verdict: Verdict = "holds" if backlog == "steady" else "fails" if backlog == "growing" else "unsure"
        findings.append(Holding(verdict, looks_held=backlog != "growing", cause="backlog"))
    findings.append(_judge_failures(got_verdict, limits))
    for limit in limits:
        if limit.figure in LATENCY_FIGURES:
            population, statistic = LATENCY_FIGURES[limit.figure]
            findings.append(_judge_latency(limit, scored.waits(population, run), statistic))
        elif limit.figure in DEADLINE_FIGURES and deadline_ms is not None:
            findings.append(_judge_in_time(limit, scored.waits("to_verdict", run), deadline_ms))
    looks_held = all(finding.looks_held for finding in findings)
    for worst in ("fails", "unsure"):
        for finding in sorted(findings, key=lambda finding: finding.looks_held):
            if finding.verdict == worst:
                return Holding(finding.verdict, looks_held=looks_held, cause=finding.cause)
    return Holding("holds", looks_held=True)


def _judge_latency(limit: Limit, waits: Waits, statistic: Statistic) -> Holding:
    value, interval = latency_figure(waits, statistic)
    verdict = judge_limit(limit, value, interval)
    # One stray failure in a short level must not send a search downwards.
    without_worst, _ = _figure(np.sort(waits.ms)[:-1], statistic)
    looks_held = verdict == "holds" or (verdict == "unsure" and limit.met_by(without_worst))
    return Holding(verdict, looks_held=looks_held, cause="limit")


def _judge_in_time(limit: Limit, waits: Waits, deadline_ms: float) -> Holding:
    value, interval = share_in_time(waits, deadline_ms, DEADLINE_FIGURES[limit.figure], ONE_SIDED_MISS)
    verdict = judge_limit(limit, value, interval)
    looks_held = verdict == "holds" or (verdict == "unsure" and limit.met_by((value or 0) + 1 / len(waits)))
    return Holding(verdict, looks_held=looks_held, cause="limit")


def _judge_failures(got_verdict: Array, limits: list[Limit]) -> Holding:
    """A limit on coverage is judged like any other. Without one, the latency limits' own allowance counts."""
    count = len(got_verdict)
    failures = count - int(got_verdict.sum())
    interval = share_over_time(got_verdict, ONE_SIDED_MISS) or (0, 0)
    if on_coverage := [limit for limit in limits if limit.figure == "coverage"]:
        strictest = max(on_coverage, key=lambda limit: limit.value)
        allowed = 1 - strictest.value
        verdict = judge_limit(strictest, mean(got_verdict), interval)
    else:
        allowed = min(USUAL_FAILURES, *map(_own_allowance, limits))
        verdict = (
            "holds" if count and failures <= allowed * count else "fails" if interval[1] < 1 - allowed else "unsure"
        )
    looks_held = verdict == "holds" or (verdict == "unsure" and failures <= math.floor(allowed * count) + 1)
    return Holding(verdict, looks_held=looks_held, cause="failures")


def _own_allowance(limit: Limit) -> float:
    if limit.figure in LATENCY_FIGURES:
        _, statistic = LATENCY_FIGURES[limit.figure]
        return 1 - QUANTILES.get(statistic, 0)
    return 1 - limit.value


def fewest_to_hold(limits: list[Limit]) -> int:
    """With fewer decisions, all of them within the limits, a load is still unsure."""
    allowances = [allowance for allowance in map(_own_allowance, limits) if 0 < allowance < 1]
    needed = [math.ceil(math.log(ONE_SIDED_MISS / 2) / math.log(1 - allowance)) for allowance in allowances]
    return max([_BACKLOG_STRETCHES, *needed])
