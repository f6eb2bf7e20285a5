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
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.client import client_limits
from jevtime.analysis.samples.quota import admission_of, may_be_a_burst
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.scenario import Level
from jevtime.model.vocabulary import Verdict
from jevtime.stats import estimators
from jevtime.stats.error_model import MARGIN_BETWEEN_RUNS, USUAL_FAILURES
from jevtime.stats.estimate import Estimate, Origin

Cause = Literal["limit", "backlog", "failures"]
KneePlace = Literal["below", "within", "above"]  # That is, the loads that were swept.
_BY_BACKLOG: dict[str, Verdict] = {"steady": "holds", "growing": "fails", "unsure": "unsure"}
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


class Capacity(Struct, frozen=True):
    judged: Sample  # Conclusions about the arm rest on this. Without a sweep, it is the arm's only sample.
    judged_level: int | None = None
    slo: Slo | None = None
    knee: int | None = None
    knee_place: KneePlace | None = None


@remembered
def levels(arm: Sample) -> list[SweptLevel]:
    if (sweep := arm.run.manifest.sweep) is None:
        return []
    loads = sorted({span.level: span.load for _, span in arm.turns if span.load}.items())
    finished = arm.run.finished_levels
    swept = [SweptLevel(number, load, arm.level(number), (arm.name, number) in finished) for number, load in loads]
    if sweep.slo is None:
        return swept
    admissions = {level.number: admission_of(level.sample.scored) for level in swept if level.finished}

    def holding(level: SweptLevel) -> Holding:
        found = _holding(level.sample, parse_slo(sweep.slo or ""))
        is_in_doubt = found.verdict != "fails" and may_be_a_burst(admissions[level.number], list(admissions.values()))
        return Holding("unsure", looks_held=False, cause="failures") if is_in_doubt else found

    return [replace(level, holding=holding(level)) if level.finished else level for level in swept]


def _holding(sample: Sample, limits: list[Limit]) -> Holding:
    parts = list(_conditions(sample, limits))
    worst = min(parts, key=lambda part: (_WORST_FIRST.index(part.verdict), part.looks_held))
    return Holding(
        worst.verdict, all(part.looks_held for part in parts), None if worst.verdict == "holds" else worst.cause
    )


def _conditions(sample: Sample, limits: list[Limit]) -> Iterator[Holding]:
    if backlog := throughput(sample).backlog:
        yield Holding(_BY_BACKLOG[backlog], looks_held=backlog != "growing", cause="backlog")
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
    """The finished levels in rising order. Where a search tried a rate again, the later and longer level counts."""
    return sorted({level.size: level for level in swept if level.finished}.values(), key=lambda level: level.size)


@remembered
def capacity(arm: Sample) -> Capacity:
    """An arm is judged at the highest load that holds the limit, with no limit at its knee, or else at its lightest."""
    if not (ordered := by_load(levels(arm)) or levels(arm)):
        return Capacity(judged=arm)
    best, place = _knee(ordered)
    judged, slo = best or ordered[0], None
    if arm.run.manifest.sweep and (limit := arm.run.manifest.sweep.slo):
        missed = next((level for level in ordered if level.verdict == "fails"), None)
        below = [level for level in ordered if missed is None or level.size < missed.size]
        held = next((level for level in reversed(below) if level.verdict == "holds"), None)
        slo = Slo(
            limit=limit,
            held=held.rate if held else None,
            missed=missed.rate if missed else None,
            held_level=held.number if held else None,
            missed_level=missed.number if missed else None,
            unsure_levels=[level.number for level in below if held is None or level.size > held.size],
        )
        judged = held or ordered[0]
        judged.sample.rates_held = slo.held or 0, _least_rate_missed(missed, slo.held or 0)
    return Capacity(judged.sample, judged.number, slo, best.number if best and place == "within" else None, place)


def _least_rate_missed(missed: SweptLevel | None, held: float) -> float:
    if missed is None or client_limits(missed.sample):
        return math.inf
    return missed.load.rate or (1 + MARGIN_BETWEEN_RUNS) * max(held, missed.rate or 0)  # A measured rate may drift.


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
