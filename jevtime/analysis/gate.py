"""Gates for CI. Each line holds, fails or is unsure, and only one that holds passes.

- A limit holds if its 95% bound meets it, and fails if the other bound does not.
- Against a baseline, a figure fails if it is surely worse and by more than the tolerance. It holds if its 95% bound
  rules out a change for the worse as large as the margin.
- A missing figure fails, and so does a partial run.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arm_summary import ArmSummary, arm_summary
from jevtime.analysis.arms import RunArms
from jevtime.analysis.bounds import Bounded, bounded
from jevtime.analysis.changes import Measured, Remedy, remedy_for
from jevtime.analysis.compare import matched_arms, miss_for
from jevtime.analysis.quality import DEFAULT_BINS
from jevtime.analysis.requirements import Finding, against_limit, limited_questions, subject
from jevtime.analysis.sides import Sides, twins
from jevtime.model.errors import InputError
from jevtime.model.limits import (
    DEADLINE_FIGURES,
    LATENCY_FIGURES,
    Limit,
    check_deadline,
    parse_limit,
)
from jevtime.stats.basics import student
from jevtime.stats.estimates import ONE_SIDED_MISS, Estimate, against_several
from jevtime.stats.holding import judge_limit

_MARGIN_FACTORS = {"p95": 2, "coverage": 0.2, "accuracy": 0.4}  # of the margin; shares are in points


class AnalysedRun:
    """A gate needs no pairs and no bootstrap, which are most of a summary's time, and seldom a baseline's figures."""

    def __init__(self, arms: RunArms) -> None:
        self.arms = arms

    @cached_property
    def figures(self) -> dict[str, ArmSummary]:
        return {name: arm_summary(arm, self.arms, DEFAULT_BINS, is_plain=True) for name, arm in self.arms.arms.items()}


class Gate(Struct, frozen=True, kw_only=True):
    requirements: Sequence[str] = ()
    baselines: Sequence[AnalysedRun] = ()
    baseline_arm: str | None = None  # in the checked run itself
    tolerance: float
    margin: float


class _Against(Struct, frozen=True):
    """One arm against one of its baselines."""

    sides: Sides
    baseline: AnalysedRun


def check(run: AnalysedRun, gate: Gate) -> list[Finding]:
    limits = [parse_limit(text, run.arms.arms, run.arms.index.questions) for text in gate.requirements]
    check_deadline(limits, run.arms.run.manifest.scenario.load.deadline_ms)
    has_baseline = bool(gate.baselines or gate.baseline_arm)
    for limit in limits:
        if limit.relative and not has_baseline:
            raise InputError(f"{limit.text!r} is relative, so it needs --baseline")
    findings = list(_completeness(run, gate))
    against = _baselines_by_arm(run, gate) if has_baseline else {}
    for limit in limits:
        for arm in filter(limit.applies_to, run.arms.arms):
            if not limit.relative:
                findings += against_limit(run.arms.arms[arm], run.figures[arm], limit)
            elif arm != gate.baseline_arm or arm == limit.arm:
                findings += _relative(run, arm, limit, against.get(arm, []))
    if not run.arms.run.manifest.sweep:
        for arm, baselines in against.items():
            replaced = {limit.figure for limit in limits if limit.relative and limit.applies_to(arm)}
            findings += _regressions(arm, baselines, gate, replaced, arms=len(against))
    return findings


def _completeness(run: AnalysedRun, gate: Gate) -> Iterator[Finding]:
    for role, each in [("run", run), *(("baseline", baseline) for baseline in gate.baselines)]:
        if not each.arms.run.finished:
            yield Finding("fails", role, "is complete", note="partial")
    lost: dict[str, None] = {}
    for baseline in gate.baselines:
        compared = _matched(baseline, run).values()
        lost |= {arm: None for arm in baseline.arms.arms if arm not in compared}
    for arm in lost:
        yield Finding("fails", arm, "is in the run", note="missing")


def _matched(baseline: AnalysedRun, run: AnalysedRun) -> dict[str, str]:
    are_sweeps = baseline.arms.run.manifest.sweep and run.arms.run.manifest.sweep
    if are_sweeps:  # only limits on slo_rate and the like compare them
        return {name: name for name in run.arms.arms if name in baseline.arms.arms}
    return matched_arms(baseline.arms, run.arms)


def _baselines_by_arm(run: AnalysedRun, gate: Gate) -> dict[str, list[_Against]]:
    if gate.baseline_arm is not None:
        old = run.arms.named(gate.baseline_arm)
        if len(run.arms.arms) < 2:
            raise InputError(f"the run has no arm to check against {old.name!r}")
        twin = twins(old.run, old.run)
        others = (arm for arm in run.arms.arms.values() if arm is not old)
        return {arm.name: [_Against(Sides(old, arm, twin), run)] for arm in others}
    against: dict[str, list[_Against]] = {}
    for baseline in gate.baselines:
        twin = twins(baseline.arms.run, run.arms.run)
        for new, old_name in _matched(baseline, run).items():
            sides = Sides(baseline.arms.arms[old_name], run.arms.arms[new], twin)
            against.setdefault(new, []).append(_Against(sides, baseline))
    return against


def _pooled(each: list[Measured]) -> Measured:
    """Against all the baselines at once."""
    estimates = [measured.estimate for measured in each if measured.estimate]
    values = [measured.a for measured in each if measured.a is not None]
    return replace(
        each[0],
        a=sum(values) / len(values) if values else None,
        estimate=against_several(estimates) if estimates else None,
    )


def _measure(run: AnalysedRun, against: _Against, figure: str, question: str | None) -> Measured:
    sides = against.sides
    if figure in LATENCY_FIGURES:
        return sides.latency(figure)
    if figure in ("throughput", "requests_per_s"):
        return sides.rate(counts_verdicts=figure == "throughput")
    if figure in DEADLINE_FIGURES:
        return sides.in_time(figure)
    if figure == "coverage":
        return sides.coverage()
    if question is not None and question not in sides.questions:
        return Measured(a=None, b=None, scale="difference", estimate=None)
    if figure == "accuracy" and question:
        return sides.accuracy(question)
    before = bounded(sides.a.whole, against.baseline.figures[sides.a.whole.name], figure, question)
    after = bounded(sides.b.whole, run.figures[sides.b.whole.name], figure, question)
    if figure == "slo_rate":  # its bounds are the gap between two levels, and no error of sampling
        before, after = Bounded(before.value), Bounded(after.value)
    return Measured(a=before.value, b=after.value, scale="difference", estimate=_unpaired(before, after))


def _unpaired(before: Bounded, after: Bounded) -> Estimate | None:
    """A difference, from each side's own bounds."""
    if before.value is None or after.value is None:
        return None
    old_low, old_high = before.interval or (before.value, before.value)
    new_low, new_high = after.interval or (after.value, after.value)
    z = student(math.inf, ONE_SIDED_MISS)
    return Estimate(
        value=after.value - before.value,
        error_below=math.hypot(after.value - new_low, old_high - before.value) / z,
        error_above=math.hypot(new_high - after.value, before.value - old_low) / z,
        degrees=1e9,
    )


def _relative(run: AnalysedRun, arm: str, limit: Limit, baselines: list[_Against]) -> Iterator[Finding]:
    for question in limited_questions(run.figures[arm], limit):
        line = Finding("fails", subject(run.arms.arms[arm], question), limit.text, figure=limit.figure, kind="ratio")
        if not baselines:
            yield replace(line, note="no baseline")
            continue
        measured = _pooled([_measure(run, against, limit.figure, question) for against in baselines])
        interval = measured.interval(ONE_SIDED_MISS)
        if interval is None or measured.change is None or measured.a is None:
            yield _without_interval(line, measured, baselines[0].sides)
            continue
        if measured.scale == "ratio":
            verdict = judge_limit(limit, measured.change, interval)
            gap = math.log(max(limit.value, 1e-9))
        else:
            gap = (limit.value - 1) * measured.a
            verdict = judge_limit(replace(limit, value=gap), measured.change, interval)
        remedy = None
        if verdict == "unsure" and measured.estimate:
            from_limit = replace(measured.estimate, value=measured.estimate.value - gap)
            remedy = remedy_for(from_limit, margin=0, miss=ONE_SIDED_MISS)
        line = replace(line, verdict=verdict, kind=measured.scale, value=measured.change, interval=interval)
        yield _unless_loads_differ(replace(line, remedy=remedy), baselines)


def _without_interval(line: Finding, measured: Measured, sides: Sides) -> Finding:
    line = replace(line, kind=measured.scale, value=measured.change)
    if line.figure in ("throughput", "requests_per_s") and (needs_s := sides.steady_rate_needs_s()):
        return replace(line, verdict="unsure", note="no steady rate", remedy=Remedy("duration", needs_s))
    if (
        line.figure in LATENCY_FIGURES
        and measured.a is not None
        and measured.b is None
        and len(sides.b.scored.headline)
    ):
        if sides.is_surely_never(line.figure):
            return replace(line, verdict="fails", note="now never")
        return replace(line, verdict="unsure", note="now never", remedy=Remedy("samples"))
    if measured.a is None or not measured.b:
        return replace(line, verdict="fails", note="no figure")
    return replace(line, verdict="unsure", remedy=Remedy("samples"))


def _unless_loads_differ(line: Finding, baselines: list[_Against]) -> Finding:
    is_speed = line.figure in LATENCY_FIGURES or line.figure in ("throughput", "requests_per_s")
    if is_speed and not all(against.sides.have_same_load for against in baselines):
        return replace(line, verdict="unsure", remedy=Remedy("same_load"))
    return line


def _regressions(arm: str, baselines: list[_Against], gate: Gate, replaced: set[str], arms: int) -> Iterator[Finding]:
    by_baseline = [against.sides.usual_figures() for against in baselines]
    figures = {name: _pooled([each[name] for each in by_baseline if name in each]) for name in by_baseline[0]}
    for name, measured in figures.items():
        figure = "accuracy" if name.endswith("accuracy") else name
        is_too_short = name == "throughput" and baselines[0].sides.steady_rate_needs_s()
        if figure in replaced or (measured.a is None and not is_too_short):
            continue
        margin = max(gate.margin, gate.tolerance) * _MARGIN_FACTORS.get(name.rpartition(".")[2], 1)
        line = Finding("fails", arm, name, figure=figure, kind=measured.scale, margin=margin)
        if measured.estimate is None:
            line = _without_interval(line, measured, baselines[0].sides)
        else:
            line = _judge_change(line, measured, gate.tolerance, miss_for(name, len(figures), arms))
        yield _unless_loads_differ(line, baselines)


def _judge_change(line: Finding, measured: Measured, tolerance: float, miss: float) -> Finding:
    assert measured.estimate and measured.a is not None and line.margin is not None
    estimate = measured.estimate
    worsening = estimate if line.figure in LATENCY_FIGURES else estimate.negated()
    if measured.scale == "ratio":
        tolerated, margin = math.log1p(tolerance), math.log1p(line.margin)
    else:  # a share is tolerated to lose that much of what it missed before
        tolerated, margin = tolerance * (1 - measured.a), line.margin
    line = replace(line, value=measured.change, interval=measured.interval(ONE_SIDED_MISS))
    if worsening.interval(miss)[0] > 0 and worsening.value > tolerated:
        return replace(line, verdict="fails", margin=tolerance if measured.scale == "ratio" else tolerated)
    if worsening.interval(ONE_SIDED_MISS)[1] <= margin:
        return replace(line, verdict="holds")
    return replace(line, verdict="unsure", remedy=remedy_for(worsening, margin, ONE_SIDED_MISS))
