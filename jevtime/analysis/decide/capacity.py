"""A sweep's levels: which hold its limit, where the knee is, and at which one the arm is judged.

A load holds if every limit holds, no backlog grows, and no more decisions fail than the limits allow. A report and a
search both ask here.
"""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.findings import verdict_of
from jevtime.analysis.decide.limits import Limit, parse_slo
from jevtime.analysis.decide.stages import stages_held
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.client import client_limits
from jevtime.analysis.samples.quota import may_be_a_burst, quota_per_s
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.analysis.samples.service import Service, bottleneck
from jevtime.model.scenario import Level
from jevtime.model.vocabulary import Verdict
from jevtime.stats import estimators
from jevtime.stats.basics import finite
from jevtime.stats.error_model import MARGIN_BETWEEN_RUNS, USUAL_FAILURES
from jevtime.stats.estimate import Estimate, Origin
from jevtime.stats.rates import backlog_growth

Cause = Literal["limit", "backlog", "failures"]
KneePlace = Literal["below", "within", "above"]  # That is, the loads that were swept.
_BY_BACKLOG: dict[str, Verdict] = {"steady": "holds", "growing": "fails", "unsure": "unsure"}
_SETTLING = 3  # This was set on the twenty queues of `make bench BENCH=search`.
_FEWEST_FOR_A_TREND = 100
_WAITS_FOR_A_TREND = 8
_WORST_FIRST = ("fails", "unsure", "holds")


class Holding(Struct, frozen=True):
    verdict: Verdict
    looks_held: bool  # By the figures as they stand, sure or not.
    cause: Cause | None = None  # Why it does not hold.


class SweptLevel(Struct, frozen=True):
    number: int
    load: Level
    sample: Sample
    finished: bool
    holding: Holding | None = None  # None with no limit, or where the level is unfinished.

    @property
    def size(self) -> float:
        return self.load.rate or self.load.concurrency or 0

    @property
    def verdict(self) -> Verdict | None:
        return self.holding.verdict if self.holding else None

    @property
    def looks_held(self) -> bool:
        return self.holding is not None and self.holding.looks_held

    @property
    def decisions(self) -> int:
        return len(self.sample.scored.decided)

    @property
    def rate(self) -> float | None:
        """Of a closed loop, the rate that it reached."""
        return self.load.rate or throughput(self.sample).compliant_per_s


class Slo(Struct, frozen=True):
    limit: str
    held: float | None  # The highest rate that holds for sure.
    missed: float | None  # The lowest that misses for sure.
    held_level: int | None
    missed_level: int | None
    unsure_levels: list[int]  # Those between the two.
    replaced_levels: list[int]  # Those that do not count, since they are unfinished or a later one outweighs them.
    was_searched: bool  # The loads were jevtime's choice, and most were brief on purpose.
    saturation: float | None  # The rate that keeps all the slots of its server busy, where a level did.
    quota: float | None  # The rate at which a limiter refilled, where a level showed that.


class Capacity(Struct, frozen=True):
    judged: Sample  # Conclusions about the arm rest on this. Without a sweep, it is the arm's only sample.
    judged_level: int | None = None
    slo: Slo | None = None
    knee: int | None = None
    knee_place: KneePlace | None = None


@remembered
def levels(arm: Sample) -> list[SweptLevel]:
    """In the order in which they were run."""
    if (sweep := arm.run.manifest.sweep) is None:
        return []
    loads = sorted({span.level: span.load for _, span in arm.turns if span.load}.items())
    finished = arm.run.finished_levels
    swept = [SweptLevel(number, load, arm.level(number), (arm.name, number) in finished) for number, load in loads]
    if sweep.slo is None:
        return swept
    limits, service = parse_slo(sweep.slo), bottleneck(arm)
    quota = quota_per_s(level.sample for level in swept)

    def holding(level: SweptLevel) -> Holding:
        parts = [_keeps_up(level, service)] if level.load.rate else []
        parts += _limits_held(level.sample, limits)
        if may_be_a_burst(level.sample, throughput(level.sample).window_s or 0, quota):
            parts.insert(0, Holding("unsure", looks_held=False, cause="failures"))
        worst = min(parts, key=lambda part: (_WORST_FIRST.index(part.verdict), part.looks_held))
        cause = None if worst.verdict == "holds" else worst.cause
        return Holding(worst.verdict, all(part.looks_held for part in parts), cause)

    return [replace(level, holding=holding(level)) if level.finished else level for level in swept]


def fewest_to_settle(rate: float, saturation: float) -> float:
    """A queue's settling time grows as 1 / (1 - utilisation)². See Whitt, "Planning queueing simulations" (1989)."""
    return _SETTLING / (1 - rate / saturation) ** 2 if rate < saturation else math.inf


def _keeps_up(level: SweptLevel, service: Service | None) -> Holding:
    """Near saturation a level's own waits say little. Where the rate at saturation is known, that says more."""
    seen = _BY_BACKLOG[throughput(level.sample).backlog or "unsure"]
    if service is None or service.queue.slots is None:
        could_be_a_burst = service and level.size * service.calls_each * service.queue.each_other_s < 0.5
        if seen == "fails" and could_be_a_burst and level.decisions < _FEWEST_FOR_A_TREND / 2:
            seen = "unsure"  # Calls slow each other in a batch, but too little for a backlog at this rate.
        verdict = "holds" if seen == "unsure" and _ends_level(level.sample) else seen
        return Holding(verdict, looks_held=seen != "fails", cause="backlog")
    least, most = service.saturation_bounds
    if level.size >= least:
        verdict = "fails" if seen == "fails" or (level.size > most and seen == "unsure") else "unsure"
    elif level.decisions >= fewest_to_settle(level.size, service.saturation):
        verdict = "unsure" if seen == "fails" else "holds"
    else:
        verdict = "holds" if seen == "holds" and level.sample.run.arrivals == "constant" else "unsure"
    return Holding(verdict, looks_held=verdict != "fails" and level.size < service.saturation, cause="backlog")


def _ends_level(sample: Sample) -> bool:
    """Whether it ran for many waits, which grew no further in its later part."""
    rows = sample.scored.members("to_verdict").outcome.only("compliant")
    waits_s = (rows.end_ns - rows.due_ns)[np.argsort(sample.run.seconds_into(rows))] / 1e9
    if len(waits_s) < _FEWEST_FOR_A_TREND or (throughput(sample).window_s or 0) < _WAITS_FOR_A_TREND * waits_s.mean():
        return False
    return not backlog_growth(waits_s[len(waits_s) // 4 :])


def _limits_held(sample: Sample, limits: list[Limit]) -> Iterator[Holding]:
    coverage = FIGURES["coverage"]
    if not any(limit.figure is coverage for limit in limits):  # Few enough failures then need no proof.
        least = max(1 - USUAL_FAILURES, *map(_share_that_must_meet, limits))
        usual = Limit(text="", figure=coverage, comparison=">=", value=least)
        is_met = usual.met_by(coverage.value(sample) or 0)
        yield Holding("holds", looks_held=True) if is_met else _against(usual, coverage.estimate(sample))
    yield from (_against(limit, limit.figure.estimate(sample)) for limit in limits)


def _share_that_must_meet(limit: Limit) -> float:
    return limit.value if limit.figure.unit == "share" else limit.figure.level or 0


def _against(limit: Limit, estimate: Estimate | None) -> Holding:
    """One stray decision in a short level must not send a search downwards, so a level looks held without it."""
    cause: Cause = "failures" if limit.figure.name == "coverage" else "limit"
    verdict = verdict_of(limit, estimate) if estimate else "fails"
    if estimate is None or verdict != "unsure":
        return Holding(verdict, looks_held=verdict == "holds", cause=cause)
    share = _share_that_must_meet(limit) or 0.5
    one_decision = 1.5 / math.sqrt(estimate.count * share * (1 - share))  # In standard errors, with half for rounding.
    looks_held = limit.met_by(estimate.bound(np.array([limit.figure.sign * one_decision]))).all()
    return Holding(verdict, looks_held=bool(looks_held), cause=cause)


def by_load(swept: list[SweptLevel]) -> list[SweptLevel]:
    """The finished levels that count, in rising order."""
    finished = [level for level in swept if level.finished]
    kept = (level for n, level in enumerate(finished, 1) if not any(_replaces(each, level) for each in finished[n:]))
    return sorted(kept, key=lambda level: level.size)


def _replaces(later: SweptLevel, level: SweptLevel) -> bool:
    """A search comes back to a load on purpose. Where a longer level then contradicts a shorter, the longer counts."""
    sweep = level.sample.run.manifest.sweep
    if later.size == level.size or (sweep and sweep.levels) or not later.holding:
        return later.size == level.size
    if later.size > level.size:
        return later.verdict == "holds" and level.verdict == "fails"
    return later.decisions > level.decisions and level.verdict == "holds" and not later.looks_held


@remembered
def capacity(arm: Sample) -> Capacity:
    """An arm is judged at the highest load that holds the limit, with no limit at its knee, or else at its lightest."""
    if not (ordered := by_load(levels(arm)) or levels(arm)):
        return Capacity(judged=arm)
    best, place = _knee(ordered)
    judged, slo = best or ordered[0], None
    if (sweep := arm.run.manifest.sweep) and sweep.slo:
        missed = next((level for level in ordered if level.verdict == "fails"), None)
        below = [level for level in ordered if missed is None or level.size < missed.size]
        held = next((level for level in reversed(below) if level.verdict == "holds"), None)
        service = bottleneck(arm) if ordered[0].load.rate else None
        slo = Slo(
            limit=sweep.slo,
            held=held.rate if held else None,
            missed=missed.rate if missed else None,
            held_level=held.number if held else None,
            missed_level=missed.number if missed else None,
            unsure_levels=[level.number for level in below if held is None or level.size > held.size],
            replaced_levels=[level.number for level in levels(arm) if not any(each is level for each in ordered)],
            was_searched=not sweep.levels,
            saturation=finite(service.saturation) if service else None,
            quota=quota_per_s(level.sample for level in levels(arm)),
        )
        judged = held or ordered[0]
        judged.sample.rates_held = slo.held or 0, _least_rate_missed(missed, slo, service)
        if held:
            heavier = [level.sample for level in ordered if level.size > held.size]
            held.sample.stages_held = stages_held(held.sample, heavier, parse_slo(sweep.slo))
    return Capacity(judged.sample, judged.number, slo, best.number if best and place == "within" else None, place)


def _least_rate_missed(missed: SweptLevel | None, slo: Slo, service: Service | None) -> float:
    """A rate past saturation or a quota need not be run to be known to miss."""
    if missed is None or client_limits(missed.sample):
        return math.inf
    if missed.load.rate is None:
        return (1 + MARGIN_BETWEEN_RUNS) * max(slo.held or 0, missed.rate or 0)  # A measured rate may drift.
    past_quota = (slo.quota or math.inf) / (1 - 2 * USUAL_FAILURES)
    bounds = past_quota, service.saturation_bounds[1] if service else math.inf
    return min([missed.load.rate, *(bound for bound in bounds if bound > (slo.held or 0))])


def _knee(levels: list[SweptLevel]) -> tuple[SweptLevel | None, KneePlace | None]:
    """The level with the most verdicts a second for its median wait, among those that the judge keeps up with."""
    ordered = [level for level in levels if throughput(level.sample).compliant_per_s is not None]
    if not any(map(_power, ordered)):
        return None, None
    lowest, highest = _failures(ordered[0]), _failures(ordered[-1])
    rise_with_load = len(ordered) == 1 or highest.value > lowest.interval()[1] + USUAL_FAILURES
    allowed = USUAL_FAILURES + (0 if rise_with_load else lowest.value)
    kept_up = [
        each for each in ordered if throughput(each.sample).backlog != "growing" and _failures(each).value <= allowed
    ]
    best = max(kept_up, key=_power, default=None)
    if best is ordered[-1]:
        return best, "above"
    return best, "below" if best is None or (best is ordered[0] and (best.load.concurrency or 1) > 1) else "within"


def _power(level: SweptLevel) -> float:
    wait_ms = FIGURES["median"].value(level.sample)
    return (throughput(level.sample).compliant_per_s or 0) / wait_ms if wait_ms else 0


def _failures(level: SweptLevel) -> Estimate:
    """The share that got no answer at all. An invalid one is no sign of load."""
    failed = ~level.sample.scored.decided.outcome.among("compliant", "invalid")
    return estimators.share(failed, Origin.independent(len(failed))) or estimators.exact(1)
